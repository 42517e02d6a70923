//! What counts as an answer, and what never does.

use lightsout_agent::AgentError;
use lightsout_core::Wire;
use lightsout_testkit::model::Reply;
use serde_json::{Value, json};

use crate::harness::{Scene, WIRES, api_error, done, work};

#[tokio::test]
async fn the_model_says_what_it_will_do_then_stops() {
    let scene = Scene::new(Wire::Messages);
    let promise = Reply::text("I will now add the footer.");
    let error = scene.play(vec![promise; 3]).await.unwrap_err();
    assert!(matches!(error, AgentError::Work(_)));
    insta::assert_snapshot!(error, @"the model gave no valid answer after 2 corrections: the reply holds no JSON object");
}

#[tokio::test]
async fn a_well_formed_answer_without_any_work_is_no_success() {
    let scene = Scene::new(Wire::Messages);
    let report = Reply::tool("ReportProgress", json!({"phase": "build", "message": "Starting"}));
    let outcome = scene.play([report, Reply::read("missing"), done(), done()]).await;
    assert!(matches!(outcome, Err(AgentError::Work(why)) if why.contains("successful tool call")));
    assert_eq!(scene.notes(), ["build: Starting"]);
}

#[tokio::test]
async fn a_command_that_fails_is_still_work() {
    Scene::new(Wire::Messages).play([Reply::bash("false"), done()]).await.unwrap();
}

#[tokio::test]
async fn a_role_without_tools_answers_at_once() {
    for wire in WIRES {
        let scene = Scene::with_role(wire, json!({"allowedTools": []}));
        scene.play([done()]).await.unwrap();
        assert_eq!(scene.last_request().body.get("tools"), None);
    }
}

#[tokio::test]
async fn an_answer_without_any_work_goes_back_once() {
    let scene = Scene::new(Wire::Messages);
    scene.play([done(), work(), done()]).await.unwrap();
    assert!(scene.last_request().last_user_text().contains("not yet used a tool"));
}

#[tokio::test]
async fn an_empty_reply_goes_back_once_and_never_as_an_empty_message() {
    for wire in WIRES {
        for empty in [Reply::empty(), Reply::text(" \n"), Reply::thinking("All is well.", "signed")]
        {
            let scene = Scene::new(wire);
            scene.play([work(), empty.clone(), done()]).await.unwrap();
            let request = scene.last_request();
            assert!(request.last_user_text().contains("Your reply was empty"));
            assert!(request.transcript().contains("(no text)"));

            let outcome = Scene::new(wire).play([work(), empty.clone(), work(), empty]).await;
            assert_eq!(outcome, Err(AgentError::Work("the model gave an empty answer".into())));
        }
    }
}

#[tokio::test]
async fn a_failed_model_call_is_no_answer() {
    for wire in WIRES {
        for reply in [
            done().stopped_by("refusal"),
            api_error(400, "invalid_request_error", "Output blocked by content filtering policy"),
        ] {
            let outcome = Scene::new(wire).play([work(), reply]).await;
            assert!(matches!(outcome, Err(AgentError::Work(_))), "{outcome:?}");
        }
    }
}

#[tokio::test]
async fn schema_errors_go_back_to_the_model() {
    let scene = Scene::new(Wire::Messages);
    let fenced = Reply::text("Sorry.\n```json\n{\"summary\": \"Done.\"}\n```");
    let answer = scene.play([work(), Reply::json(json!({"summary": 7})), fenced]).await;
    assert_eq!(answer, Ok(json!({"summary": "Done."})));
    insta::assert_snapshot!(scene.last_request().last_user_text(), @r#"
    That is not a valid answer:
    /summary: 7 is not of type "string"

    If work remains, do it now with your tools. Then reply with only the JSON object that the schema describes.
    "#);
}

#[tokio::test]
async fn an_answer_can_be_sent_back_and_the_schema_is_given_once() {
    let scene = Scene::new(Wire::Messages);
    scene.server.script("build", [work(), done(), done()]);
    let (mut agent, phase) = (scene.agent().unwrap(), &scene.role.phases[0]);
    agent.conclude::<Value>(phase, "Add a footer.").await.unwrap();
    agent.conclude::<Value>(phase, "A check failed.").await.unwrap();

    let request = scene.last_request();
    assert!(request.last_user_text().starts_with("A check failed."));
    assert_eq!(request.transcript().matches(r#""required":["summary"]"#).count(), 1);
    assert_eq!(agent.spend().turns, 3);
}

#[tokio::test]
async fn a_reply_cut_by_the_output_limit_is_no_stop_and_its_last_call_never_runs() {
    for wire in WIRES {
        let scene = Scene::new(wire);
        let calls = Reply::write("whole", "1").and(Reply::write("half", "2"));
        let cut = |reply: Reply| reply.stopped_by("max_tokens");
        let thinking = Reply::thinking("Let me", "");
        scene.play([cut(calls), work(), cut(done()), cut(thinking), done()]).await.unwrap();

        assert!(scene.path("whole").exists() && !scene.path("half").exists());
        assert!(scene.server.requests()[1].last_tool_results()[1].text.starts_with("Not run"));
        assert!(scene.last_request().last_user_text().contains("limit of 1000 tokens"));
    }
}

#[tokio::test]
async fn a_model_that_always_overruns_is_given_up_on() {
    let outcome = Scene::new(Wire::Messages).play(vec![done().stopped_by("max_tokens"); 3]).await;
    assert!(matches!(outcome, Err(AgentError::Work(why)) if why.contains("3 replies in a row")));
}
