//! Work that many objects ask for at once, such as the download of one chart.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use weir_api::{Spec, keys};
use weir_reconcile::{Halt, Pass};

/// Less than the first wait after a failure, so that a retry does the work again.
const FAILURE_KEPT: Duration = Duration::from_millis(250);

type Outcome<V> = Arc<OnceCell<Result<V, Halt>>>;

/// Does each job once for all who ask. Those who wait for it also share its failure, so that a
/// thousand do not meet one timeout in turn.
pub(crate) struct Jobs<K, V> {
    /// How long a result stays after it is made.
    keep: Duration,
    outcomes: Arc<Mutex<HashMap<Arc<K>, Outcome<V>>>>,
}

/// Part of the key of a job whose result can go stale: a user's request gets a result of its own.
pub(crate) type Request = Option<String>;

pub(crate) fn request<S: Spec>(pass: &Pass<S>) -> Request {
    let token = pass.object.metadata.annotation(keys::REQUESTED_AT);
    token.filter(|_| pass.is_requested).map(str::to_owned)
}

impl<K: Eq + Hash + Send + Sync + 'static, V: Clone + Send + Sync + 'static> Jobs<K, V> {
    pub fn new(keep: Duration) -> Self {
        Self { keep, outcomes: Arc::default() }
    }

    pub async fn get<F>(&self, key: K, work: impl FnOnce() -> F) -> Result<V, Halt>
    where
        F: Future<Output = Result<V, Halt>>,
    {
        let key = Arc::new(key);
        let outcome = self.outcomes.lock().entry(key.clone()).or_default().clone();
        let run = || async {
            // Boxed, so that those who only wait stay small.
            let result = Box::pin(work()).await;
            let keep = if result.is_ok() { self.keep } else { FAILURE_KEPT };
            let outcomes = self.outcomes.clone();
            tokio::spawn(async move {
                tokio::time::sleep(keep).await;
                let expired = outcomes.lock().remove(&key);
                drop(expired);
            });
            result
        };
        outcome.get_or_init(run).await.clone()
    }
}
