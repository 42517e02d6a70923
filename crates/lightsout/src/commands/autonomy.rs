//! `lightsout autonomy` and `lightsout incident`.

use anyhow::Result;
use lightsout_core::IssueKey;
use lightsout_web::desk::Desk;

use super::Exit;
use crate::view;

pub(super) async fn autonomy(desk: &dyn Desk, json: bool) -> Result<Exit> {
    let standings = desk.standings().await?;
    view::print(&if json { view::encode(&standings) } else { view::standings(&standings) });
    Ok(Exit::Success)
}

pub(super) async fn incident(desk: &dyn Desk, key: &IssueKey, reason: &str) -> Result<Exit> {
    let issue = desk.report_incident(key, reason).await?.issue;
    view::print(&format!(
        "{} is on record as an incident. It restarted the count of class {} in {}.",
        issue.key,
        issue.class(),
        view::plain(&issue.target.repo)
    ));
    if issue.rollout().is_some_and(|rollout| rollout.is_under_way()) {
        view::print("Its rollout is being rolled back.");
    }
    Ok(Exit::Success)
}
