//! `weir run`: wires the controllers together, and stops them cleanly.

mod args;
mod endpoints;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail};
use futures::future::select_all;
use tokio::signal::unix::{SignalKind, signal};
use weir_api::Spec;
use weir_api::bucket::BucketSpec;
use weir_api::git::GitRepositorySpec;
use weir_api::helm_release::HelmReleaseSpec;
use weir_api::helm_source::{HelmChartSpec, HelmRepositorySpec};
use weir_api::kustomization::KustomizationSpec;
use weir_api::oci::OciRepositorySpec;
use weir_artifacts::Artifacts;
use weir_cloud::Cloud;
use weir_cluster::Client;
use weir_fetch::Fetcher;
use weir_reconcile::Runtime;
use weir_reconcile::lease::Lease;
use weir_tree::Limits;

pub use self::args::Args;
use self::args::Role;

/// The flags, and what the sandbox adds to them.
pub struct Config {
    pub args: Args,
    pub cloud: Cloud,
    pub folder: Option<weir_sources::StandIn>,
    pub skip: Option<weir_delivery::Skip>,
}

/// Controllers at work. Dropping it removes the storage folder if that was temporary.
pub struct Running {
    pub runtime: Arc<Runtime>,
    _storage: Option<tempfile::TempDir>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    crate::logging::start(args.log_level, args.log_encoding);
    let mut stopped = std::pin::pin!(stop_signal()?);
    let ready = Arc::new(AtomicBool::new(false));
    endpoints::serve(
        endpoints::listen("--health-addr", &args.health_addr).await?,
        endpoints::health(ready.clone()),
    );
    let metrics = endpoints::listen("--metrics-addr", &args.metrics_addr).await?;
    let mut leases = Vec::new();
    let campaign = async {
        for name in args.leases() {
            // A standby has nothing more to get ready.
            ready.store(true, Ordering::SeqCst);
            leases
                .push(Lease::acquire(&connect(&args).await?, &args.runtime_namespace, &name).await);
        }
        anyhow::Ok(())
    };
    let elected = tokio::select! {
        result = campaign => result.map(|()| true)?,
        () = &mut stopped => false,
    };
    let work = async {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let cloud = Cloud::new(variables);
        let running = tokio::select! {
            running = start(Config { args: args.clone(), cloud, folder: None, skip: None }) => running?,
            () = &mut stopped => bail!("stopped before every object had been listed"),
        };
        endpoints::serve(metrics, endpoints::metrics(running.runtime.clone()));
        ready.store(true, Ordering::SeqCst);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
        stopped.await;
        let finished =
            tokio::time::timeout(args.graceful_shutdown_timeout.0, running.runtime.stop()).await;
        finished.context("work was still under way at --graceful-shutdown-timeout")
    };
    if elected {
        // After an error the leases are left to expire, since a write may still be on its way.
        tokio::select! {
            biased;
            () = any_lost(&mut leases) => bail!("a lease was lost, so another process may be writing"),
            result = work => result?,
        }
    }
    for lease in leases {
        lease.release().await?;
    }
    tracing::info!("stopped");
    Ok(())
}

async fn any_lost(leases: &mut [Lease]) {
    if leases.is_empty() {
        return std::future::pending().await;
    }
    select_all(leases.iter_mut().map(|lease| Box::pin(lease.lost()))).await;
}

/// Listens from now on, and ends at SIGTERM or SIGINT.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn connect(args: &Args) -> anyhow::Result<Client> {
    Ok(Client::connect(args.kubeconfig.as_deref(), None).await?)
}

