//! What each kind of failure costs, and who hears of it.

use insta::assert_snapshot;
use lightsout_core::output::FindingKind::Fix;
use lightsout_core::protocol::{Duty, FailureKind, Feedback, Stage};
use lightsout_core::{Flow, Instruction, Usd};
use lightsout_testkit::world::Scenario;

use crate::minutes;

fn implementing() -> Scenario {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    factory
}

#[test]
fn failed_work_crashes_and_rejections_share_one_budget() {
    let factory = implementing();
    factory.worker("WEB-1", "implement").fails(Stage::DiffCheck, FailureKind::Work);
    let retry = factory.worker("WEB-1", "implement");
    assert!(
        matches!(&retry.assignment.duty, Duty::Implement { feedback, .. } if matches!(feedback[..], [Feedback::FailedTry(_)]))
    );
    retry.exits("out of memory");
    (0..2).for_each(|_| factory.worker("WEB-1", "implement").exits("out of memory"));
    factory.worker("WEB-1", "implement").implements();
    factory.worker("WEB-1", "review").finds(&[Fix]);
    assert_snapshot!(factory.take_journal(), @"
    launch WEB-1.1.1
    launch WEB-1.2.1
    launch WEB-1.2.2
    launch WEB-1.2.3
    launch WEB-1.3.1
    WEB-1 pull request opened: ready
    launch WEB-1.4.1
    WEB-1 review posted, findings: 1
    WEB-1 escalated: The failure budget (3) is spent. The last failure: the review asked for a fix: a fix
    ");

    factory.instruct("WEB-1", Instruction::Retry);
    assert_eq!((factory.phase("WEB-1"), factory.issue("WEB-1").failures), ("implementing", 0));
}

#[test]
fn a_broken_setup_escalates_at_once_names_its_stage_and_spends_nothing() {
    let factory = implementing();
    factory.worker("WEB-1", "implement").fails(Stage::Setup, FailureKind::Setup);
    assert_snapshot!(factory.take_journal(), @"
    launch WEB-1.1.1
    WEB-1 escalated: implement failed at setup: it broke
    ");
    assert_eq!(factory.issue("WEB-1").failures, 0);
}

#[test]
fn a_task_that_ran_out_of_dollars_is_not_run_again() {
    let factory = implementing();
    factory.worker("WEB-1", "implement").fails(Stage::Agent, FailureKind::Exhausted);
    assert_eq!(factory.phase("WEB-1"), "escalated");
}

#[test]
fn a_failed_review_is_no_approval() {
    let factory = implementing();
    factory.worker("WEB-1", "implement").implements();
    for _ in 0..3 {
        factory.worker("WEB-1", "review").fails(Stage::Agent, FailureKind::Work);
    }
    assert_eq!(factory.phase("WEB-1"), "escalated");
}

#[test]
fn an_outage_parks_the_task_without_a_slot_or_a_failure() {
    let factory = implementing();
    factory.hand_over("WEB-2", Flow::Quick);
    factory.worker("WEB-1", "implement").costing(3).fails(Stage::Agent, FailureKind::Outage);
    factory.worker("WEB-2", "implement").fails(Stage::Setup, FailureKind::Setup);
    assert_eq!((factory.phase("WEB-1"), factory.issue("WEB-1").failures), ("queued", 0));

    factory.pass(minutes(1));
    let resumed = factory.worker("WEB-1", "implement");
    assert_eq!(
        (&*resumed.attempt.to_string(), resumed.assignment.budget),
        ("WEB-1.1.2", Usd::dollars(5))
    );
}

#[test]
fn an_endless_outage_reaches_a_person() {
    let factory = implementing();
    for _ in 0..12 {
        factory.worker("WEB-1", "implement").costing(0).fails(Stage::Agent, FailureKind::Outage);
        factory.pass(minutes(120));
    }
    assert_eq!(factory.phase("WEB-1"), "escalated");
}

#[test]
fn a_silent_worker_is_replaced_and_fenced() {
    let factory = implementing();
    let mut silent = factory.worker("WEB-1", "implement");
    factory.pass(minutes(1));
    silent.heartbeat().unwrap();
    factory.pass(minutes(1));
    assert_eq!(factory.take_journal(), "launch WEB-1.1.1");

    factory.pass(minutes(1));
    assert_eq!(factory.take_journal(), "kill WEB-1.1.1\nlaunch WEB-1.1.2");
    assert!(silent.try_push().is_err());
}

#[test]
fn a_worker_that_outstays_its_deadline_is_stopped() {
    let factory = implementing();
    let mut worker = factory.worker("WEB-1", "implement");
    let minutes_heard = (0..200).take_while(|_| {
        factory.pass(minutes(1));
        worker.heartbeat().is_ok()
    });
    assert_eq!(minutes_heard.count(), 124);
    assert_eq!(factory.issue("WEB-1").failures, 1);
}
