//! Ancestry and merging on Gitea.

use lightsout_core::CommitSha;
use lightsout_orchestrator::ports::{BaseCommit, PortResult};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::hub::shapes::Pull;
use crate::hub::{Answer, Call, Landing, Repo};

const RECENT_COMMITS: usize = 100;

#[derive(Serialize, Deserialize)]
struct Listed {
    sha: CommitSha,
    commit: Content,
}

#[derive(Serialize, Deserialize)]
struct Content {
    message: String,
}

/// Without what takes a diff of each to work out.
fn commits<'a>(repo: &'a Repo, tip: &CommitSha) -> Call<'a> {
    let list = repo.get("commits").query("sha", tip);
    ["stat", "verification", "files"].iter().fold(list, |list, costly| list.query(costly, false))
}

pub(super) async fn contains(repo: &Repo, head: &CommitSha, other: &CommitSha) -> Answer<bool> {
    let missing = commits(repo, other).query("not", head).page_size(1).page(1);
    Ok(missing.read::<Vec<Listed>>().await?.is_empty())
}

pub(super) async fn history(repo: &Repo, tip: &CommitSha) -> PortResult<Vec<BaseCommit>> {
    let mut history = Vec::new();
    for number in 1.. {
        let page: Vec<Listed> = commits(repo, tip).page(number).read().await?;
        let is_past_the_end = page.is_empty();
        history.extend(
            page.into_iter().map(|it| BaseCommit { id: it.sha, message: it.commit.message }),
        );
        if is_past_the_end || history.len() >= RECENT_COMMITS {
            break;
        }
    }
    Ok(history)
}

pub(super) async fn merge(repo: &Repo, pull: &Pull, landing: &Landing<'_>) -> PortResult<()> {
    let Landing { head, method, title, message } = landing;
    let fields = json!({ "Do": method, "head_commit_id": head, "MergeTitleField": title, "MergeMessageField": message });
    Ok(repo.post(&format!("pulls/{}/merge", pull.number), fields).by(&repo.gate).send().await?)
}
