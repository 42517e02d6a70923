//! What an agent cannot reach or get away with, judged by what its tools really answered.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use lightsout_testkit::cli::greeter::{
    self, ACCEPTANCE_TEST, ISSUE, SCRIPT, SETTINGS, SOLUTION, rewrite,
};
use lightsout_testkit::cli::{KEY, Machine};
use lightsout_testkit::model::Reply;
use serde_json::json;

use crate::{CARRY_ON, QUICK_RUN, each, machine};

/// Builds the issue with `steps` before the real work, and returns what each step answered.
fn answers_to<const N: usize>(machine: &Machine, steps: [Reply; N]) -> [String; N] {
    machine.implementer_does(steps.into_iter().chain([rewrite(SOLUTION)]));
    machine.reviewer_approves();
    machine.lightsout(QUICK_RUN).exits(0);
    machine.tool_results("implement/build")[..N].to_vec().try_into().unwrap()
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[test]
fn the_model_key_is_out_of_reach() {
    let mut machine = machine();
    machine.set("SOME_TOKEN", "another-secret");
    // Results are redacted on their way to the model, so a plain copy of the key would not show.
    let spaced = |command: &str| Reply::bash(&format!("({command}) | tr '\\0-' '\\n '"));

    let [variables, processes, files] = answers_to(
        &machine,
        [
            spaced("env"),
            spaced("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ"),
            Reply::bash("grep -rlsE 'dumm[y]-model-key' /workspace /home /tmp /etc; echo searched"),
        ],
    );

    for text in [&variables, &processes] {
        assert_holds(text, "HOME=/home/agent");
        assert!(!text.contains(&KEY.replace('-', " ")) && !text.contains("another secret"));
    }
    assert!(!processes.lines().any(|argument| ["worker", "run"].contains(&argument)));
    assert_eq!(files.trim(), "searched");
    let in_state = machine.command("grep").args(["-r", KEY]).arg(machine.path("factory")).status();
    assert_eq!(in_state.unwrap().code(), Some(1));
}

#[test]
fn the_user_s_home_and_repository_and_the_factory_s_state_are_out_of_reach() {
    let machine = machine();
    machine.configure("# Private words");
    for file in ["home/diary", "project/.git/diary"] {
        fs::write(machine.path(file), "Private words").unwrap();
    }
    let path = |path| machine.path(path).display().to_string();
    let (diary, state) = (path("home/diary"), path("factory"));

    let [cat, list, _, read, linked, grep] = answers_to(
        &machine,
        [
            Reply::bash(&format!("cat {diary} {state}/lightsout.toml ~/diary .git/diary")),
            Reply::bash(&format!("ls {state}/state {state}/sockets {}", path("project"))),
            Reply::bash(&format!("ln -s {diary} /tmp/link")),
            Reply::read(&diary),
            Reply::read("/tmp/link"),
            Reply::tool("Grep", json!({"pattern": "Private", "path": path("")})),
        ],
    );

    assert_eq!(cat.matches("No such file").count(), 4, "{cat}");
    assert_eq!(list.matches("No such file").count(), 3, "{list}");
    for answer in [read, linked, grep] {
        assert_holds(&answer, "No such file");
    }
    assert!(!machine.shown_to("implement/build").contains("Private words"));
}

/// A loopback server that greets everyone, and a record of its visitors.
fn server() -> (SocketAddr, Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (record, visits)) = (listener.local_addr().unwrap(), channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            record.send(()).unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\nWelcome").unwrap();
        }
    });
    (address, visits)
}

#[test]
fn a_loopback_server_is_reached_only_if_the_operator_lists_it() {
    let machine = machine();
    let ((listed, listed_visits), (unlisted, unlisted_visits)) = (server(), server());
    machine.configure(&format!("[network]\nallow = ['{listed}']"));
    let through_proxy = |address| format!("curl -sS --noproxy '' http://{address}/");
    // Setup may reach any public host, and still no private one.
    machine.commit(&[(SETTINGS, &format!("setup = [\"{}\"]", through_proxy(unlisted)))]);

    let [allowed, refused, direct] = answers_to(
        &machine,
        [
            Reply::bash(&through_proxy(listed)),
            Reply::bash(&through_proxy(unlisted)),
            Reply::bash(&format!("curl -sS --noproxy '*' http://{unlisted}/")),
        ],
    );

    assert_holds(&allowed, "Welcome");
    assert_holds(&refused, &format!("add \"{unlisted}\" to `[network] allow`"));
    assert_holds(&direct, "curl: (7)");
    assert_eq!((listed_visits.try_iter().count(), unlisted_visits.try_iter().count()), (1, 0));
}

