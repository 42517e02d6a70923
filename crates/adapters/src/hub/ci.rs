//! One verdict from all that has reported on a commit, and all that is still expected to.

use std::collections::{BTreeMap, BTreeSet};

use lightsout_core::protocol::FailedJob;
use lightsout_core::{CiResult, CommitSha, Issue, RedRun};
use lightsout_orchestrator::ports::{Ci, PortResult};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::forge::number;
use super::shapes::{Commit, or_default};
use super::{Answer, Call, Hub, Repo, log};

/// The gate's own checks, which wait for CI and so must never be waited for.
const OWN_PREFIX: &str = "lightsout/";
/// Further red jobs are only named.
const MAX_LOGS: usize = 5;
const MAX_EARLIER_COMMITS: usize = 3;

pub(crate) struct Job {
    pub(crate) name: String,
    /// Changes when it is run again.
    pub(crate) id: String,
    pub(crate) outcome: Outcome,
    /// What it says of itself, for when there is no log.
    pub(crate) summary: String,
    pub(crate) url: String,
    /// It comes from one of the repository's workflow files.
    pub(crate) is_native: bool,
    /// The workflow run through which it can be run again.
    pub(crate) run: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Running,
    Passed,
    Skipped,
    Failed,
    /// Red, but no sign of a broken base when it happens there.
    Cancelled,
}

impl Job {
    pub(super) fn is_red(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::Cancelled)
    }

    /// Gitea ends a job's name with the event that started it, which is another on the base.
    fn name_on_any_branch(&self) -> &str {
        self.name.trim_end_matches(" (pull_request)").trim_end_matches(" (push)")
    }
}

/// The latest of each name in a list of commit statuses.
pub(crate) async fn statuses(list: Call<'_>) -> Answer<Vec<Job>> {
    #[derive(Serialize, Deserialize)]
    struct Status {
        id: u64,
        context: String,
        #[serde(alias = "status")]
        state: String,
        #[serde(default, deserialize_with = "or_default")]
        description: String,
        #[serde(default, deserialize_with = "or_default")]
        target_url: String,
    }

    let mut all = list.all::<Status>().await?;
    all.sort_by_key(|status| status.id);
    let latest: BTreeMap<_, _> =
        all.into_iter().map(|status| (status.context.clone(), status)).collect();
    let job = |status: Status| Job {
        name: status.context,
        id: format!("status-{}", status.id),
        outcome: match &*status.state {
            "success" | "warning" => Outcome::Passed,
            "skipped" => Outcome::Skipped,
            "failure" | "error" => Outcome::Failed,
            _ => Outcome::Running,
        },
        summary: status.description,
        url: status.target_url,
        is_native: false,
        run: None,
    };
    Ok(latest.into_values().map(job).collect())
}

impl Hub {
    pub(super) async fn jobs(&self, repo: &Repo, commit: &CommitSha) -> PortResult<Vec<Job>> {
        let mut jobs = self.dialect.jobs(repo, commit).await?;
        jobs.retain(|job| !job.name.starts_with(OWN_PREFIX));
        Ok(jobs)
    }

    pub(super) async fn judge_ci(
        &self,
        repo: &Repo,
        issue: &Issue,
        head: &CommitSha,
    ) -> PortResult<Ci> {
        let jobs = self.jobs(repo, head).await?;
        if jobs.iter().any(|job| job.outcome == Outcome::Running) {
            return Ok(Ci::Pending);
        }
        let (mut red, mut red_on_base) = (Vec::new(), Vec::new());
        if jobs.iter().any(Job::is_red) {
            let mut broken = match repo.tip(&issue.target.base).await? {
                Some(base) => self.jobs(repo, &base).await?,
                None => Vec::new(),
            };
            broken.retain(|job| job.outcome == Outcome::Failed);
            (red_on_base, red) = jobs.iter().filter(|job| job.is_red()).partition(|job| {
                broken.iter().any(|other| other.name_on_any_branch() == job.name_on_any_branch())
            });
        }
        // A required job that comes after a red one may never start.
        if !red.is_empty() {
            return Ok(Ci::Red(red_run(self, repo, head, &red).await?));
        }

        let required = self.dialect.required_jobs(repo, &issue.target.base).await?;
        let mut required = required
            .iter()
            .filter(|it| !it.glob().starts_with(OWN_PREFIX))
            .map(|it| it.compile_matcher());
        if required.any(|pattern| !jobs.iter().any(|job| pattern.is_match(&job.name))) {
            return Ok(Ci::Pending);
        }
        Ok(if !red_on_base.is_empty() {
            let names: BTreeSet<_> = red_on_base.iter().map(|job| job.name.clone()).collect();
            Ci::Finished(CiResult::Inconclusive { jobs: names.into_iter().collect() })
        } else if !jobs.is_empty() {
            Ci::Finished(CiResult::Passed)
        } else if self.expects_ci(repo, issue, head).await? {
            Ci::Pending
        } else {
            Ci::Finished(CiResult::Absent)
        })
    }

    /// Silence means either that there is no CI, or that it has not noticed the push yet.
    async fn expects_ci(&self, repo: &Repo, issue: &Issue, head: &CommitSha) -> PortResult<bool> {
        if let Some(base) = repo.tip(&issue.target.base).await?
            && (self.has_workflow_for(repo, issue, &base).await?
                || self.jobs(repo, &base).await?.iter().any(|job| !job.is_native))
        {
            return Ok(true);
        }
        let Some(pull) = &issue.pull_request else { return Ok(false) };
        let commits = repo.get(&format!("pulls/{}/commits", number(pull)?)).all::<Commit>().await?;
        let mut earlier: Vec<_> = commits.iter().map(|commit| &commit.sha).collect();
        // GitHub lists the head last, and Gitea first.
        if earlier.first() != Some(&head) {
            earlier.reverse();
        }
        earlier.retain(|commit| *commit != head);
        for commit in earlier.into_iter().take(MAX_EARLIER_COMMITS) {
            if !self.jobs(repo, commit).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn rerun(
        &self,
        repo: &Repo,
        head: &CommitSha,
        red_run: &str,
    ) -> PortResult<()> {
        // A job that has been run again has another id.
        let jobs = self.jobs(repo, head).await?;
        let still_red = jobs.iter().filter(|job| red_run.split(' ').any(|id| id == job.id));
        let runs: BTreeSet<_> = still_red.filter_map(|job| job.run).collect();
        for run in runs {
            match repo
                .call(Method::POST, &format!("actions/runs/{run}/rerun-failed-jobs"))
                .send()
                .await
            {
                Err(failure) if failure.mentions("already running") => {}
                sent => sent?,
            }
        }
        Ok(())
    }
}

pub(super) async fn red_run(
    hub: &Hub,
    repo: &Repo,
    head: &CommitSha,
    red: &[&Job],
) -> PortResult<RedRun> {
    let mut jobs = Vec::new();
    // A failure often cancels its siblings, whose logs say nothing.
    let mut by_interest = red.to_vec();
    by_interest.sort_by_key(|job| job.outcome == Outcome::Cancelled);
    for job in by_interest {
        let log_tail = if jobs.len() < MAX_LOGS {
            log::tail(&*hub.dialect, repo, head, job).await?
        } else {
            String::new()
        };
        jobs.push(FailedJob { name: job.name.clone(), log_tail });
    }
    let ids: BTreeSet<_> = red.iter().map(|job| job.id.as_str()).collect();
    Ok(RedRun {
        id: Vec::from_iter(ids).join(" "),
        jobs,
        can_rerun: red.iter().all(|job| job.run.is_some()),
    })
}
