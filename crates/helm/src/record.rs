//! One revision of a release, as Helm 3 and Helm 4 store it in a Secret.
//! Fields are in Go's order and left out when Go leaves them out, because digests are taken of them.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use crate::manifests::{self, DeletePolicy, HookEvent, OutputLogPolicy};
use crate::{Chart, File, MAX_CHART_BYTES, Metadata};

/// A record past this size is packed as tightly as can be, since a Secret holds only 1 MiB.
const LARGE: usize = 512 << 10;

/// Why a stored record cannot be read. It never quotes the record, which holds the values.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not base64")]
    NotBase64,
    #[error("it is not valid gzip")]
    NotGzip,
    #[error("it unpacks to more than {} MiB", MAX_CHART_BYTES >> 20)]
    TooLarge,
    #[error("it is not the JSON of a release (column {0})")]
    NotRelease(usize),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub name: String,
    pub info: Info,
    pub chart: StoredChart,
    /// The user's values, without the chart's defaults.
    #[serde(skip_serializing_if = "Map::is_empty", deserialize_with = "or_default")]
    pub config: Map<String, Json>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub hooks: Vec<Hook>,
    pub version: u32,
    pub namespace: String,
    /// Helm 3 wrote none, and applied on the client's side.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply_method: Option<ApplyMethod>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyMethod {
    #[serde(rename = "csa")]
    ClientSide,
    #[serde(rename = "ssa")]
    ServerSide,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    #[serde(skip_serializing_if = "Time::is_zero")]
    pub first_deployed: Time,
    #[serde(skip_serializing_if = "Time::is_zero")]
    pub last_deployed: Time,
    #[serde(skip_serializing_if = "Time::is_zero")]
    pub deleted: Time,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub status: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Deployed,
    Uninstalled,
    Superseded,
    Failed,
    Uninstalling,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    #[default]
    #[serde(other)]
    Unknown,
}

impl State {
    pub fn from_word(word: &str) -> Self {
        Self::deserialize(Json::from(word)).unwrap_or_default()
    }

    pub fn word(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Whether an action on the release has begun and not ended.
    pub fn is_under_way(self) -> bool {
        use State::*;
        matches!(self, PendingInstall | PendingUpgrade | PendingRollback | Uninstalling)
    }
}

/// RFC 3339 text, kept as it was written. Helm 3 wrote no time as the empty string.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(#[serde(deserialize_with = "or_default")] pub String);

impl Time {
    pub fn is_zero(&self) -> bool {
        self.0.is_empty() || self.0 == "0001-01-01T00:00:00Z"
    }
}

/// The top chart alone. Its files are only ever copied, so they stay JSON text, which clones share.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredChart {
    pub metadata: Metadata,
    lock: Option<Arc<RawValue>>,
    templates: Option<Arc<RawValue>>,
    values: Option<Arc<RawValue>>,
    schema: Option<Arc<RawValue>>,
    files: Option<Arc<RawValue>>,
}

impl StoredChart {
    pub fn of(chart: &Chart) -> Self {
        let list = |files: &[File]| {
            let entry = |file: &File| json!({"name": file.name, "data": BASE64_STANDARD.encode(&file.data)});
            raw(&files.iter().map(entry).collect::<Vec<_>>())
        };
        Self {
            metadata: chart.metadata().clone(),
            lock: chart.lock().and_then(raw),
            templates: list(chart.templates()),
            values: raw(chart.values()),
            schema: chart.schema().and_then(|schema| raw(&BASE64_STANDARD.encode(schema))),
            files: list(chart.files()),
        }
    }

    /// The chart as a render left it, with its dependencies settled.
    pub fn settled(&self, metadata: Metadata, values: &Map<String, Json>) -> Self {
        let values = raw(values);
        let same =
            values.as_deref().map(RawValue::get) == self.values.as_deref().map(RawValue::get);
        Self { metadata, values: if same { self.values.clone() } else { values }, ..self.clone() }
    }

    /// The chart's default values.
    pub fn values(&self) -> Map<String, Json> {
        self.values
            .as_ref()
            .and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default()
    }
}

fn raw(value: &impl Serialize) -> Option<Arc<RawValue>> {
    serde_json::value::to_raw_value(value).ok().map(Arc::from)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<HookEvent>,
    pub last_run: Run,
    #[serde(skip_serializing_if = "is_zero")]
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<DeletePolicy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<OutputLogPolicy>,
}

