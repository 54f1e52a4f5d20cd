//! Keeps requests within a rate, and holds them all back when the API server asks for that.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Throttle {
    /// The time that one request uses up.
    interval: Duration,
    /// How much unused time can be saved.
    savings: Duration,
    /// Up to when time has been used.
    used_until: Cell<Instant>,
    paused_until: Cell<Instant>,
}

impl Throttle {
    pub(super) fn new(per_second: f64, burst: u32) -> Self {
        let interval = Duration::try_from_secs_f64(per_second.recip()).unwrap_or_default().min(Duration::from_secs(60));
        let now = Instant::now();
        let savings = interval.saturating_mul(burst.saturating_sub(1));
        Self { interval, savings, used_until: now.into(), paused_until: now.into() }
    }

    pub(super) async fn admit(&self) {
        let delay = self.reserve(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    /// Takes a turn only if that needs no wait.
    pub(super) fn try_admit(&self, now: Instant) -> bool {
        self.used_until.get().saturating_duration_since(now) <= self.savings && self.reserve(now).is_zero()
    }

    fn reserve(&self, now: Instant) -> Duration {
        let turn = self.used_until.get().max(now);
        self.used_until.set(turn + self.interval);
        (turn - now).saturating_sub(self.savings).max(self.paused_until.get().saturating_duration_since(now))
    }

    pub(super) fn pause(&self, delay: Duration) {
        self.paused_until.set(self.paused_until.get().max(Instant::now() + delay));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let delays = |per_second| {
            let (throttle, now) = (Throttle::new(per_second, 3), Instant::now());
            [(); 5].map(|()| throttle.reserve(now).as_millis())
        };
        assert_eq!(delays(10.0), [0, 0, 0, 100, 200]);
        for unlimited in [0.0, -1.0, f64::NAN] {
            assert_eq!(delays(unlimited), [0; 5]);
        }
    }

    #[test]
    fn a_turn_that_is_refused_uses_up_nothing() {
        let (throttle, now) = (Throttle::new(10.0, 2), Instant::now());
        let admitted = [0, 0, 0, 50, 100, 100].map(|millis| throttle.try_admit(now + Duration::from_millis(millis)));
        assert_eq!(admitted, [true, true, false, false, true, false]);
    }
}
