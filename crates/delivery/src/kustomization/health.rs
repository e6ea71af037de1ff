//! `wait` and `healthChecks`. A wait is a string of short passes, each woken by a change.

use std::time::Duration;

use tokio::time::Instant;
use weir_api::Truth;
use weir_apply::{Applied, Awaited, Job, summarize};
use weir_reconcile::{Halt, Interest, Severity};

use super::{Controller, Memory, Pass};
use crate::given;

const HEALTHY: &str = "Healthy";
/// For objects that no watch tells of, the pause between looks grows from the one to the other.
const FIRST_POLL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_secs(5);
/// A wait that has lasted this long names the Pods that it waits for, and looks at them as often.
const LOOK_AT_PODS: Duration = Duration::from_secs(10);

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
        let (mut awaited, mut lines) = match spec.wait {
            true => (applied.awaited, Vec::new()),
            false if settled && !job.repair && !memory.changed => return Ok(()),
            false => named_objects(pass, job, &applied).await,
        };
        awaited.retain(|object| object.id != job.owner.0);
        awaited.iter().for_each(|object| pass.follow(&object.id, Interest::Hint));
        let mut unready = job.unready(&awaited, &mut memory.ledger).await;
        awaited.iter().for_each(|object| pass.unfollow(&object.id));
        unready.iter().for_each(|object| pass.follow(&object.id, Interest::Hint));
        if unready.is_empty() && lines.is_empty() {
            if pass.status.common.conditions.is(HEALTHY, Truth::False) {
                pass.event(Severity::Normal, "Progressing", "Health check passed");
            }
            memory.unhealthy_since = None;
            pass.set_condition(HEALTHY, Truth::True, "Succeeded", "Health check passed");
            return Ok(());
        }

        let (now, timeout) = (Instant::now(), job.timeout);
        let since = *memory.unhealthy_since.get_or_insert(now);
        let failed = self.options.gates.fail_fast && unready.iter().any(|object| object.failed);
        let over = failed || now >= since + timeout;
        if over || now >= since + LOOK_AT_PODS {
            job.name_pods(&mut unready).await;
        }
        let unwatched = !lines.is_empty() || unready.iter().any(|object| object.unwatched);
        if lines.is_empty() && unready.iter().all(|object| object.unseen) {
            pass.expect_a_short_wait();
        }
        lines.extend(unready.iter().map(ToString::to_string));
        let list = summarize(lines);
        if over {
            let how = if failed {
                "failed".into()
            } else {
                format!("timed out after {}", weir_api::Duration(timeout))
            };
            let message = format!("health check {how}: {list}");
            pass.set_condition(HEALTHY, Truth::False, "HealthCheckFailed", &message);
            return Err(Halt::retry("HealthCheckFailed", message));
        }
        let message = format!("waiting for {list}");
        pass.set_condition(HEALTHY, Truth::Unknown, "Progressing", &message);
        Err(Halt::Waiting {
            message,
            until: (since + timeout).min(
                now + if unwatched {
                    ((now - since) / 2).clamp(FIRST_POLL, POLL)
                } else {
                    LOOK_AT_PODS
                },
            ),
        })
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
