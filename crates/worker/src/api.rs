//! The client for the orchestrator's task API.

use std::error::Error;
use std::iter::successors;
use std::time::Duration;

use lightsout_core::Secret;
use lightsout_core::protocol::MAX_CALL_BYTES;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::WorkerError;
use crate::text::clip;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(50);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(2);
const MAX_ANSWER_SHOWN_BYTES: usize = 1000;

/// Connections belong to the runtime that made them, so each thread has an `Api` of its own.
pub(crate) struct Api {
    client: Client,
    base_url: String,
    token: Option<Secret>,
    give_up_at: Instant,
}

impl Api {
    /// Calls are tried again until `give_up_at`, because the orchestrator may be restarting.
    pub(crate) fn new(
        address: &str,
        token: Option<Secret>,
        give_up_at: Instant,
    ) -> Result<Self, WorkerError> {
        let unusable = |cause: &dyn Error| {
            WorkerError::Unusable(format!("cannot use `{address}` as the task API: {cause}"))
        };
        let socket = address.strip_prefix("unix:");
        let base_url = socket.map_or(address.trim_end_matches('/'), |_| "http://localhost");
        let url = Url::parse(base_url).map_err(|error| unusable(&error))?;
        let mut client = lightsout_http::client_for(&url).timeout(CALL_TIMEOUT);
        if let Some(path) = socket {
            client = client.unix_socket(path);
        }
        let client = client.build().map_err(|error| unusable(&error))?;
        Ok(Self { client, base_url: base_url.to_owned(), token, give_up_at })
    }

    pub(crate) async fn call<A: DeserializeOwned>(
        &self,
        path: &str,
        question: &impl Serialize,
    ) -> Result<A, WorkerError> {
        let body = serde_json::to_vec(question).expect("the protocol is plain data");
        if body.len() > MAX_CALL_BYTES {
            return Err(WorkerError::TooLarge);
        }
        let mut wait = FIRST_RETRY_WAIT;
        loop {
            match self.try_once(path, body.clone()).await {
                Err(WorkerError::Unreachable(_)) if Instant::now() + wait < self.give_up_at => {}
                result => return result,
            }
            sleep(wait).await;
            wait = LONGEST_RETRY_WAIT.min(wait * 2);
        }
    }

    async fn try_once<A: DeserializeOwned>(
        &self,
        path: &str,
        body: Vec<u8>,
    ) -> Result<A, WorkerError> {
        let mut request = self.client.post(format!("{}{path}", self.base_url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let response = request.header(CONTENT_TYPE, "application/json").body(body).send().await?;
        let status = response.status();
        let answer = response.text().await?;
        if status.is_success() {
            // Serde's own message could quote a key from the answer.
            return serde_json::from_str(&answer).map_err(|_| {
                WorkerError::Unusable(format!(
                    "cannot read the answer to {path}; run one version of lightsout on both sides"
                ))
            });
        }
        let answer = clip(&answer, MAX_ANSWER_SHOWN_BYTES).into_owned();
        Err(match status {
            StatusCode::UNAUTHORIZED | StatusCode::CONFLICT => WorkerError::Refused(answer),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                WorkerError::Unreachable(format!("{status}: {answer}"))
            }
            _ => WorkerError::Unusable(format!("{path} answered {status}: {answer}")),
        })
    }
}

impl From<reqwest::Error> for WorkerError {
    fn from(error: reqwest::Error) -> Self {
        let causes = successors(Some(&error as &dyn Error), |&error| error.source());
        Self::Unreachable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
