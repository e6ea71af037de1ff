//! The change to a repository that `flux bootstrap` made, which has Flux's own manifests in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use weir_api::kustomization::KustomizationSpec;
use weir_api::{Metadata, ObjectId, Spec};
use weir_plan::Owner;
use weir_tree::TreePath;

use super::flux::Flux;
use crate::commands::place::Place;

const INSTANCE_FILE: &str = "weir.yaml";
const REMOVALS_FILE: &str = "weir-removals.yaml";
const REMOVALS_HEADING: &str =
    "# Takes out of the build those of Flux's objects that Weir has replaced.\n";

/// Files to write. They are made ready before the cluster is touched.
pub struct Change {
    folder: PathBuf,
    files: [(&'static str, String); 3],
}

impl Change {
    /// Nothing if no Kustomization applies Flux's Deployments.
    pub async fn prepare(
        place: &Place,
        flux: &Flux,
        taken: &[Value],
        instance: &Value,
        repository: &Path,
    ) -> Result<Option<Self>> {
        let any = Owner(KustomizationSpec::KIND.id("", ""));
        let Some(owner) = flux.replaced.iter().find_map(|it| any.peer_in(&Metadata::of(it))) else {
            return Ok(None);
        };
        let Some(root) = place.client.find(&owner.0, "v1").await? else { return Ok(None) };
        let path = TreePath::parse(
            root["spec"]["path"].as_str().unwrap_or_default().trim_start_matches('/'),
        )?;
        let candidates =
            [path.join(&place.namespace)?, path].map(|folder| repository.join(folder.as_str()));
        let folder = candidates.iter().find(|folder| folder.join("kustomization.yaml").is_file()).with_context(|| {
            let expected = candidates[0].join("kustomization.yaml");
            format!("{} applies Flux's own manifests, and there is no {}; name the working copy with --repository", owner.0, expected.display())
        })?;
        let file = folder.join("kustomization.yaml");
        let listing = std::fs::read_to_string(&file)?;
        let listing = add_item(&listing, "resources", INSTANCE_FILE)
            .and_then(|text| add_item(&text, "transformers", REMOVALS_FILE));
        let removals = taken.iter().filter(|it| owner.owns(&Metadata::of(it))).map(removal);
        let files = [
            (INSTANCE_FILE, weir_yaml::to_yaml(instance)),
            (REMOVALS_FILE, REMOVALS_HEADING.to_owned() + &removals.collect::<String>()),
            ("kustomization.yaml", listing.with_context(|| file.display().to_string())?),
        ];
        Ok(Some(Self { folder: folder.clone(), files }))
    }

    /// Gives what the user is to do next.
    pub fn write(self) -> Result<String> {
        for (name, text) in &self.files {
            let file = self.folder.join(name);
            std::fs::write(&file, text)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(format!(
            "Commit the change in {}. Until then, Flux's own manifests in Git are neither applied nor pruned.",
            self.folder.display()
        ))
    }
}

/// A transformer runs after the file's own patches, so those still find what they name.
fn removal(object: &Value) -> String {
    let ObjectId { kind, name, namespace, .. } = ObjectId::of(object);
    let patch = json!({"$patch": "delete", "apiVersion": object["apiVersion"], "kind": kind, "metadata": {"name": name}});
    let transformer = json!({
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": format!("{kind}-{name}").to_lowercase()},
        "target": {"kind": kind, "namespace": namespace, "name": name.replace('.', r"\.")},
        "patch": patch.to_string(),
    });
    format!("---\n{}", weir_yaml::to_yaml(&transformer))
}

/// Adds an item to a top-level list, and leaves every other byte.
fn add_item(text: &str, key: &str, item: &str) -> Result<String> {
    let list_in = |text: &str| -> Result<Value> {
        Ok(weir_yaml::parse_documents(text)?.pop().unwrap_or_default()[key].clone())
    };
    let has_item =
        |list: &Value| list.as_array().is_some_and(|items| items.iter().any(|it| it == item));
    let before = list_in(text)?;
    if has_item(&before) {
        return Ok(text.to_owned());
    }
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    lines.last_mut().filter(|last| !last.ends_with('\n')).into_iter().for_each(|last| *last += end);
    match lines
        .iter()
        .position(|line| line.trim_start_matches('\u{feff}').starts_with(&format!("{key}:")))
    {
        None => lines.push(format!("{key}:{end}- {item}{end}")),
        Some(at) => {
            let first = lines[at + 1..]
                .iter()
                .find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
            let indent =
                first.and_then(|line| line.split_once("- ")).map_or("", |(indent, _)| indent);
            let indent = if indent.trim().is_empty() { indent } else { "" };
            lines.insert(at + 1, format!("{indent}- {item}{end}"));
        }
    }
    let changed = lines.concat();
    let Ok(after) = list_in(&changed) else {
        bail!("write {key} with one item on each line, so that {item} can be added")
    };
    ensure!(has_item(&after), "cannot add {item} to {key}");
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_names_its_namespace_so_that_it_spares_a_namesake() {
        let metadata = json!({"name": "allow-egress", "namespace": "flux-system"});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata});
        let written = weir_yaml::parse_documents(&removal(&policy)).unwrap();
        assert_eq!(written[0]["target"]["namespace"], "flux-system");
    }

    #[test]
    fn an_item_is_added_once_in_the_files_own_layout() {
        let add = |text: &str| add_item(text, "resources", "new.yaml");
        let saved = "\u{feff}resources: # Mine.\r\n  # First.\r\n  - a.yaml\r\nkind: Kustomization";
        let added = add(saved).unwrap();
        assert_eq!(added, saved.replace("  # First", "  - new.yaml\r\n  # First") + "\r\n");
        assert_eq!(add(&added).unwrap(), added);
        assert_eq!(
            add("kind: Kustomization\n").unwrap(),
            "kind: Kustomization\nresources:\n- new.yaml\n"
        );
        assert!(
            add("resources: [a.yaml]\n").unwrap_err().to_string().contains("one item on each line")
        );
    }
}
