//! Workflow states: where the factory moves an issue, and what a person's move means.

use lightsout_core::role::Step;
use lightsout_core::{Notice, Phase};
use lightsout_orchestrator::ports::Standing;
use lightsout_testkit::linear::{Actor, Mode};
use lightsout_testkit::rig::TrackerRig;

use super::{Scene, working};

const READY: &str = "Ready for build";

fn statuses_on_the_way(scene: &Scene) -> [String; 4] {
    let (id, issue) = scene.taken_in();
    let head = "a".repeat(40).parse().unwrap();
    [working(Step::Spec), working(Step::Implement), Phase::Ready { head }, Phase::Merged].map(
        |phase| {
            scene.show(&issue, phase);
            scene.status(&id)
        },
    )
}

#[test]
fn the_issue_moves_across_the_board() {
    for mode in [Mode::Key, Mode::App] {
        assert_eq!(
            statuses_on_the_way(&Scene::new(mode)),
            ["Refinement", "In Progress", "In Review", "Done"]
        );
    }
}

#[test]
fn a_team_with_other_names_is_served_by_type_or_by_setting() {
    let mut scene = Scene::new(Mode::Key);
    let names = [
        ("Refinement", "Shaping"),
        ("In Progress", "Doing"),
        ("In Review", "QA"),
        ("Done", "Live"),
    ];
    names.into_iter().for_each(|(from, to)| scene.rename_status(from, to));
    assert_eq!(statuses_on_the_way(&scene), ["Doing", "Doing", "Doing", "Live"]);

    scene.restart_with("statuses = { refinement = \"shaping\", in_review = \"qa\" }");
    assert_eq!(statuses_on_the_way(&scene), ["Shaping", "Doing", "QA", "Live"]);
}

#[test]
fn a_misnamed_status_is_an_error_that_lists_the_real_ones() {
    let mut scene = Scene::new(Mode::Key);
    scene.restart_with("statuses.done = \"Shipped\"");
    let (id, issue) = scene.taken_in();
    insta::assert_snapshot!(scene.try_show(&issue).unwrap_err(), @r#"the Linear team WEB has no status "Shipped"; in [linear.statuses] in lightsout.toml, name one of: Backlog, Canceled, Done, In Progress, In Review, Ready for build, Refinement, Todo"#);
    assert_eq!(scene.said(&id).len(), 1);
}

#[test]
fn a_move_to_ready_is_a_command_that_the_factory_does_not_undo() {
    let scene = Scene::new(Mode::Key);
    let (id, unaware) = scene.taken_in();
    scene.move_to(&id, Actor::Member, READY);
    scene.show(&unaware, Phase::AwaitingReady);
    assert_eq!(scene.status(&id), READY);

    // Even a move of the factory's that crosses with it leaves it to be read.
    scene.move_to(&id, Actor::Factory, "Refinement");
    assert_eq!(scene.heard(&id), [("/factory ready".to_owned(), Standing::Member)]);
}

#[test]
fn after_a_restart_the_issue_can_be_moved_to_ready_again() {
    let scene = Scene::new(Mode::Key);
    let (id, _) = scene.taken_in();
    scene.move_to(&id, Actor::Member, READY);
    let mut issue = scene.take_in(&id);
    for (cleared, status) in [(true, READY), (false, "Refinement")] {
        issue.cleared_to_build = cleared;
        scene.show(&issue, working(Step::Spec));
        assert_eq!(scene.status(&id), status);
    }
    scene.move_to(&id, Actor::Member, READY);
    let moves = scene.read(&id).comments;
    assert!(moves.len() == 2 && moves[0].id != moves[1].id, "{moves:?}");
}

#[test]
fn ready_from_before_the_hand_over_counts_only_if_it_still_stands() {
    for history in [true, false] {
        let scene = Scene::new(Mode::Key);
        scene.keep_history(history);
        let [standing, undone] = [(); 2].map(|()| scene.file("Add a footer", ""));
        for (id, status) in [(&standing, READY), (&undone, READY), (&undone, "Todo")] {
            scene.move_to(id, Actor::Member, status);
        }
        [&standing, &undone].into_iter().for_each(|id| scene.hand_over(id));
        let ticket = scene.read(&standing);
        assert!(ticket.comments[0].at >= ticket.hand_over.unwrap().at);
        assert_eq!(scene.heard(&undone), []);
    }
}

#[test]
fn an_outsiders_move_to_ready_is_put_back() {
    let scene = Scene::new(Mode::Key);
    let (id, issue) = scene.taken_in();
    scene.move_to(&id, Actor::Guest, READY);
    assert_eq!(scene.heard(&id)[0].1, Standing::Outsider);
    scene.show(&issue, Phase::AwaitingReady);
    assert_eq!(scene.status(&id), "Refinement");
}

#[test]
fn what_a_person_has_closed_stays_as_they_left_it() {
    let scene = Scene::new(Mode::Key);
    for (status, phase) in [("Done", working(Step::Implement)), ("Canceled", Phase::Merged)] {
        let (id, issue) = scene.taken_in();
        scene.move_to(&id, Actor::Member, status);
        scene.show(&issue, phase);
        assert_eq!(scene.status(&id), status);
    }
}

#[test]
fn people_are_pointed_to_the_ready_status_only_if_the_team_has_it() {
    let scene = Scene::new(Mode::Key);
    let (id, issue) = scene.taken_in();
    scene.announce(&issue, "one", Notice::SpecReady).unwrap();
    scene.rename_status(READY, "Next");
    scene.announce(&issue, "two", Notice::SpecReady).unwrap();
    let pointed: Vec<_> = scene.said(&id).iter().map(|said| said.contains(READY)).collect();
    assert_eq!(pointed, [true, false]);
}

#[test]
fn a_rollback_takes_a_completed_issue_back_to_refinement_and_leaves_a_cancelled_one() {
    let notice = || Notice::RolledBack { evidence: "error rate: 40%".to_owned(), failure: None };
    for mode in [Mode::Key, Mode::App] {
        let scene = Scene::new(mode);
        let statuses = ["Done", "Canceled"].map(|status| {
            let (id, mut issue) = scene.taken_in();
            scene.move_to(&id, Actor::Member, status);
            issue.phase = Phase::RolledBack;
            scene.announce(&issue, "1", notice()).unwrap();
            scene.show(&issue, Phase::RolledBack);
            scene.status(&id)
        });
        assert_eq!(statuses, ["Refinement", "Canceled"]);
    }
}
