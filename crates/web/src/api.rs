//! The operator's API: a [`Desk`] over HTTP.

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use lightsout_core::{Instruction, IssueKey, Secret};
use lightsout_orchestrator::{ClassStanding, DeadLetter, HistoryEntry, LogBatch, Status};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::bearer::Bearer;
use crate::desk::{Desk, DeskError, NewIssue};

const DEFAULT_LIST_LIMIT: usize = 500;

type At = State<Arc<dyn Desk>>;
type Answer<T> = Result<Json<T>, DeskError>;

pub fn api_routes(desk: Arc<dyn Desk>) -> Router {
    Router::new()
        .route("/api/issues", get(list).post(file))
        .route("/api/issues/{key}", get(status))
        .route("/api/issues/{key}/refresh", post(refresh))
        .route("/api/issues/{key}/instructions", post(instruct))
        .route("/api/issues/{key}/history", get(history))
        .route("/api/issues/{key}/logs", get(logs))
        .route("/api/issues/{key}/incident", post(report_incident))
        .route("/api/autonomy", get(standings))
        .route("/api/paused", put(set_paused))
        .route("/api/dead-letters", get(dead_letters))
        .route("/api/dead-letters/{id}", delete(discard))
        .route("/api/dead-letters/{id}/replay", post(replay))
        .with_state(desk)
}

pub fn requiring_token(routes: Router, token: &Secret) -> Router {
    // Digests are compared, so the time that it takes says nothing about the token.
    let expected = Sha256::digest(token.expose());
    routes.route_layer(from_fn(
        move |bearer: Result<Bearer, StatusCode>, request: Request, next: Next| async move {
            match bearer {
                Ok(Bearer(given)) if Sha256::digest(given.expose()) == expected => {
                    next.run(request).await
                }
                _ => (
                    StatusCode::UNAUTHORIZED,
                    "the API token is missing or wrong; set LIGHTSOUT_TOKEN",
                )
                    .into_response(),
            }
        },
    ))
}

impl IntoResponse for DeskError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Refused(_) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.to_string()).into_response()
    }
}

#[derive(Deserialize)]
struct Range {
    limit: Option<usize>,
    #[serde(default)]
    skip: u64,
    #[serde(default)]
    after: String,
}

async fn list(desk: At, Query(range): Query<Range>) -> Answer<Vec<Status>> {
    desk.list(range.limit.unwrap_or(DEFAULT_LIST_LIMIT)).await.map(Json)
}

async fn file(desk: At, Json(issue): Json<NewIssue>) -> Answer<Status> {
    desk.file(issue).await.map(Json)
}

async fn status(desk: At, Path(key): Path<IssueKey>) -> Answer<Status> {
    desk.status(&key).await.map(Json)
}

async fn refresh(desk: At, Path(key): Path<IssueKey>) -> Answer<Status> {
    desk.refresh(&key).await.map(Json)
}

async fn instruct(
    desk: At,
    Path(key): Path<IssueKey>,
    Json(instruction): Json<Instruction>,
) -> Answer<Status> {
    desk.instruct(&key, instruction).await.map(Json)
}

async fn history(
    desk: At,
    Path(key): Path<IssueKey>,
    Query(range): Query<Range>,
) -> Answer<Vec<HistoryEntry>> {
    desk.history(&key, range.skip).await.map(Json)
}

async fn logs(
    desk: At,
    Path(key): Path<IssueKey>,
    Query(range): Query<Range>,
) -> Answer<Vec<LogBatch>> {
    desk.logs(&key, &range.after).await.map(Json)
}

async fn report_incident(
    desk: At,
    Path(key): Path<IssueKey>,
    Json(cause): Json<String>,
) -> Answer<Status> {
    desk.report_incident(&key, &cause).await.map(Json)
}

async fn standings(desk: At) -> Answer<Vec<ClassStanding>> {
    desk.standings().await.map(Json)
}

async fn set_paused(desk: At, Json(paused): Json<bool>) -> Answer<()> {
    desk.set_paused(paused).await.map(Json)
}

async fn dead_letters(desk: At) -> Answer<Vec<DeadLetter>> {
    desk.dead_letters().await.map(Json)
}

async fn replay(desk: At, Path(id): Path<String>) -> Answer<()> {
    desk.replay(&id).await.map(Json)
}

async fn discard(desk: At, Path(id): Path<String>) -> Answer<()> {
    desk.discard(&id).await.map(Json)
}
