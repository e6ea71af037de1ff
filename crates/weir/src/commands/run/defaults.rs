//! The roles of a `weir run` that is given none. They follow the FluxInstance, if there is one.

use std::sync::Arc;

use tokio::sync::Notify;
use weir_api::Spec;
use weir_api::instance::{FluxInstance, FluxInstanceSpec};
use weir_reconcile::{Runtime, Store};

use super::{Args, Role};

pub struct DefaultRoles {
    pub roles: Vec<Role>,
    instances: Option<Arc<Store<FluxInstance>>>,
}

fn delivers(instances: &Store<FluxInstance>) -> bool {
    instances.all().iter().all(|instance| weir_instance::wants_weir(instance))
}

impl DefaultRoles {
    pub async fn choose(runtime: &Runtime, args: &Args) -> anyhow::Result<Self> {
        let (kind, selector) = (FluxInstanceSpec::KIND, &args.watch_label_selector);
        let mut roles = Role::OF_COMPONENTS.map(|(_, role)| role).to_vec();
        match runtime.client.resolve(&kind.api_version(), kind.kind).await {
            Err(error) if error.is_not_found() => return Ok(Self { roles, instances: None }),
            found => drop(found?),
        }
        let instances = Store::start(runtime, kind.into());
        instances.listed().await;
        // With Flux's controllers installed, delivering is theirs.
        roles.retain(|_| delivers(&instances));
        // A shard leaves the installation to the process that has no shard.
        roles.extend((selector.is_empty() || selector.starts_with('!')).then_some(Role::Instance));
        Ok(Self { roles, instances: Some(instances) })
    }

    /// Returns when others would be chosen.
    pub async fn outdated(&self) {
        let Some(instances) = &self.instances else { return std::future::pending().await };
        let changed = Arc::new(Notify::new());
        let told = changed.clone();
        instances.listen(move |_, _, _| told.notify_one());
        while delivers(instances) == self.roles.contains(&Role::Source) {
            changed.notified().await;
        }
    }
}
