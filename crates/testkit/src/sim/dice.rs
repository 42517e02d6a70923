//! The one source of chance.

use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;

pub(super) struct Dice(Mutex<fastrand::Rng>);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    pub(super) fn roll(&self, range: RangeInclusive<u64>) -> u64 {
        self.0.lock().unwrap().u64(range)
    }

    pub(super) fn one_in(&self, odds: u64) -> bool {
        self.roll(1..=odds) == 1
    }

    pub(super) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.roll(1..=choices.len() as u64) as usize - 1].clone()
    }

    /// Each doubling is as likely as the next, so that both close races and long waits come up.
    pub(super) fn time(&self, shortest: Duration, longest: Duration) -> Duration {
        let (shortest, longest) = (shortest.as_millis() as u64, longest.as_millis() as u64);
        let from = shortest << self.roll(0..=(longest / shortest).ilog2().into());
        Duration::from_millis(self.roll(from..=longest.min(2 * from)))
    }
}

pub(super) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(super) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
