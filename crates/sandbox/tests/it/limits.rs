//! Commands that use too much. Every hog here ends by itself at a few times its limit.

use lightsout_sandbox::{Egress, Exit, Limits, Mount, Sandbox, View, WORKSPACE};

use crate::machine::{Machine, run, sh};

const MIB: u64 = 1 << 20;

fn small(mut machine: Machine) -> Machine {
    machine.limits = Limits { memory_bytes: 64 * MIB, processes: 40, disk_bytes: 16 * MIB };
    machine
}

/// Holds this many MiB, then runs the Perl in `then`.
fn holding(mib: u32, then: &str) -> String {
    format!("perl -e 'vec($a, {mib} << 20, 8) = 1; {then}'")
}

/// The last line of what a command printed before the watchdog killed it.
async fn killed(sandbox: &Sandbox, line: &str) -> String {
    let output = run(sandbox, line).await;
    assert_eq!(output.exit, Exit::Signal(9), "{line}\n{}", output.text);
    output.text.lines().last().unwrap().to_owned()
}

#[tokio::test]
async fn the_command_that_takes_the_memory_is_killed_and_its_neighbour_lives() {
    let machine = small(Machine::new());
    let sandbox = machine.sandbox().await;
    sh(&sandbox, "sleep 600 & echo $! >neighbour").await;

    // Neither passes the limit alone, and one has left the command's process group.
    let hog = holding(40, "sleep 30");
    let said = killed(&sandbox, &format!("setsid {hog} & {hog}; wait")).await;

    insta::assert_snapshot!(said, @"[Stopped: the sandbox passed the limit of 64.0 MiB of memory (`memory_per_task` under `[limits]`). Run less at once.]");
    assert_eq!(
        sh(&sandbox, "kill -0 $(cat neighbour); ! grep -l perl /proc/[0-9]*/comm").await,
        ""
    );
}

#[tokio::test]
async fn memory_that_forks_share_counts_once() {
    let machine = small(Machine::new());
    let sandbox = machine.sandbox().await;

    assert_eq!(sh(&sandbox, &holding(30, "fork; fork; sleep 1; wait; wait")).await, "");
}

#[tokio::test]
async fn a_command_that_starts_too_many_processes_is_killed_with_all_of_them() {
    let machine = small(Machine::new());
    let sandbox = machine.sandbox().await;

    let said = killed(&sandbox, "for i in {1..200}; do sleep 30 & done; wait").await;

    insta::assert_snapshot!(said, @"[Stopped: the sandbox passed the limit of 40 processes and threads (`processes_per_task` under `[limits]`). Run less at once.]");
    assert_eq!(sh(&sandbox, "! grep -l sleep /proc/[0-9]*/comm").await, "");
}

#[tokio::test]
async fn a_daemon_is_watched_after_its_command_and_a_later_one_is_told() {
    let machine = small(Machine::new());
    let sandbox = machine.sandbox().await;
    let daemon = format!("(cat go; exec setsid {}) & echo $! >pid", holding(200, "sleep 30"));
    sh(&sandbox, &format!("mkfifo go; {daemon}")).await;

    let said = sh(&sandbox, "echo >go; while test -e /proc/$(cat pid); do :; done").await;

    assert!(said.contains("A background process was killed") && said.contains("memory_per_task"));
    assert_eq!(sh(&sandbox, "true").await, "");
}

#[tokio::test]
async fn files_count_in_every_folder_and_can_be_cleaned_up() {
    for machine in [Machine::new(), Machine::new().with_bubblewrap_lacking("--overlay-src")] {
        let machine = small(machine);
        machine.write("workspace/given", &"x".repeat(20 << 20));
        let host = machine.detect().await.unwrap();
        let view = View::new(&host, &machine.path("workspace"), &machine.fresh_folder()).unwrap();
        let mounts = [(WORKSPACE, Mount::View(&view))];
        let sandbox = machine.start(&host, &mounts, Egress::default()).await;
        let write = |path| format!("head -c 6M /dev/zero >{path}");

        let harmless = "ln a b; ln a c; truncate -s 1T sparse";
        assert_eq!(sh(&sandbox, &[&write("a"), harmless, &write("~/a")].join(";")).await, "");
        let said = killed(&sandbox, &format!("{}; sleep 30", write("/tmp/a"))).await;
        assert!(said.contains("16.0 MiB of files (`disk_per_task` under `[limits]`)"), "{said}");

        assert_eq!(sh(&sandbox, "sleep 0.3; echo small >note").await, "");
        assert!(run(&sandbox, &write("more")).await.text.contains("disk_per_task"));
        assert_eq!(sh(&sandbox, &format!("rm more ~/a /tmp/a; {}", write("again"))).await, "");
    }
}

#[tokio::test]
async fn files_in_memory_are_bounded_and_the_kernel_backs_the_watchdog() {
    let machine = small(Machine::new());
    let sandbox = machine.sandbox().await;

    let filling = run(&sandbox, "head -c 100M /dev/zero >/dev/shm/a; du -m /dev/shm/a").await.text;
    assert!(filling.ends_with("No space left on device\n32\t/dev/shm/a\n"), "{filling}");
    assert!(killed(&sandbox, &holding(40, "sleep 30")).await.contains("memory_per_task"));

    let settings = "test ! -w /dev; cat /proc/self/oom_score_adj; ulimit -Hc; ulimit -Hu";
    assert_eq!(sh(&sandbox, settings).await, "1000\n0\n296\n");
}
