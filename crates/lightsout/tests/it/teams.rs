//! Linear and GitHub, as stateful fakes, with the built binary between them.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use lightsout_testkit::cli::{Machine, greeter, signature};
use lightsout_testkit::github::{FakeGitHub, SignIn, WEBHOOK_SECRET};
use lightsout_testkit::linear::{AUTHORIZATION_CODE, Actor, FakeLinear, Mode};
use lightsout_testkit::model::Request;
use lightsout_testkit::rig::{Delivery, ForgeRig, TrackerRig, Who};
use serde_json::json;

use crate::LIGHTSOUT;
use crate::story::{Team, whole_life, with_team};

/// One white pixel.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn on_linear(
    mode: Mode,
    sign_in: SignIn,
    delivery: Delivery,
    story: impl FnOnce(&mut Team<'_>, &FakeLinear),
) {
    let github = FakeGitHub::start(sign_in);
    let linear = FakeLinear::start(mode, &github.repo());
    with_team(&linear, &github, &[&linear, &github], delivery, |team| story(team, &linear));
}

fn on_github(story: impl FnOnce(&mut Team<'_>)) {
    let github = FakeGitHub::start(SignIn::Tokens);
    with_team(&github, &github, &[&github], Delivery::Webhooks, story);
}

#[test]
fn a_delegated_linear_issue_becomes_a_pull_request_by_webhook() {
    on_linear(Mode::App, SignIn::Apps, Delivery::Webhooks, |team, _| whole_life(team));
}

#[test]
fn a_labelled_linear_issue_becomes_a_pull_request_by_polling() {
    on_linear(Mode::Key, SignIn::Tokens, Delivery::Polling, |team, _| whole_life(team));
}

#[test]
fn a_labelled_github_issue_becomes_a_pull_request_that_reads_well() {
    on_github(|team| {
        whole_life(team);
        team.hears("Merged.", 1);
        let pull = team.pull();
        let on_pull: Vec<_> =
            team.forge.said_on_pull(&pull.id).into_iter().map(|said| said.text).collect();
        let all = [team.tracker.said(&team.issue), vec![pull.body], on_pull]
            .concat()
            .join("\n\n=====\n\n");
        let volatile =
            regex::Regex::new(r"127\.0\.0\.1:\d+|\b[0-9a-f]{10,40}\b|\$\d+\.\d+").unwrap();
        assert_snapshot!("what_people_read", volatile.replace_all(&all, "[…]"));
    });
}

#[test]
fn a_linear_session_hears_back_at_once_and_its_stop_button_ends_the_task() {
    on_linear(Mode::App, SignIn::Tokens, Delivery::Webhooks, |team, linear| {
        greeter::specify(team.machine);
        let (plan, delegated) = (team.machine.implementer_stalls(), Instant::now());
        linear.attach(&team.issue, "shot.gif", GIF);
        linear.hand_over(&team.issue);
        team.hears("", 1);
        // Linear's own deadline, after which it shows the agent as unresponsive.
        assert!(delegated.elapsed() < Duration::from_secs(10));

        team.hears("The spec is ready", 1);
        assert_eq!(
            team.machine.requests_of("spec/spec").first().map(Request::images).unwrap().len(),
            1
        );
        linear.move_to(&team.issue, Actor::Member, "Ready for build");
        team.serving.process.wait_until("the build", || plan.is_reached());
        linear.press_stop(&team.issue, Actor::Member);
        team.hears("Stopped.", 1);
        team.serving.process.wait_until("the worker's end", || team.machine.workers().is_empty());
    });
}

#[test]
fn closing_the_pull_request_ends_the_task_and_nothing_is_pushed() {
    on_github(|team| {
        greeter::specify(team.machine);
        let plan = team.machine.implementer_stalls();
        team.tracker.hand_over(&team.issue);
        team.tracker.comment(&team.issue, Who::Member, "/factory ready");
        team.serving
            .process
            .wait_until("the build", || plan.is_reached() && !team.forge.pulls().is_empty());

        let before = team.pull();
        team.forge.close_pull(&before.id);
        team.hears("The pull request was closed", 1);
        team.serving.process.wait_until("the worker's end", || team.machine.workers().is_empty());
        assert_eq!(team.pull().head, before.head);
    });
}

#[test]
fn bad_webhooks_are_refused_and_irrelevant_ones_change_nothing() {
    on_linear(Mode::Key, SignIn::Tokens, Delivery::Webhooks, |team, _| {
        let github = |event: &str, secret, body: &str| {
            let proof = format!("sha256={}", signature(secret, body.as_bytes()));
            let headers = [("x-github-event", event), ("x-hub-signature-256", &proof)];
            team.serving.request("POST /webhooks/github", &headers, body.as_bytes()).0
        };
        assert_eq!(github("issues", "a guess", "{}"), 401);
        assert_eq!(github("issues", WEBHOOK_SECRET, "payload=%7B"), 400);
        assert_eq!(
            github(
                "not_invented_yet",
                WEBHOOK_SECRET,
                r#"{"repository": {"full_name": "acme/web"}}"#
            ),
            200
        );
        assert_eq!(team.serving.request("POST /webhooks/github", &[], b"{}").0, 401);
        assert_eq!(team.serving.request("POST /webhooks/jira", &[], b"{}").0, 404);

        let stale =
            json!({"type": "Issue", "action": "create", "webhookTimestamp": 1_000_000_000_000_u64})
                .to_string();
        let secret = team
            .tracker
            .secrets()
            .into_iter()
            .find(|(name, _)| name.contains("WEBHOOK"))
            .unwrap()
            .1;
        let proof = signature(&secret, stale.as_bytes());
        let (status, why) = team.serving.request(
            "POST /webhooks/linear",
            &[("linear-signature", &proof)],
            stale.as_bytes(),
        );
        assert_eq!((status, why.contains("timestamp")), (401, true));

        // Refused on its length alone, before any of it is sent.
        let (mut connection, mut answer) = (team.serving.connection(), [0; 12]);
        connection
            .write_all(
                b"POST /webhooks/github HTTP/1.1\r\nhost: f\r\ncontent-length: 6000000\r\n\r\n",
            )
            .unwrap();
        connection.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 413");
        assert_eq!(team.machine.lightsout(&["issue", "list", "--json"]).json(), json!([]));
    });
}

#[test]
fn logging_in_to_linear_takes_only_the_answer_to_its_own_question() {
    let linear = FakeLinear::start(Mode::App, "https://forge.invalid/acme/web");
    let mut machine = Machine::new(LIGHTSOUT);
    machine.connect(&[&linear], Delivery::Polling, "");
    let callback = |state: &str| {
        format!("http://localhost:8420/oauth/linear?code={AUTHORIZATION_CODE}&state={state}")
    };
    machine
        .lightsout_fed(&["login", "linear"], callback("other").as_bytes())
        .exits(2)
        .says("another sign-in");

    let mut login = machine.start_at_terminal(&["login", "linear"]);
    login.wait_to_read("Paste");
    let state: String = login
        .said()
        .split_once("state=")
        .unwrap()
        .1
        .chars()
        .take_while(char::is_ascii_hexdigit)
        .collect();
    login.type_line(&callback(&state));
    login.finish().exits(0).says("Signed in to");
    assert_eq!(linear.grants(), ["authorization_code"]);
}
