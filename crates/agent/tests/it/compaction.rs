//! Conversations that outgrow the model's window.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lightsout_agent::AgentError;
use lightsout_core::{Tokens, Wire};
use lightsout_testkit::model::{Reply, Request};
use serde_json::{Value, json};

use crate::harness::{Scene, WIRES, api_error, costing, done, work};

fn is_for_a_summary(request: &Request) -> bool {
    request.tools().is_empty()
}

fn nearly_full(reply: Reply) -> Reply {
    reply.with_usage(Tokens { input: 5, output: 5, cache_read: 190_000, cache_write: 0 })
}

/// Reads about 1,000 tokens in each of 40 steps, against a real window of 10,000.
async fn long_job(wire: Wire, configured_tokens: u64) -> Vec<Request> {
    let mut scene = Scene::new(wire);
    scene.model().context_tokens = configured_tokens;
    scene.server.limit_context(10_000);
    scene.put("long", "a line of some length, as code has\n".repeat(100));
    let steps = AtomicUsize::new(0);
    scene.server.respond_with(move |request| {
        Some(match request {
            _ if is_for_a_summary(request) => Reply::text("I have been reading."),
            _ if steps.fetch_add(1, Relaxed) < 40 => Reply::read("long"),
            _ => done(),
        })
    });
    scene.play([]).await.unwrap();
    assert!(scene.last_request().transcript().contains("user: Add a footer."));
    scene.server.requests()
}

#[tokio::test]
async fn a_long_conversation_is_compacted_before_it_overflows() {
    for wire in WIRES {
        let requests = long_job(wire, 10_000).await;
        assert!(requests.iter().all(|request| request.raw.len() <= 40_000));
        assert!((3..=10).contains(&requests.iter().filter(|it| is_for_a_summary(it)).count()));
    }
}

#[tokio::test]
async fn an_overflow_from_the_provider_compacts_and_goes_on() {
    for wire in WIRES {
        assert!(long_job(wire, 200_000).await.iter().any(|request| request.raw.len() > 40_000));
    }
}

#[tokio::test]
async fn a_history_too_long_even_to_summarise_is_shortened_until_it_fits() {
    let scene = Scene::new(Wire::Messages);
    scene.server.limit_context(5000);
    scene.put("long", "a line of some length, as code has\n".repeat(100));
    let reads = vec![Reply::read("long"); 40].into_iter().fold(Reply::empty(), Reply::and);
    scene.play([reads, Reply::text("I read a lot."), done()]).await.unwrap();
    assert!(scene.server.requests().iter().filter(|it| is_for_a_summary(it)).count() > 1);
}

#[tokio::test]
async fn the_instructions_and_the_latest_step_survive_word_for_word() {
    let phases = json!([{"name": "plan"}, {"name": "draft"}, {"name": "build"}]);
    let scene = Scene::with_role(Wire::Messages, json!({"phases": phases}));
    let [plan, draft, build] = &scene.role.phases[..] else { unreachable!() };
    scene.server.script("plan", [Reply::text("A plan.")]);
    scene.server.script("draft", [Reply::text("A draft.")]);
    let last_step = nearly_full(Reply::bash("echo $((6 * 7))"));
    scene
        .server
        .script("build", [work(), done(), done(), last_step, Reply::text("Half done."), done()]);

    let mut agent = scene.agent().unwrap();
    agent.converse(plan, "The issue. Plan it.").await.unwrap();
    agent.converse(draft, "Draft it.").await.unwrap();
    for message in ["Build it.", "One check failed.", "Another check failed."] {
        agent.conclude::<Value>(build, message).await.unwrap();
    }
    assert!(
        scene
            .server
            .requests()
            .iter()
            .rfind(|it| is_for_a_summary(it))
            .unwrap()
            .raw
            .contains("A plan.")
    );
    insta::assert_snapshot!(scene.last_request().transcript(), @r#"
    system: You build things.

    Rust is installed.
    user: The issue. Plan it.

    Build it.

    A reply without a tool call ends your work, so do the work first. Then reply with only a JSON object that fits this schema:
    {"properties":{"summary":{"type":"string"}},"required":["summary"],"type":"object"}

    Another check failed.

    Those were your instructions so far, oldest first, and you are at work on the latest. The conversation grew too long, so these notes replace it. The files are as you left them.

    <notes>
    Half done.
    </notes>

    <latest_step>
    [call] Bash {"command":"echo $((6 * 7))"}

    [result] 42

    </latest_step>

    Carry on from there.
    "#);
}

#[tokio::test]
async fn compaction_spends_the_same_dollars() {
    let scene = Scene::with_role(Wire::Messages, json!({"maxBudgetUsd": 1}));
    let outcome = scene.play([nearly_full(work()), costing(Reply::text("Notes."), 100)]).await;
    assert!(matches!(outcome, Err(AgentError::Exhausted(_))));
}

#[tokio::test]
async fn an_opening_that_cannot_fit_says_so() {
    let overflow = api_error(400, "invalid_request_error", "prompt is too long");
    let outcome = Scene::new(Wire::Messages).play([overflow]).await;
    assert!(matches!(outcome, Err(AgentError::Setup(why)) if why.contains("context window")));
}
