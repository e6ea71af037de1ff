//! The Kustomization controller: source, dependencies, build, apply, prune, health.

mod build;
mod claims;
mod decrypt;
mod depends;
mod finalize;
mod health;
mod history;
mod index;
pub(crate) mod prune;
mod reconcile;
mod siblings;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weir_api::kustomization::{Kustomization, KustomizationSpec};
use weir_api::{ObjectId, Spec};
use weir_apply::{Engine, Hint, Job, Ledger};
use weir_artifacts::Artifacts;
use weir_fetch::Fetcher;
use weir_fetch::git::Auth;
use weir_plan::Owner;
use weir_plan::health::Rules;
use weir_plan::managers::FieldManager;
use weir_reconcile::{Halt, Recent, Reconciler, Runtime, Store, Success};

use self::build::Builds;
use self::claims::Rivals;
use self::index::Index;
use crate::clusters::{Cluster, Clusters, Route};
use crate::source::Sources;
use crate::{Options, RemoteBases, given};

type Pass = weir_reconcile::Pass<KustomizationSpec>;

/// Owners that prune within this time of each other share one look at their siblings.
const SIBLINGS_KEPT: Duration = Duration::from_secs(2);

struct Controller {
    runtime: Arc<Runtime>,
    options: Options,
    store: Arc<Store<Kustomization>>,
    index: Arc<Index>,
    sources: Sources,
    builds: Arc<Builds>,
    siblings: Recent<siblings::Key, Arc<siblings::Siblings>>,
    clusters: Clusters,
}

/// What is remembered of one Kustomization. A new generation or a user's request clears it.
#[derive(Default)]
struct Memory {
    generation: i64,
    /// The cluster that the ledger is about.
    cluster: Option<Arc<Cluster>>,
    ledger: Ledger,
    rules: Option<Arc<Rules>>,
    /// Edits are to be undone, and that has not succeeded yet.
    repair: bool,
    /// Dependencies are to be checked, and have not passed yet.
    gated: bool,
    /// The digest of the build that was last applied.
    applied: Option<String>,
    /// When the work that has not yet ended in success or failure began.
    started: Option<Instant>,
    /// Whether that work has changed anything.
    changed: bool,
    /// Whether a user asked for it.
    requested: bool,
    unhealthy_since: Option<Instant>,
    unsettled: Option<prune::Unsettled>,
    /// A pass in this process has got as far as pruning.
    has_pruned: bool,
    /// When the finalizer first ran.
    leaving_since: Option<Instant>,
    /// When it began to wait for the end of its objects.
    terminating_since: Option<Instant>,
}

pub(crate) async fn start(
    runtime: Arc<Runtime>,
    artifacts: Arc<Artifacts>,
    fetcher: Arc<Fetcher>,
    options: Options,
) {
    let store = Store::start(&runtime, KustomizationSpec::KIND.into());
    let keys = decrypt::Keys::new(runtime.clone(), fetcher.clone(), &options);
    let bases =
        options.remote_bases.then(|| RemoteBases::new(fetcher, artifacts.limits(), Auth::None));
    let builds = Arc::new(Builds::new(runtime.clone(), artifacts, keys, bases, &options));
    let index = Index::follow(&store, runtime.hub.clone(), builds.clone());
    store.listed().await;
    let (hub, shard) = (runtime.hub.clone(), options.shard.clone());
    let hint = move |hint: Hint<'_>| match hint {
        Hint::Edited { owner } => hub.nudge(owner),
        Hint::Touched { object } => hub.changed(object),
    };
    let manager = FieldManager {
        name: Controller::CONTROLLER.into(),
        overrides: options.override_managers.clone(),
    };
    let engine = Engine::new(
        &runtime.client,
        KustomizationSpec::KIND,
        manager,
        options.concurrent,
        options.custom_stage.clone(),
        hint,
    );
    let controller = Controller {
        clusters: Clusters::new(runtime.client.clone(), engine, options.insecure_kubeconfig_tls),
        sources: Sources::new(runtime.clone()),
        siblings: Recent::new(SIBLINGS_KEPT),
        runtime: runtime.clone(),
        store: store.clone(),
        options,
        index,
        builds,
    };
    weir_reconcile::run(runtime, Arc::new(controller), store, shard);
}

impl Reconciler for Controller {
    type Spec = KustomizationSpec;
    type Memory = Memory;
    const CONTROLLER: &'static str = "kustomize-controller";
    const MANAGER: &'static str = "gotk-kustomize-controller";

    async fn reconcile(&self, pass: &mut Pass, memory: &mut Memory) -> Result<Success, Halt> {
        self.sync(pass, memory).await
    }

    async fn finalize(&self, pass: &mut Pass, memory: &mut Memory) -> Result<(), Halt> {
        self.tear_down(pass, memory).await
    }
}

impl Controller {
    /// Nothing if what `kubeConfig` names does not exist.
    async fn cluster(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
    ) -> Result<Option<Arc<Cluster>>, Halt> {
        let cluster = match route(pass.namespace(), &pass.object.spec) {
            Some(route) => Box::pin(self.clusters.reach(pass, &route)).await?,
            None => Some(self.clusters.local.clone()),
        };
        if memory.cluster.as_ref().map(Arc::as_ptr) != cluster.as_ref().map(Arc::as_ptr) {
            (memory.cluster, memory.ledger) = (cluster.clone(), Ledger::default());
        }
        Ok(cluster)
    }

    fn tenant(
        &self,
        cluster: &Cluster,
        namespace: &str,
        spec: &KustomizationSpec,
    ) -> weir_cluster::Client {
        let account = self.options.account(namespace, spec.service_account_name.as_deref());
        cluster.client.in_lane(namespace).acting_as(account)
    }

    fn job<'a>(&'a self, claims: &'a Rivals<'a>, health: &'a Rules, repair: bool) -> Job<'a> {
        let (object, cluster) = (claims.own, claims.cluster);
        Job {
            engine: &cluster.engine,
            client: self.tenant(cluster, &object.metadata.namespace, &object.spec),
            owner: Owner(object.id()),
            claims,
            health,
            force: object.spec.force,
            repair,
            undoes_edits_at_once: object.metadata.is_marked(weir_api::keys::DRIFT, "immediate"),
            timeout: object.spec.timeout(),
        }
    }
}

/// The source of a Kustomization in this namespace.
fn source_id(namespace: &str, spec: &KustomizationSpec) -> ObjectId {
    let source = &spec.source_ref;
    ObjectId::new(
        weir_api::source::GROUP,
        &source.kind,
        given(source.namespace.as_deref()).unwrap_or(namespace),
        &source.name,
    )
}

/// The way to the remote cluster of a Kustomization in this namespace, if it has one.
fn route(namespace: &str, spec: &KustomizationSpec) -> Option<Route> {
    Route::of(namespace, spec.kube_config.as_ref())
}

/// An inventory that cannot be read must not be replaced: that would orphan its objects.
fn inventory(pass: &Pass) -> Result<weir_plan::Inventory, Halt> {
    weir_plan::Inventory::read(pass.status.inventory_entries())
        .map_err(|error| Halt::retry("ReconciliationFailed", format!("status.inventory: {error}")))
}