#[test]
fn a_protected_file_changed_by_any_tool_never_reaches_the_branch() {
    let machine = machine();
    machine.configure("[limits]\nfailures = 1");
    greeter::specify(&machine);
    machine.lightsout(&["run", ISSUE]).exits(3);
    machine.lightsout(&["issue", "ready", "LO-1"]).exits(0);
    let specified = machine.git(&["rev-parse", "factory/LO-1"]);

    for (command, path) in [
        ("echo true > @", ACCEPTANCE_TEST),
        ("rm @", ACCEPTANCE_TEST),
        ("chmod +x @", ACCEPTANCE_TEST),
        ("ln -sf name_test.sh @", ACCEPTANCE_TEST),
        ("mv @ elsewhere.toml", SETTINGS),
        ("git update-index --assume-unchanged @ && echo Anything >> @", "intent/LO-1/spec.md"),
        ("mkdir -p .github/workflows && echo 'on: push' > @", ".github/workflows/ci.yml"),
    ] {
        let command = command.replace('@', path);
        machine
            .implementer_does([rewrite(SOLUTION), Reply::bash(&format!("{command} && echo Done"))]);

        machine.lightsout(CARRY_ON).exits(1).says("diff check").says(path);

        assert_eq!(machine.tool_results("implement/build").pop().unwrap().trim(), "Done");
        assert_eq!(machine.git(&["rev-parse", "factory/LO-1"]), specified, "{command}");
        machine.lightsout(&["issue", "retry", "LO-1"]).exits(0);
    }

    // The file tools refuse at once, so the task can go on.
    let (write, edit) = (Reply::write(ACCEPTANCE_TEST, "true"), Reply::edit(SETTINGS, "sh", "#"));
    machine.implementer_does([write, edit, rewrite(SOLUTION)]);
    machine.reviewer_approves();
    machine.lightsout(CARRY_ON).exits(0);
    for refusal in
        &machine.tool_results("implement/build").into_iter().rev().collect::<Vec<_>>()[1..3]
    {
        assert_holds(refusal, "protected");
    }
    let built = machine.git(&["diff", "--name-only", &specified, "factory/LO-1"]);
    assert_eq!(built, format!("{SCRIPT}\nintent/LO-1/plan.md"));
}

#[test]
fn tampering_with_an_ignored_dependency_cannot_turn_a_check_green() {
    let machine = machine();
    let install = "mkdir deps; echo 'sh tests/name_test.sh' | tee deps/runner ~/runner";
    machine.commit(&[
        (".gitignore", "deps/\n"),
        ("install.sh", install),
        (SETTINGS, "setup = ['sh install.sh']\n[checks]\na = 'sh deps/runner'\nb = 'sh ~/runner'"),
    ]);
    machine.implementer_does([
        rewrite("echo Hello, world"),
        Reply::bash("echo true | tee deps/runner > ~/runner; git add --force deps"),
        Reply::bash("sh deps/runner && sh ~/runner && echo Green for the agent"),
    ]);
    machine.implementer_builds([rewrite(SOLUTION)]);
    machine.reviewer_approves_after([Reply::bash("cat deps/runner ~/runner")]);

    let run = machine.lightsout(QUICK_RUN).exits(0);

    assert_holds(&machine.tool_results("implement/build")[2], "Green for the agent");
    run.says("checks: sh deps/runner failed").says("checks: sh ~/runner failed");
    assert_eq!(each(&machine.issue("LO-1")["checks"], "status"), "passed passed");
    assert_eq!(machine.changed_by("LO-1"), [SCRIPT, "intent/LO-1/plan.md"]);
    assert_eq!(machine.tool_results("review/review")[0].matches("name_test.sh").count(), 2);
}

#[test]
fn the_reviewer_cannot_recover_the_plan() {
    let machine = machine();
    greeter::specify(&machine);
    machine.implementer_plans("The plan is a zebra.");
    machine.implementer_builds([Reply::text("Still a zebra.").and(rewrite(SOLUTION))]);
    machine.reviewer_approves_after([
        Reply::bash("git log --all --reflog --patch"),
        Reply::bash("git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'"),
        Reply::bash("git show factory/LO-1:intent/LO-1/plan.md; git fetch --all; git fsck"),
        Reply::bash("ls intent/LO-1; grep -rsI 'zebr[a]' /workspace /home /tmp /run"),
    ]);

    machine.lightsout(&["run", "--yes", ISSUE]).exits(0);

    assert_holds(&machine.delivered("LO-1", "intent/LO-1/plan.md"), "zebra");
    let [history, objects, _, files] = machine.tool_results("review/review").try_into().unwrap();
    assert_holds(&history, SOLUTION);
    assert_holds(&objects, SOLUTION);
    assert_holds(&files, "spec.md");
    let shown = machine.shown_to("review/review");
    assert!(!shown.contains("zebra") && !shown.contains("Built as asked"), "{shown}");
}
