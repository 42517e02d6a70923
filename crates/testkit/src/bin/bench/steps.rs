//! What an agent costs by itself: time and memory over a run of trivial Bash steps.

use std::time::{Duration, Instant};

use lightsout_testkit::cli::{Machine, Running, greeter, output_of};
use lightsout_testkit::model::{Release, Reply};

use crate::Programs;
use crate::figure::{Row, median};
use crate::memory::{Peaks, family};

const STEPS: usize = 50;
const ROUNDS: usize = 7;

const CLAUDE_ARGS: &str = "-p --output-format stream-json --verbose --model claude-sonnet-5-6 \
    --setting-sources= --strict-mcp-config --permission-mode dontAsk --max-turns 100 \
    --tools Read,Edit,Write,Bash,Glob,Grep --allowedTools Read,Edit,Write,Bash";

struct Step {
    whole_ms: f64,
    added_ms: f64,
}

struct Ours {
    step: Step,
    worker_mib: f64,
    with_sandbox_mib: f64,
    everything_mib: f64,
}

struct Theirs {
    step: Step,
    mib: f64,
}

pub(crate) fn measure(programs: &Programs) -> Vec<Row> {
    // In turns, so that a change in the machine's load falls on both.
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (lightsout(programs), claude(programs))).unzip();
    let row = |what, unit, target, our: fn(&Ours) -> f64, their: fn(&Theirs) -> f64| Row {
        what,
        unit,
        ours: ours.iter().map(our).collect(),
        target,
        peer: Some(("Claude Code", theirs.iter().map(their).collect())),
    };
    let memory = |what, target, our| row(what, "MiB", target, our, |it| it.mib);
    vec![
        row(
            "Time added to a Bash step",
            "ms",
            Some(5.0),
            |it| it.step.added_ms,
            |it| it.step.added_ms,
        ),
        row("The whole step, with bash", "ms", None, |it| it.step.whole_ms, |it| it.step.whole_ms),
        memory("Peak memory: worker alone", Some(30.0), |it| it.worker_mib),
        memory("... with tool server and bubblewrap", Some(30.0), |it| it.with_sandbox_mib),
        memory("... and with the orchestrator", None, |it| it.everything_mib),
    ]
}

fn lightsout(programs: &Programs) -> Ours {
    let machine = greeter::machine(&programs.lightsout);
    let (last, release) = greeter::rewrite(greeter::SOLUTION).hold();
    machine.implementer_does(echoes().chain([last]));
    machine.reviewer_approves();

    let mut run = machine.start(&["run", "--flow", "quick", greeter::ISSUE]);
    run.wait_until("the last step", || release.is_reached());
    let (everything, worker) = (family(run.id()), family(machine.workers()[0]));
    let peaks = peaks_to_the_end(run, &everything, &release);
    Ours {
        step: step(&machine, "implement/build"),
        worker_mib: peaks.total_mib(&worker[..1]),
        with_sandbox_mib: peaks.total_mib(&worker),
        everything_mib: peaks.total_mib(&everything),
    }
}

fn claude(programs: &Programs) -> Theirs {
    let mut machine = greeter::machine(&programs.lightsout);
    machine.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    machine.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    machine.set("CLAUDE_CODE_MAX_RETRIES", "2");
    let (last, release) = Reply::text("Done.").hold();
    // Its requests name no task.
    machine.model.script("", echoes().chain([last]));

    let mut command = machine.command(&programs.claude);
    command.args(CLAUDE_ARGS.split_whitespace());
    let mut run = Running::start(&machine, &mut command, greeter::ISSUE.as_bytes());
    run.wait_until("the last step", || release.is_reached());
    let process = [run.id()];
    let mib = peaks_to_the_end(run, &process, &release).total_mib(&process);
    Theirs { step: step(&machine, ""), mib }
}

fn echo(step: usize) -> String {
    format!("echo step-{step}")
}

fn echoes() -> impl Iterator<Item = Reply> {
    (0..STEPS).map(|step| Reply::bash(&echo(step)))
}

/// Sampling starts only now, so that it takes no time from the steps.
fn peaks_to_the_end(mut run: Running<'_>, pids: &[u32], last_reply: &Release) -> Peaks {
    let mut peaks = Peaks::of(pids);
    last_reply.release();
    while !run.has_ended() {
        peaks.update();
    }
    run.finish().exits(0);
    peaks
}

/// The median time from a reply to the next request, and what is left of it without the command.
fn step(machine: &Machine, task: &str) -> Step {
    let requests = machine.requests_of(task);
    // The fastest bare run counts, so that a busy machine cannot flatter anyone.
    let (mut gaps, mut bare) = (Vec::new(), Duration::MAX);
    for (number, pair) in requests[..=STEPS].windows(2).enumerate() {
        gaps.push(milliseconds(pair[1].received - pair[0].answered.unwrap()));

        let mut bash = machine.command("/bin/bash");
        // Without this variable, bash spends time on looking up the user.
        bash.env("SHELL", "/bin/bash").args(["-c", &echo(number)]);
        let start = Instant::now();
        let output = output_of(&mut bash);
        bare = bare.min(start.elapsed());
        assert!(pair[1].transcript().contains(&format!("tool: {output}")), "a step did not run");
    }
    let whole_ms = median(&gaps);
    Step { whole_ms, added_ms: whole_ms - milliseconds(bare) }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
