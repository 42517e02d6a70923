//! A canary driven by real commands.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;
use lightsout_core::landing::Stride;
use lightsout_orchestrator::ports::{Deployer, Deploying};
use lightsout_testkit::cli::{output_of, wait_until};
use lightsout_testkit::conformance::{self, Fate, RollingOut};
use rustix::process::{Pid, Signal, getpgid, kill_process_group};

use super::{Production, REPO};

/// Starts a process that ignores SIGTERM, and ends when the test lets it go or is over.
const LINGER: &str = r#"sh -c 'trap "" TERM; echo $$ >$NOTES/pid; while [ -d $NOTES ] && [ ! -e $NOTES/go ]; do sleep 0.05; done'"#;

impl Production {
    /// Every command notes in the journal that it ran, and one does `more` after that.
    fn canary(&self, (which, more): (&str, &str), settings: &str) -> Arc<dyn Deployer> {
        let commands = ["start", "shift", "verify", "promote", "rollback"].map(|name| {
            let more = if name == which { more } else { "" };
            format!("{name} = '''echo {name} $LIGHTSOUT_PERCENT >>$NOTES/journal\n{more}\n'''\n")
        });
        self.connect(&(commands.concat() + settings))
    }

    fn journal(&self) -> String {
        self.note("journal").lines().collect::<Vec<_>>().join(", ")
    }

    fn lingerer(&self) -> Pid {
        wait_until("the command running", || self.note("pid").ends_with('\n'));
        let pid = self.note("pid").trim().parse().unwrap();
        fs::remove_file(self.path("pid")).unwrap();
        Pid::from_raw(pid).unwrap()
    }

    fn let_go(&self) {
        fs::write(self.path("go"), "").unwrap();
    }

    fn state(&self, tests: &[&str]) -> String {
        output_of(Command::new("find").arg(self.path("roll outs")).args(tests))
    }
}

fn is_running(pid: Pid) -> bool {
    // A zombie has no program.
    Path::new(&format!("/proc/{}/exe", pid.as_raw_nonzero())).exists()
}

fn evidence(stride: Stride) -> String {
    let Stride::Failed(evidence) = stride else { panic!("it did not fail: {stride:?}") };
    evidence
}

#[test]
fn it_conforms() {
    let production = Production { base: None, ..Production::new() };
    conformance::deployer(REPO, |fate| match fate {
        Fate::Works => production.canary(("", ""), ""),
        Fate::Fails { saying } => production.canary(("verify", &format!("! echo {saying}")), ""),
        Fate::NeverEnds => production.canary(("start", "sleep 600"), "timeout = '200ms'"),
    });
}

#[test]
fn each_command_runs_once_and_in_order_and_nothing_is_left() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let tell = "env | grep -e ^LIGHTSOUT_ -e ^CARGO | sort >$NOTES/env";
    assert_eq!(rollout.finish(|| production.canary(("promote", tell), "")), Stride::Done);

    assert_snapshot!(production.journal(), @"start 0, shift 10, verify 10, shift 50, verify 50, shift 100, verify 100, promote 100");
    assert_snapshot!(production.note("env"), @"
    LIGHTSOUT_BASE=trunk
    LIGHTSOUT_COMMIT=0000000001000000000000000000000000000000
    LIGHTSOUT_ISSUE=WEB-1
    LIGHTSOUT_PERCENT=100
    LIGHTSOUT_REPO=https://forge.test/acme/web
    ");
    assert_eq!(production.state(&["-mindepth", "2"]), "");
}

#[test]
fn a_wait_counts_from_the_end_of_the_shift_and_new_settings_skip_no_step() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let connect = || production.canary(("", ""), "steps = [5, 100]");
    rollout.step(connect);
    assert_eq!(rollout.step(connect), Stride::Next("at 5% of traffic".to_owned()));
    for (passed, pause) in [(200, 5), (98, 2)] {
        rollout.now = rollout.now + Duration::from_secs(passed);
        assert_eq!(rollout.ask(&*connect()), Deploying::AskAgainIn(Duration::from_secs(pause)));
    }

    rollout.finish(|| production.canary(("", ""), "steps = [100]"));
    assert_eq!(
        production.journal(),
        "start 0, shift 5, verify 5, shift 100, verify 100, promote 100"
    );
}

