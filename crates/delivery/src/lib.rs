//! The controllers that build sources into objects and keep those applied.

mod clusters;
mod kubeconfig;
mod kustomization;
mod remote_bases;
mod source;

use std::sync::Arc;

use serde_json::Value;
use weir_artifacts::Artifacts;
use weir_cluster::ServiceAccount;
use weir_fetch::Fetcher;
use weir_reconcile::{Runtime, Shard};

pub use kustomization::prune::approval_in;
pub use remote_bases::RemoteBases;

/// The lease that Flux's kustomize-controller holds.
pub const LEASE: &str = "kustomize-controller-leader-election";

/// Returns true for a rendered object that is not to be applied.
pub type Skip = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub shard: Shard,
    /// How many owners may write at once.
    pub concurrent: usize,
    pub default_service_account: Option<String>,
    pub cross_namespace_refs: bool,
    pub remote_bases: bool,
    /// Honours `insecure-skip-tls-verify` in kubeconfigs.
    pub insecure_kubeconfig_tls: bool,
    /// Prefixes of field managers whose fields are taken over.
    pub override_managers: Vec<String>,
    /// Groups and kinds to apply before the rest.
    pub custom_stage: Vec<(String, String)>,
    /// A Secret in the controller's namespace, with age keys for those who name no Secret.
    pub sops_age_secret: Option<String>,
    /// A ConfigMap in the controller's namespace, which lists the Vaults to log in to.
    pub sops_vault_config_map: Option<String>,
    pub gates: Gates,
    pub skip: Option<Skip>,
}

/// Flux's feature gates that change what is done.
#[derive(Debug, Clone, Copy)]
pub struct Gates {
    pub strict_substitution: bool,
    /// `readyExpr` adds to the usual test of a dependency, and does not replace it.
    pub additive_ready_expr: bool,
    /// A failed object ends a health wait before its timeout.
    pub fail_fast: bool,
    pub external_artifacts: bool,
    /// Objects may use the cloud identity of a ServiceAccount.
    pub object_identity: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            strict_substitution: true,
            additive_ready_expr: false,
            fail_fast: true,
            external_artifacts: false,
            object_identity: false,
        }
    }
}

impl Options {
    /// Whom an object acts as. Nothing means the controller itself.
    fn account(&self, namespace: &str, named: Option<&str>) -> Option<ServiceAccount> {
        let name = given(named).or(given(self.default_service_account.as_deref()))?;
        Some(ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

/// An empty string counts as unset, as it does in Go.
fn given(field: Option<&str>) -> Option<&str> {
    field.filter(|text| !text.is_empty())
}

/// Starts the controllers, and returns once they know every object.
pub async fn start(
    runtime: Arc<Runtime>,
    artifacts: Arc<Artifacts>,
    fetcher: Arc<Fetcher>,
    options: Options,
) {
    kustomization::start(runtime, artifacts, fetcher, options).await;
}
