//! The GitRepository controller.

mod include;
mod remote;

use std::sync::Arc;
use std::time::Duration;

use weir_api::git::{GitProvider, GitRepository, GitRepositorySpec};
use weir_api::source::Artifact;
use weir_api::{Spec, Truth};
use weir_artifacts::Artifacts;
use weir_cluster::Permits;
use weir_fetch::git::{Checkout, CheckoutOptions, ObjectId as CommitId, Remote, Resolved};
use weir_fetch::{Error, Fetcher, ignore};
use weir_reconcile::{Halt, Interest, Recent, Reconciler, Runtime, Severity, Store, Success};
use weir_tree::Tree;

use crate::{Options, StandIn};

type Pass = weir_reconcile::Pass<GitRepositorySpec>;

/// Objects that ask for the same commit within this time share one download.
const CHECKOUT_KEPT: Duration = Duration::from_secs(5);
const IN_STORAGE: &str = "ArtifactInStorage";

struct Controller {
    store: Arc<Store<GitRepository>>,
    artifacts: Arc<Artifacts>,
    fetcher: Arc<Fetcher>,
    fetches: Permits,
    /// The remote, which holds the credentials, is part of the key; so are submodules and directories.
    checkouts: Recent<(Remote, CommitId, bool, Vec<String>), Arc<Checkout>>,
    stand_in: Option<StandIn>,
}

/// Where the newest files are to be had.
enum Head {
    Commit(Box<Remote>, Resolved),
    Folder(Arc<Tree>),
}

pub(crate) async fn start(
    runtime: Arc<Runtime>,
    artifacts: Arc<Artifacts>,
    fetcher: Arc<Fetcher>,
    options: Options,
) {
    let store = Store::start(&runtime, GitRepositorySpec::KIND.into());
    store.listed().await;
    include::wake_includers(&store, runtime.hub.clone());
    if let Some(stand_in) = options.stand_in.clone() {
        tokio::spawn(stand_in.announce_edits(runtime.hub.clone()));
    }
    let controller = Controller {
        store: store.clone(),
        artifacts,
        fetcher,
        fetches: Permits::new(options.concurrent),
        checkouts: Recent::new(CHECKOUT_KEPT),
        stand_in: options.stand_in,
    };
    weir_reconcile::run(runtime, Arc::new(controller), store, options.shard);
}

impl Reconciler for Controller {
    type Spec = GitRepositorySpec;
    type Memory = ();
    const CONTROLLER: &'static str = "source-controller";
    const MANAGER: &'static str = "source-controller";

    async fn reconcile(&self, pass: &mut Pass, (): &mut ()) -> Result<Success, Halt> {
        let lost = self.check_storage(pass).await;
        let included = include::artifacts(&self.store, pass);
        set_failure(pass, "IncludeUnavailable", &included);
        let fetched = self.fetch_if_changed(pass, included?, lost.as_ref()).await;
        set_failure(pass, "FetchFailed", &fetched);
        let artifact = fetched?;
        if let Err(error) = self.artifacts.collect(&artifact).await {
            tracing::warn!(object = %pass.object.id(), %error, "cannot remove old artifacts");
        }
        let message = format!("stored artifact for revision '{}'", artifact.revision);
        pass.set_condition(IN_STORAGE, Truth::True, "Succeeded", &message);
        for flux_only in ["ArtifactOutdated", "SourceVerified", "StorageOperationFailed"] {
            pass.remove_condition(flux_only);
        }
        pass.status.artifact = Some(artifact);
        Ok(Success { reason: "Succeeded", message })
    }

    async fn finalize(&self, pass: &mut Pass, (): &mut ()) -> Result<(), Halt> {
        self.artifacts.remove_all(&pass.object.id()).await.map_err(storage_failure)
    }
}

impl Controller {
    /// Clears from the draft an artifact whose file is lost, and returns that artifact.
    async fn check_storage(&self, pass: &mut Pass) -> Option<Artifact> {
        let artifact = pass.status.artifact.as_mut()?;
        artifact.url = self.artifacts.url(&artifact.path);
        if self.artifacts.holds(artifact).await {
            return None;
        }
        pass.remove_condition(IN_STORAGE);
        pass.status.artifact.take()
    }

