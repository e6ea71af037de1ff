//! What every kind of source does around its fetch: storage, conditions and events.

use std::sync::Arc;

use weir_api::source::{Artifact, SourceStatus};
use weir_api::{Object, Spec, Truth};
use weir_artifacts::{Artifacts, Content};
use weir_cluster::Permits;
use weir_fetch::Fetcher;
use weir_reconcile::{Halt, Pass, Reconciler, Runtime, Severity, Shard, Store, Success};

use crate::verify;

const IN_STORAGE: &str = "ArtifactInStorage";

/// What the controllers of all kinds share.
pub(crate) struct Shared {
    pub runtime: Arc<Runtime>,
    pub artifacts: Arc<Artifacts>,
    pub fetcher: Arc<Fetcher>,
    /// Bounds downloads.
    pub fetches: Permits,
    pub shard: Shard,
}

/// The part of a source's controller that is particular to its kind.
pub(crate) trait Fetch: Send + Sync + 'static {
    type Spec: Spec<Status: SourceStatus>;
    type Memory: Default + Send;

    /// Gives nothing if the artifact in the draft is still right. The draft has none whose file is lost.
    fn fetch(
        &self,
        pass: &mut Pass<Self::Spec>,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Option<Fetched>, Halt>> + Send;

    /// Notes in the status which settings a newly stored artifact was made with.
    fn observe(&self, pass: &mut Pass<Self::Spec>, memory: &mut Self::Memory);
}

/// A new artifact, not yet stored.
pub(crate) struct Fetched {
    /// The file is named after what follows the revision's last `:`.
    pub revision: String,
    pub content: Content,
    pub metadata: std::collections::BTreeMap<String, String>,
    /// For the event, after "stored artifact".
    pub summary: String,
}

struct Publisher<F> {
    kind: F,
    artifacts: Arc<Artifacts>,
}

impl Shared {
    /// Lists the objects of a kind, and reconciles them from then on.
    pub async fn run<F: Fetch>(&self, kind: impl FnOnce(&Arc<Store<Object<F::Spec>>>) -> F) {
        let store = Store::start(&self.runtime, F::Spec::KIND.into());
        store.listed().await;
        let publisher = Publisher { kind: kind(&store), artifacts: self.artifacts.clone() };
        weir_reconcile::run(self.runtime.clone(), Arc::new(publisher), store, self.shard.clone());
    }
}

impl<F: Fetch> Reconciler for Publisher<F> {
    type Spec = F::Spec;
    type Memory = F::Memory;
    const CONTROLLER: &'static str = "source-controller";
    const MANAGER: &'static str = "source-controller";

    async fn reconcile(
        &self,
        pass: &mut Pass<F::Spec>,
        memory: &mut F::Memory,
    ) -> Result<Success, Halt> {
        let lost = self.check_storage(pass).await;
        let fetched = self.kind.fetch(pass, memory).await;
        match &fetched {
            Err(halt) if verify::is_refusal(pass, halt) => pass.remove_condition("FetchFailed"),
            _ => set_failure(pass, "FetchFailed", &fetched),
        }
        if let Some(fetched) = fetched? {
            *pass.status.artifact_mut() = Some(self.store(pass, fetched, lost).await?);
            self.kind.observe(pass, memory);
        }
        let artifact = pass
            .status
            .artifact_mut()
            .clone()
            .ok_or_else(|| Halt::retry("InternalError", "nothing was fetched"))?;
        if let Err(error) = self.artifacts.collect(&artifact).await {
            tracing::warn!(object = %pass.object.id(), %error, "cannot remove old artifacts");
        }
        let latest = self.artifacts.latest_url(&pass.object.id());
        pass.status.latest_url_mut().into_iter().for_each(|url| *url = Some(latest.clone()));
        let message = format!("stored artifact for revision '{}'", artifact.revision);
        pass.set_condition(IN_STORAGE, Truth::True, "Succeeded", &message);
        for flux_only in ["ArtifactOutdated", "StorageOperationFailed"] {
            pass.remove_condition(flux_only);
        }
        Ok(Success { reason: "Succeeded", message })
    }

    async fn finalize(&self, pass: &mut Pass<F::Spec>, _: &mut F::Memory) -> Result<(), Halt> {
        self.artifacts.remove_all(&pass.object.id()).await.map_err(storage_failure)
    }
}

impl<F: Fetch> Publisher<F> {
    /// Clears from the draft an artifact whose file is lost, and returns that artifact.
    async fn check_storage(&self, pass: &mut Pass<F::Spec>) -> Option<Artifact> {
        let artifact = pass.status.artifact_mut().as_mut()?;
        artifact.url = self.artifacts.url(&artifact.path);
        if self.artifacts.holds(artifact).await {
            return None;
        }
        pass.remove_condition(IN_STORAGE);
        pass.status.artifact_mut().take()
    }

    async fn store(
        &self,
        pass: &mut Pass<F::Spec>,
        fetched: Fetched,
        lost: Option<Artifact>,
    ) -> Result<Artifact, Halt> {
        let Fetched { revision, content, metadata, summary } = fetched;
        let stored = self
            .artifacts
            .store(&pass.object.id(), &revision, content)
            .await
            .map_err(storage_failure)?;
        let mut artifact = Artifact { metadata, ..stored };
        pass.note("revision", &revision);
        match lost.filter(|lost| lost.digest == artifact.digest && lost.revision == revision) {
            Some(lost) => artifact.last_update_time = lost.last_update_time,
            None => {
                pass.event(Severity::Normal, "NewArtifact", &format!("stored artifact {summary}"))
            }
        }
        Ok(artifact)
    }
}

/// Sets one of Flux's conditions that exist only while a step fails.
pub(crate) fn set_failure<S: Spec, T>(pass: &mut Pass<S>, name: &str, step: &Result<T, Halt>) {
    match step.as_ref().map_err(Halt::explain) {
        Ok(_) => pass.remove_condition(name),
        Err((reason, message)) => drop(pass.set_condition(name, Truth::True, reason, message)),
    }
}

/// `reason` is for failures that have no reason of their own.
pub(crate) fn fetch_failure(reason: &'static str, error: weir_fetch::Error) -> Halt {
    use weir_fetch::Error;
    match error {
        Error::InvalidUrl(_) => Halt::stalled("URLInvalid", error),
        Error::InvalidReference(_) => Halt::stalled(reason, format!("spec.ref: {error}")),
        Error::Authentication(_) => Halt::retry("AuthenticationFailed", error),
        Error::EmptyRepository => Halt::retry("EmptyGitRepository", error),
        _ => Halt::retry(reason, error),
    }
}

fn storage_failure(error: weir_artifacts::Error) -> Halt {
    Halt::retry("ArchiveOperationFailed", error)
}
