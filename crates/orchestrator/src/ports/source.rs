//! How the factory learns that something has changed in an outside system.

use std::time::Duration;

use async_trait::async_trait;
use lightsout_core::Timestamp;

use super::PortResult;
use crate::Signal;

#[async_trait]
pub trait Source: Send + Sync {
    /// The last part of its webhook's path.
    fn name(&self) -> &str;

    /// Verifies a webhook on its raw bytes and says where to look. It makes no call. One that is
    /// irrelevant, unknown or the echo of the factory's own doing gives no signals.
    fn read_webhook(&self, webhook: &Webhook<'_>) -> Result<Vec<Signal>, Rejection>;

    fn poll_interval(&self) -> Duration;

    /// What has changed since `cursor`, and the next cursor. With none, all that is handed over.
    async fn poll(&self, cursor: Option<&str>) -> PortResult<(Vec<Signal>, String)>;
}

pub struct Webhook<'a> {
    /// Looks a header up by its name in lower case.
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
    pub now: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("no `webhook_secret` is set for this system in lightsout.toml")]
    NotSetUp,
    #[error("the signature does not match; check `webhook_secret` in lightsout.toml")]
    Forged,
    #[error("the timestamp is not recent; check this machine's clock")]
    Stale,
    #[error("the body is not JSON; set the webhook's content type to application/json")]
    Malformed,
}
