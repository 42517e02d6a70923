//! Backups, and what a factory leaves lying about.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lightsout_testkit::cli::greeter::{self, ISSUE};

use crate::{CARRY_ON, QUICK_RUN, build_quickly, each, machine};

#[test]
fn a_backup_made_in_mid_task_restores_to_a_factory_that_carries_on() {
    let machine = machine();
    let backup = machine.path("backup.db").display().to_string();
    let (plan, mut run) = (machine.implementer_stalls(), machine.start(QUICK_RUN));
    run.wait_until("the model being asked", || plan.is_reached());
    machine.lightsout(&["backup", &backup]).exits(0);
    machine.lightsout(&["backup", &backup]).exits(2).says("exists already");
    machine.lightsout(&["restore", &backup]).exits(2).says("the store is in use");
    assert_eq!(fs::metadata(&backup).unwrap().permissions().mode() & 0o777, 0o600);
    run.interrupt();
    run.finish();

    fs::write(machine.path("factory/state/lightsout.db"), "ruined".repeat(1000)).unwrap();
    machine.lightsout(&["restore", &backup]).exits(0);
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);
}

#[test]
fn what_is_not_a_backup_replaces_nothing() {
    let machine = machine();
    machine.lightsout(&["issue", "new", ISSUE]).exits(0);
    machine.write("empty", "");
    for file in ["empty", "missing", greeter::SCRIPT] {
        machine.lightsout(&["restore", file]).exits(2).says("cannot restore");
    }
    assert_eq!(each(&machine.lightsout(&["issue", "list", "--json"]).json(), "issue"), "LO-1");
}

#[test]
fn no_task_starts_while_the_disk_is_short() {
    let machine = machine();
    machine.configure("[limits]\nmin_free_disk = '1 EiB'");
    machine.lightsout(QUICK_RUN).exits(2).says("`min_free_disk`");
    assert_eq!(machine.model.requests().len(), 0);

    machine.configure("");
    greeter::build(&machine);
    machine.lightsout(CARRY_ON).exits(0);
}

#[test]
fn a_command_that_only_speaks_of_a_full_disk_is_no_outage() {
    let machine = machine();
    machine.commit(&[(greeter::SETTINGS, "setup = ['echo x | cat > /dev/full']")]);
    machine.lightsout(QUICK_RUN).exits(2).says("needs a person").says("No space left");
}

#[test]
fn a_run_leaves_no_workspace_socket_or_lock_behind() {
    let machine = machine();
    build_quickly(&machine);
    for folder in ["factory/workers", "factory/sockets", "tmp"] {
        assert_eq!(fs::read_dir(machine.path(folder)).unwrap().count(), 0, "{folder}");
    }
}