impl Hook {
    /// A hook that names no policy is deleted before it is made again.
    pub fn is_deleted(&self, when: &DeletePolicy) -> bool {
        self.delete_policies.contains(when)
            || (self.delete_policies.is_empty() && *when == DeletePolicy::BeforeHookCreation)
    }
}

impl From<manifests::Hook> for Hook {
    fn from(hook: manifests::Hook) -> Self {
        Self {
            name: hook.name,
            kind: hook.kind,
            path: hook.path,
            manifest: hook.manifest,
            events: hook.events,
            last_run: Run::default(),
            weight: hook.weight,
            delete_policies: hook.delete_policies,
            output_log_policies: hook.output_log_policies,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    #[serde(skip_serializing_if = "Time::is_zero")]
    pub started_at: Time,
    #[serde(skip_serializing_if = "Time::is_zero")]
    pub completed_at: Time,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(rename = "")]
    NotRun,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl Record {
    /// Reads the `release` entry of a Secret, once the Secret's own base64 is off.
    pub fn decode(entry: &[u8]) -> Result<Self, Error> {
        let mut json = BASE64_STANDARD.decode(entry).map_err(|_| Error::NotBase64)?;
        if json.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut json);
            let mut unpacked =
                flate2::read::MultiGzDecoder::new(&*packed).take(MAX_CHART_BYTES + 1);
            if unpacked.read_to_end(&mut json).map_err(|_| Error::NotGzip)? as u64 > MAX_CHART_BYTES
            {
                return Err(Error::TooLarge);
            }
        }
        serde_json::from_slice(&json).map_err(|error| Error::NotRelease(error.column()))
    }

    pub fn encode(&self) -> String {
        let json = serde_json::to_vec(self).expect("a record has only string keys");
        let level = if json.len() > LARGE { Compression::best() } else { Compression::new(2) };
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), level);
        let packed = packer.write_all(&json).and_then(|()| packer.finish());
        BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail"))
    }

    pub fn is_server_side(&self) -> bool {
        self.apply_method == Some(ApplyMethod::ServerSide)
    }

    /// The places of an event's hooks, in the order of running.
    pub fn hooks_for(&self, event: HookEvent) -> Vec<usize> {
        let all = 0..self.hooks.len();
        let mut places: Vec<_> = all.filter(|&at| self.hooks[at].events.contains(&event)).collect();
        places.sort_by_key(|&at| (self.hooks[at].weight, &self.hooks[at].name));
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_record_of_helm_3_is_read_and_survives_being_stored() {
        let json = json!({
            "name": "shop", "version": 3, "namespace": "ns", "config": null,
            "info": {"first_deployed": "2021-01-02T03:04:05.5+01:00", "deleted": "", "status": "pending-upgrade"},
            "chart": {"metadata": {"name": "shop"}, "lock": null, "templates": [{"name": "a", "data": "YQ=="}]},
            "hooks": [{"name": "h", "events": ["test"], "last_run": {"started_at": "", "completed_at": "", "phase": ""}}],
        });
        let read = Record::decode(BASE64_STANDARD.encode(json.to_string()).as_bytes()).unwrap();
        let again = json!(Record::decode(read.encode().as_bytes()).unwrap());
        assert!(!read.is_server_side() && read.info.status.is_under_way());
        assert_eq!(again["chart"]["templates"], json["chart"]["templates"]);
        assert_eq!(
            again["info"],
            json!({"first_deployed": json["info"]["first_deployed"], "status": "pending-upgrade"})
        );
        assert_eq!(again["hooks"][0]["last_run"], json!({"phase": ""}));
    }

    #[test]
    fn a_damaged_record_is_refused_without_being_quoted() {
        let encoded =
            |bytes: &[u8]| Record::decode(BASE64_STANDARD.encode(bytes).as_bytes()).unwrap_err();
        assert_eq!(Record::decode(b"!").unwrap_err(), Error::NotBase64);
        assert_eq!(encoded(&[0x1f, 0x8b, 0]), Error::NotGzip);
        assert!(!encoded(br#"{"version": "hunter2"}"#).to_string().contains("hunter2"));
    }
}
