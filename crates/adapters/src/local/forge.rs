//! A plain git repository as a forge. The branch itself is the pull request: merging it merges
//! that, and deleting it closes that.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use lightsout_core::protocol::Remote;
use lightsout_core::{CiResult, CommitSha, Issue, PullRequest};
use lightsout_orchestrator::ports::{Access, Ci, Forge, PortResult, PullRequestState};

use super::Repository;

pub struct LocalForge;

#[async_trait]
impl Forge for LocalForge {
    fn serves(&self, repo: &str) -> bool {
        Path::new(repo).is_absolute()
    }

    fn hosts(&self) -> Vec<String> {
        Vec::new()
    }

    async fn branch_head(&self, repo: &str, branch: &str) -> PortResult<Option<CommitSha>> {
        Repository::at(repo).branch_head(branch).await
    }

    async fn settings_files(
        &self,
        repo: &str,
        commit: &CommitSha,
    ) -> PortResult<BTreeMap<String, Vec<u8>>> {
        Repository::at(repo).files(commit, ".lightsout/").await
    }

    async fn remote(&self, repo: &str, _: Access) -> PortResult<Remote> {
        Ok(Remote { url: repo.to_owned(), login: None })
    }

    async fn publish(&self, issue: &Issue) -> PortResult<PullRequest> {
        Ok(PullRequest { id: issue.key.branch(), url: None })
    }

    async fn pull_request_state(
        &self,
        issue: &Issue,
        pull_request: &PullRequest,
    ) -> PortResult<PullRequestState> {
        let repository = Repository::at(&issue.target.repo);
        let tip = repository.branch_head(&pull_request.id).await?;
        // The issue's head, not the tip: a merged branch is often deleted straight away.
        if let (Some(head), Some(base)) =
            (&issue.head, repository.branch_head(&issue.target.base).await?)
            && repository.contains(&base, head).await?
        {
            return Ok(PullRequestState::Merged);
        }
        Ok(tip.map_or(PullRequestState::Closed, |head| PullRequestState::Open { head }))
    }

    async fn ci(&self, _: &Issue, _: &CommitSha) -> PortResult<Ci> {
        Ok(Ci::Finished(CiResult::Absent))
    }

    async fn rerun_ci(&self, _: &Issue, _: &CommitSha, _: &str) -> PortResult<()> {
        Ok(())
    }
}
