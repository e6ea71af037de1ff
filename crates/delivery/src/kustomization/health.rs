//! `wait` and `healthChecks`.

use tokio::time::Instant;
use weir_api::Truth;
use weir_apply::{Applied, Awaited, Job};
use weir_reconcile::{Halt, Interest, Severity};

use super::{Controller, Memory, Pass};
use crate::given;
use crate::waiting::{Verdict, Wait};

const HEALTHY: &str = "Healthy";

impl Controller {
    pub(super) async fn check_health(
        &self,
        pass: &mut Pass,
        memory: &mut Memory,
        job: &Job<'_>,
        applied: Applied,
    ) -> Result<(), Halt> {
        let spec = &pass.object.spec;
        if !spec.wait && spec.health_checks.is_empty() {
            pass.remove_condition(HEALTHY);
            return Ok(());
        }
        let settled = pass.status.common.conditions.is(HEALTHY, Truth::True)
            && memory.unhealthy_since.is_none();
        let (mut awaited, unfindable) = match spec.wait {
            true => (applied.awaited, Vec::new()),
            false if settled && !job.repair && !memory.changed => return Ok(()),
            false => named_objects(pass, job, &applied).await,
        };
        awaited.retain(|object| object.id != job.owner.0);
        let since = *memory.unhealthy_since.get_or_insert_with(Instant::now);
        let fail_fast = self.base.options.gates.fail_fast;
        match (Wait { objects: &awaited, unfindable, since, fail_fast })
            .look(pass, job, &mut memory.ledger)
            .await
        {
            Verdict::Healthy => {
                if pass.status.common.conditions.is(HEALTHY, Truth::False) {
                    pass.event(Severity::Normal, "Progressing", "Health check passed");
                }
                memory.unhealthy_since = None;
                pass.set_condition(HEALTHY, Truth::True, "Succeeded", "Health check passed");
                Ok(())
            }
            Verdict::Over(how) => {
                let message = format!("health check {how}");
                pass.set_condition(HEALTHY, Truth::False, "HealthCheckFailed", &message);
                Err(Halt::retry("HealthCheckFailed", message))
            }
            Verdict::Waiting { message, until } => {
                pass.set_condition(HEALTHY, Truth::Unknown, "Progressing", &message);
                Err(Halt::Waiting { message, until })
            }
        }
    }
}

/// The objects of `healthChecks`, and a line for each whose kind cannot be found.
async fn named_objects(
    pass: &mut Pass,
    job: &Job<'_>,
    applied: &Applied,
) -> (Vec<Awaited>, Vec<String>) {
    let (object, mut awaited, mut lines) = (pass.object.clone(), Vec::new(), Vec::new());
    for check in &object.spec.health_checks {
        let (group, version) =
            weir_api::split_api_version(given(check.api_version.as_deref()).unwrap_or("apps/v1"));
        match job.client.resolve_any(group, version, &check.kind).await {
            Ok(resource) => {
                let id = resource.id(
                    given(check.namespace.as_deref()).unwrap_or(&object.metadata.namespace),
                    &check.name,
                );
                let own = applied.awaited.iter().find(|own| own.id == id);
                if own.is_none() {
                    pass.watch(&resource, &id, Interest::Hint).await;
                }
                awaited.push(own.cloned().unwrap_or(Awaited { resource, id, expires: false }));
            }
            Err(error) => lines.push(format!("{}/{}: {error}", check.kind, check.name)),
        }
    }
    (awaited, lines)
}
