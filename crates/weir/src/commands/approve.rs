//! `weir approve`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::json;
use weir_api::kustomization::{Kustomization, KustomizationSpec};
use weir_api::{Spec, keys};
use weir_cluster::{Client, Patch, Resource};

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The owner whose prune is held, as kustomization/NAME
    #[arg(value_name = "KIND/NAME", value_parser = kustomization_name)]
    name: String,
    /// The owner's namespace
    #[arg(short, long, default_value = "flux-system")]
    namespace: String,
    /// Approve only if the held list is this one, as its condition names it
    #[arg(long, value_name = "DIGEST")]
    list: Option<String>,
    /// The kubeconfig to use in place of KUBECONFIG
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
}

fn kustomization_name(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some((kind, name))
            if ["kustomization", "kustomizations", "ks"].contains(&&*kind.to_lowercase()) =>
        {
            Ok(name.into())
        }
        _ => Err("write it as kustomization/NAME"),
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let resource = Resource::from(KustomizationSpec::KIND);
    let id = resource.id(&args.namespace, &args.name);
    let found = client.get(&resource, &id.namespace, &id.name).await?;
    let owner: Kustomization =
        serde_json::from_value(found.with_context(|| format!("there is no {id}; is -n right?"))?)?;
    let Some((digest, account)) = weir_delivery::approval_in(&owner.status.common.conditions)
    else {
        bail!("{id} holds no prune, so there is nothing to approve");
    };
    if let Some(list) = args.list.filter(|list| list != digest) {
        bail!("the held list is no longer {list}. {account}");
    }
    eprintln!("{}", terminal::plain(account));
    let patch = json!({"metadata": {"annotations": {keys::APPROVED_PRUNE: digest}}});
    client.patch::<serde_json::Value>(&resource, &id, "weir", Patch::Merge(patch)).await?;
    terminal::print(&terminal::plain(&format!("{id}: list {digest} approved\n")))
}