#[test]
fn a_running_command_is_not_doubled_and_one_that_died_with_the_machine_runs_again() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let connect = || production.canary(("start", LINGER), "");
    rollout.ask(&*connect());
    let first = production.lingerer();
    assert!(matches!(rollout.ask(&*connect()), Deploying::AskAgainIn(_)));
    assert_eq!(production.journal(), "start 0");

    kill_process_group(getpgid(Some(first)).unwrap(), Signal::KILL).unwrap();
    production.let_go();
    assert!(matches!(rollout.step(connect), Stride::Next(_)));
    assert_eq!(production.journal(), "start 0, start 0");
}

#[test]
fn a_command_that_always_dies_is_given_up() {
    let production = Production::new();
    let last = RollingOut::new(REPO, 1).finish(|| production.canary(("start", "kill 0"), ""));
    assert!(evidence(last).starts_with("`start` was killed 3 times."));
    assert_eq!(production.journal(), "start 0, start 0, start 0");
}

#[test]
fn a_timeout_ends_all_that_the_command_started() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let line = format!("echo waiting for the cluster; {LINGER} & wait");
    let connect = || production.canary(("start", &line), "timeout = '100ms'");
    rollout.ask(&*connect());
    let stubborn = production.lingerer();

    assert_eq!(
        evidence(rollout.step(connect)),
        "`start` did not end within 100ms.\nwaiting for the cluster"
    );
    wait_until("its end", || !is_running(stubborn));
}

#[test]
fn a_rollback_first_ends_the_step_under_way() {
    let (production, rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let deployer = production.canary(("start", "echo $$ >$NOTES/pid; exec sleep 600"), "");
    rollout.ask(&*deployer);
    let start = production.lingerer();

    assert_eq!([(); 2].map(|()| rollout.roll_back(&*deployer)), [Stride::Done, Stride::Done]);
    assert!(!is_running(start));
    assert_eq!(production.journal(), "start 0, rollback 0");

    RollingOut::new(REPO, 2).finish(|| production.canary(("", ""), ""));
    assert_eq!(production.state(&["-mindepth", "2"]), "");
}

#[test]
fn a_server_that_a_command_starts_holds_nothing_up_and_outlives_the_rollout() {
    let (production, mut rollout) = (Production::new(), RollingOut::new(REPO, 1));
    let server = format!("({LINGER}; seq 500000 && echo >$NOTES/spoke) &");
    assert_eq!(rollout.finish(|| production.canary(("start", &server), "")), Stride::Done);

    assert!(is_running(production.lingerer()));
    production.let_go();
    wait_until("the server writing its log", || production.path("spoke").exists());
}

#[test]
fn evidence_is_the_end_of_any_amount_of_output_without_credentials() {
    let production = Production::new();
    let noisy = "seq 3000000; printf '\\377'; echo 401 for $CLOUD_TOKEN >&2; exit 7";
    let last = RollingOut::new(REPO, 1).finish(|| production.canary(("verify", noisy), ""));

    let evidence = evidence(last);
    assert!(evidence.starts_with("`verify` at 10% exited with status 7.\n"));
    assert!(evidence.ends_with("\n3000000\n\u{fffd}401 for [redacted]") && evidence.len() < 4000);
    assert_eq!(production.state(&["-type", "f", "-size", "+64k"]), "");
}

#[test]
fn a_failed_rollback_says_why() {
    let production = Production::new();
    let deployer = production.canary(("rollback", "! echo no release"), "");
    let answer = RollingOut::new(REPO, 1).roll_back(&*deployer);
    assert_eq!(evidence(answer), "`rollback` exited with status 1.\nno release");
}

#[test]
fn a_side_branch_is_neither_deployed_nor_rolled_back() {
    let production = Production { base: None, ..Production::new() };
    let (mut rollout, connect) = (RollingOut::new(REPO, 1), || production.canary(("", ""), ""));
    "experiment".clone_into(&mut rollout.issue.target.base);

    assert_eq!(rollout.roll_back(&*connect()), Stride::Done);
    let why = "only merges into trunk are deployed".to_owned();
    assert_eq!(
        (rollout.finish(connect), production.journal()),
        (Stride::Unknown(why), String::new())
    );
}
