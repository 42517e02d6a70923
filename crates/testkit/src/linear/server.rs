//! The fake's HTTP side: GraphQL, tokens, uploads, injected faults, and webhooks going out.

use std::collections::{BTreeMap, VecDeque};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use lightsout_core::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use url::{Url, form_urlencoded};

use super::execute::{Request, error};
use super::oauth::Grants;
use super::workspace::Workspace;
use super::{API_KEY, Exchange, Fault, Mode, sign};

pub(super) type Shared = Arc<Mutex<Service>>;

pub(super) struct Service {
    pub(super) mode: Mode,
    pub(super) workspace: Workspace,
    pub(super) grants: Grants,
    pub(super) files: Vec<Vec<u8>>,
    pub(super) faults: VecDeque<Fault>,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) webhooks: Vec<Value>,
    pub(super) subscriber: Option<Url>,
    pub(super) deliveries: UnboundedSender<(Url, String)>,
}

impl Service {
    pub(super) fn send_webhooks(&mut self) {
        for event in self.workspace.outbox.drain(..) {
            if let Some(url) = &self.subscriber {
                let _ = self.deliveries.send((url.clone(), event.to_string()));
            }
            self.webhooks.push(event);
        }
    }

    fn accepts(&self, headers: &HeaderMap) -> bool {
        let given = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        match self.mode {
            Mode::Key => given == API_KEY,
            Mode::App => {
                given.strip_prefix("Bearer ").is_some_and(|it| self.grants.access.contains(it))
            }
        }
    }
}

pub(super) fn serve(
    listener: TcpListener,
    service: Shared,
    deliveries: UnboundedReceiver<(Url, String)>,
    stopped: oneshot::Receiver<()>,
) {
    let routes = Router::new()
        .route("/graphql", post(graphql))
        .route("/oauth/token", post(token))
        .route("/uploads/{number}", get(upload))
        .route("/storage/{number}", get(storage))
        .with_state(service);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.spawn(deliver(deliveries));
    runtime.spawn(async move {
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
    });
    let _ = runtime.block_on(stopped);
}

/// A webhook that finds nobody listening is lost.
async fn deliver(mut deliveries: UnboundedReceiver<(Url, String)>) {
    while let Some((url, body)) = deliveries.recv().await {
        let request = lightsout_http::client_for(&url).build().unwrap().post(url);
        let request = request.header("content-type", "application/json");
        let _ = request.header("linear-signature", sign(body.as_bytes())).body(body).send().await;
    }
}

async fn graphql(
    State(service): State<Shared>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let service = &mut *service.lock().unwrap();
    let request = Request::parse(&body);
    let fault = service.faults.pop_front_if(|fault| match fault {
        Fault::LoseReply => request.is_mutation(),
        fault => *fault != Fault::LoseTokenReply,
    });
    let mut limits = HeaderMap::new();
    let (status, outcome) = match fault {
        Some(Fault::Down) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Some(Fault::Garbage) => return "<html>".into_response(),
        Some(Fault::Error(code)) => (StatusCode::OK, Err(error(code, "Something went wrong"))),
        Some(Fault::Throttle(wait)) => {
            let reset = Timestamp::from(SystemTime::now()) + wait;
            limits.insert("x-ratelimit-requests-remaining", 0.into());
            limits.insert("x-ratelimit-requests-reset", reset.0.into());
            (StatusCode::BAD_REQUEST, Err(error("RATELIMITED", "Rate limit exceeded")))
        }
        _ if !service.accepts(&headers) => (
            StatusCode::UNAUTHORIZED,
            Err(error("AUTHENTICATION_ERROR", "Authentication required")),
        ),
        _ => (StatusCode::OK, request.run(&mut service.workspace)),
    };
    let reply = outcome.map_or_else(
        |error| json!({ "data": null, "errors": [error] }),
        |data| json!({ "data": data }),
    );
    let complexity = request.complexity() as u32;
    service.exchanges.push(Exchange { request: body.clone(), reply: reply.clone(), complexity });
    service.send_webhooks();
    match fault {
        Some(Fault::LoseReply) => StatusCode::GATEWAY_TIMEOUT.into_response(),
        _ => (status, limits, Json(reply)).into_response(),
    }
}

async fn token(State(service): State<Shared>, headers: HeaderMap, body: String) -> Response {
    assert_eq!(headers["content-type"], "application/x-www-form-urlencoded");
    let form: BTreeMap<_, _> = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let mut service = service.lock().unwrap();
    let answer = service.grants.grant(&form);
    match (service.faults.pop_front_if(|fault| *fault == Fault::LoseTokenReply), answer) {
        (Some(_), _) => StatusCode::GATEWAY_TIMEOUT.into_response(),
        (None, Some(answer)) => Json(answer).into_response(),
        (None, None) => {
            (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response()
        }
    }
}

async fn upload(
    State(service): State<Shared>,
    Path(number): Path<usize>,
    headers: HeaderMap,
) -> Response {
    if !service.lock().unwrap().accepts(&headers) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    Redirect::temporary(&format!("/storage/{number}")).into_response()
}

/// Stands for another host, which must never see the token.
async fn storage(
    State(service): State<Shared>,
    Path(number): Path<usize>,
    headers: HeaderMap,
) -> Response {
    let file = service.lock().unwrap().files.get(number).cloned();
    file.filter(|_| !headers.contains_key("authorization"))
        .ok_or(StatusCode::NOT_FOUND)
        .into_response()
}
