//! A Helm chart made from the objects of `weir install`.
//!
//! The release holds only the FluxInstance. What starts Weir is made once, by hooks, and belongs to
//! that FluxInstance from then on, so that Helm and Weir never write the same object.

use anyhow::Result;
use serde_json::json;
use weir_api::ObjectId;
use weir_distribution::Installation;
use weir_distribution::weir::{self, Image};

use crate::{Entry, VERSION, gzip, tar};

/// Each stands in the objects for what a template gives.
const NAMESPACE: (&str, &str) = ("the-namespace", "{{ .Release.Namespace }}");
const REGISTRY: (&str, &str) = (
    "the-registry",
    "{{ required \"image.registry is needed: no image is published\" .Values.image.registry }}",
);
const TAG: (&str, &str) = ("the-tag", "{{ .Values.image.tag }}");
const PULL_SECRETS: (&str, &str) = (
    "\"the-pull-secrets\"",
    "[{{ with .Values.image.pullSecret }}{\"name\": {{ quote . }}}{{ end }}]",
);

const INSTANCE: &str = r#"{{- $own := dict "variant" "weir" "registry" .Values.image.registry "version" (toString .Values.image.tag) }}
{{- with .Values.image.pullSecret }}{{ $_ := set $own "imagePullSecret" . }}{{ end }}
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata:
  name: flux
  namespace: {{ quote .Release.Namespace }}
spec: {{- merge (deepCopy .Values.instance) (dict "distribution" $own) | toYaml | nindent 2 }}
"#;

pub fn archive() -> Result<Vec<u8>> {
    let image = Image { registry: REGISTRY.0.into(), tag: TAG.0.into() };
    let mut installation =
        Installation { namespace: NAMESPACE.0.into(), ..Installation::default() };
    installation.spec.distribution = image.distribution();
    let (mut crds, mut hooks) = (String::new(), String::new());
    for mut object in
        weir::operator(&weir::objects(&installation, &image.to_string())?, NAMESPACE.0)
    {
        if ObjectId::of(&object).is_crd() {
            object["metadata"] = json!({"name": object["metadata"]["name"]});
            crds += &format!("---\n{}", weir_yaml::to_yaml(&object));
            continue;
        }
        // Only a Job or a Pod can fail, so this policy never deletes.
        object["metadata"]["annotations"]["helm.sh/hook"] = "pre-install".into();
        object["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-failed".into();
        if let Some(pod) = object.pointer_mut("/spec/template/spec") {
            pod["imagePullSecrets"] = PULL_SECRETS.0.trim_matches('"').into();
        }
        // JSON has every string in quotes, whatever a template makes of it.
        hooks += &format!("---\n{object:#}\n");
    }
    let hooks = [NAMESPACE, REGISTRY, TAG, PULL_SECRETS]
        .iter()
        .fold(hooks, |text, (mark, template)| text.replace(mark, template));
    let chart = format!(
        "apiVersion: v2\nname: weir\nversion: {VERSION}\nappVersion: v{VERSION}\n\
         description: Keeps Kubernetes clusters equal to what is declared in Git.\n"
    );
    let values = format!(
        "image:\n  # The image is <registry>/weir:<tag>.\n  registry: ''\n  tag: v{VERSION}\n  pullSecret: ''\n\
         # The spec of the FluxInstance. Its distribution defaults to the image above.\n\
         instance:\n  components: [source-controller, kustomize-controller, helm-controller]\n"
    );
    Ok(gzip(&tar(&[
        Entry::text("weir/Chart.yaml", &chart),
        Entry::text("weir/values.yaml", &values),
        Entry::text("weir/crds/instance.yaml", &crds),
        Entry::text("weir/templates/bootstrap.yaml", &hooks),
        Entry::text("weir/templates/instance.yaml", INSTANCE),
    ])?)?)
}
