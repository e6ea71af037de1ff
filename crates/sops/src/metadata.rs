//! What a document's `sops` key says: who can decrypt it, and which values are encrypted.

use regex::Regex;
use serde_json::Value as Json;

use crate::{Error, MasterKey, WrappedKey};

/// Reads one entry of a list of master keys.
type ReadKey = fn(&Json) -> MasterKey;

/// In the order in which they are tried.
const KINDS: [(&str, ReadKey); 6] = [
    ("age", |key| MasterKey::Age { recipient: text(key, "recipient") }),
    ("pgp", |key| MasterKey::Pgp { fingerprint: text(key, "fp") }),
    ("kms", |key| {
        let context = &key["context"];
        let names = context.as_object().into_iter().flat_map(|map| map.keys());
        MasterKey::Aws {
            arn: text(key, "arn"),
            role: Some(text(key, "role")).filter(|role| !role.is_empty()),
            context: names.map(|name| (name.clone(), text(context, name))).collect(),
        }
    }),
    ("gcp_kms", |key| MasterKey::Gcp { resource_id: text(key, "resource_id") }),
    ("azure_kv", |key| MasterKey::Azure {
        vault_url: text(key, "vault_url"),
        name: text(key, "name"),
        version: text(key, "version"),
    }),
    ("hc_vault", |key| MasterKey::Vault {
        address: text(key, "vault_address"),
        engine_path: text(key, "engine_path"),
        key_name: text(key, "key_name"),
    }),
];

pub(crate) struct Metadata {
    /// Any one key opens its group.
    pub groups: Vec<Vec<WrappedKey>>,
    /// How many groups must be opened.
    pub threshold: usize,
    pub rule: Rule,
}

/// Which values are encrypted.
pub(crate) enum Rule {
    /// Those below a key that matches.
    Only(Regex),
    AllBut(Regex),
    All,
    /// Comments chose them, and those may be gone: whatever looks encrypted is.
    AsMarked,
}

impl Metadata {
    pub fn read(sops: &Json) -> Result<Self, Error> {
        let mut groups: Vec<_> = items(&sops["key_groups"]).map(keys_in).collect();
        let ungrouped = keys_in(sops);
        if !ungrouped.is_empty() {
            groups = vec![ungrouped];
        }
        if groups.iter().all(Vec::is_empty) {
            return Err(Error::Metadata("it lists no master key of a kind that Weir knows"));
        }
        let threshold = match text(sops, "shamir_threshold").parse() {
            Ok(number @ 2..) if groups.len() > 1 => number,
            _ => groups.len(),
        };
        Ok(Self { groups, threshold, rule: Rule::read(sops)? })
    }
}

impl Rule {
    fn read(sops: &Json) -> Result<Self, Error> {
        let given = |name| Some(text(sops, name)).filter(|text| !text.is_empty());
        let suffix = |name| given(name).map(|suffix| regex::escape(&suffix) + "$");
        let compile = |pattern: String| {
            Regex::new(&pattern).map_err(|_| Error::Metadata("its regular expression is invalid"))
        };
        if given("encrypted_comment_regex").or(given("unencrypted_comment_regex")).is_some() {
            Ok(Self::AsMarked)
        } else if let Some(pattern) = given("encrypted_regex").or(suffix("encrypted_suffix")) {
            compile(pattern).map(Self::Only)
        } else if let Some(pattern) = given("unencrypted_regex").or(suffix("unencrypted_suffix")) {
            compile(pattern).map(Self::AllBut)
        } else {
            Ok(Self::All)
        }
    }

    /// Whether values are encrypted at the top of a document.
    pub fn at_top(&self) -> bool {
        !matches!(self, Self::Only(_))
    }

    /// Whether they are below this key, given whether they are above it.
    pub fn below(&self, key: &str, above: bool) -> bool {
        match self {
            Self::Only(pattern) => above || pattern.is_match(key),
            Self::AllBut(pattern) => above && !pattern.is_match(key),
            Self::All | Self::AsMarked => true,
        }
    }
}

fn keys_in(group: &Json) -> Vec<WrappedKey> {
    let of_kind = |(kind, read): (&str, ReadKey)| {
        items(&group[kind])
            .map(move |key| WrappedKey { master: read(key), wrapped: text(key, "enc") })
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

/// Flat formats give a list as a map of its indexes.
fn items(list: &Json) -> impl Iterator<Item = &Json> {
    let by_index = list.as_object().into_iter().flat_map(|map| map.values());
    list.as_array().into_iter().flatten().chain(by_index)
}

fn text(map: &Json, name: &str) -> String {
    match &map[name] {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

/// Rebuilds what dotenv and INI files spell as `age__list_0__map_enc`.
pub(crate) fn unflatten<'a>(pairs: impl Iterator<Item = (&'a str, String)>) -> Json {
    const DEEPEST: usize = 8;
    let mut root = Json::Null;
    for (key, value) in pairs {
        let key = key.replace("__list_", "__map_");
        let slot = key.splitn(DEEPEST, "__map_").fold(&mut root, |parent, name| {
            if !parent.is_object() {
                *parent = Json::Null;
            }
            &mut parent[name]
        });
        *slot = value.replace("\\n", "\n").into();
    }
    root
}
