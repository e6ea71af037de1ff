//! `spec.migrateResources`: moving stored objects to the newest API version of their kind.
//!
//! A CRD may only drop a version that nothing is stored in. So before it is applied, it is made to
//! store in the new version while it still serves the old ones, and every object is written again.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::time::sleep;
use weir_api::{Metadata, ObjectId};
use weir_cluster::{Client, DryRun, Error, Patch, Query, Resource};
use weir_distribution::MANAGER;
use weir_reconcile::Halt;

use crate::crd::{Definition, age};
use crate::plan::{BUILD_FAILED, Plan};

const MIGRATION_FAILED: &str = "MigrationFailed";
/// Whoever applies an object next takes over the fields of a manager with this name.
const REWRITER: &str = "before-first-apply";
const AT_ONCE: usize = 8;
/// How often a write is tried on an object that keeps changing.
const TRIES: usize = 8;
/// API servers go on storing in the old version for a moment after a CRD has changed.
const SETTLING: Duration = Duration::from_secs(2);

/// A CRD as it is, and as it is to be.
pub(crate) struct Change {
    pub live: Definition,
    wanted: Definition,
}

impl Change {
    pub fn alters_schema(&self) -> bool {
        self.live.versions() != self.wanted.versions()
    }

    fn has_old_objects(&self) -> bool {
        self.live.stored().iter().any(|version| *version != self.wanted.storage())
    }

    fn drops_a_version(&self) -> bool {
        self.live
            .versions()
            .iter()
            .any(|it| !self.wanted.has(it["name"].as_str().unwrap_or_default()))
    }

    fn check(&self, migrates: bool) -> Result<(), Halt> {
        let (crd, stored, new) = (self.live.id(), self.live.stored(), self.wanted.storage());
        let Some(lost) = stored.iter().find(|version| !self.wanted.has(version)) else {
            return Ok(());
        };
        let why = if age(lost) > age(new) {
            format!("they cannot go back to {new}")
        } else if !migrates {
            "spec.migrateResources is false".to_owned()
        } else {
            return Ok(());
        };
        Err(Halt::stalled(
            BUILD_FAILED,
            format!("{crd} would lose {lost}, in which objects are stored, and {why}"),
        ))
    }
}

/// The plan's CRDs that exist, unless one of them cannot be applied.
pub(crate) async fn changes(
    client: &Client,
    plan: &Plan,
    migrates: bool,
) -> Result<Vec<Change>, Halt> {
    let mut changes = Vec::new();
    for wanted in plan.definitions() {
        changes.extend(
            Definition::get(client, &wanted.id().name).await?.map(|live| Change { live, wanted }),
        );
    }
    changes.iter().try_for_each(|change| change.check(migrates))?;
    Ok(changes)
}

/// Leaves nothing stored in a version but the new one. Returns the kinds that were moved.
pub(crate) async fn before_applying(
    client: &Client,
    changes: &[Change],
) -> Result<Vec<String>, Halt> {
    let goes_forward =
        |change: &&Change| age(change.wanted.storage()) >= age(change.live.storage());
    let due = changes.iter().filter(|it| it.has_old_objects() || it.drops_a_version());
    let due: Vec<&Change> = due.filter(goes_forward).collect();
    let mut switched = false;
    for change in due.iter().filter(|it| it.live.storage() != it.wanted.storage()) {
        store_in_new_version(client, change)
            .await
            .map_err(|error| failure(&change.live.id(), error))?;
        switched = true;
    }
    if switched {
        sleep(SETTLING).await;
    }
    let mut moved = Vec::new();
    for change in due {
        let (live, new) = (&change.live, change.wanted.objects());
        let old = live.stored().into_iter().filter(|it| *it != new.version && live.serves(it));
        let old: Vec<Resource> = old.map(|version| live.objects_at(version)).collect();
        rewrite_all(client, &new, &old, change.has_old_objects()).await?;
        if change.has_old_objects() {
            let patch = Patch::Merge(json!({"status": {"storedVersions": [new.version]}}));
            client
                .patch_status::<Value>(&Definition::resource(), &live.id(), MANAGER, patch)
                .await?;
            moved.push(format!("{} to {}", new.kind, new.version));
        }
    }
    Ok(moved)
}

