//! What becomes of a deleted HelmRelease's release.

use tokio::time::Instant;
use weir_reconcile::Halt;

use super::{Controller, Memory, Pass, Site};

impl Controller {
    pub(super) async fn tear_down(&self, pass: &mut Pass, memory: &mut Memory) -> Result<(), Halt> {
        if pass.object.spec.suspend {
            return Ok(());
        }
        // An uninstall needs no values, but its messages may quote them.
        let _ = super::goal::values(pass).await;
        if let Some(cluster) = self.base.cluster_to_clean(pass).await? {
            let site = self.site(pass, memory, cluster);
            if memory.operation.is_some() || site.has_released(pass).await? {
                let since = *memory.leaving_since.get_or_insert_with(Instant::now);
                self.base.wait_for_dependents(pass, since)?;
                site.let_go(pass, memory).await?;
            }
        }
        self.delete_helm_charts(pass).await
    }
}

impl Site<'_> {
    /// A release that this HelmRelease neither made nor adopted is not its to uninstall.
    async fn has_released(&self, pass: &Pass) -> Result<bool, Halt> {
        if super::history::recorded_target(&pass.status).is_some() {
            return Ok(true);
        }
        // One that could never read the records has made none.
        let revisions = self.storage().revisions().await;
        let Some(newest) = revisions.unwrap_or_default().pop() else { return Ok(false) };
        match self.storage().read(&newest).await {
            Ok(stored) => Ok(stored.note_of(&self.object.metadata).is_some()),
            Err(_) if pass.status.storage_namespace.is_none() => Ok(false),
            Err(halt) => Err(halt),
        }
    }
}
