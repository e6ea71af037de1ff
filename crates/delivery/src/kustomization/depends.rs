//! `dependsOn`.

use std::sync::Arc;

use serde_json::Value;
use weir_api::kustomization::{Dependency, GROUP, Kustomization, KustomizationSpec};
use weir_api::source::Artifact;
use weir_api::{ObjectId, Spec, Truth, split_api_version};
use weir_expr::cel::Condition;
use weir_plan::health::Rules;
use weir_reconcile::{Halt, Interest, find_cycle};

use super::{Controller, Pass, source_id};
use crate::given;

/// The Kustomization that a dependency names, unless it names another kind.
fn kustomization_id(namespace: &str, dependency: &Dependency) -> Option<ObjectId> {
    let group = given(dependency.api_version.as_deref())
        .map_or(GROUP, |api_version| split_api_version(api_version).0);
    let kind = given(dependency.kind.as_deref()).unwrap_or(KustomizationSpec::KIND.kind);
    let id = KustomizationSpec::KIND
        .id(given(dependency.namespace.as_deref()).unwrap_or(namespace), &dependency.name);
    id.is(group, kind).then_some(id)
}

/// The Kustomizations that this one depends on.
pub(super) fn needed_by(object: &Kustomization) -> Vec<ObjectId> {
    object
        .spec
        .depends_on
        .iter()
        .filter_map(|dependency| kustomization_id(&object.metadata.namespace, dependency))
        .collect()
}

fn not_ready(id: &ObjectId, why: &str) -> Halt {
    Halt::blocked("DependencyNotReady", format!("the dependency {id} {why}"))
}

impl Controller {
    /// Follows the first dependency that is not ready, and none once all are.
    pub(super) async fn check_dependencies(
        &self,
        pass: &mut Pass,
        artifact: &Artifact,
    ) -> Result<(), Halt> {
        let object = pass.object.clone();
        let invalid =
            |error| Halt::stalled("InvalidCELExpression", format!("spec.dependsOn: {error}"));
        let expressions = object
            .spec
            .depends_on
            .iter()
            .map(|d| given(d.ready_expr.as_deref()).map(Condition::compile).transpose());
        let expressions: Vec<_> = expressions.collect::<Result<_, _>>().map_err(invalid)?;
        for (dependency, expression) in object.spec.depends_on.iter().zip(&expressions) {
            let id = match kustomization_id(pass.namespace(), dependency) {
                Some(id) => {
                    match self.check_kustomization(pass, &id, expression.as_ref(), artifact).await {
                        Ok(()) => id,
                        Err(halt) => return Err(self.explain_cycle(pass).unwrap_or(halt)),
                    }
                }
                None => self.check_other_kind(pass, dependency, expression.as_ref()).await?,
            };
            pass.unfollow(&id);
        }
        Ok(())
    }

    pub(super) fn cycle_through(&self, id: &ObjectId) -> Option<Vec<ObjectId>> {
        find_cycle(id, |id| self.store.get(id).map(|object| needed_by(&object)).unwrap_or_default())
    }

    fn explain_cycle(&self, pass: &mut Pass) -> Option<Halt> {
        let ring = self.cycle_through(&pass.object.id())?;
        ring[1..ring.len() - 1].iter().for_each(|id| pass.follow(id, Interest::Hint));
        let names: Vec<String> =
            ring.iter().map(|id| format!("{}/{}", id.namespace, id.name)).collect();
        Some(Halt::blocked(
            "DependencyCycle",
            format!("spec.dependsOn goes round in a circle: {}", names.join(" -> ")),
        ))
    }

    fn is_enough(&self, expression: Option<&Condition>) -> bool {
        expression.is_some() && !self.options.gates.additive_ready_expr
    }

    async fn check_kustomization(
        &self,
        pass: &mut Pass,
        id: &ObjectId,
        expression: Option<&Condition>,
        artifact: &Artifact,
    ) -> Result<(), Halt> {
        pass.follow(id, Interest::Hint);
        let other = self.store.get(id).ok_or_else(|| not_ready(id, "does not exist"))?;
        if let Some(expression) = expression {
            evaluate(pass, id, expression, other.to_json()).await?;
        }
        if self.is_enough(expression) {
            return Ok(());
        }
        let status = &other.status;
        if !status.common.conditions.is("Ready", Truth::True)
            || status.common.observed_generation != Some(other.metadata.generation)
        {
            return Err(not_ready(id, "is not ready"));
        }
        // Ready stays true through a short pass, so the revision tells whether one is under way.
        let theirs = source_id(&id.namespace, &other.spec);
        let wanted = if theirs == source_id(pass.namespace(), &pass.object.spec) {
            Some(artifact.revision.clone())
        } else {
            let source = self.sources.get(&theirs).await?.filter(|_| !other.spec.suspend);
            source.and_then(|source| Some(source.status.artifact.as_ref()?.revision.clone()))
        };
        match wanted.filter(|wanted| status.last_applied_revision.as_ref() != Some(wanted)) {
            Some(wanted) => Err(not_ready(id, &format!("has not applied {wanted}"))),
            None => Ok(()),
        }
    }

    /// Reads the object as the tenant, who could otherwise learn anything through `readyExpr`.
    async fn check_other_kind(
        &self,
        pass: &mut Pass,
        dependency: &Dependency,
        expression: Option<&Condition>,
    ) -> Result<ObjectId, Halt> {
        let (Some(api_version), Some(kind)) =
            (given(dependency.api_version.as_deref()), given(dependency.kind.as_deref()))
        else {
            return Err(Halt::stalled(
                "DependencyNotReady",
                format!("spec.dependsOn: {} needs both apiVersion and kind", dependency.name),
            ));
        };
        let (object, tenant) = (
            pass.object.clone(),
            self.tenant(&self.clusters.local, pass.namespace(), &pass.object.spec),
        );
        let unreadable = |error| {
            Halt::retry(
                "DependencyNotReady",
                format!("the dependency {kind}/{}: {error}", dependency.name),
            )
        };
        let resource = tenant.resolve(api_version, kind).await.map_err(unreadable)?;
        let id = resource.id(
            given(dependency.namespace.as_deref()).unwrap_or(&object.metadata.namespace),
            &dependency.name,
        );
        pass.watch(&resource, &id, Interest::Hint).await;
        let other = tenant.get(&resource, &id.namespace, &id.name).await.map_err(unreadable)?;
        let other = other.ok_or_else(|| not_ready(&id, "does not exist"))?;
        if !self.is_enough(expression) {
            let rules = Rules::compile(&object.spec.health_check_exprs).unwrap_or_default();
            if let Some(why) = rules.judge(&other).trouble() {
                return Err(not_ready(&id, &format!("is not ready: {why}")));
            }
        }
        if let Some(expression) = expression {
            evaluate(pass, &id, expression, other).await?;
        }
        Ok(id)
    }
}

async fn evaluate(
    pass: &Pass,
    id: &ObjectId,
    expression: &Condition,
    other: Value,
) -> Result<(), Halt> {
    let (this, expression) = (Arc::clone(&pass.object), expression.clone());
    let work = move |_permit| match expression.holds([("self", &this.to_json()), ("dep", &other)]) {
        Ok(true) => None,
        Ok(false) => Some(format!("`{}` is false", expression.text())),
        Err(error) => Some(error.to_string()),
    };
    match pass.runtime.compute(pass.namespace(), pass.object.spec.timeout(), work).await? {
        Some(why) => Err(not_ready(id, &format!("is not ready: {why}"))),
        None => Ok(()),
    }
}
