//! Where repositories, pull requests and CI live.

use std::collections::BTreeMap;

use async_trait::async_trait;
use lightsout_core::protocol::Remote;
use lightsout_core::{CiResult, CommitSha, Issue, PullRequest, RedRun};

use super::PortResult;

#[async_trait]
pub trait Forge: Send + Sync {
    fn serves(&self, repo: &str) -> bool;

    /// The hosts through which this forge can be reached.
    fn hosts(&self) -> Vec<String>;

    async fn branch_head(&self, repo: &str, branch: &str) -> PortResult<Option<CommitSha>>;

    /// Every file in the repository's `.lightsout` folder at `commit`, by its path in that folder.
    async fn settings_files(
        &self,
        repo: &str,
        commit: &CommitSha,
    ) -> PortResult<BTreeMap<String, Vec<u8>>>;

    /// Fresh git credentials for this one repository.
    async fn remote(&self, repo: &str, access: Access) -> PortResult<Remote>;

    /// Opens the issue's pull request, or finds it and brings it up to date.
    async fn publish(&self, issue: &Issue) -> PortResult<PullRequest>;

    async fn pull_request_state(
        &self,
        issue: &Issue,
        pull_request: &PullRequest,
    ) -> PortResult<PullRequestState>;

    async fn ci(&self, issue: &Issue, head: &CommitSha) -> PortResult<Ci>;

    /// Reruns the failed jobs of `run`, unless that has been done.
    async fn rerun_ci(&self, issue: &Issue, head: &CommitSha, run: &str) -> PortResult<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PullRequestState {
    Open { head: CommitSha },
    Merged,
    Closed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ci {
    Pending,
    /// Nothing is newly red.
    Finished(CiResult),
    Red(RedRun),
}
