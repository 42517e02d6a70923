//! The whole story on a real Gitea, as both tracker and forge.

use std::time::{Duration, Instant};

use lightsout_testkit::cli::greeter;
use lightsout_testkit::gitea::RealGitea;
use lightsout_testkit::rig::{Delivery, TrackerRig, Who};
use serde_json::json;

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

#[test]
#[ignore = "scripts/test gitea"]
fn an_outsiders_issue_that_changed_unseen_starts_once_it_is_labelled_again() {
    for sees_the_label_off in [true, false] {
        let gitea = RealGitea::start();
        with_team(&gitea, &gitea, &[&gitea], Delivery::Webhooks, |team| {
            // No webhook reaches the factory until the issue has been handed over and commented on.
            let events = ["issues", "pull_request"];
            let listen = |active: bool| {
                gitea.admin("PATCH hooks/1", json!({ "active": active, "events": events }))
            };
            listen(false);
            team.issue = gitea.file_as(Who::Outsider, greeter::ISSUE, "Please.");
            gitea.hand_over(&team.issue);
            let handed = Instant::now();
            gitea
                .wait_until("its clock has moved on", || handed.elapsed() > Duration::from_secs(3));
            gitea.comment(&team.issue, Who::Outsider, "Thanks");
            listen(true);
            gitea.comment(&team.issue, Who::Outsider, "Any news?");
            team.hears("take the label or assignment off and put it back on", 1);

            team.machine.spec_asks(greeter::QUESTION);
            listen(sees_the_label_off);
            gitea.withdraw(&team.issue);
            if sees_the_label_off {
                team.hears("Stopped", 1);
            }
            listen(true);
            gitea.hand_over(&team.issue);
            team.hears(greeter::QUESTION, 1);
            assert!(team.machine.shown_to("spec/spec").contains("Please."));
        });
    }
}
