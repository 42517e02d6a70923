//! Calls the steps, for a process that stays up. No step depends on being called from here.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures_util::future::try_join_all;
use lightsout_core::Timestamp;
use tokio::time::sleep;

use crate::jobs::Lane;
use crate::ports::{PortError, PortResult};
use crate::{Orchestrator, Scope};

impl Orchestrator {
    /// Runs the factory until the store or the launcher fails. Dropping it at any point is safe.
    ///
    /// Each sweep also looks for what other processes have put in the store.
    pub async fn drive(&self, scope: &Scope, sweep_interval: Duration) -> PortError {
        let lanes = Lane::ALL.map(|lane| self.repeat(move || self.work_lane(lane, scope)));
        let Err(error) = tokio::try_join!(
            try_join_all(lanes),
            self.repeat(|| self.admit(scope)),
            self.keep_sweeping(sweep_interval),
        );
        error
    }

    /// Does all the inbox and outbox work that is due, but starts no worker.
    pub async fn settle(&self, scope: &Scope) -> PortResult<()> {
        loop {
            let mut more = false;
            for lane in Lane::ALL.into_iter().filter(|lane| *lane != Lane::Start) {
                more |= self.work_lane(lane, scope).await?.is_some_and(|due| due <= self.now());
            }
            if !more {
                return Ok(());
            }
        }
    }

    async fn repeat<F>(&self, step: impl Fn() -> F) -> PortResult<Infallible>
    where
        F: Future<Output = PortResult<Option<Timestamp>>>,
    {
        let mut changes = self.changes();
        loop {
            changes.mark_unchanged();
            let due = step().await?;
            let until_due = async {
                match due.map(|due| due.since(self.now())) {
                    Some(Duration::ZERO) => tokio::task::yield_now().await,
                    Some(wait) => sleep(wait).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = until_due => {}
            }
        }
    }

    async fn keep_sweeping(&self, interval: Duration) -> PortResult<Infallible> {
        loop {
            self.sweep().await?;
            self.changes.send_replace(());
            tokio::select! {
                () = self.ports.launcher.worker_ended() => {}
                () = sleep(interval) => {}
            }
        }
    }
}
