//! The flags of `weir install` for a network with a proxy or a CA of its own.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_api::kustomization::{Patch, Selector};

use super::sync::read_text;

const TRUST: &str = "weir-ca";
const TRUST_FOLDER: &str = "/etc/weir/ca";
/// Go and Rust programs both read these lists.
const PUBLIC_FOLDER: &str = "/etc/ssl/certs";
const INSIDE: &str = "localhost,127.0.0.1,.svc,.cluster.local,.cluster.local.";

#[derive(clap::Args)]
#[group(id = "egress")]
#[command(next_help_heading = "Network")]
pub struct Args {
    /// HTTPS_PROXY for Weir's Pod
    #[arg(long, value_name = "URL")]
    https_proxy: Option<String>,
    /// Hosts to reach directly, besides the cluster's own
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', requires = "https_proxy")]
    no_proxy: Vec<String>,
    /// PEM certificates to trust, besides the public ones
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Args {
    /// The patches of the FluxInstance, and the ConfigMap that they mount.
    pub fn settings(&self, namespace: &str) -> Result<(Vec<Patch>, Option<Value>)> {
        let (mut variables, mut pod, mut trust) =
            (Vec::new(), json!({"containers": [{"name": "manager"}]}), None);
        if let Some(proxy) = &self.https_proxy {
            ensure!(
                !proxy.contains('@'),
                "--https-proxy would show its password in the FluxInstance; set the variable from a Secret in spec.kustomize.patches"
            );
            let direct = [INSIDE, "$(KUBERNETES_SERVICE_HOST)"]
                .into_iter()
                .chain(self.no_proxy.iter().map(String::as_str));
            variables.extend([
                ("HTTPS_PROXY", proxy.clone()),
                ("NO_PROXY", direct.collect::<Vec<_>>().join(",")),
            ]);
        }
        if let Some(file) = &self.ca_file {
            let text = read_text(file)?;
            ensure!(
                text.contains("-----BEGIN CERTIFICATE-----"),
                "{} holds no PEM certificate",
                file.display()
            );
            ensure!(
                !text.contains("PRIVATE KEY-----"),
                "{} holds a private key, which must not go into a ConfigMap",
                file.display()
            );
            let metadata = json!({"name": TRUST, "namespace": namespace});
            trust = Some(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": text}}),
            );
            variables.push(("SSL_CERT_DIR", format!("{PUBLIC_FOLDER}:{TRUST_FOLDER}")));
            pod["volumes"] = json!([{"name": TRUST, "configMap": {"name": TRUST}}]);
            pod["containers"][0]["volumeMounts"] =
                json!([{"name": TRUST, "mountPath": TRUST_FOLDER, "readOnly": true}]);
        }
        if variables.is_empty() {
            return Ok((Vec::new(), None));
        }
        pod["containers"][0]["env"] =
            variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "all"}, "spec": {"template": {"spec": pod}}});
        let target = Selector { kind: Some("Deployment".into()), ..Selector::default() };
        Ok((vec![Patch { patch: weir_yaml::to_yaml(&patch), target: Some(target) }], trust))
    }
}
