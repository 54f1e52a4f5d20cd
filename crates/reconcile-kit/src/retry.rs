//! Growing delays. The backoff crate is no longer maintained, so only this module uses it.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Delays that double from 250 ms, and never give up.
#[derive(Debug)]
pub(crate) struct Delays(ExponentialBackoff);

impl Delays {
    pub(crate) fn up_to(longest: Duration) -> Self {
        let mut builder = ExponentialBackoffBuilder::new();
        builder.with_initial_interval(Duration::from_millis(250)).with_multiplier(2.0).with_max_interval(longest);
        // No jitter, so that a simulation repeats. The bound on requests in flight spreads retries out.
        Self(builder.with_randomization_factor(0.0).with_max_elapsed_time(None).build())
    }

    pub(crate) fn next(&mut self) -> Duration {
        let delay = self.0.next_backoff().unwrap_or(self.0.max_interval);
        Duration::from_millis(u64::try_from(delay.as_millis()).unwrap_or(u64::MAX))
    }

    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }
}