/// Starts the controllers and the artifact server, and returns once they know every object.
pub async fn start(Config { args, cloud, folder, skip }: Config) -> anyhow::Result<Running> {
    let (client, shard) = (connect(&args).await?, args.shard().context("--watch-label-selector")?);
    let has = |role| args.roles.contains(&role);
    let kinds = [
        (Role::Source, GitRepositorySpec::KIND),
        (Role::Source, OciRepositorySpec::KIND),
        (Role::Source, BucketSpec::KIND),
        (Role::Source, HelmRepositorySpec::KIND),
        (Role::Source, HelmChartSpec::KIND),
        (Role::Kustomize, KustomizationSpec::KIND),
        (Role::Helm, HelmReleaseSpec::KIND),
    ];
    for (_, kind) in kinds.iter().filter(|(role, _)| has(*role)) {
        match client.resolve(&kind.api_version(), kind.kind).await {
            Err(error) if error.is_not_found() => bail!(
                "the cluster lacks the CRD of {}; run `weir crds | kubectl apply --server-side -f -`",
                kind.kind
            ),
            found => drop(found?),
        }
    }
    let settings = weir_reconcile::Settings {
        namespace: args.runtime_namespace.clone(),
        only_namespace: (!args.watch_all_namespaces).then(|| args.runtime_namespace.clone()),
        min_retry_delay: args.min_retry_delay.0,
        max_retry_delay: args.max_retry_delay.0,
        jitter: f64::from(args.interval_jitter_percentage) / 100.0,
        identities: args.identities(),
    };
    let (runtime, fetcher) = (Runtime::new(client, cloud, settings), Arc::new(Fetcher::new()));
    let (artifacts, storage) = open_storage(&args, &runtime, &fetcher).await?;
    if has(Role::Source) {
        let options = weir_sources::Options {
            shard: shard.clone(),
            concurrent: args.concurrent,
            stand_in: folder,
            helm_limits: weir_sources::HelmLimits {
                index: args.helm_index_max_size,
                chart: args.helm_chart_max_size,
            },
        };
        weir_sources::start(runtime.clone(), artifacts.clone(), fetcher.clone(), options).await;
    }
    let options = weir_delivery::Options {
        shard,
        concurrent: args.concurrent,
        default_service_account: args.default_service_account,
        cross_namespace_refs: !args.no_cross_namespace_refs,
        remote_bases: !args.no_remote_bases,
        insecure_kubeconfig_tls: args.insecure_kubeconfig_tls,
        override_managers: args
            .override_manager
            .into_iter()
            .filter(|prefix| !prefix.is_empty())
            .collect(),
        custom_stage: args.custom_apply_stage_kinds,
        sops_age_secret: args.sops_age_secret,
        sops_vault_config_map: args.sops_vault_configmap,
        gates: args.feature_gates,
        skip,
    };
    let delivery = weir_delivery::Delivery::new(runtime.clone(), artifacts, fetcher, options);
    if has(Role::Kustomize) {
        delivery.start_kustomizations().await;
    }
    if has(Role::Helm) {
        delivery.start_helm_releases().await;
    }
    Ok(Running { runtime, _storage: storage })
}

/// Without the source role nothing is stored or served here, and every artifact is downloaded.
async fn open_storage(
    args: &Args,
    runtime: &Runtime,
    fetcher: &Arc<Fetcher>,
) -> anyhow::Result<(Arc<Artifacts>, Option<tempfile::TempDir>)> {
    let mut settings = weir_artifacts::Settings {
        folder: args.storage_path.clone().unwrap_or_default(),
        advertised: String::new(),
        records: args.artifact_retention_records,
        ttl: args.artifact_retention_ttl.0,
        limits: Limits { bytes: args.max_source_bytes, files: args.max_source_files },
    };
    if !args.roles.contains(&Role::Source) {
        return Ok((Artifacts::new(settings, fetcher.clone(), runtime.hub.clone()), None));
    }
    let temporary = args
        .storage_path
        .is_none()
        .then(|| tempfile::Builder::new().prefix("weir-artifacts-").tempdir())
        .transpose()?;
    if let Some(temporary) = &temporary {
        settings.folder = temporary.path().to_owned();
    }
    std::fs::create_dir_all(&settings.folder)
        .with_context(|| format!("--storage-path {}", settings.folder.display()))?;
    let listener = endpoints::listen("--storage-addr", &args.storage_addr).await?;
    settings.advertised =
        args.storage_adv_addr.clone().unwrap_or(endpoints::advertised(listener.local_addr()?));
    let artifacts = Artifacts::new(settings, fetcher.clone(), runtime.hub.clone());
    endpoints::serve(listener, artifacts.clone().router());
    Ok((artifacts, temporary))
}
