//! The routes that workers call.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use lightsout_core::protocol::{
    CHECKPOINTS_PATH, CLAIM_PATH, Claim, GRANT_PATH, MAX_CALL_BYTES, MAX_CHECKPOINT_BYTES,
    PROGRESS_PATH, Progress, PushRequest, RESULT_PATH, Report,
};
use lightsout_orchestrator::ports::PortError;
use lightsout_orchestrator::{Orchestrator, TaskApiError};
use serde::Serialize;

use crate::bearer::Bearer;

type Factory = State<Arc<Orchestrator>>;

pub fn task_routes(orchestrator: Arc<Orchestrator>) -> Router {
    Router::new()
        .route(CLAIM_PATH, post(claim))
        .route(PROGRESS_PATH, post(progress))
        .route(GRANT_PATH, post(grant))
        .route(RESULT_PATH, post(result))
        .layer(DefaultBodyLimit::max(MAX_CALL_BYTES))
        .route(
            &format!("{CHECKPOINTS_PATH}/{{sequence}}"),
            put(save_checkpoint)
                .get(load_checkpoint)
                .layer(DefaultBodyLimit::max(MAX_CHECKPOINT_BYTES)),
        )
        .with_state(orchestrator)
}

async fn claim(factory: Factory, Json(claim): Json<Claim>) -> Response {
    answer(factory.claim(&claim).await)
}

async fn progress(
    factory: Factory,
    Bearer(token): Bearer,
    Json(progress): Json<Progress>,
) -> Response {
    answer(factory.progress(&token, &progress).await)
}

async fn grant(factory: Factory, Bearer(token): Bearer, Json(push): Json<PushRequest>) -> Response {
    answer(factory.grant(&token, push).await)
}

async fn result(factory: Factory, Bearer(token): Bearer, Json(report): Json<Report>) -> Response {
    answer(factory.report(&token, report).await)
}

async fn save_checkpoint(
    factory: Factory,
    Bearer(token): Bearer,
    Path(sequence): Path<u64>,
    bytes: Bytes,
) -> Response {
    answer(factory.save_checkpoint(&token, sequence, bytes.into()).await)
}

async fn load_checkpoint(
    factory: Factory,
    Bearer(token): Bearer,
    Path(sequence): Path<u64>,
) -> Response {
    factory
        .load_checkpoint(&token, sequence)
        .await
        .map_or_else(refusal, IntoResponse::into_response)
}

fn answer(result: Result<impl Serialize, TaskApiError>) -> Response {
    result.map_or_else(refusal, |body| Json(body).into_response())
}

fn refusal(error: TaskApiError) -> Response {
    let status = match error {
        TaskApiError::Unauthorized => StatusCode::UNAUTHORIZED,
        TaskApiError::Refused(_) | TaskApiError::Port(PortError::Refused(_)) => {
            StatusCode::CONFLICT
        }
        TaskApiError::Port(PortError::Unavailable(_) | PortError::Throttled(_)) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    (status, error.to_string()).into_response()
}
