//! The fields of each object that others may change.

use serde_json::Value;
use weir_api::kustomization::IgnoreRule;
use weir_kustomize::Target;

use crate::root;

/// Each rule's objects, or none for all, and its JSON pointers.
#[derive(Debug, Default)]
pub struct Ignored(Vec<(Option<Target>, Vec<String>)>);

impl Ignored {
    pub fn new(rules: &[IgnoreRule]) -> Result<Self, String> {
        let compile = |IgnoreRule { paths, target }: &IgnoreRule| {
            if let Some(path) = paths.iter().find(|path| !path.is_empty() && !path.starts_with('/'))
            {
                return Err(format!("{path:?} is not a JSON pointer such as /spec/replicas"));
            }
            let target = target.as_ref().map(|target| Target::new(&root::selector(target)));
            Ok((target.transpose().map_err(|error| error.to_string())?, paths.clone()))
        };
        rules.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// The empty pointer stands for the whole object.
    pub fn pointers(&self, object: &Value) -> Vec<String> {
        let chosen = self
            .0
            .iter()
            .filter(|(target, _)| target.as_ref().is_none_or(|target| target.matches(object)));
        chosen.flat_map(|(_, paths)| paths.iter().cloned()).collect()
    }
}
