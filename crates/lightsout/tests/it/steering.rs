//! Stopping, pausing and ordering work, often from a second process.

use std::fs;
use std::path::Path;

use insta::assert_snapshot;
use lightsout_testkit::cli::greeter::{self, ISSUE, SCRIPT, SOLUTION, rewrite};
use lightsout_testkit::cli::{Machine, Running, wait_until};
use lightsout_testkit::model::Release;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{CARRY_ON, QUICK_RUN, build_quickly, each, machine};

/// A quick run whose worker waits for the model, and that worker's process id.
fn stalled_run(machine: &Machine) -> (Running<'_>, Release, u32) {
    let plan = machine.implementer_stalls();
    let mut run = machine.start(QUICK_RUN);
    run.wait_until("a model request", || plan.is_reached());
    (run, plan, machine.workers()[0])
}

fn kill(pid: u32) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
}

/// A process that has ended and is not yet reaped has no program.
fn is_alive(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}/exe")).exists()
}

#[test]
fn a_blocked_issue_starts_once_its_blocker_is_merged() {
    let machine = machine();
    build_quickly(&machine);
    let blocked = machine.lightsout(&["run", "--flow=quick", "--blocked-by=LO-1", "Say goodbye"]);
    assert_snapshot!(blocked.exits(3).screen(), @"
    LO-2 Say goodbye

    LO-2 is blocked: Say goodbye

      Why       It waits for LO-1.

    Next: merge or cancel what it waits for, then `lightsout run --issue LO-2`
    ");

    machine.git(&["merge", "factory/LO-1"]);
    machine.implementer_does([rewrite(&format!("{SOLUTION}; echo Goodbye"))]);
    machine.reviewer_approves();
    machine.lightsout(&["run", "--issue", "LO-2"]).exits(0);

    machine.git(&["merge-base", "--is-ancestor", "factory/LO-1", "factory/LO-2"]);
}

#[test]
fn a_pause_lets_the_running_task_finish_and_starts_no_other() {
    let machine = machine();
    let (run, plan, _) = stalled_run(&machine);
    machine.lightsout(&["pause"]).exits(0);
    machine.implementer_builds([rewrite(SOLUTION)]);
    plan.release();

    run.finish().exits(3).says("`lightsout resume`");
    assert_eq!(each(&machine.issue("LO-1")["tasks"], "role"), "implement");
    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);

    machine.lightsout(&["resume"]).exits(0);
    machine.reviewer_approves();
    machine.lightsout(CARRY_ON).exits(0);
}

#[test]
fn cancelling_ends_a_worker_that_waits_for_the_model() {
    let machine = machine();
    let (run, _plan, worker) = stalled_run(&machine);

    assert_snapshot!(machine.lightsout(&["issue", "cancel", "LO-1"]).exits(0).screen(), @"
    LO-1 is cancelled: Greet someone who gives no name
    Next: lightsout issue retry LO-1 && lightsout run --issue LO-1
    ");

    run.finish().exits(1).says("LO-1 is cancelled");
    assert!(!is_alive(worker) && machine.workers().is_empty());
    assert_eq!(machine.git(&["branch", "--list", "factory/*"]), "");

    machine.lightsout(&["issue", "retry", "LO-1"]).exits(0);
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);
}

#[test]
fn ctrl_c_stops_the_worker_and_costs_no_failure() {
    let machine = machine();
    machine.configure("[limits]\nfailures = 1");
    let (run, _plan, worker) = stalled_run(&machine);

    run.interrupt();

    run.finish().exits(130).says("Interrupted.").says("Next: lightsout run --issue LO-1");
    assert!(!is_alive(worker) && machine.workers().is_empty());
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);
}

#[test]
fn a_killed_worker_is_replaced() {
    let machine = machine();
    let (run, _plan, worker) = stalled_run(&machine);
    greeter::build(&machine);

    kill(worker);

    run.finish().exits(0).says("implement crashed");
    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
    assert_eq!(fs::read_dir(machine.path("factory/workers")).unwrap().count(), 0);
}

#[test]
fn the_worker_of_a_killed_run_reports_to_the_next() {
    let machine = machine();
    let (run, plan, worker) = stalled_run(&machine);
    kill(run.id());
    run.finish();

    machine.implementer_builds([rewrite(SOLUTION)]);
    machine.reviewer_approves();
    plan.release();
    machine.lightsout(CARRY_ON).exits(0);

    assert_eq!(each(&machine.issue("LO-1")["tasks"], "attempts"), "1 1");
    wait_until("the worker's end", || !is_alive(worker));
}

#[test]
fn two_runs_share_the_repository_s_one_slot() {
    let machine = machine();
    let (first, plan, _) = stalled_run(&machine);
    machine.lightsout(CARRY_ON).exits(2).says("another `lightsout run` is working on LO-1");

    let mut second = machine.start(QUICK_RUN);
    second.wait_to_read("`tasks_per_repo`");
    assert_eq!((machine.workers().len(), machine.model.requests().len()), (1, 1));

    machine.implementer_builds([rewrite(SOLUTION)]);
    machine.reviewer_approves();
    greeter::build(&machine);
    plan.release();
    first.finish().exits(0);
    second.finish().exits(0);
    assert_eq!(machine.delivered("LO-2", SCRIPT), SOLUTION);
}

#[test]
fn an_issue_can_be_filed_now_and_run_later() {
    let machine = machine();
    assert_eq!(machine.lightsout(&["issue", "new", ISSUE]).exits(0).stdout, "LO-1\n");
    assert!(machine.model.requests().is_empty());

    greeter::specify(&machine);
    greeter::build(&machine);
    machine.lightsout(&["run", "--issue", "LO-1", "--yes"]).exits(0);
}

#[test]
fn a_dead_letter_is_replayed_once_its_cause_is_mended() {
    let mut machine = machine();
    build_quickly(&machine);
    machine.git(&["merge", "factory/LO-1"]);
    machine.folder = machine.path("home");
    fs::rename(machine.path("project"), machine.path("away")).unwrap();

    assert_eq!(machine.issue("LO-1")["phase"], "ready");
    assert_snapshot!(machine.lightsout(&["dead-letters"]).exits(0).screen(), @"
    signal-1f6763ea49  [time]  check the pull request of LO-1
        git failed in /project: fatal: cannot change to '/project': No such file or directory

    Once the cause is mended: lightsout dead-letters replay
    ");
    machine.lightsout(&["dead-letters", "replay"]).exits(1);

    fs::rename(machine.path("away"), machine.path("project")).unwrap();
    assert_eq!(machine.lightsout(&["dead-letters", "replay", "--json"]).exits(0).json(), json!([]));

    // Without the repository to look at, only the replay can have told it.
    fs::remove_dir_all(machine.path("project")).unwrap();
    assert_eq!(machine.issue("LO-1")["phase"], "merged");
}
