//! Providers that refuse, throttle, break off or send nonsense.

use std::time::Duration;

use lightsout_agent::AgentError;
use lightsout_core::{Secret, Tokens, Wire};
use lightsout_testkit::model::{Reply, ScriptedModel};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::harness::{KEY, Scene, WIRES, api_error, done, work};

#[tokio::test]
async fn a_broken_setup_fails_at_once_and_names_the_remedy() {
    let mut messages = Vec::new();
    for reply in [
        api_error(401, "invalid_request_error", &format!("Incorrect API key provided: {KEY}.")),
        api_error(403, "permission_error", "No permission"),
        api_error(404, "not_found_error", "model: model-1"),
        api_error(400, "invalid_request_error", "Your credit balance is too low"),
        api_error(400, "invalid_request_error", "You have reached your specified API usage limits"),
        api_error(429, "insufficient_quota", "You exceeded your current quota"),
        api_error(400, "api_error", "model-1 does not support tools"),
        Reply::error(200, "<p>Sign in</p>").with_header("content-type", "text/html"),
    ] {
        let scene = Scene::new(Wire::Messages);
        let error = scene.play([reply]).await.unwrap_err();
        assert!(matches!(error, AgentError::Setup(_)), "{error:?}");
        assert_eq!((scene.server.requests().len(), scene.spend()), (1, Default::default()));
        messages.push(scene.worded(&error).replace("model-1 at URL/v1/messages: ", ""));
    }
    insta::assert_snapshot!(messages.join("\n"), @"
    HTTP 401 Incorrect API key provided: [redacted]; the key was refused, so set THE_KEY to a valid one
    HTTP 403 No permission; give the key in THE_KEY access to this model
    HTTP 404 model: model-1; check the model set by LIGHTSOUT_MODEL, lightsout.toml or the role's role.json, then ANTHROPIC_BASE_URL (or `url` under `[anthropic]`)
    HTTP 400 Your credit balance is too low; add credit or raise the spend limit for the key in THE_KEY
    HTTP 400 You have reached your specified API usage limits; add credit or raise the spend limit for the key in THE_KEY
    HTTP 429 You exceeded your current quota; add credit or raise the spend limit for the key in THE_KEY
    HTTP 400 model-1 does not support tools; check the model set by LIGHTSOUT_MODEL, lightsout.toml or the role's role.json
    HTTP 200 expected an event stream, got: <p>Sign in</p>; no model API answers there, so correct ANTHROPIC_BASE_URL (or `url` under `[anthropic]`)
    ");
}

#[tokio::test]
async fn a_wrong_key_is_refused_on_either_wire() {
    for wire in WIRES {
        let mut scene = Scene::new(wire);
        scene.model().key = Some(Secret::new("wrong"));
        assert!(
            matches!(scene.play([]).await, Err(AgentError::Setup(why)) if why.contains("THE_KEY"))
        );
    }
}

#[tokio::test]
async fn a_bad_address_key_or_schema_is_found_before_any_request() {
    let [mut address, mut key, mut schema] = [Wire::Messages; 3].map(Scene::new);
    address.model().base_url = "localhost:8080".into();
    key.model().key = Some(Secret::new("two\nlines"));
    schema.role.output_schema = json!({"type": "objekt"});
    for (scene, setting) in [(address, "ANTHROPIC_BASE_URL"), (key, "THE_KEY"), (schema, "schema")]
    {
        assert!(matches!(scene.agent(), Err(AgentError::Setup(why)) if why.contains(setting)));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (scene, elsewhere) = (Scene::new(Wire::Messages), ScriptedModel::start());
    let redirect =
        Reply::error(307, "").with_header("location", &(elsewhere.url() + "/v1/messages"));
    assert!(matches!(scene.play([redirect]).await, Err(AgentError::Setup(_))));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn throttling_and_overload_are_retried_with_the_same_request() {
    let scene = Scene::new(Wire::Messages);
    let throttled = api_error(429, "rate_limit_error", "Slow down").with_header("retry-after", "1");
    let overloaded = api_error(529, "overloaded_error", "Overloaded");
    scene.play([throttled, work(), overloaded, done()]).await.unwrap();

    let (requests, notes) = (scene.server.requests(), scene.notes());
    assert_eq!(requests[0].raw, requests[1].raw);
    assert!(notes[0].ends_with("HTTP 429 Slow down; trying again in 1.0 s"), "{notes:?}");
    assert_eq!((notes.len(), scene.spend().turns), (2, 2));
}

#[tokio::test]
async fn no_retry_waits_past_the_deadline() {
    let scene = Scene::new(Wire::Messages);
    let throttled =
        api_error(429, "rate_limit_error", "Slow down").with_header("retry-after", "300");
    assert!(matches!(scene.play([throttled]).await, Err(AgentError::Outage(_))));
}

#[tokio::test]
async fn a_service_answers_http_200_with_an_error_in_the_body() {
    let overloaded =
        r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#;
    let routed = r#"{"error":{"code":502,"message":"Down"},"choices":[{"delta":{},"finish_reason":"error"}]}"#;
    for (wire, passing) in [
        (Wire::Messages, Reply::error(200, overloaded)),
        (Wire::Messages, Reply::stream(format!("event: error\ndata: {overloaded}\n\n"))),
        (Wire::ChatCompletions, Reply::stream(format!("data: {routed}\n\ndata: [DONE]\n\n"))),
    ] {
        Scene::new(wire).play([passing.clone(), work(), done()]).await.unwrap();

        let mut lasting = Scene::new(wire);
        lasting.time = Duration::from_secs(1);
        lasting.server.respond_with(move |_| Some(passing.clone()));
        assert!(matches!(lasting.play([]).await, Err(AgentError::Outage(_))));
    }
    for permanent in [
        api_error(200, "authentication_error", "invalid x-api-key"),
        Reply::stream("data: {\"error\":{\"code\":402,\"message\":\"Insufficient credits\"}}\n\n"),
    ] {
        let outcome = Scene::new(Wire::ChatCompletions).play([permanent]).await;
        assert!(matches!(outcome, Err(AgentError::Setup(_))), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_cut_stream_is_retried_runs_nothing_and_still_costs() {
    for wire in WIRES {
        let scene = Scene::new(wire);
        let tiny =
            |reply: Reply| reply.with_usage(Tokens { input: 1, output: 1, ..Tokens::default() });
        let cut = Reply::write("half", &"x".repeat(3000)).cut_short();
        scene.play([cut, tiny(work()), tiny(done())]).await.unwrap();

        let Tokens { input, output, cache_write, .. } = scene.spend().tokens;
        assert!(input + cache_write > 500 && output > 1000 && scene.spend().estimated);
        assert!(!scene.path("half").exists());
    }
}

#[tokio::test]
async fn a_closed_port_is_named() {
    let mut scene = Scene::new(Wire::ChatCompletions);
    // Bound but not listening, so that the port stays ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = socket.local_addr().unwrap();
    scene.model().base_url = format!("http://user:hunter2@{closed}/v1");
    scene.time = Duration::from_millis(900);
    let Err(AgentError::Outage(message)) = scene.play([]).await else { panic!("not an outage") };
    assert!(message.contains(&format!("http://{closed}/v1/chat/completions: Connection refused")));
    assert!(message.contains("OPENAI_BASE_URL") && !message.contains("hunter2"), "{message}");
}

#[tokio::test]
async fn a_reply_has_a_bounded_size() {
    let piece = json!({"choices": [{"delta": {"content": "x".repeat(100_000)}}]});
    for reply in [
        Reply::stream(format!("data: {piece}\n\n").repeat(30)),
        Reply::stream(format!("data: {}", "x".repeat(5_000_000))),
        vec![work(); 300].into_iter().fold(Reply::empty(), Reply::and),
    ] {
        let outcome = Scene::new(Wire::ChatCompletions).play([reply]).await;
        assert!(matches!(outcome, Err(AgentError::Work(why)) if why.contains("the reply passed")));
    }
}
