//! The digests in a HelmRelease's status. Flux takes a release back only if they are its own, byte for byte.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use weir_api::helm_release::{HelmReleaseSpec, Snapshot};
use weir_helm::Metadata;
use weir_helm::manifests::HookEvent;
use weir_helm::record::{Hook, Info, Record, Time};

/// Of the values as YAML. No values at all are no bytes.
pub fn of_values(values: &Map<String, Json>) -> String {
    if values.is_empty() {
        sha256("")
    } else {
        sha256(&weir_yaml::to_yaml_bytewise(&values.clone().into()))
    }
}

pub fn of_post_renderers(spec: &HelmReleaseSpec) -> Option<String> {
    const ORDER: &[&str] = &[
        "patches",
        "images",
        "patch",
        "target",
        "group",
        "version",
        "kind",
        "namespace",
        "name",
        "newName",
        "newTag",
        "digest",
        "annotationSelector",
        "labelSelector",
    ];
    spec.post_renderers
        .as_ref()
        .map(|renderers| of_json(&GoStruct(&weir_api::to_json(renderers), ORDER)))
}

pub fn of_common_metadata(spec: &HelmReleaseSpec) -> Option<String> {
    spec.common_metadata.as_ref().map(|common| of_json(&weir_api::to_json(common)))
}

/// What Flux keeps of a revision. The action and the tests are the caller's to add.
pub fn snapshot(record: &Record, oci_digest: Option<&str>) -> Snapshot {
    let (chart, info) = (&record.chart.metadata, &record.info);
    let hooks: Vec<&Hook> =
        record.hooks.iter().filter(|hook| !hook.events.contains(&HookEvent::Test)).collect();
    let observed = Observed {
        name: &record.name,
        version: record.version,
        info,
        chart_metadata: chart,
        config: (!record.config.is_empty()).then(|| as_go_reads(&record.config.clone().into())),
        manifest: &record.manifest,
        hooks: (!hooks.is_empty()).then_some(hooks),
        namespace: &record.namespace,
        oci_digest,
    };
    let required = |time| to_the_second(time).unwrap_or_else(|| Timestamp::UNIX_EPOCH.to_string());
    Snapshot {
        api_version: Some("v2".into()),
        digest: of_json(&observed),
        name: record.name.clone(),
        namespace: record.namespace.clone(),
        version: record.version,
        status: info.status.word(),
        action: None,
        chart_name: chart.name.clone(),
        chart_version: chart.version.clone(),
        app_version: Some(chart.app_version.clone()).filter(|version| !version.is_empty()),
        config_digest: of_values(&record.config),
        oci_digest: oci_digest.map(str::to_owned),
        first_deployed: required(&info.first_deployed),
        last_deployed: required(&info.last_deployed),
        deleted: to_the_second(&info.deleted),
        test_hooks: None,
    }
}

/// As Kubernetes stores times.
pub fn to_the_second(time: &Time) -> Option<String> {
    let time = time.0.parse::<Timestamp>().ok().filter(|_| !time.is_zero())?;
    Some(format!("{time:.0}"))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Observed<'a> {
    name: &'a str,
    version: u32,
    info: &'a Info,
    chart_metadata: &'a Metadata,
    config: Option<Box<serde_json::value::RawValue>>,
    manifest: &'a str,
    hooks: Option<Vec<&'a Hook>>,
    namespace: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    oci_digest: Option<&'a str>,
}

/// The JSON that Go writes after reading every number as a float.
fn as_go_reads(value: &Json) -> Box<serde_json::value::RawValue> {
    struct Floats;
    impl serde_json::ser::Formatter for Floats {
        fn write_f64<W: ?Sized + std::io::Write>(
            &mut self,
            out: &mut W,
            number: f64,
        ) -> std::io::Result<()> {
            match number.abs() {
                1e21.. => write!(out, "{}", format!("{number:e}").replace('e', "e+")),
                small if small > 0.0 && small < 1e-6 => write!(out, "{number:e}"),
                _ => write!(out, "{number}"),
            }
        }

        fn write_i64<W: ?Sized + std::io::Write>(
            &mut self,
            out: &mut W,
            number: i64,
        ) -> std::io::Result<()> {
            self.write_f64(out, number as f64)
        }

        fn write_u64<W: ?Sized + std::io::Write>(
            &mut self,
            out: &mut W,
            number: u64,
        ) -> std::io::Result<()> {
            self.write_f64(out, number as f64)
        }
    }
    let mut text = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Floats));
    written.and_then(|()| serde_json::from_slice(&text)).expect("what was just written is JSON")
}

/// JSON whose objects are Go structs: fields come in this order, and empty strings are left out.
struct GoStruct<'a>(&'a Json, &'a [&'a str]);

impl Serialize for GoStruct<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Json::Array(items) => to.collect_seq(items.iter().map(|item| Self(item, self.1))),
            Json::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().filter(|(_, value)| *value != "").collect();
                fields.sort_by_key(|(name, _)| self.1.iter().position(|known| known == name));
                to.collect_map(fields.into_iter().map(|(name, value)| (name, Self(value, self.1))))
            }
            scalar => scalar.serialize(to),
        }
    }
}

fn of_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("these have only string keys");
    sha256(&(weir_yaml::escape_as_go(&json) + "\n"))
}

fn sha256(text: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(text)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_hashed_as_yaml_with_keys_in_the_order_of_their_bytes() {
        let values = json!({"a10": 1.0, "a2": "yes", "B": [{"x": null}]});
        assert_eq!(
            of_values(values.as_object().unwrap()),
            sha256("B:\n- x: null\na10: 1\na2: \"yes\"\n")
        );
        assert_eq!(of_values(&Map::new()), sha256(""));
    }

    #[test]
    fn post_renderers_are_hashed_in_the_order_of_gos_fields() {
        let target = json!({"name": "a", "namespace": "b", "kind": "C", "group": ""});
        let kustomize = json!({"images": [{"newTag": "1", "name": "i"}], "patches": [{"target": target, "patch": "<"}]});
        let spec = serde_json::from_value(
            json!({"interval": "1m", "postRenderers": [{"kustomize": kustomize}]}),
        );
        let text = r#"[{"kustomize":{"patches":[{"patch":"\u003c","target":{"kind":"C","namespace":"b","name":"a"}}],"images":[{"name":"i","newTag":"1"}]}}]"#;
        assert_eq!(of_post_renderers(&spec.unwrap()), Some(sha256(&format!("{text}\n"))));
    }

    #[test]
    fn numbers_are_written_as_go_writes_floats() {
        let numbers = json!([1.0, 1000000, 0.5, 1e21, 1e-7, 9007199254740993_i64]);
        assert_eq!(as_go_reads(&numbers).get(), "[1,1000000,0.5,1e+21,1e-7,9007199254740992]");
    }
}
