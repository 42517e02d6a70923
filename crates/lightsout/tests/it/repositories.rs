//! Repositories as people really keep them, and the users who keep them.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use lightsout_testkit::cli::Machine;
use lightsout_testkit::cli::greeter::{self, ISSUE, SCRIPT, SETTINGS, SOLUTION};
use lightsout_testkit::model::Reply;

use crate::{CARRY_ON, QUICK_RUN, build_quickly, each, machine};

#[test]
fn a_dirty_working_tree_stays_as_it_was_for_whoever_runs_the_tests() {
    let machine = dirty_machine();
    builds_without_touching_the_working_tree(&machine);
}

#[test]
fn an_ordinary_user_can_run_it_which_is_nobody_when_the_tests_run_as_root() {
    let mut machine = dirty_machine();
    if rustix::process::geteuid().is_root() {
        machine.hand_to_nobody();
    } else {
        println!(
            "Not root, so this runs as the current user, and no test shows it working as root."
        );
    }

    builds_without_touching_the_working_tree(&machine);

    let branch = machine.folder.join(".git/refs/heads/factory/LO-1");
    assert_ne!(branch.metadata().unwrap().uid(), 0);
}

fn dirty_machine() -> Machine {
    let machine = machine();
    machine.write(SCRIPT, "echo staged\n");
    machine.git(&["add", SCRIPT]);
    machine.write(SCRIPT, "echo unstaged\n");
    machine.write("notes.txt", "untracked\n");
    fs::remove_file(machine.folder.join("tests/name_test.sh")).unwrap();
    machine
}

fn builds_without_touching_the_working_tree(machine: &Machine) {
    let state = || {
        let files = [SCRIPT, "notes.txt", ".git/index", ".git/HEAD", ".git/config"];
        let status = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--ignored"];
        (files.map(|file| fs::read(machine.folder.join(file)).unwrap()), machine.git(&status))
    };
    let before = state();
    greeter::specify(machine);
    machine.implementer_does([Reply::bash("cat greet.sh; ls"), greeter::rewrite(SOLUTION)]);
    machine.reviewer_approves();

    machine.lightsout(&["run", "--yes", ISSUE]).exits(0).says("you have uncommitted changes");

    assert!(state() == before, "the working tree or its index changed");
    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
    let seen = &machine.tool_results("implement/build")[0];
    assert!(seen.contains("Hello, $1") && !seen.contains("notes.txt"), "{seen}");
    assert!(machine.workers().is_empty());
}

#[test]
fn merging_a_branch_or_deleting_it_ends_its_issue() {
    let machine = machine();
    build_quickly(&machine);
    build_quickly(&machine);

    machine.git(&["merge", "factory/LO-1"]);
    machine.git(&["branch", "-D", "factory/LO-1", "factory/LO-2"]);

    let issues = machine.lightsout(&["issue", "list", "--json"]).exits(0).json();
    assert_eq!(each(&issues, "phase"), "closed merged");
    machine.lightsout(&["run", "--issue", "LO-1"]).exits(0).says("LO-1 is merged");
    machine.lightsout(&["run", "--issue", "LO-2"]).exits(1).says("LO-2 is closed");
}

#[test]
fn the_base_is_the_current_branch_whatever_its_name() {
    let machine = machine();
    machine.git(&["branch", "--move", "release/überall"]);

    build_quickly(&machine);

    machine.git(&["merge", "--ff-only", "factory/LO-1"]);
    assert_eq!(machine.issue("LO-1")["phase"], "merged");
}

#[test]
fn a_detached_head_is_a_base_too() {
    let machine = machine();
    machine.commit(&[("later.txt", "")]);
    machine.git(&["switch", "--detach", "HEAD~"]);

    build_quickly(&machine);

    assert_eq!(machine.git(&["rev-parse", "factory/LO-1~"]), machine.git(&["rev-parse", "HEAD"]));
}

#[test]
fn it_runs_from_a_subfolder_among_paths_with_spaces() {
    let mut machine = machine();
    let project = machine.path("my wörk: it's here");
    fs::rename(&machine.folder, &project).unwrap();
    machine.folder = project.join("tests");
    machine.set("LIGHTSOUT_HOME", machine.path(&"long, with: spaces ".repeat(8)));

    build_quickly(&machine);

    assert_eq!(machine.delivered("LO-1", SCRIPT), SOLUTION);
}

#[test]
fn a_branch_from_another_factory_is_left_alone() {
    let machine = machine();
    machine.git(&["branch", "factory/LO-1"]);

    build_quickly(&machine);

    assert_eq!(machine.changed_by("LO-1"), [""; 0]);
    assert_eq!(machine.delivered("LO-2", SCRIPT), SOLUTION);
}

#[test]
fn the_user_s_git_settings_and_hooks_play_no_part() {
    let machine = machine();
    machine.git(&["config", "--global", "commit.gpgSign", "true"]);
    machine.git(&["config", "--global", "core.autocrlf", "true"]);
    machine.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n");
    let hook = machine.folder.join(".git/hooks/pre-push");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();

    build_quickly(&machine);

    assert_eq!(each(&machine.issue("LO-1")["checks"], "status"), "passed");
}

#[test]
fn settings_saved_on_windows_are_read() {
    let machine = machine();
    machine.configure("\u{feff}[models]\r\nopus = 'claude-opus-5-5'\r\n");
    machine.commit(&[(SETTINGS, "\u{feff}[checks]\r\nwindows = '''\r\ntrue\r\n'''\r\n")]);
    greeter::build(&machine);

    machine.lightsout(QUICK_RUN).exits(0).says("windows passed").says("on claude-opus-5-5");
}

#[test]
fn a_push_that_git_would_refuse_is_refused_before_any_model_is_paid() {
    let machine = machine();
    machine.git(&["branch", "factory"]);
    machine.lightsout(&["run", ISSUE]).exits(2).says("git branch -m factory");
    machine.git(&["branch", "-m", "factory", "mine"]);
    greeter::specify(&machine);
    machine.lightsout(CARRY_ON).exits(3);

    let requests = machine.model.requests().len();
    machine.git(&["switch", "factory/LO-1"]);
    machine.lightsout(&["run", "--issue", "LO-1", "--yes"]).exits(2).says("is checked out");
    assert_eq!(machine.model.requests().len(), requests);
}

#[test]
fn a_partial_clone_is_named_and_its_remedy_works() {
    let mut machine = machine();
    machine.commit(&[(SCRIPT, "echo Hello, \"$1\"\n")]);
    machine.git(&["config", "uploadpack.allowFilter", "true"]);
    let origin = format!("file://{}", machine.folder.display());
    machine.git(&["clone", "--filter=blob:none", &origin, "../partial"]);
    machine.folder = machine.path("partial");
    machine.lightsout(QUICK_RUN).exits(2).says("git fetch --refetch --no-filter");

    machine.git(&["fetch", "--refetch", "--no-filter"]);
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);
}
