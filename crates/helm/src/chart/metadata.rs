//! `Chart.yaml` and `Chart.lock`. Digests of releases depend on the order of these fields and on
//! which are left out when empty.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;
use weir_template::Semver;

/// The content of `Chart.yaml`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub home: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "texts")]
    pub sources: Vec<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub version: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "texts")]
    pub keywords: Vec<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub maintainers: Vec<Maintainer>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub icon: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub condition: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub tags: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub app_version: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text_map")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub kube_version: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub dependencies: Vec<Dependency>,
    /// `application`, `library` or empty.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub r#type: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub email: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub url: String,
}

/// A chart's need for another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    #[serde(deserialize_with = "text")]
    pub name: String,
    /// A range.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub version: String,
    #[serde(deserialize_with = "text")]
    pub repository: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub condition: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "texts")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub enabled: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub import_values: Vec<Json>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "text")]
    pub alias: String,
}

/// The content of `Chart.lock`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    /// In RFC 3339 form, with its offset kept.
    #[serde(deserialize_with = "time")]
    pub generated: String,
    #[serde(deserialize_with = "text")]
    pub digest: String,
    #[serde(serialize_with = "null_if_empty", deserialize_with = "nullable")]
    pub dependencies: Vec<Dependency>,
}

impl Default for Lock {
    fn default() -> Self {
        let generated = "0001-01-01T00:00:00Z".to_owned();
        Self { generated, digest: String::new(), dependencies: Vec::new() }
    }
}

impl Dependency {
    /// The name under which the subchart's values go.
    pub fn name_in_use(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }
}

impl Metadata {
    pub fn is_library(&self) -> bool {
        self.r#type == "library"
    }

    /// Makes line breaks spaces and drops what cannot be printed, as Helm does on loading.
    pub(super) fn sanitize(&mut self) {
        let own = [&mut self.name, &mut self.description, &mut self.home, &mut self.icon];
        let more =
            [&mut self.condition, &mut self.tags, &mut self.app_version, &mut self.kube_version];
        let people = self.maintainers.iter_mut();
        let needs = self.dependencies.iter_mut().flat_map(|need| {
            let own = [&mut need.name, &mut need.version, &mut need.repository];
            own.into_iter().chain([&mut need.condition]).chain(&mut need.tags)
        });
        let texts = own.into_iter().chain(more).chain(&mut self.sources).chain(&mut self.keywords);
        let people = people.flat_map(|one| [&mut one.name, &mut one.email, &mut one.url]);
        for text in texts.chain(people).chain(needs) {
            *text = text.replace(char::is_whitespace, " ").replace(char::is_control, "");
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.name.is_empty() || self.version.is_empty() {
            return Err("a chart needs a name and a version".to_owned());
        }
        if matches!(self.name.as_str(), "." | "..") || self.name.contains('/') {
            return Err(format!("{:?} cannot be a chart's name", self.name));
        }
        if Semver::parse(&self.version).is_none() {
            return Err(format!("the version {:?} is not a semantic version", self.version));
        }
        if !matches!(self.r#type.as_str(), "" | "application" | "library") {
            return Err(format!("the type is {:?}, not application or library", self.r#type));
        }
        let mut seen = BTreeSet::new();
        for need in &self.dependencies {
            if !need.alias.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-') {
                return Err(format!("the alias {:?} may hold only a-z, 0-9, _ and -", need.alias));
            }
            if !seen.insert(need.name_in_use()) {
                return Err(format!("two dependencies are called {:?}", need.name_in_use()));
            }
        }
        Ok(())
    }
}

/// Reads a file's fields whatever their case, as Go does.
pub(super) fn decode<T: DeserializeOwned>(mut fields: Json) -> Result<T, serde_json::Error> {
    fold_case(&mut fields);
    serde_json::from_value(fields)
}

fn fold_case(value: &mut Json) {
    let Json::Object(fields) = value else { return };
    for (key, mut value) in std::mem::take(fields) {
        let key = match key.to_lowercase().as_str() {
            "apiversion" => "apiVersion".to_owned(),
            "appversion" => "appVersion".to_owned(),
            "kubeversion" => "kubeVersion".to_owned(),
            other => other.to_owned(),
        };
        if let ("maintainers" | "dependencies", Json::Array(items)) = (key.as_str(), &mut value) {
            items.iter_mut().for_each(fold_case);
        }
        fields.insert(key, value);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn null_if_empty<S: Serializer>(items: &[Dependency], serializer: S) -> Result<S::Ok, S::Error> {
    Some(items).filter(|items| !items.is_empty()).serialize(serializer)
}

fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Any scalar, as Go spells it where it needs text: `1.10` becomes `1.1`.
#[derive(Default)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(match Json::deserialize(input)? {
            Json::Null => String::new(),
            Json::String(text) => text,
            Json::Array(_) | Json::Object(_) => {
                return Err(D::Error::custom("a list or a mapping stands where text belongs"));
            }
            Json::Number(number) if number.is_f64() => {
                let scalar = weir_yaml::Scalar::tagged(number.to_string(), weir_yaml::Tag::Float);
                scalar.to_text().map_err(D::Error::custom)?
            }
            other => other.to_string(),
        }))
    }
}

fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(Text::deserialize(input)?.0)
}

fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(nullable::<_, Vec<Text>>(input)?.into_iter().map(|text| text.0).collect())
}

fn text_map<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries: BTreeMap<String, Text> = nullable(input)?;
    Ok(entries.into_iter().map(|(key, text)| (key, text.0)).collect())
}

/// Go writes a time back with no trailing zeros in its fraction, and with `Z` for no offset.
fn time<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let text = text(input)?.replace("+00:00", "Z");
    let Some((whole, rest)) = text.split_once('.') else {
        return Ok(if text.is_empty() { Lock::default().generated } else { text });
    };
    let offset = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let fraction = format!(".{}", &rest[..rest.len() - offset.len()]);
    Ok(format!("{whole}{}{offset}", fraction.trim_end_matches('0').trim_end_matches('.')))
}
