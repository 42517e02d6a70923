//! What starts and ends workers.

use std::future::pending;

use async_trait::async_trait;
use lightsout_core::{AttemptId, Secret};

use super::PortResult;

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts a worker named after `attempt`, which can claim it with `secret`.
    async fn launch(&self, attempt: &AttemptId, secret: &Secret) -> PortResult<()>;

    /// Every worker that was launched and has not been removed, by any orchestrator.
    async fn workers(&self) -> PortResult<Vec<Worker>>;

    /// Returns once the worker is gone, with all that it left behind. It need not exist.
    async fn remove(&self, attempt: &AttemptId) -> PortResult<()>;

    /// The free space where workers keep their files, if they share a disk.
    fn free_disk_bytes(&self) -> Option<u64> {
        None
    }

    /// Returns when a worker may have ended. Without it, the next sweep finds out.
    async fn worker_ended(&self) {
        pending().await
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Worker {
    pub attempt: AttemptId,
    /// What is known of how it ended, once it has.
    pub ended: Option<String>,
}
