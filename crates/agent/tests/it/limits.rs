//! Turns, dollars and time.

use std::time::Duration;

use lightsout_agent::AgentError;
use lightsout_core::{Usd, Wire};
use lightsout_testkit::model::Reply;
use serde_json::json;

use crate::harness::{Scene, WIRES, costing, done, verify, work};

fn with_one_dollar() -> Scene {
    Scene::with_role(Wire::Messages, json!({"maxBudgetUsd": 1}))
}

#[tokio::test]
async fn a_task_passes_its_dollar_cap_while_running() {
    let scene = with_one_dollar();
    let replies =
        [costing(Reply::bash("touch first"), 60), costing(Reply::bash("touch second"), 60)];
    let error = scene.play(replies).await.unwrap_err();

    assert!(matches!(error, AgentError::Exhausted(_)));
    assert!(scene.path("first").exists() && !scene.path("second").exists());
    assert_eq!((scene.server.requests().len(), scene.spend().cost), (2, Usd::micros(1_200_000)));
    insta::assert_snapshot!(error, @"implement spent $1.20 of its $1.00 before it finished; split the issue, or raise `maxBudgetUsd` in .lightsout/roles/implement/role.json (`[limits]` in lightsout.toml may cap it)");
}

#[tokio::test]
async fn a_valid_answer_that_crosses_the_cap_stands_but_gets_no_correction() {
    with_one_dollar().play([work(), costing(done(), 200)]).await.unwrap();
    let outcome = with_one_dollar().play([work(), costing(Reply::text("Done."), 200)]).await;
    assert!(matches!(outcome, Err(AgentError::Exhausted(_))));
}

#[tokio::test]
async fn a_subagent_spends_the_same_dollars() {
    let scene = with_one_dollar();
    scene.server.script("verifier", [costing(work(), 60)]);
    let outcome = scene.play([costing(verify(), 60)]).await;
    assert!(matches!(outcome, Err(AgentError::Exhausted(why)) if why.contains("maxBudgetUsd")));
}

#[tokio::test]
async fn an_assumed_price_marks_the_cost_as_an_estimate() {
    let mut scene = Scene::new(Wire::Messages);
    scene.model().price_assumed = true;
    scene.play([work(), done()]).await.unwrap();
    assert!(scene.spend().estimated);
}

#[tokio::test]
async fn the_model_is_warned_once_of_each_limit_before_its_turns_run_out() {
    for wire in WIRES {
        let scene = Scene::with_role(wire, json!({"maxTurns": 5, "maxBudgetUsd": 1}));
        let outcome = scene.play([costing(work(), 90), work(), work(), work(), work()]).await;
        assert!(matches!(outcome, Err(AgentError::Exhausted(why)) if why.contains("maxTurns")));

        let transcript = scene.last_request().transcript();
        assert_eq!(transcript.matches("You have ").count(), 2);
        assert!(transcript.contains("$0.10 left") && transcript.contains("2 replies left"));
    }
}

#[tokio::test]
async fn the_deadline_ends_a_silent_request_and_a_slow_command() {
    for reply in [done().hold().0, Reply::bash("exec sleep 600")] {
        let mut scene = Scene::new(Wire::Messages);
        scene.time = Duration::from_millis(500);
        scene.server.respond_with(move |_| Some(reply.clone()));
        let outcome = scene.play([]).await;
        assert!(matches!(outcome, Err(AgentError::Exhausted(why)) if why.contains("`timeout`")));
    }
}
