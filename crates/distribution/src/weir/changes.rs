//! What the spec and its patches changed in a stand-in, but for its arguments.

use serde_json::{Map, Value};

use crate::edit::{
    MAIN_CONTAINER, POD, at, items, list, main_container, main_container_mut, map, text,
};

/// Variables that speak to Go's runtime, or to libraries that Weir does not use.
const GO_VARIABLES: [&str; 5] = ["GOMEMLIMIT", "GOMAXPROCS", "GOGC", "GODEBUG", "TUF_ROOT"];
/// Variables that hold credentials, or choose whose to use.
const CREDENTIAL_PREFIXES: [&str; 5] = ["AWS_", "AZURE_", "GOOGLE_", "VAULT_", "SOPS_"];

/// A map, or a list whose items have keys, somewhere in a Deployment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Place {
    in_container: bool,
    path: &'static str,
    /// For a list, the field that tells its items apart.
    key: Option<&'static str>,
    /// For a map, the keys that are another place's, or that Weir sets itself.
    except: &'static [&'static str],
}

const fn fields(path: &'static str, except: &'static [&'static str]) -> Place {
    Place { in_container: false, path, key: None, except }
}

const fn keyed(path: &'static str, key: &'static str) -> Place {
    Place { key: Some(key), ..fields(path, &[]) }
}

const SPEC: Place = fields("spec", &["template", "selector", "strategy"]);
const POD_FIELDS: Place =
    fields(POD, &["containers", "volumes", "nodeSelector", "serviceAccountName", "serviceAccount"]);
const VOLUMES: Place = keyed("spec/template/spec/volumes", "name");
const SIDECARS: Place =
    Place { except: &[MAIN_CONTAINER], ..keyed("spec/template/spec/containers", "name") };
const CONTAINER: Place = Place {
    in_container: true,
    ..fields(
        "",
        &["args", "env", "volumeMounts", "livenessProbe", "readinessProbe", "startupProbe"],
    )
};
const VARIABLES: Place =
    Place { in_container: true, except: &GO_VARIABLES, ..keyed("env", "name") };
const MOUNTS: Place = Place { in_container: true, ..keyed("volumeMounts", "mountPath") };
const PLACES: [Place; 12] = [
    fields("metadata/labels", &[]),
    fields("metadata/annotations", &[]),
    fields("spec/template/metadata/labels", &["app"]),
    fields("spec/template/metadata/annotations", &[]),
    fields("spec/template/spec/nodeSelector", &[]),
    SPEC,
    POD_FIELDS,
    VOLUMES,
    SIDECARS,
    CONTAINER,
    VARIABLES,
    MOUNTS,
];

impl Place {
    fn entries(self, deployment: &Value) -> Vec<(String, Value)> {
        let root = if self.in_container { main_container(deployment) } else { Some(deployment) };
        let keys = self.path.split('/').filter(|key| !key.is_empty());
        let found = keys.fold(root.unwrap_or(&Value::Null), |value, key| &value[key]);
        let mut entries: Vec<(String, Value)> = match self.key {
            Some(key) => {
                items(found).iter().map(|it| (text(&it[key]).into(), it.clone())).collect()
            }
            None => found.as_object().cloned().unwrap_or_else(Map::new).into_iter().collect(),
        };
        entries.retain(|(key, _)| !self.except.contains(&key.as_str()));
        // source-controller has another name for the volume at /tmp.
        for (key, value) in entries.iter_mut().filter(|_| [VOLUMES, MOUNTS].contains(&self)) {
            if value["name"] == "tmp" {
                value["name"] = "temp".into();
                *key = text(&value[self.key.unwrap_or_default()]).into();
            }
        }
        entries
    }

    fn put(self, deployment: &mut Value, key: &str, value: &Option<Value>) {
        let root = if self.in_container { main_container_mut(deployment) } else { deployment };
        let found = if self.path.is_empty() { root } else { at(root, self.path) };
        let Some(field) = self.key else {
            return match value {
                Some(value) => drop(map(found).insert(key.into(), value.clone())),
                None => drop(map(found).remove(key)),
            };
        };
        let items = list(found);
        match (items.iter().position(|item| item[field] == key), value) {
            (Some(index), Some(value)) => items[index] = value.clone(),
            (Some(index), None) => drop(items.remove(index)),
            (None, value) => items.extend(value.clone()),
        }
    }
}

/// An entry's new value, or `None` where it was removed.
#[derive(Debug, Clone, PartialEq)]
struct Change {
    place: Place,
    key: String,
    value: Option<Value>,
}

impl Change {
    fn is(&self, place: Place, key: &str) -> bool {
        self.place == place && self.key == key
    }

    fn gives_credentials(&self) -> bool {
        let names_them = CREDENTIAL_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix));
        self.is(CONTAINER, "envFrom") || (self.place == VARIABLES && names_them)
    }

    /// Whether roles that ask for different values can all be served by the largest.
    fn is_an_amount(&self) -> bool {
        self.is(CONTAINER, "resources")
            || self.is(SPEC, "replicas")
            || self.is(POD_FIELDS, "terminationGracePeriodSeconds")
    }
}