/// Until they stopped, the old controllers may have named an old version among the field managers.
pub(crate) async fn after_rollout(client: &Client, plan: &Plan, forced: bool) -> Result<(), Halt> {
    for definition in
        plan.definitions().filter(|it| it.objects().group != weir_api::instance::GROUP)
    {
        rewrite_all(client, &definition.objects(), &[], forced).await?;
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Cluster(#[from] Error),
    #[error(transparent)]
    Conversion(#[from] weir_migrate::Error),
}

fn failure(id: &ObjectId, error: Fault) -> Halt {
    Halt::retry(MIGRATION_FAILED, format!("cannot migrate {id}: {error}"))
}

async fn store_in_new_version(
    client: &Client,
    Change { live, wanted }: &Change,
) -> Result<(), Fault> {
    let is_new = |version: &&Value| version["name"] == wanted.storage();
    let mut versions: Vec<Value> =
        live.versions().iter().filter(|it| !is_new(it)).cloned().collect();
    versions.iter_mut().for_each(|version| version["storage"] = false.into());
    versions.extend(wanted.versions().iter().find(is_new).cloned());
    let patch = Patch::Merge(json!({"spec": {"versions": versions}}));
    client.patch::<Value>(&Definition::resource(), &live.id(), MANAGER, patch).await?;
    Ok(())
}

/// Unless `all`, only objects whose field managers name another version are written. Such a name
/// makes every later apply fail, once that version is no longer served.
async fn rewrite_all(
    client: &Client,
    new: &Resource,
    old: &[Resource],
    all: bool,
) -> Result<(), Halt> {
    let query = Query { metadata_only: true, ..Query::default() };
    let mut listed: Vec<Value> = client.list(new, &query).await?;
    listed.retain_mut(|object| rename_managers(object, new) || all);
    let ids: Vec<ObjectId> =
        listed.iter().map(Metadata::of).map(|it| new.id(&it.namespace, &it.name)).collect();
    let one = |id: ObjectId| async move {
        rewrite(client, new, old, &id).await.map_err(|error| failure(&id, error))
    };
    futures::stream::iter(ids).map(one).buffer_unordered(AT_ONCE).try_collect().await
}

/// Returns whether any named another version.
fn rename_managers(object: &mut Value, new: &Resource) -> bool {
    let entries = object["metadata"]["managedFields"].as_array_mut().into_iter().flatten();
    let stale = entries.filter(|entry| entry["apiVersion"] != *new.api_version());
    stale.map(|entry| entry["apiVersion"] = new.api_version().into()).count() > 0
}

async fn rewrite(
    client: &Client,
    new: &Resource,
    old: &[Resource],
    id: &ObjectId,
) -> Result<(), Fault> {
    let mut tries = 0;
    loop {
        let Some(mut object) = client.get(new, &id.namespace, &id.name).await? else {
            return Ok(());
        };
        // Only the version that an object is stored in shows the fields that later ones lack.
        for resource in old {
            let Some(before) = client.get(resource, &id.namespace, &id.name).await? else {
                return Ok(());
            };
            let mut after = before.clone();
            weir_migrate::fields(&mut after)?;
            carry_over(&mut object["spec"], &before["spec"], &after["spec"]);
        }
        rename_managers(&mut object, new);
        tries += 1;
        match client.put::<Value>(new, id, REWRITER, object.to_string().into(), DryRun::No).await {
            Err(error) if error.is_conflict() && tries < TRIES => {}
            Err(error) if error.is_not_found() => return Ok(()),
            written => return Ok(written.map(drop)?),
        }
    }
}

/// Sets what a conversion has added or changed. The old view lacks newer fields, so it cannot
/// simply take the object's place.
fn carry_over(into: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    match (into, after) {
        (Value::Object(fields), Value::Object(changed)) => {
            for (key, value) in changed.iter().filter(|(key, value)| before[*key] != **value) {
                carry_over(fields.entry(key).or_insert(Value::Null), &before[key], value);
            }
        }
        (into, _) => after.clone_into(into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conversion_adds_to_an_object_and_takes_no_newer_field_away() {
        let mut spec = json!({"chart": {"name": "a", "newer": 1}, "newest": true});
        let before =
            json!({"chart": {"name": "a", "valuesFile": "v"}, "gitImplementation": "go-git"});
        carry_over(&mut spec, &before, &json!({"chart": {"name": "a", "valuesFiles": ["v"]}}));
        assert_eq!(
            spec,
            json!({"chart": {"name": "a", "newer": 1, "valuesFiles": ["v"]}, "newest": true})
        );
    }
}
