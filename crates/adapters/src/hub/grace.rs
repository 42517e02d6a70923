//! A short wait for CI that may be about to report, and may never.

use std::time::{Duration, Instant};

use lightsout_core::Span;
use lightsout_orchestrator::ports::{PortError, PortResult};

use super::{MAX_REMEMBERED, Memo};

const DEFAULT_LENGTH: Duration = Duration::from_secs(60);
/// No webhook says that nothing more is coming, so the caller is told to ask again.
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(5);

pub(super) struct Grace {
    length: Duration,
    /// The furthest that each wait has got, and when that was first seen.
    waits: Memo<(usize, Instant)>,
}

impl Grace {
    pub(super) fn new(length: Option<Span>) -> Self {
        let length = length.map_or(DEFAULT_LENGTH, |span| span.0);
        Self { length, waits: Memo::new(MAX_REMEMBERED) }
    }

    /// Throttled until the grace is over. Only more `progress` than ever before starts it again.
    pub(super) fn sit_out(&self, wait: String, progress: usize) -> PortResult<()> {
        let left = match self.waits.get(&wait) {
            Some((furthest, since)) if progress <= furthest => {
                self.length.saturating_sub(since.elapsed())
            }
            _ => {
                self.waits.put(wait, (progress, Instant::now()), 1);
                self.length
            }
        };
        if left.is_zero() {
            Ok(())
        } else {
            Err(PortError::Throttled(left.min(PAUSE_BETWEEN_LOOKS)))
        }
    }
}
