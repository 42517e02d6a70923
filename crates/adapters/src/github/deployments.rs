//! A deployment to one of GitHub's environments, seen as a job.

use lightsout_core::CommitSha;
use serde::{Deserialize, Serialize};

use super::checks;
use crate::hub::shapes::{Id, or_default};
use crate::hub::{Answer, Job, Outcome, Repo};

#[derive(Default, Serialize, Deserialize)]
struct Status {
    id: u64,
    state: String,
    #[serde(default, deserialize_with = "or_default")]
    description: String,
    /// The same as `log_url`, and always there.
    #[serde(default, deserialize_with = "or_default")]
    target_url: String,
}

pub(super) async fn latest(
    repo: &Repo,
    commit: &CommitSha,
    environment: &str,
) -> Answer<Option<Job>> {
    let list = repo.get("deployments").query("sha", commit).query("environment", environment);
    let Some(id) = list.all::<Id>().await?.iter().map(|it| it.id).max() else { return Ok(None) };
    let mut statuses = repo.get(&format!("deployments/{id}/statuses")).all::<Status>().await?;
    statuses.sort_by_key(|status| status.id);
    // Each becomes inactive once a later one takes its place, however it had ended.
    let is_replaced = statuses.last().is_some_and(|status| status.state == "inactive");
    let status = statuses.into_iter().rfind(|it| it.state != "inactive").unwrap_or_default();
    let outcome = match &*status.state {
        "success" => Outcome::Passed,
        "failure" | "error" => Outcome::Failed,
        _ if is_replaced => Outcome::Cancelled,
        _ => Outcome::Running,
    };
    let mut job = Job {
        name: environment.to_owned(),
        id: format!("deployment-{id}"),
        outcome,
        summary: status.description,
        url: status.target_url,
        is_native: false,
        run: None,
    };
    // Actions links to the job behind it, which has the log and knows if it was only cancelled.
    if outcome == Outcome::Failed
        && let Some(behind) = checks::jobs(repo, commit)
            .await?
            .into_iter()
            .find(|it| it.is_native && it.url == job.url)
    {
        (job.id, job.run) = (behind.id, behind.run);
        if behind.outcome == Outcome::Cancelled {
            job.outcome = Outcome::Cancelled;
        }
    }
    Ok(Some(job))
}
