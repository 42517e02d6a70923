//! Pull requests, where GitHub is slow, strict or shared with other people.

use lightsout_core::Place;
use lightsout_orchestrator::ports::{Forge, PortError, PullRequestState};
use lightsout_testkit::conformance::review_of;
use lightsout_testkit::github::{GATE, MEMBER, SignIn};
use lightsout_testkit::rig::{ForgeRig, Who};
use lightsout_testkit::traffic::Fault;

use super::start;
use crate::hub::unpublished;

#[test]
fn a_forks_or_a_retargeted_pull_request_is_not_ours() {
    let (github, adapter) = start(SignIn::Tokens);
    let mut issue = unpublished(&github, "WEB-1");
    let forks = github.open_from_fork("factory/WEB-1");
    let ours = adapter.run(adapter.hub.publish(&issue)).unwrap();
    assert_ne!(ours.id, forks);

    github.commit("release", &[]);
    github.retarget(&ours.id, "release");
    issue.pull_request = Some(ours);
    assert!(
        matches!(adapter.run(adapter.hub.publish(&issue)), Err(PortError::Refused(why)) if why.contains("change its base back"))
    );
}

#[test]
fn an_unchanged_pull_request_is_not_rewritten() {
    let (github, adapter) = start(SignIn::Tokens);
    let (issue, _) = adapter.published(&github, "WEB-1");
    github.traffic.take();
    adapter.run(adapter.hub.publish(&issue)).unwrap();
    assert!(github.traffic.take().iter().all(|call| call.method == "GET"));
}

#[test]
fn on_a_plan_without_drafts_it_is_an_ordinary_pull_request() {
    let (github, adapter) = start(SignIn::Tokens);
    github.set(|it| it.has_no_drafts = true);
    let mut issue = unpublished(&github, "WEB-1");
    issue.build = None;
    adapter.run(adapter.hub.publish(&issue)).unwrap();
    assert!(matches!(&github.pulls()[..], [pull] if !pull.draft));
}

#[test]
fn a_lagging_head_is_not_reported_and_neither_is_its_conflict() {
    let (github, adapter) = start(SignIn::Tokens);
    let (issue, _) = adapter.published(&github, "WEB-1");
    github.commit("trunk", &[("a.txt", "theirs\n")]);
    github.set(|it| it.heads_lag = true);
    let head = github.commit("factory/WEB-1", &[("a.txt", "theirs\n")]);
    assert_eq!(
        adapter.state(&issue),
        PullRequestState::Open { head, conflicts_with: None, comments: Vec::new() }
    );
}

#[test]
fn mergeability_that_is_never_worked_out_is_no_conflict() {
    let (github, adapter) = start(SignIn::Tokens);
    github.set(|it| it.mergeability_hangs = true);
    let (issue, _) = adapter.published(&github, "WEB-1");
    assert!(matches!(adapter.state(&issue), PullRequestState::Open { conflicts_with: None, .. }));
}

#[test]
fn a_reply_belongs_to_its_threads_root() {
    let (github, adapter) = start(SignIn::Tokens);
    let (issue, pull) = adapter.published(&github, "WEB-1");
    github.comment_on_pull(&pull, Who::Member, Some(("a.txt", 1)), "Why?");
    let Place::Thread(thread) = adapter.comments(&issue).remove(0).place else {
        panic!("it is in no thread")
    };
    github.reply_as(&pull, MEMBER, &thread.id, "Well?");
    assert_eq!(adapter.comments(&issue)[1].place, Place::Thread(thread));
}

#[test]
fn a_persons_pending_review_is_neither_heard_nor_in_the_way() {
    let (github, adapter) = start(SignIn::AsMember);
    let (issue, pull) = adapter.published(&github, "WEB-1");
    github.review_line(&pull, MEMBER, ("a.txt", 1), "Still thinking", false);
    let review = review_of(issue.head.as_ref().unwrap(), &[("a.txt", 2, "Here.")]);
    adapter
        .run(adapter.hub.post_review(&issue, issue.pull_request.as_ref().unwrap(), "1", &review))
        .unwrap();
    assert!(matches!(&github.said_on_pull(&pull)[..], [said] if said.text.contains("Here.")));
    assert_eq!(adapter.comments(&issue), []);
}

#[test]
fn a_rejected_position_never_loses_the_gates_review() {
    let (github, adapter) = start(SignIn::Tokens);
    let (issue, pull) = adapter.published(&github, "WEB-1");
    github.traffic.fail_next(
        "POST /reviews",
        Fault::status(422, r#"{"errors":["Line could not be resolved"]}"#),
    );
    let review = review_of(issue.head.as_ref().unwrap(), &[("a.txt", 2, "Here.")]);
    adapter
        .run(adapter.hub.post_review(&issue, issue.pull_request.as_ref().unwrap(), "1", &review))
        .unwrap();
    assert!(
        matches!(&github.said_on_pull(&pull)[..], [said] if said.line.is_none() && said.text.contains("Here."))
    );
    let posted = github.traffic.take().pop().unwrap().reply;
    assert_eq!([&posted["user"]["login"], &posted["state"]], [GATE, "COMMENTED"]);
}
