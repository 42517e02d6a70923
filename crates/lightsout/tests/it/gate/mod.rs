//! The gate and the canary, on a real Gitea whose `trunk` is protected.

mod merging;
mod rollouts;
mod site;

use std::path::Path;
use std::process::Command;
use std::thread;

use lightsout_testkit::cli::{Machine, Serving, greeter, output_of};
use lightsout_testkit::gitea::{MEMBER, RealGitea};
use lightsout_testkit::model::{Release, Reply};
use lightsout_testkit::rig::{Delivery, ForgeRig, Pull, TrackerRig};
use serde_json::{Value, json};

use crate::LIGHTSOUT;

const EVERY_TEST: &str = r#"[checks]
test = 'for test in tests/*_test.sh; do sh $test || ! echo "$test fails" || exit 1; done'
"#;

/// A small change with an acceptance test, which is class 1 unless its path says otherwise.
struct Change<'a> {
    name: &'a str,
    path: &'a str,
    content: &'a str,
    test: &'a str,
}

/// The greeter, with `files` added.
fn repository(files: &[(&str, &str)]) -> RealGitea {
    let gitea = RealGitea::start();
    gitea.commit(
        "trunk",
        &[&greeter::FILES[..], &[(greeter::SETTINGS, EVERY_TEST)], files].concat(),
    );
    gitea.protect(&[]);
    gitea
}

/// With the member's token in its remote.
fn clone(gitea: &RealGitea, folder: &Path) {
    let url = gitea.repo().replacen("://", &format!("://{MEMBER}:{}@", gitea.token(MEMBER)), 1);
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    output_of(git.args(["clone", &url]).arg(folder));
}

/// Two agreements pass its threshold. `more` goes below the repository's entry.
fn machine(gitea: &RealGitea, delivery: Delivery, more: &str) -> Machine {
    let settings = format!(
        "[gate]\nthreshold = 0.3\n[limits]\ntasks_per_repo = 2\n\
         [[repo]]\nurl = '{}'\nkey = 'WEB'\nauto_ready = true\nautonomy = [0, 1]\napprovers = ['{MEMBER}']\n{more}",
        gitea.repo()
    );
    let mut machine = Machine::new(LIGHTSOUT);
    machine.connect(&[gitea], delivery, &settings);
    machine
}

struct Factory<'a> {
    gitea: &'a RealGitea,
    machine: &'a Machine,
    serving: Serving<'a>,
}

/// An issue, by its names on the tracker and in the factory.
struct Job {
    ticket: String,
    key: String,
}

impl<'a> Factory<'a> {
    fn start(gitea: &'a RealGitea, machine: &'a Machine) -> Self {
        Self { gitea, machine, serving: machine.serve() }
    }

    /// Takes a change as far as the reviewer's approval, which comes once it is released.
    fn builds(&mut self, Change { name, path, content, test }: &Change<'_>) -> (Job, Release) {
        let file = format!("tests/{name}_test.sh");
        self.machine.spec_writes(&format!("# {name}"), (&file, test), &format!("sh {file}"));
        self.machine
            .implementer_does([Reply::bash(&format!("cat >{path} <<'END'\n{content}\nEND"))]);
        let (approval, release) = Reply::json(json!({"summary": "Good.", "findings": []})).hold();
        self.machine.model.script("review/review", [Reply::bash("ls"), approval]);

        let ticket = self.gitea.file(&format!("Add {name}"), "As the title says.");
        self.gitea.hand_over(&ticket);
        let key = ticket.replace("acme/web#", "WEB-");
        for task in ["spec/spec", "implement/build", "review/review"] {
            self.sees(task, |it| !it.machine.requests_of(&format!("{key}/{task}")).is_empty());
        }
        self.sees("the approval", |_| release.is_reached());
        (Job { ticket, key }, release)
    }

    fn approves(&mut self, change: &Change<'_>) -> Job {
        let (job, review) = self.builds(change);
        review.release();
        job
    }

    /// A change of class 1 that touches no other.
    fn approves_a_script(&mut self, name: &str) -> Job {
        let (path, content) = (format!("{name}.sh"), format!("echo {name}"));
        let test = format!("sh {path} | grep {name}\n");
        self.approves(&Change { name, path: &path, content: &content, test: &test })
    }

    /// A person merges two changes as they are.
    fn earns_autonomy(&mut self) {
        for (agreements, name) in [(0, "one"), (1, "two")] {
            assert_eq!(self.record(), (agreements, false));
            let job = self.approves_a_script(name);
            self.gate_says(&job, "class 1 has not yet earned");
            self.gitea.merge(&self.pull(&job).id);
            self.reaches(&job, "merged");
        }
        assert_eq!(self.record(), (2, true));
    }

    /// Class 1's agreements, and whether it merges itself.
    fn record(&self) -> (u64, bool) {
        let standing = self.standing();
        (standing["agreements"].as_u64().unwrap(), standing["autonomous"] == true)
    }

    fn standing(&self) -> Value {
        let all = self.machine.lightsout(&["autonomy", "--json"]).exits(0).json();
        all.as_array().unwrap().iter().find(|it| it["class"] == 1).unwrap().clone()
    }

    fn issue(&self, job: &Job) -> Value {
        self.machine.issue(&job.key)
    }

    #[track_caller]
    fn pull(&self, job: &Job) -> Pull {
        let branch = format!("factory/{}", job.key);
        self.gitea.pulls().into_iter().find(|pull| pull.branch == branch).unwrap()
    }

    #[track_caller]
    fn sees(&self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        self.gitea.wait_until(what, || condition(self));
    }

    /// The gate's check, as the forge shows it.
    #[track_caller]
    fn shows(&self, pull: &Pull, passes: bool, text: &str) {
        let is_shown = |(is_green, says): (bool, String)| is_green == passes && says.contains(text);
        self.sees(text, |it| it.gitea.gate_check(&pull.head).is_some_and(is_shown));
    }

    #[track_caller]
    fn reaches(&self, job: &Job, phase: &str) {
        self.sees(phase, |it| it.issue(job)["phase"] == phase);
    }

    #[track_caller]
    fn gate_says(&self, job: &Job, text: &str) {
        self.sees(text, |it| it.issue(job)["gate"].as_str().is_some_and(|it| it.contains(text)));
    }

    #[track_caller]
    fn has_nothing_undone(&self) {
        self.machine.assert_script_is_spent();
        assert_eq!(self.machine.lightsout(&["dead-letters", "--json"]).json(), json!([]));
    }
}

impl Drop for Factory<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let issues = self.machine.lightsout(&["issue", "list", "--json"]).screen();
            eprintln!("The factory said:\n{}\n{issues}", self.serving.process.said());
        }
    }
}
