//! Following a tracker and a forge: routing, withdrawal, conflicts, and what webhooks miss.

use insta::assert_snapshot;
use lightsout_core::protocol::{Attachment, Download, Feedback};
use lightsout_core::routing::Clues;
use lightsout_core::{Flow, TicketRef};
use lightsout_orchestrator::ports::Destination;
use lightsout_orchestrator::{Focus, Signal};
use lightsout_testkit::world::{BASE, Scenario, TRACKER, closed, green, key, repo, sha};

use crate::minutes;

fn ready() -> Scenario {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    factory.worker("WEB-1", "implement").implements();
    factory.worker("WEB-1", "review").approves();
    factory
}

#[test]
fn an_unclear_repository_is_asked_about_before_any_worker_starts() {
    let factory = Scenario::default();
    factory.hand_over_with("ENG-1", Flow::Quick, |ticket| {
        ticket.destination = Destination::Clues(Clues::default())
    });
    for text in ["The usual one", "/factory restart", "acme/api"] {
        factory.say("ENG-1", text);
    }
    assert_snapshot!(factory.take_journal(), @"
    ENG-1 asks which: acme/web acme/api
    ENG-1 asks which: acme/web acme/api
    ENG-1 asks which: acme/web acme/api
    launch ENG-1.1.1
    ");

    let checkout = factory.worker("ENG-1", "implement").assignment.checkout;
    assert_eq!((checkout.remote.url, &*checkout.base_ref), (repo("API"), BASE));
}

#[test]
fn withdrawing_stops_the_work_and_handing_over_again_goes_on() {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    factory.edit("WEB-1", |ticket| ticket.hand_over = None);
    assert_eq!(factory.phase("WEB-1"), "cancelled");

    let again = factory.handing();
    factory.edit("WEB-1", |ticket| ticket.hand_over = Some(again));
    assert_eq!(factory.take_journal(), "launch WEB-1.1.1\nkill WEB-1.1.1\nlaunch WEB-1.2.1");
}

#[test]
fn a_stop_holds_although_the_label_is_still_on() {
    let factory = ready();
    factory.say("WEB-1", "/factory stop");
    factory.edit("WEB-1", |_| {});
    assert_eq!(factory.phase("WEB-1"), "cancelled");
}

#[test]
fn no_push_is_granted_after_a_withdrawal_whose_webhook_is_lost() {
    let factory = Scenario::default();
    factory.hand_over("WEB-1", Flow::Quick);
    let worker = factory.worker("WEB-1", "implement");
    factory.outside.facts().tickets.get_mut("WEB-1").unwrap().hand_over = None;
    assert!(worker.try_push().is_err());
}

#[test]
fn an_issue_that_gets_a_new_key_stays_one_issue() {
    let factory = ready();
    factory.edit("WEB-1", |ticket| ticket.key = key("API-7"));
    assert_eq!(factory.wait(factory.orchestrator.newest(9)).unwrap().len(), 1);
}

#[test]
fn two_issues_with_one_key_never_mix() {
    let factory = ready();
    let before = factory.issue("WEB-1");
    factory.hand_over_with("WEB-2", Flow::Quick, |ticket| ticket.key = key("WEB-1"));
    assert_eq!(factory.issue("WEB-1"), before);
    assert_eq!(factory.wait(factory.orchestrator.dead_letters()).unwrap().len(), 1);
}

#[test]
fn a_conflict_starts_implement_once_and_spends_nothing() {
    let factory = ready();
    factory.outside.facts().pulls.get_mut(&key("WEB-1")).unwrap().conflicts_with = Some(sha(90));
    factory.signal(Signal::Repository { repo: repo("WEB"), focus: Focus::Branch(BASE.to_owned()) });

    // Git finds nothing to merge, and the forge still says that there is a conflict.
    factory.worker("WEB-1", "implement").catches_up(Feedback::Conflict);
    assert_eq!((factory.phase("WEB-1"), factory.issue("WEB-1").failures), ("reviewing", 0));
}

#[test]
fn a_reopened_pull_request_goes_on_where_it_stopped() {
    let factory = ready();
    factory.change_pull("WEB-1", |pull| pull.ended = Some(closed()));
    assert_eq!(factory.phase("WEB-1"), "closed");
    factory.change_pull("WEB-1", |pull| pull.ended = None);
    assert_eq!(factory.phase("WEB-1"), "ready");
}

#[test]
fn an_issue_closed_by_its_merge_is_merged_and_wakes_what_it_blocked() {
    let factory = ready();
    factory.hand_over_with("WEB-2", Flow::Quick, |ticket| {
        ticket.open_blockers = ["WEB-1".to_owned()].into()
    });
    factory.outside.facts().merge(&key("WEB-1"));
    factory.outside.facts().tickets.get_mut("WEB-2").unwrap().open_blockers.clear();

    factory.edit("WEB-1", |ticket| ticket.hand_over = None);
    assert_eq!((factory.phase("WEB-1"), factory.phase("WEB-2")), ("merged", "implementing"));
}

#[test]
fn polling_finds_a_hand_over_and_a_ci_result_that_no_webhook_brought() {
    let factory = Scenario::default().with_ci();
    factory.hand_over_with("WEB-1", Flow::Quick, |ticket| ticket.hand_over = None);
    let handing = factory.handing();
    factory.outside.facts().tickets.get_mut("WEB-1").unwrap().hand_over = Some(handing);
    factory
        .outside
        .facts()
        .unannounced
        .push(Signal::Ticket(TicketRef { tracker: TRACKER.to_owned(), id: "WEB-1".to_owned() }));
    factory.pass(minutes(5));

    let head = factory.worker("WEB-1", "implement").implements();
    factory.outside.facts().ci = Some([(head, green())].into());
    factory.pass(minutes(5));
    assert_eq!(factory.phase("WEB-1"), "reviewing");
}

#[test]
fn attachments_reach_every_task_and_are_fetched_once() {
    let factory = Scenario::default();
    factory.outside.facts().uploads.insert("shot".to_owned(), b"image".to_vec());
    let attachments =
        ["shot", "gone"].map(|url| Attachment { name: url.to_owned(), url: url.to_owned() });
    factory.hand_over_with("WEB-1", Flow::Quick, |ticket| ticket.attachments.extend(attachments));
    let implement = factory.worker("WEB-1", "implement");
    factory.outside.facts().uploads.clear();
    implement.implements();

    let expected =
        [Download::Base64("aW1hZ2U=".to_owned()), Download::Missing("no such upload".to_owned())];
    assert_eq!(factory.worker("WEB-1", "review").assignment.files, expected);
}

#[test]
fn text_that_nobody_vouches_for_is_not_read_and_people_are_told() {
    let factory = Scenario::default();
    factory.hand_over_with("WEB-1", Flow::Quick, |ticket| ticket.text_is_vouched_for = false);
    factory.say("WEB-1", "/factory retry");
    assert!(
        factory.take_journal().ends_with("so it has not been read.")
            && !factory.store.dump().contains("Add it")
    );

    let again = factory.handing();
    factory.edit("WEB-1", |ticket| {
        (ticket.hand_over, ticket.text_is_vouched_for) = (Some(again), true)
    });
    assert_eq!(factory.worker("WEB-1", "implement").assignment.brief.title, "Add it");
}

#[test]
fn issues_queue_in_the_order_of_their_hand_over_and_not_of_their_reading() {
    let factory = Scenario::default();
    let earliest = factory.handing();
    factory.hand_over("WEB-1", Flow::Full);
    factory.hand_over("WEB-2", Flow::Full);
    factory.hand_over_with("WEB-3", Flow::Full, |ticket| ticket.hand_over = Some(earliest));
    factory.worker("WEB-1", "spec").specifies(&[]);
    assert_eq!((factory.phase("WEB-2"), factory.phase("WEB-3")), ("queued", "specifying"));
}

#[test]
fn a_merged_issue_says_so_to_whoever_starts_it_again() {
    let factory = ready();
    factory.person_merges("WEB-1");
    factory.take_journal();
    factory.say("WEB-1", "Thanks");
    factory.say("WEB-1", "/factory restart");
    assert_eq!(
        factory.take_journal(),
        "WEB-1 replies: Nothing changed: the issue is merged; file a new one."
    );
}
