//! Sharing one piece of work between objects that need it at about the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// Results that are made once for all who ask, and forgotten a while after. Failures are not kept.
pub struct Recent<K, V> {
    keep: Duration,
    cells: Arc<Mutex<HashMap<K, Arc<OnceCell<V>>>>>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + Sync + 'static> Recent<K, V> {
    pub fn new(keep: Duration) -> Self {
        Self { keep, cells: Arc::default() }
    }

    pub async fn get<E>(&self, key: K, make: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let cell = self
            .cells
            .lock()
            .entry(key.clone())
            .or_insert_with(|| self.cell_that_expires(key))
            .clone();
        cell.get_or_try_init(|| make).await.cloned()
    }

    fn cell_that_expires(&self, key: K) -> Arc<OnceCell<V>> {
        let (cells, keep) = (self.cells.clone(), self.keep);
        tokio::spawn(async move {
            tokio::time::sleep(keep).await;
            let expired = cells.lock().remove(&key);
            drop(expired);
        });
        Arc::default()
    }
}
