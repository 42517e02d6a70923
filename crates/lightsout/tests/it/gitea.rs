//! The whole story on a real Gitea, as both tracker and forge.

use lightsout_testkit::gitea::RealGitea;
use lightsout_testkit::rig::Delivery;

use crate::story::{whole_life, with_team};

#[test]
#[ignore = "scripts/test gitea"]
fn a_labelled_issue_becomes_a_ready_pull_request_by_webhook() {
    let gitea = RealGitea::start();
    with_team(&gitea, &gitea, &[&gitea], Delivery::Webhooks, whole_life);
}

#[test]
#[ignore = "scripts/test gitea"]
fn a_labelled_issue_becomes_a_ready_pull_request_by_polling() {
    let gitea = RealGitea::start();
    with_team(&gitea, &gitea, &[&gitea], Delivery::Polling, whole_life);
}
