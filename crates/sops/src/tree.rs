//! A document as SOPS sees it: in the order written, with its comments.

use serde_json::Value as Json;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    /// Null, a boolean, a number or text.
    Scalar(Json),
    /// In RFC 3339 form.
    Time(String),
    /// Content that is not UTF-8.
    Bytes(Vec<u8>),
    /// What follows the `#`. An inline one comes before the value whose line it ends.
    Comment {
        text: String,
        inline: bool,
    },
    List(Vec<Value>),
    Map(Entries),
}

/// A comment has an empty key.
pub(crate) type Entries = Vec<(String, Value)>;

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Scalar(Json::String(text.into()))
    }

    pub fn comment(text: &str) -> Self {
        Self::Comment { text: text.to_owned(), inline: false }
    }

    pub fn is_comment(&self) -> bool {
        matches!(self, Self::Comment { .. })
    }

    /// The value as formats that have only text write it. Nothing for a list or a map.
    pub fn to_text(&self) -> Option<String> {
        match self {
            Self::Scalar(Json::String(text)) | Self::Time(text) | Self::Comment { text, .. } => {
                Some(text.clone())
            }
            Self::Scalar(Json::Null) => Some("<nil>".to_owned()),
            Self::Scalar(other) => Some(other.to_string()),
            Self::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            Self::List(_) | Self::Map(_) => None,
        }
    }

    pub fn from_json(json: Json) -> Self {
        match json {
            Json::Array(items) => Self::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(map) => {
                Self::Map(map.into_iter().map(|(key, json)| (key, Self::from_json(json))).collect())
            }
            scalar => Self::Scalar(scalar),
        }
    }

    /// Leaves comments out. As in Go, a whole float becomes an integer.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Scalar(json) => match json.as_f64().filter(|_| json.is_f64()) {
                Some(float) if float == (float as i64) as f64 => (float as i64).into(),
                _ => json.clone(),
            },
            Self::List(items) => {
                items.iter().filter(|item| !item.is_comment()).map(Self::to_json).collect()
            }
            Self::Map(entries) => {
                let data = entries.iter().filter(|(_, value)| !value.is_comment());
                data.map(|(key, value)| (key.clone(), value.to_json())).collect()
            }
            other => other.to_text().into(),
        }
    }
}
