//! The dollars and time that a role, its subagents and its compactions share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lightsout_core::protocol::Activity;
use lightsout_core::{Name, Spend, Usd};
use tokio::time::Instant;

use crate::{AgentError, Observer};

/// A limit runs low when less than this share of it is left.
const LOW_PERCENT: u128 = 15;

pub(crate) fn is_low(left: impl Into<u128>, whole: impl Into<u128>) -> bool {
    left.into() * 100 < whole.into() * LOW_PERCENT
}

pub(crate) struct Meter<'a> {
    role: &'a Name,
    budget: Usd,
    spend: Mutex<Spend>,
    started: Instant,
    deadline: Mutex<Instant>,
    pub(crate) observer: &'a dyn Observer,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        role: &'a Name,
        budget: Usd,
        deadline: Instant,
        observer: &'a dyn Observer,
    ) -> Self {
        let deadline = Mutex::new(deadline);
        Self { role, budget, spend: Mutex::default(), started: Instant::now(), deadline, observer }
    }

    pub(crate) fn spend(&self) -> Spend {
        *lock(&self.spend)
    }

    pub(crate) fn charge(&self, more: Spend) {
        *lock(&self.spend) += more;
        self.observer.spent(self.spend());
    }

    pub(crate) fn note(&self, text: String) {
        self.observer.activity(Activity::Note { text });
    }

    pub(crate) fn deadline(&self) -> Instant {
        *lock(&self.deadline)
    }

    /// Gives back time that was lost through no doing of the model's.
    pub(crate) fn allow_for(&self, wait: Duration) {
        *lock(&self.deadline) += wait;
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline().saturating_duration_since(Instant::now())
    }

    /// What is left, once it is little.
    pub(crate) fn low_time(&self) -> Option<Duration> {
        let whole = self.deadline().saturating_duration_since(self.started);
        Some(self.time_left()).filter(|left| is_low(left.as_millis(), whole.as_millis()))
    }

    /// What is left, once it is little.
    pub(crate) fn low_dollars(&self) -> Option<Usd> {
        let left = self.budget.saturating_sub(self.spend().cost);
        is_low(left.as_micros(), self.budget.as_micros()).then_some(left)
    }

    /// Fails once the dollars or the time are gone.
    pub(crate) fn check(&self) -> Result<(), AgentError> {
        let (cost, budget) = (self.spend().cost, self.budget);
        if cost >= budget {
            return Err(self.exhausted(&format!("spent {cost} of its {budget}"), "maxBudgetUsd"));
        }
        if self.time_left().is_zero() { Err(self.out_of_time()) } else { Ok(()) }
    }

    pub(crate) fn out_of_time(&self) -> AgentError {
        self.exhausted("ran out of time", "timeout")
    }

    pub(crate) fn exhausted(&self, what: &str, setting: &str) -> AgentError {
        let role = self.role;
        AgentError::Exhausted(format!(
            "{role} {what} before it finished; split the issue, or raise `{setting}` in \
             .lightsout/roles/{role}/role.json (`[limits]` in lightsout.toml may cap it)"
        ))
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