/// Field by field. A resource that either leaves without a limit has none.
fn larger(ours: &Value, theirs: &Value, is_limit: bool) -> Value {
    match (ours, theirs) {
        (Value::Null, _) | (_, Value::Null) if is_limit => Value::Null,
        (Value::Object(a), Value::Object(b)) => {
            let field = |key: &String| {
                (key.clone(), larger(&ours[key], &theirs[key], is_limit || key == "limits"))
            };
            a.keys().chain(b.keys()).map(field).filter(|(_, value)| !value.is_null()).collect()
        }
        _ if ours.is_null() || amount(ours) < amount(theirs) => theirs.clone(),
        _ => ours.clone(),
    }
}

fn amount(quantity: &Value) -> Option<f64> {
    let Some(quantity) = quantity.as_str() else { return quantity.as_f64() };
    let (number, unit) =
        quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let powers = [("m", -1), ("k", 1), ("K", 1), ("M", 2), ("G", 3), ("T", 4)];
    let power = powers.iter().find(|(prefix, _)| unit.starts_with(prefix)).map_or(0, |it| it.1);
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    Some(number.parse::<f64>().ok()? * base.powi(power))
}

#[derive(Debug, Clone, Default)]
pub(super) struct Changes(Vec<Change>);

impl Changes {
    pub fn between(before: &Value, after: &Value) -> Self {
        let mut changes = Vec::new();
        for place in PLACES {
            let (old, new) = (place.entries(before), place.entries(after));
            let gone = old.iter().filter(|(key, _)| new.iter().all(|(other, _)| other != key));
            changes.extend(gone.map(|(key, _)| Change { place, key: key.clone(), value: None }));
            for entry in new {
                let (is_changed, (key, value)) = (!old.contains(&entry), entry);
                let change = Change { place, key, value: Some(value) };
                // An amount that was left alone may still be the largest.
                changes.extend((is_changed || change.is_an_amount()).then_some(change));
            }
        }
        Self(changes)
    }

    /// The fields of the container that only make sense for Flux's own program.
    pub fn uncarried(&self) -> impl Iterator<Item = &str> {
        let is_changed = |key: &&str| self.0.iter().any(|change| change.is(CONTAINER, key));
        ["image", "command", "ports"].into_iter().filter(is_changed)
    }

    pub fn claims_a_volume(&self) -> bool {
        let volumes = self.0.iter().filter(|change| change.place == VOLUMES);
        volumes.flat_map(|change| &change.value).any(|it| !it["persistentVolumeClaim"].is_null())
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.0.iter().any(|change| change.is(SPEC, "replicas") && change.value == Some(0.into()))
    }

    /// Those that any Pod in this cluster may need, such as its placement and its proxy.
    pub fn surroundings(&self) -> Self {
        let mut kept = self.clone();
        if self.claims_a_volume() {
            kept.0.retain(|change| ![VOLUMES, MOUNTS].contains(&change.place));
        }
        kept.0.retain(|change| ![SPEC, SIDECARS].contains(&change.place));
        kept
    }

    /// Nothing if the two cannot share a Pod. Credentials that only one has are never shared.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let credentials = |all: &Self| {
            all.0.iter().filter(|it| it.gives_credentials()).cloned().collect::<Vec<_>>()
        };
        if credentials(self) != credentials(other)
            || self.is_scaled_to_zero() != other.is_scaled_to_zero()
        {
            return None;
        }
        let mut merged = self.0.clone();
        for change in &other.0 {
            match merged.iter_mut().find(|own| own.is(change.place, &change.key)) {
                None => merged.push(change.clone()),
                Some(own) if own == change => {}
                Some(own) if own.is_an_amount() => {
                    let both = own.value.as_ref().zip(change.value.as_ref());
                    own.value = both.map(|(ours, theirs)| larger(ours, theirs, false));
                }
                Some(_) => return None,
            }
        }
        Some(Self(merged))
    }

    pub fn apply(&self, deployment: &mut Value) {
        self.0.iter().for_each(|change| change.place.put(deployment, &change.key, &change.value));
    }
}
