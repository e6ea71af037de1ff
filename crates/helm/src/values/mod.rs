//! The values that a user gives: files, and the grammar of `--set`.

mod set;

use serde_json::{Map, Value as Json};

pub use self::set::{Kind, MAX_INDEX, MAX_PATH_DEPTH, set};

/// Why values were refused. It never quotes a value, which could be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] weir_yaml::Error),
    #[error("the YAML must be a mapping of keys to values")]
    NotMapping,
    #[error("a key has no value; write key=value, and a comma inside a value as \\,")]
    NoValue,
    #[error("a list that opens with {{ must close with }}")]
    OpenList,
    #[error("an index must be a number from 0 to {MAX_INDEX}, followed by `.`, `[` or `=`")]
    BadIndex,
    #[error("the path is more than {MAX_PATH_DEPTH} levels deep")]
    TooDeep,
    #[error("the indexes leave more than {} places in lists empty", set::MAX_PADDING)]
    TooSparse,
    #[error("the path needs {0} where the values hold something else")]
    Clash(&'static str),
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("{0}")]
    File(String),
}

/// Reads a values file. Later documents are merged over earlier ones.
pub fn read(text: &str) -> Result<Map<String, Json>, Error> {
    let mut values = Map::new();
    for document in weir_yaml::parse_documents(text)? {
        let Json::Object(document) = document else { return Err(Error::NotMapping) };
        merge(&mut values, document);
    }
    Ok(values)
}

/// Lays `over` on `base`. Mappings merge at every depth; lists and nulls replace.
pub fn merge(base: &mut Map<String, Json>, over: Map<String, Json>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Json::Null), value) {
            (Json::Object(base), Json::Object(over)) => merge(base, over),
            (slot, value) => *slot = value,
        }
    }
}
