//! How long to wait before asking again, and when to give up.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::fault::{Cause, Fault};

/// About a minute in all. A longer outage is the orchestrator's to wait out, with no worker held.
const WAITS_MS: [u64; 7] = [250, 1_000, 2_000, 4_000, 8_000, 15_000, 30_000];
/// A closed port is more often a wrong address than a restart, and someone may be watching.
const MAX_RETRIES_WHEN_NOT_LISTENING: usize = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Retries {
    made: usize,
}

impl Retries {
    pub(super) fn next_wait(&mut self, fault: &Fault) -> Option<Duration> {
        if fault.cause == Cause::NotListening && self.made >= MAX_RETRIES_WHEN_NOT_LISTENING {
            return None;
        }
        let usual = *WAITS_MS.get(self.made)?;
        self.made += 1;
        // Workers that were throttled together should not all come back together.
        let jitter = RandomState::new().hash_one(usual) % (usual / 5);
        let wait = Duration::from_millis(usual - jitter).max(fault.retry_after.unwrap_or_default());
        (wait <= MAX_RETRY_AFTER).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(cause: Cause, retry_after: Option<u64>) -> Vec<Duration> {
        let retry_after = retry_after.map(Duration::from_secs);
        let (fault, mut retries) =
            (Fault { retry_after, ..Fault::new(cause, "") }, Retries::default());
        std::iter::from_fn(|| retries.next_wait(&fault)).collect()
    }

    #[test]
    fn retries_start_quickly_and_end_after_about_a_minute() {
        let waits = waits(Cause::Passing, None);
        assert!(waits[0] <= Duration::from_millis(250));
        assert!((48..=60).contains(&waits.iter().sum::<Duration>().as_secs()));
    }

    #[test]
    fn a_closed_port_gets_a_few_seconds() {
        assert!(waits(Cause::NotListening, None).iter().sum::<Duration>().as_secs() < 4);
    }

    #[test]
    fn the_provider_may_ask_for_longer_within_reason() {
        assert_eq!(waits(Cause::Passing, Some(40)), [Duration::from_secs(40); 7]);
        assert_eq!(waits(Cause::Passing, Some(3600)), []);
    }
}
