//! A task API that hands out one assignment and remembers what it is told.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use lightsout_core::protocol::{
    Activity, Assignment, CHECKPOINTS_PATH, CLAIM_PATH, GRANT_PATH, Grant, MAX_CALL_BYTES,
    PROGRESS_PATH, Progress, PushRequest, RESULT_PATH, Remote, Report,
};
use serde_json::{from_slice, to_vec};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) assignment: Option<Assignment>,
    /// What a grant holds, if not the claim's remote again.
    pub(crate) granted_remote: Option<Remote>,
    /// Statuses with which to answer the next calls to a path, once each.
    pub(crate) trouble: Vec<(&'static str, StatusCode)>,
    /// Every call's path and body, answered or not.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) progress: Vec<Progress>,
    pub(crate) grants: Vec<PushRequest>,
    pub(crate) checkpoints: Vec<Vec<u8>>,
    /// Answers 503 to everything.
    pub(crate) is_away: bool,
    pub(crate) report: Option<Report>,
}

#[derive(Clone, Default)]
pub(crate) struct Orchestrator {
    record: Arc<Mutex<Record>>,
    called: Arc<Notify>,
}

impl Orchestrator {
    pub(crate) fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub(crate) fn activities(&self) -> Vec<Activity> {
        let record = self.record();
        record.progress.iter().flat_map(|it| &it.entries).map(|it| it.activity.clone()).collect()
    }

    pub(crate) async fn until(&self, condition: impl Fn(&Self) -> bool) {
        while !condition(self) {
            self.called.notified().await;
        }
    }

    pub(crate) fn router(&self) -> Router {
        let this = self.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let answer = this.answer(&method, uri.path(), &headers, &body);
            this.called.notify_one();
            answer
        };
        Router::new().fallback(answer).layer(DefaultBodyLimit::max(MAX_CALL_BYTES))
    }

    fn answer(
        &self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<u8>, StatusCode> {
        let mut record = self.record();
        record.calls.push((path.to_owned(), String::from_utf8_lossy(body).into_owned()));
        if record.is_away {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        if let Some(index) = record.trouble.iter().position(|(troubled, _)| *troubled == path) {
            return Err(record.trouble.remove(index).1);
        }
        let assignment = record.assignment.clone().unwrap();
        if path == CLAIM_PATH {
            return Ok(to_vec(&assignment).unwrap());
        }
        assert_eq!(headers["authorization"], format!("Bearer {}", assignment.token.expose()));
        if let Some(sequence) = path.strip_prefix(CHECKPOINTS_PATH) {
            let sequence: usize = sequence[1..].parse().unwrap();
            if method == Method::GET {
                return Ok(record.checkpoints[sequence].clone());
            }
            record.checkpoints.splice(sequence.., [body.to_vec()]);
            return Ok(Vec::new());
        }
        match path {
            PROGRESS_PATH => record.progress.push(from_slice(body).unwrap()),
            RESULT_PATH => record.report = Some(from_slice(body).unwrap()),
            GRANT_PATH => {
                record.grants.push(from_slice(body).unwrap());
                let remote = record.granted_remote.clone().unwrap_or(assignment.checkout.remote);
                return Ok(to_vec(&Grant { remote }).unwrap());
            }
            _ => return Err(StatusCode::NOT_FOUND),
        }
        Ok(b"null".to_vec())
    }
}
