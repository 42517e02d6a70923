//! The merge queue.

use lightsout_core::Issue;
use lightsout_core::gate::MergeQueue;
use lightsout_orchestrator::ports::{Merge, PortError, PullRequestState};
use lightsout_testkit::conformance::Gate;
use lightsout_testkit::github::{FakeGitHub, SignIn};
use lightsout_testkit::rig::{ForgeRig, Job};

use super::signals::heard;
use super::start;
use crate::hub::{Adapter, pull_of};

struct Queue<'a> {
    github: &'a FakeGitHub,
    gate: Gate<'a>,
}

impl<'a> Queue<'a> {
    fn on(github: &'a FakeGitHub, adapter: &'a Adapter) -> Self {
        github.protect(&["test"]);
        github.set(|it| it.has_merge_queue = true);
        Self { github, gate: Gate::new(&*adapter.hub, &github.repo()) }
    }

    fn green(&self, key: &str, file: (&str, &str)) -> Issue {
        let issue = self.gate.propose(key, &[file]);
        self.github.report_ci(issue.head.as_ref().unwrap(), "test", Job::Passed);
        issue
    }

    fn enter(&self, issue: &Issue) {
        assert_eq!(self.gate.merge(issue), Ok(Merge::Enqueued));
    }

    fn test_the_front(&self, result: Job<'_>) {
        let group = &self.github.merge_groups()[0];
        self.gate.let_pass(group);
        self.github.report_ci(group, "test", result);
    }

    fn of(&self, issue: &Issue) -> MergeQueue {
        self.gate.facts(issue).queue
    }
}

pub(super) fn ways_out(github: &FakeGitHub, adapter: &Adapter) {
    let queue = Queue::on(github, adapter);
    let issue = queue.green("QUEUE-1", ("queued.txt", "ours\n"));
    queue.enter(&issue);
    github.take_out_of_queue(pull_of(&issue));
    assert_eq!(queue.of(&issue), MergeQueue::Open);

    queue.enter(&issue);
    assert!(adapter.poll(&mut None).ends_with("proposal elsewhere"));
    queue.test_the_front(Job::Failed { log: "together they break" });
    let MergeQueue::Ejected { jobs } = queue.of(&issue) else { panic!("it was not ejected") };
    assert!(matches!(&jobs[..], [job] if job.name == "test" && job.log_tail.contains("together")));

    // Neither a later entry nor a later head inherits an ejection.
    queue.enter(&issue);
    assert_eq!(queue.of(&issue), MergeQueue::Holding);
    for _ in 0..2 {
        queue.gate.leave_queue(&issue).unwrap();
        assert_eq!(queue.of(&issue), MergeQueue::Open);
    }
    queue.enter(&issue);
    queue.test_the_front(Job::Failed { log: "again" });
    let issue = queue.green("QUEUE-1", ("queued.txt", "mended\n"));
    assert_eq!(queue.of(&issue), MergeQueue::Open);

    let rival = queue.green("QUEUE-2", ("queued.txt", "theirs\n"));
    queue.enter(&rival);
    queue.enter(&issue);
    assert_eq!(queue.of(&issue), MergeQueue::Ejected { jobs: Vec::new() });
    queue.test_the_front(Job::Passed);
    assert_eq!(queue.of(&rival), MergeQueue::Holding, "a merge is no removal");
}

#[test]
fn an_ejection_is_told_from_every_other_way_out() {
    let (github, adapter) = start(SignIn::Apps);
    ways_out(&github, &adapter);
}

#[test]
fn a_head_that_is_behind_goes_through_the_queue_once() {
    let (github, adapter) = start(SignIn::Tokens);
    let queue = Queue::on(&github, &adapter);
    let issue = queue.green("WEB-1", ("a.txt", ""));
    github.commit("trunk", &[("b.txt", "")]);
    assert_eq!(queue.of(&issue), MergeQueue::Open);
    github.take_webhooks();
    (0..2).for_each(|_| queue.enter(&issue));
    let [commit] = github.merge_groups().try_into().unwrap();

    queue.test_the_front(Job::Passed);
    let head = issue.head.clone().unwrap();
    assert_eq!(queue.gate.state(&issue), PullRequestState::Merged { head, commit });
    assert_eq!(queue.gate.merge(&issue), Ok(Merge::Done));
    insta::assert_snapshot!(heard(&github, &adapter), @"
    status - ->
    pull_request_review submitted ->
    pull_request enqueued -> pull 1
    merge_group checks_requested -> proposal elsewhere
    status - ->
    check_run completed -> commit
    pull_request closed -> pull 1
    push - -> branch trunk
    pull_request dequeued -> pull 1
    ");
}

#[test]
fn the_queue_takes_only_the_expected_head_and_only_by_its_own_rules() {
    let (github, adapter) = start(SignIn::Tokens);
    let queue = Queue::on(&github, &adapter);
    let untested = queue.gate.propose("WEB-1", &[("a.txt", "")]);
    let refusal = queue.gate.merge(&untested);
    assert!(
        matches!(&refusal, Err(PortError::Refused(why)) if why.contains("test")),
        "{refusal:?}"
    );

    queue.green("WEB-1", ("a.txt", "more"));
    assert_eq!(queue.gate.merge(&untested), Ok(Merge::Outdated));
    assert_eq!(github.merge_groups(), []);
}