    async fn fetch_if_changed(
        &self,
        pass: &mut Pass,
        included: Vec<Artifact>,
        lost: Option<&Artifact>,
    ) -> Result<Artifact, Halt> {
        let object = pass.object.clone();
        let (spec, head) = (&object.spec, self.head(pass).await?);
        let revision = match &head {
            Head::Commit(_, resolved) => resolved.revision.clone(),
            Head::Folder(tree) => StandIn::revision(tree),
        };
        pass.note("revision", &revision);
        let status = &pass.status;
        let same_recipe = status.observed_ignore == spec.ignore
            && status.observed_include == spec.include
            && status.observed_recurse_submodules == spec.recurse_submodules
            && status.observed_sparse_checkout == spec.sparse_checkout
            && status
                .included_artifacts
                .iter()
                .map(|a| &a.digest)
                .eq(included.iter().map(|a| &a.digest));
        if let Some(current) =
            status.artifact.as_ref().filter(|current| same_recipe && current.revision == revision)
        {
            return Ok(current.clone());
        }
        let checkout = self.checkout(pass, head).await?;
        let tree = self.assemble(pass, checkout.clone(), &included).await?;
        let stem = revision.rsplit(':').next().unwrap_or_default();
        let mut artifact = self
            .artifacts
            .store(&object.id(), stem, &revision, tree)
            .await
            .map_err(storage_failure)?;
        match lost.filter(|lost| lost.digest == artifact.digest && lost.revision == revision) {
            Some(lost) => artifact.last_update_time.clone_from(&lost.last_update_time),
            None => pass.event(
                Severity::Normal,
                "NewArtifact",
                &format!("stored artifact for commit '{}'", checkout.summary),
            ),
        }
        let status = &mut pass.status;
        status.observed_ignore.clone_from(&spec.ignore);
        status.observed_include.clone_from(&spec.include);
        status.observed_recurse_submodules = spec.recurse_submodules;
        status.observed_sparse_checkout.clone_from(&spec.sparse_checkout);
        status.included_artifacts = included;
        status.source_verification_mode = None;
        Ok(artifact)
    }

    async fn head(&self, pass: &mut Pass) -> Result<Head, Halt> {
        let object = pass.object.clone();
        if let Some(stand_in) = self.stand_in.as_ref().filter(|stand_in| (stand_in.picks)(&object))
        {
            pass.follow(&StandIn::topic(), Interest::Input);
            return Ok(Head::Folder(stand_in.tree.borrow().clone()));
        }
        if object.spec.verify.is_some() {
            return Err(Halt::unsupported("spec.verify"));
        }
        if object.spec.provider.is_some_and(|provider| provider != GitProvider::Generic) {
            return Err(Halt::unsupported("spec.provider"));
        }
        let remote = remote::of(pass).await?;
        let resolved = self
            .fetcher
            .resolve(&remote, &remote::reference(&object.spec))
            .await
            .map_err(fetch_failure)?;
        Ok(Head::Commit(Box::new(remote), resolved))
    }

    async fn checkout(&self, pass: &Pass, head: Head) -> Result<Arc<Checkout>, Halt> {
        let (remote, resolved) = match head {
            Head::Commit(remote, resolved) => (*remote, resolved),
            Head::Folder(tree) => {
                return Ok(Arc::new(Checkout {
                    tree: Tree::clone(&tree),
                    summary: "the folder".into(),
                }));
            }
        };
        let (submodules, sparse) =
            (pass.object.spec.recurse_submodules, pass.object.spec.sparse_checkout.clone());
        let options =
            CheckoutOptions { submodules, sparse: sparse.clone(), limits: self.artifacts.limits() };
        let fetch = async {
            let _permit = self.fetches.acquire(pass.namespace()).await;
            self.fetcher.checkout(&remote, &resolved, &options).await.map(Arc::new)
        };
        self.checkouts
            .get((remote.clone(), resolved.commit, submodules, sparse), fetch)
            .await
            .map_err(fetch_failure)
    }

    /// Copies the includes in, and then leaves out what is ignored, in them too.
    async fn assemble(
        &self,
        pass: &mut Pass,
        checkout: Arc<Checkout>,
        included: &[Artifact],
    ) -> Result<Arc<Tree>, Halt> {
        let (trees, object, limits) = (
            include::load(&self.artifacts, pass, included).await?,
            pass.object.clone(),
            self.artifacts.limits(),
        );
        let work = move |_permit| {
            let merged = include::merge(&checkout.tree, &object.spec.include, &trees, limits)?;
            Ok(Arc::new(ignore::filter(&merged, object.spec.ignore.as_deref())))
        };
        pass.runtime.compute(pass.namespace(), remote::timeout(&pass.object.spec), work).await?
    }
}

/// Sets one of Flux's conditions that exist only while a step fails.
fn set_failure<T>(pass: &mut Pass, name: &str, step: &Result<T, Halt>) {
    match step.as_ref().map_err(Halt::explain) {
        Ok(_) => pass.remove_condition(name),
        Err((reason, message)) => drop(pass.set_condition(name, Truth::True, reason, message)),
    }
}

fn fetch_failure(error: Error) -> Halt {
    match error {
        Error::InvalidUrl(_) => Halt::stalled("URLInvalid", format!("spec.url: {error}")),
        Error::InvalidReference(_) => {
            Halt::stalled("GitOperationFailed", format!("spec.ref: {error}"))
        }
        Error::Authentication(_) => Halt::retry("AuthenticationFailed", error),
        Error::EmptyRepository => Halt::retry("EmptyGitRepository", error),
        _ => Halt::retry("GitOperationFailed", error),
    }
}

fn storage_failure(error: weir_artifacts::Error) -> Halt {
    Halt::retry("ArchiveOperationFailed", error)
}
