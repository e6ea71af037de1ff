//! Whether a Kustomization has yet to apply its source's newest revision. A HelmRelease waits for
//! that, so that a commit that changes its chart and its values makes one upgrade.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use weir_api::kustomization::{Kustomization, KustomizationSpec};
use weir_api::{ObjectId, Spec};
use weir_reconcile::{Halt, Runtime, Store};

use crate::kustomization::{APPLYING, source_id};
use crate::source::{Sources, listed};

pub(crate) struct Progress {
    runtime: Arc<Runtime>,
    sources: Arc<Sources>,
    store: OnceLock<Arc<Store<Kustomization>>>,
    /// The revision that each of this process's Kustomizations last tried to the end. Its status
    /// says so too, but later.
    tried: Mutex<HashMap<ObjectId, String>>,
}

impl Progress {
    pub fn new(runtime: Arc<Runtime>, sources: Arc<Sources>) -> Self {
        Self { runtime, sources, store: OnceLock::new(), tried: Mutex::default() }
    }

    /// Every Kustomization, watched from the first call.
    pub fn kustomizations(&self) -> &Arc<Store<Kustomization>> {
        self.store.get_or_init(|| Store::start(&self.runtime, KustomizationSpec::KIND.into()))
    }

    /// What to follow to hear that a Kustomization has tried a revision.
    pub fn topic(kustomization: &ObjectId) -> ObjectId {
        ObjectId::new("weir.dev", "Progress", &kustomization.namespace, &kustomization.name)
    }

    pub fn note(&self, kustomization: &ObjectId, revision: &str) {
        if self.tried.lock().insert(kustomization.clone(), revision.to_owned()).as_deref()
            != Some(revision)
        {
            self.runtime.hub.changed(&Self::topic(kustomization));
        }
    }

    pub fn forget(&self, kustomization: &ObjectId) {
        self.tried.lock().remove(kustomization);
    }

    pub async fn is_behind(&self, id: &ObjectId) -> Result<bool, Halt> {
        let kind = KustomizationSpec::KIND;
        if self.runtime.client.resolve(&kind.api_version(), kind.kind).await.is_err() {
            return Ok(false);
        }
        listed(self.kustomizations()).await?;
        let object = self.kustomizations().get(id);
        let Some(object) = object.filter(|o| !o.spec.suspend && !o.metadata.is_terminating())
        else {
            return Ok(false);
        };
        let source = self.sources.get(&source_id(&id.namespace, &object.spec)).await?;
        let Some(artifact) = source.as_ref().and_then(|source| source.status.artifact.as_ref())
        else {
            return Ok(false);
        };
        let status = &object.status;
        let applying = status
            .common
            .conditions
            .get("Ready")
            .is_some_and(|ready| ready.message.starts_with(APPLYING));
        let told = status.last_attempted_revision.as_ref().filter(|_| !applying);
        Ok(self.tried.lock().get(id) != Some(&artifact.revision)
            && told != Some(&artifact.revision))
    }
}
