//! When an object's next pass comes, if nothing wakes it first.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Halt, Settings};

/// For what is blocked on something that cannot be watched.
const BLOCKED_BACKSTOP: Duration = Duration::from_secs(30);
/// Stands in for an interval of zero, which in Flux turns the timer off.
const UNTIMED: Duration = Duration::from_secs(24 * 3600);
/// After this many passes for mere hints in one window, each further one waits.
const FREE_HINTS: u32 = 20;
const HINT_WINDOW: Duration = Duration::from_secs(10);
const HINT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Schedule {
    /// The end of the interval. Passes in between do not put it off.
    due: Instant,
    failures: u32,
    hints: (Instant, u32),
}

impl Schedule {
    pub fn new() -> Self {
        Self { due: Instant::now(), failures: 0, hints: (Instant::now(), 0) }
    }

    /// Whether this pass is the interval's. If so, or if told to restart, the next interval begins.
    pub fn begin(&mut self, interval: Duration, restart: bool, settings: &Settings) -> bool {
        let now = Instant::now();
        let due = restart || self.due <= now;
        if due {
            let interval =
                if interval.is_zero() { UNTIMED } else { interval.max(Duration::from_secs(1)) };
            self.due =
                now + interval.mul_f64(1.0 + settings.jitter * (2.0 * fastrand::f64() - 1.0));
        }
        due
    }

    pub fn forgive(&mut self) {
        self.failures = 0;
    }

    pub fn after(
        &mut self,
        halt: Option<&Halt>,
        retry_interval: Duration,
        settings: &Settings,
    ) -> Option<Instant> {
        let now = Instant::now();
        let next = match halt {
            None => {
                self.forgive();
                self.due
            }
            Some(Halt::Stalled { .. }) => return None,
            Some(Halt::Superseded) => now,
            Some(Halt::Waiting { until, .. }) => *until,
            Some(Halt::Blocked { .. }) => now + BLOCKED_BACKSTOP,
            Some(Halt::Retry { .. }) => {
                let backoff = settings.min_retry_delay.saturating_mul(1 << self.failures.min(20));
                self.failures += 1;
                now + backoff
                    .min(retry_interval)
                    .min(settings.max_retry_delay)
                    .max(settings.min_retry_delay)
            }
        };
        Some(next.min(self.due))
    }

    /// When a hint that arrives now may be acted on.
    pub fn admit_hint(&mut self) -> Instant {
        let now = Instant::now();
        if now > self.hints.0 + HINT_WINDOW {
            self.hints = (now, 0);
        }
        self.hints.1 += 1;
        if self.hints.1 > FREE_HINTS { now + HINT_PAUSE } else { now }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_off_doubles_up_to_the_retry_interval() {
        let seconds = Duration::from_secs;
        let settings = Settings {
            namespace: String::new(),
            only_namespace: None,
            min_retry_delay: seconds(1),
            max_retry_delay: seconds(900),
            jitter: 0.0,
            identities: Default::default(),
            notifier: None,
        };
        let mut schedule = Schedule::new();
        assert!(
            schedule.begin(seconds(600), false, &settings)
                && !schedule.begin(seconds(600), false, &settings)
        );
        let waits = [(); 5].map(|()| {
            let before = Instant::now();
            (schedule.after(Some(&Halt::retry("A", "")), seconds(5), &settings).unwrap() - before)
                .as_secs()
        });
        assert_eq!(waits, [1, 2, 4, 5, 5]);
    }
}
