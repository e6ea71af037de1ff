//! Keeping credentials until they are due for renewal, with one request for all who wait.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::{AwsCredentials, Cloud, ClusterAccess, Error, Login, Token};

/// A right that is taken away stops working after this long at the latest.
const LONGEST: SignedDuration = SignedDuration::from_hours(1);
/// When a renewal fails, the old credential serves while it has this long to live.
const STILL_USEFUL: SignedDuration = SignedDuration::from_secs(30);
const MOST_ENTRIES: usize = 4096;

pub(crate) trait Expiring: Clone + Send + Sync + 'static {
    fn expires(&self) -> Timestamp;
}

macro_rules! expiring {
    ($($kind:ty),*) => {$(
        impl Expiring for $kind {
            fn expires(&self) -> Timestamp {
                self.expires
            }
        }
    )*};
}
expiring!(Token, Login, AwsCredentials, ClusterAccess);

#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<[u8; 32], Arc<tokio::sync::Mutex<Slot>>>>);

#[derive(Default)]
struct Slot {
    value: Option<Box<dyn Any + Send + Sync>>,
    renew_at: Timestamp,
    failure: Option<(Instant, Error)>,
}

impl Cache {
    fn slot(&self, key: &[&str]) -> Arc<tokio::sync::Mutex<Slot>> {
        let mut slots = self.0.lock();
        if slots.len() >= MOST_ENTRIES {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(Sha256::digest(format!("{key:?}")).into()).or_default().clone()
    }
}

impl Cloud {
    /// What `make` gave for this key, until four fifths of its life are over.
    pub(crate) async fn cached<T: Expiring>(
        &self,
        key: &[&str],
        make: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.check_on()?;
        let (asked, slot) = (Instant::now(), self.shared.cache.slot(key));
        let mut slot = slot.lock().await;
        let old = slot.value.as_ref().and_then(|value| value.downcast_ref::<T>()).cloned();
        if let Some(old) = old.as_ref().filter(|_| Timestamp::now() < slot.renew_at) {
            return Ok(old.clone());
        }
        // Those who waited behind a failure share it, and do not each wait for their own.
        let error = match slot.failure.clone().filter(|(when, _)| *when > asked) {
            Some((_, error)) => error,
            None => match Box::pin(make).await {
                Ok(new) => {
                    let now = Timestamp::now();
                    let life = now.duration_until(new.expires()).max(SignedDuration::ZERO);
                    let renew_at = now + (life / 5 * 4).min(LONGEST);
                    *slot = Slot { value: Some(Box::new(new.clone())), renew_at, failure: None };
                    return Ok(new);
                }
                Err(error) => slot.failure.insert((Instant::now(), error)).1.clone(),
            },
        };
        let is_useful = |old: &T| {
            let now = Timestamp::now();
            now + STILL_USEFUL < old.expires() && now < slot.renew_at + LONGEST / 4
        };
        old.filter(is_useful).ok_or(error)
    }
}
