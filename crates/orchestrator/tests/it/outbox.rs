//! Commands, when the outside world fails them.

use std::iter::repeat_with;

use lightsout_core::{Flow, Instruction};
use lightsout_orchestrator::ports::PortError;
use lightsout_testkit::world::{Fault, Scenario, outcomes};

use crate::minutes;

fn down(calls: usize) -> impl Iterator<Item = Fault> {
    repeat_with(|| Fault::Fails(PortError::Unavailable("it is down".to_owned()))).take(calls)
}

/// Has a build approved while the tracker suffers `faults`.
fn approved_despite(faults: impl IntoIterator<Item = Fault>) -> Scenario {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    factory.worker("WEB-1", "implement").implements();
    factory.suffer("tracker", faults);
    factory.worker("WEB-1", "review").approves();
    assert!(!factory.take_journal().contains("approved"));
    factory
}

#[test]
fn an_announcement_arrives_once_the_tracker_is_back() {
    let factory = approved_despite(down(1).chain([Fault::ReplyLost]));
    (0..3).for_each(|_| factory.pass(minutes(1)));
    assert_eq!(factory.take_journal(), "WEB-1 approved");
}

#[test]
fn a_tracker_that_is_down_delays_neither_tasks_nor_stops() {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    factory.suffer("statuses", down(100));
    factory.worker("WEB-1", "implement").implements();
    factory.instruct("WEB-1", Instruction::Stop);
    assert!(factory.take_journal().ends_with("launch WEB-1.2.1\nkill WEB-1.2.1"));
}

#[test]
fn five_failures_make_a_dead_letter_that_can_be_replayed() {
    let factory = approved_despite(down(5));
    let letters = || factory.wait(factory.orchestrator.dead_letters()).unwrap();
    for _ in 0..4 {
        assert_eq!(letters(), []);
        factory.pass(minutes(15));
    }
    let [letter] = &letters()[..] else { panic!("expected one dead letter") };
    assert_eq!((&*letter.cause, &*factory.take_journal()), ("it is down", ""));

    assert!(factory.wait(factory.orchestrator.replay(&letter.id)).unwrap().is_some());
    factory.settle();
    assert_eq!((letters(), &*factory.take_journal()), (vec![], "WEB-1 approved"));
}

#[test]
fn rate_limits_wait_and_never_count() {
    let factory =
        approved_despite(repeat_with(|| Fault::Fails(PortError::Throttled(minutes(10)))).take(8));
    (0..15).for_each(|_| factory.pass(minutes(5)));
    assert_eq!(factory.take_journal(), "");

    factory.pass(minutes(5));
    assert_eq!(factory.take_journal(), "WEB-1 approved");
}

#[test]
fn a_pull_request_that_cannot_be_opened_reaches_a_person() {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    let worker = factory.worker("WEB-1", "implement");
    let head = worker.try_push().unwrap();
    factory.suffer("forge", [Fault::Fails(PortError::Refused("no permission".to_owned()))]);
    worker.try_report(outcomes::implemented(head, &[])).unwrap();
    assert!(factory.take_journal().ends_with("escalated: no permission"));

    factory.instruct("WEB-1", Instruction::Retry);
    assert_eq!(factory.phase("WEB-1"), "reviewing");
}

#[test]
fn a_launch_whose_reply_is_lost_leaves_no_second_worker() {
    let factory = Scenario::default();
    factory.suffer("launcher", [Fault::ReplyLost]);
    factory.hand_over("WEB-1", Flow::Quick);
    factory.pass(minutes(1));
    assert_eq!(factory.take_journal(), "launch WEB-1.1.1\nkill WEB-1.1.1\nlaunch WEB-1.1.2");
    assert_eq!(factory.issue("WEB-1").failures, 0);
}

#[test]
fn an_announcement_outlasts_an_outage_that_made_it_a_dead_letter() {
    let factory = approved_despite(down(5));
    factory.suffer("source", down(6));
    (0..6).for_each(|_| factory.pass(minutes(15)));
    assert_eq!(factory.take_journal(), "");
    factory.pass(minutes(15));
    assert_eq!(factory.take_journal(), "WEB-1 approved");
}
