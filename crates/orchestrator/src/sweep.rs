//! Finds what no event will announce: workers that died or fell silent, and passed deadlines.

use std::time::Duration;

use lightsout_core::{Departure, Event, Slot};

use crate::Orchestrator;
use crate::ports::PortResult;
use crate::tables::{ATTEMPTS, DEADLINES};

/// Many missed heartbeats, so that a slow machine or a short outage loses no work.
const SILENCE: Duration = Duration::from_secs(120);
const DEADLINES_PER_SWEEP: usize = 64;

impl Orchestrator {
    /// Acts for every issue, whatever the scope: a dead worker must not keep a slot from others.
    pub async fn sweep(&self) -> PortResult<()> {
        // Workers first: any that is listed had its slot before the floor below was read.
        let workers = self.ports.launcher.workers().await?;
        let slots = self.floor().await?.slots;

        for worker in workers {
            match (worker.ended, slots.iter().any(|slot| slot.attempt == worker.attempt)) {
                (Some(cause), true) => {
                    self.end_worker(&worker.attempt, Departure::Crashed(cause)).await?
                }
                (Some(_), false) => self.ports.launcher.remove(&worker.attempt).await?,
                (None, _) => {}
            }
        }
        for slot in &slots {
            self.end_if_silent(slot).await?;
        }

        let deadlines = DEADLINES.list(self.store(), "", "", DEADLINES_PER_SWEEP).await?;
        for due in deadlines.iter().take_while(|row| row.value.at <= self.now()) {
            self.tell(&due.value.issue, Event::DeadlinePassed).await?;
        }
        Ok(())
    }

    async fn end_if_silent(&self, slot: &Slot) -> PortResult<()> {
        let record = ATTEMPTS.get(self.store(), &slot.attempt.to_string()).await?;
        let last_seen = record.as_ref().map_or(slot.since, |row| row.value.last_seen);
        // A worker cannot be heard while no orchestrator is listening.
        if self.now().since(last_seen.max(self.started_at)) < SILENCE {
            return Ok(());
        }
        let cause = match record {
            Some(_) => {
                Departure::Crashed(format!("nothing heard from it for {} s", SILENCE.as_secs()))
            }
            None => Departure::Dismissed,
        };
        self.end_worker(&slot.attempt, cause).await
    }
}
