//! What goes out: a prefix that never changes, replayed replies, and cache markers.

use lightsout_core::Wire;
use lightsout_testkit::model::{Reply, Request};
use serde_json::{Value, json};

use crate::harness::{Scene, WIRES, done, work};

const MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;

async fn plan_then_build(wire: Wire) -> Scene {
    let phases = json!([{"name": "plan", "allowedTools": ["Read", "Glob"]}, {"name": "build"}]);
    let scene = Scene::with_role(wire, json!({"phases": phases}));
    scene.server.script("LO-1/implement/plan", [Reply::write("early", ""), Reply::text("A plan.")]);
    scene.server.script("LO-1/implement/build", [Reply::write("late", "").and(work()), done()]);
    let mut agent = scene.agent().unwrap();
    assert_eq!(agent.converse(&scene.role.phases[0], "Plan it.").await.unwrap(), "A plan.");
    agent.conclude::<Value>(&scene.role.phases[1], "Build it.").await.unwrap();
    drop(agent);
    scene
}

#[tokio::test]
async fn each_request_extends_the_last_byte_for_byte_on_one_connection() {
    for wire in WIRES {
        let requests = plan_then_build(wire).await.server.requests();
        assert_eq!(requests.len(), 4);
        for pair in requests.windows(2) {
            let [before, after] = [0, 1].map(|index| pair[index].raw.replace(MARKER, ""));
            assert!(after.starts_with(before.strip_suffix("]}").unwrap()));
            assert_eq!(pair[0].peer, pair[1].peer);
        }
    }
}

#[tokio::test]
async fn each_phase_is_told_its_tools_and_held_to_them() {
    let scene = plan_then_build(Wire::Messages).await;
    assert!(!scene.path("early").exists() && scene.path("late").exists());
    insta::assert_snapshot!(scene.last_request().transcript(), @r#"
    system: You build things.

    Rust is installed.
    user: Plan it.

    Your tools in this phase: Read, Glob.
    Write {"content":"","file_path":"early"}
    tool: Refused: Write is not available in this phase. You have: Read, Glob.
    assistant: A plan.
    user: Build it.

    Your tools in this phase: Read, Write, Edit, Glob, Grep, Bash, Agent, ReportProgress.

    A reply without a tool call ends your work, so do the work first. Then reply with only a JSON object that fits this schema:
    {"properties":{"summary":{"type":"string"}},"required":["summary"],"type":"object"}
    Write {"content":"","file_path":"late"}
    Bash {"command":"true"}
    tool: Wrote late.
    tool: (no output)
    "#);
}

#[tokio::test]
async fn cache_markers_stand_on_the_system_prompt_and_the_last_two_user_messages() {
    let request = plan_then_build(Wire::Messages).await.last_request();
    let is_marked =
        |blocks: &Value| blocks.as_array().unwrap().last().unwrap()["cache_control"].is_object();
    let marked: Vec<bool> = request.messages().iter().map(|it| is_marked(&it["content"])).collect();
    assert_eq!(marked, [false, false, false, false, true, false, true]);
    assert!(is_marked(&request.body["system"]));
    assert_eq!(request.raw.matches("cache_control").count(), 3);
}

#[tokio::test]
async fn interleaved_blocks_are_replayed_verbatim() {
    let blocks = [
        json!({"type": "thinking", "thinking": "First “this”.\n".repeat(20), "signature": "c2ln"}),
        json!({"type": "text", "text": "Looking.\n"}),
        json!({"type": "tool_use", "id": "toolu_0_0", "name": "Bash", "input": {"command": "true"}}),
        json!({"type": "redacted_thinking", "data": "ZW5jcnlwdGVk"}),
        json!({"type": "thinking", "thinking": "", "signature": "b21pdHRlZA=="}),
        json!({"type": "text", "text": " And again.", "citations": null}),
        json!({"type": "tool_use", "id": "toolu_0_1", "name": "Glob", "input": {"pattern": "*"}}),
    ];
    let scene = Scene::new(Wire::Messages);
    let reply = blocks.iter().cloned().map(Reply::block).fold(Reply::text(""), Reply::and);
    scene.play([reply, done()]).await.unwrap();
    assert_eq!(scene.last_request().messages()[1], json!({"role": "assistant", "content": blocks}));
}

#[tokio::test]
async fn reasoning_content_is_replayed_on_the_chat_wire() {
    let scene = Scene::new(Wire::ChatCompletions);
    scene.play([Reply::thinking("Look first.", "").and(work()), done()]).await.unwrap();
    assert_eq!(scene.last_request().messages()[2]["reasoning_content"], "Look first.");
}

#[tokio::test]
async fn requests_force_nothing_and_the_fixed_prompt_is_small() {
    let fields =
        |request: &Request| Vec::from_iter(request.body.as_object().unwrap().keys().cloned());
    for (wire, own_field) in WIRES.into_iter().zip(["system", "stream_options"]) {
        let scene = Scene::new(wire);
        scene.play([work(), done()]).await.unwrap();
        let first = &scene.server.requests()[0];
        assert_eq!(
            fields(first),
            ["max_tokens", "messages", "model", "stream", own_field, "tools"]
        );
        assert_eq!(first.tools().len(), 8);
        assert!(first.raw.len() < 4000, "{} bytes", first.raw.len());
    }
}

#[tokio::test]
async fn a_model_that_refuses_max_tokens_gets_its_successor() {
    let scene = Scene::new(Wire::ChatCompletions);
    let message = "Unsupported parameter: 'max_tokens' is not supported with this model. \
                   Use 'max_completion_tokens' instead.";
    let refusal = Reply::error(400, json!({"error": {"message": message, "param": "max_tokens"}}));
    scene.play([refusal, work(), done()]).await.unwrap();
    let body = scene.last_request().body;
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(1000)));
}

#[tokio::test]
async fn the_messages_base_url_works_with_or_without_its_version() {
    for ending in ["", "/", "/v1", "/v1/"] {
        let mut scene = Scene::new(Wire::Messages);
        scene.model().base_url = scene.server.url() + ending;
        scene.play([work(), done()]).await.unwrap();
    }
}
