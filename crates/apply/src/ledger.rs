//! What the engine remembers of each of an owner's objects. It lives in memory only.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use weir_api::ObjectId;
use weir_plan::Stamp;
use weir_plan::health::Health;

use crate::report::Drift;

/// Revoked rights and new admission rules send no event, so a record is trusted for about this long.
const TRUSTED: Duration = Duration::from_secs(3600);
/// How many times in a row an object is looked at, or restored, with no pause.
const FREE_LOOKS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// An object left alone for this long after its pause starts afresh.
const CALM: Duration = Duration::from_secs(30);

/// An empty ledger makes the next pass a plain one.
#[derive(Debug, Default)]
pub struct Ledger(pub(crate) HashMap<ObjectId, Record>);

#[derive(Debug, Clone)]
pub(crate) struct Record {
    /// The digest of what was wanted.
    pub digest: blake3::Hash,
    /// Nothing for an object that the watch cannot see: one that is gone, or has no owner labels.
    pub stamp: Option<Stamp>,
    pub standing: Standing,
    /// The last verdict, and the resource version that it is about.
    pub health: (Health, u64),
    pub trusted_until: Instant,
    pub pace: Pace,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Standing {
    AsWanted,
    /// Marked to be left as it is.
    Skipped,
    /// Edited, and left so until the next repair.
    Drifted(Box<Drift>),
    /// A Job or a Pod that is gone, and left so until the next repair.
    Ended,
}

impl Record {
    pub fn trust_from_now() -> Instant {
        Instant::now() + TRUSTED.mul_f32(0.75 + fastrand::f32() / 2.0)
    }
}

/// Bounds the requests spent on an object that something else keeps changing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pace {
    looks: u32,
    not_before: Option<Instant>,
}

impl Pace {
    /// Counts a look, or says when one may be taken.
    pub fn admit(&mut self, now: Instant) -> Result<(), Instant> {
        match self.not_before {
            Some(time) if now < time => return Err(time),
            Some(time) if now > time + CALM => self.looks = 0,
            _ => {}
        }
        self.looks += 1;
        let pause =
            self.looks.checked_sub(FREE_LOOKS).map(|over| FIRST_PAUSE * (1 << over.min(12)));
        self.not_before = Some(now + pause.unwrap_or_default().min(LONGEST_PAUSE));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_fighting_takes_few_looks_and_calm_starts_afresh() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let at = |tenths: u64| start + Duration::from_millis(tenths * 100);
        let looks = (0..36_000).filter(|&tenths| pace.admit(at(tenths)).is_ok()).count();
        assert!((15..30).contains(&looks), "{looks}");
        assert!(pace.admit(at(50_000)).is_ok() && pace.admit(at(50_000)).is_ok());
    }
}
