//! The demo's conversation, and a loopback server that plays the model's side of it.

use std::collections::VecDeque;
use std::iter;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use lightsout_agent::replay::messages_stream;
use lightsout_core::Tokens;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Near enough for showing what such a conversation would cost.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Recording {
    pub(super) issue: String,
    #[serde(default)]
    pub(super) answer: String,
    #[serde(rename = "reply")]
    replies: Vec<Reply>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    /// `role/phase`
    task: String,
    times: Option<usize>,
    say: Option<String>,
    tool: Option<String>,
    input: Option<Value>,
    answer: Option<Value>,
}

type Remaining = Arc<Mutex<VecDeque<Reply>>>;

impl Recording {
    pub(super) fn parse(text: &str) -> Result<Self> {
        Ok(toml::from_str(text)?)
    }
}

/// Starts a server that plays these one after the other, and returns its URL.
pub(super) async fn serve(recordings: [&Recording; 2]) -> Result<String> {
    let replies = (recordings.iter().flat_map(|recording| &recording.replies))
        .flat_map(|reply| iter::repeat_n(reply.clone(), reply.times.unwrap_or(1)));
    let routes = Router::new()
        .route("/v1/messages", post(play))
        .with_state(Arc::new(Mutex::new(replies.collect())));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

async fn play(State(remaining): State<Remaining>, headers: HeaderMap, request: String) -> Response {
    let task =
        headers.get("x-lightsout-task").and_then(|task| task.to_str().ok()).unwrap_or_default();
    let mut remaining = remaining.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(reply) = remaining.pop_front_if(|next| task.ends_with(&next.task)) else {
        let message = format!("the recording has no reply for {task} at this point");
        return (StatusCode::BAD_REQUEST, json!({"error": {"message": message}}).to_string())
            .into_response();
    };

    let text = reply.say.or(reply.answer.map(|answer| answer.to_string()));
    let stop_reason = if reply.tool.is_some() { "tool_use" } else { "end_turn" };
    let id = format!("toolu_{}", remaining.len());
    let blocks: Vec<_> =
        (text.map(|text| json!({"type": "text", "text": text})).into_iter())
            .chain(reply.tool.map(
                |name| json!({"type": "tool_use", "id": id, "name": name, "input": reply.input}),
            ))
            .collect();
    let tokens = |text: &str| (text.len() / BYTES_PER_TOKEN) as u64;
    let usage = Tokens {
        input: tokens(&request),
        output: tokens(&json!(blocks).to_string()),
        ..Tokens::default()
    };
    (
        [(CONTENT_TYPE, "text/event-stream")],
        messages_stream("recorded", &blocks, stop_reason, usage),
    )
        .into_response()
}
