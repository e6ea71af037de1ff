//! Fetching the documents that a chart's values schema names by URL.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use weir_fetch::Fetcher;
use weir_reconcile::Recent;

const KEPT: Duration = Duration::from_secs(600);
const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST: u64 = 8 << 20;

pub struct RemoteSchemas {
    fetcher: Arc<Fetcher>,
    documents: Recent<String, Bytes>,
    runtime: Handle,
}

impl RemoteSchemas {
    pub fn new(fetcher: Arc<Fetcher>, runtime: Handle) -> Self {
        Self { fetcher, documents: Recent::new(KEPT), runtime }
    }

    /// It must be called outside the runtime's own threads.
    pub fn get(&self, url: &str) -> Result<Bytes, String> {
        let download = self.fetcher.download(url, LARGEST, TIMEOUT);
        let document = self.runtime.block_on(self.documents.get(url.to_owned(), download));
        document.map_err(|error| error.to_string())
    }
}
