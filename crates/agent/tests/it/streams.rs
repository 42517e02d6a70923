//! Streams written out literally, so that the decoders cannot share a mistake with our encoders.

use lightsout_core::{Spend, Tokens, Usd, Wire};
use lightsout_testkit::model::{Reply, Request};
use serde_json::json;

use crate::harness::Scene;

/// What the stream cost, and the request that followed it.
async fn after(wire: Wire, stream: &str) -> (Spend, Request) {
    let scene = Scene::new(wire);
    // An error ends the conversation without adding to the bill.
    scene.server.script("build", [Reply::stream(stream), Reply::error(401, "{}")]);
    scene.agent().unwrap().converse(&scene.role.phases[0], "Go.").await.unwrap_err();
    assert_eq!(scene.server.unused(), [""; 0]);
    (scene.spend(), scene.last_request())
}

fn outputs(request: &Request) -> Vec<String> {
    request.last_tool_results().into_iter().map(|result| result.text).collect()
}

const ANTHROPIC: &str = r#"event: message_start
data: {"type":"message_start","message":{"id":"msg_01","type":"message","role":"assistant","content":[],"stop_reason":null,"usage":{"input_tokens":10,"cache_creation_input_tokens":2000,"cache_read_input_tokens":30000,"output_tokens":2}}   }

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}

event: ping
data: {"type": "ping"}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Say h\u00e9."}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"EqQB"}}

event: content_block_stop
data: {"type":"content_block_stop","index":0}

event: content_block_start
data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"toolu_01","name":"Bash","input":{}}}

event: content_block_delta
data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":""}}

event: content_block_delta
data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"timeout\": 9000, \"comm"}}

event: content_block_delta
data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"and\": \"echo hé\"}"}}

event: content_block_stop
data: {"type":"content_block_stop","index":1}

event: something_new
data: {"type":"something_new"}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"usage":{"input_tokens":null,"output_tokens":89}}

event: message_stop
data: {"type":"message_stop"}

"#;

#[tokio::test]
async fn anthropic_with_either_line_ending() {
    for stream in [ANTHROPIC, &ANTHROPIC.replace('\n', "\r\n")] {
        let (spend, request) = after(Wire::Messages, stream).await;
        let tokens = Tokens { input: 10, output: 89, cache_read: 30_000, cache_write: 2000 };
        let cost = Usd::micros(20 + 890 + 3000 + 5000);
        assert_eq!(spend, Spend { cost, turns: 1, tokens, estimated: false });
        assert_eq!(outputs(&request), ["hé\n"]);
        let thinking = json!({"type": "thinking", "thinking": "Say hé.", "signature": "EqQB"});
        assert_eq!(request.messages()[1]["content"][0], thinking);
        assert!(request.raw.contains(r#""input":{"timeout": 9000, "command": "echo hé"}"#));
    }
}

#[tokio::test]
async fn anthropic_cut_off_in_the_middle_of_a_tool_input() {
    let stream = ANTHROPIC
        .replace(r#"hé\"}"#, "")
        .replace(r#""stop_reason":"tool_use""#, r#""stop_reason":"max_tokens""#);
    let (_, request) = after(Wire::Messages, &stream).await;
    assert_eq!(request.messages()[1]["content"][1]["input"], json!({}));
    assert!(outputs(&request)[0].starts_with("Not run"));
}

#[tokio::test]
async fn openai_with_interleaved_calls_and_cached_tokens_inside_the_prompt_count() {
    let stream = r#"data: {"choices":[],"prompt_filter_results":[]}

data: {"choices":[{"index":0,"delta":{"role":"assistant","content":null,"refusal":null,"tool_calls":[{"index":0,"id":"call_a","type":"function","function":{"name":"Bash","arguments":""}}]},"finish_reason":null}],"usage":null}

data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":1,"id":"call_b","type":"function","function":{"name":"Bash","arguments":"{\"command\":"}}]},"finish_reason":null}],"usage":null}

data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{\"command\":\"echo a\"}"}},{"index":1,"function":{"arguments":"\"echo b\"}"}}]},"finish_reason":null}],"usage":null}

data: {"choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}],"usage":null}

data: {"choices":[],"usage":{"prompt_tokens":2006,"completion_tokens":300,"total_tokens":2306,"prompt_tokens_details":{"cached_tokens":1920},"completion_tokens_details":{"reasoning_tokens":256}}}

data: [DONE]

"#;
    let (spend, request) = after(Wire::ChatCompletions, stream).await;
    assert_eq!(outputs(&request), ["a\n", "b\n"]);
    assert_eq!(spend.tokens, Tokens { input: 86, output: 300, cache_read: 1920, cache_write: 0 });
    assert!(!spend.estimated);
}

#[tokio::test]
async fn a_local_server_with_no_ids_no_indexes_no_usage_and_no_closing_marker() {
    let stream = r#"data:{"choices":[{"delta":{"tool_calls":[{"function":{"name":"Bash","arguments":"{\"command\":\"echo a\"}"}},{"function":{"name":"Bash","arguments":{"command":"echo b"}}}]}}]}

data:{"choices":[{"delta":{"tool_calls":[{"function":{"name":"Bash","arguments":"{command: oops"}}]},"finish_reason":"stop"}]}

"#;
    let (spend, request) = after(Wire::ChatCompletions, stream).await;
    assert_eq!(outputs(&request)[..2], ["a\n", "b\n"]);
    assert!(outputs(&request)[2].starts_with("Invalid arguments"));
    assert!(spend.estimated && spend.tokens.input > 500 && spend.tokens.output > 10, "{spend:?}");
}

#[tokio::test]
async fn a_router_with_comments_signed_reasoning_and_every_call_at_index_zero() {
    let stream = r#": OPENROUTER PROCESSING

data: {"choices":[{"delta":{"reasoning":"One, ","reasoning_details":[{"type":"reasoning.text","text":"One, ","index":0}]}}]}

data: {"choices":[{"delta":{"reasoning":"two.","reasoning_details":[{"type":"reasoning.text","text":"two.","signature":"EqQB","index":0}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"Bash","arguments":"{\"command\":\"echo a\"}"},"extra_content":{"google":{"thought_signature":"CiQB"}}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"b","function":{"name":"Bash","arguments":"{\"command\":\"echo b\"}"}}]}}]}

data: [DONE]

"#;
    let (_, request) = after(Wire::ChatCompletions, stream).await;
    assert_eq!(outputs(&request), ["a\n", "b\n"]);
    let replayed = &request.messages()[2];
    let details =
        json!([{"type": "reasoning.text", "text": "One, two.", "signature": "EqQB", "index": 0}]);
    assert_eq!(
        (&replayed["reasoning"], &replayed["reasoning_details"]),
        (&json!("One, two."), &details)
    );
    assert_eq!(replayed["tool_calls"][0]["extra_content"]["google"]["thought_signature"], "CiQB");
}
