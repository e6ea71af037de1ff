//! Flux's real controllers, in a repository laid out as `flux bootstrap` does, replaced by Weir and
//! brought back.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_dist::image::Image;
use weir_sandbox::{GitOptions, GitServer, Repository};

use crate::cluster::Cluster;
use crate::node::{self, NODE_ADDRESS};

const APPS: usize = 20;
const CONTROLLERS: [&str; 3] = ["source-controller", "kustomize-controller", "helm-controller"];
const OWN: &str = "clusters/one/flux-system";
const ARTIFACT_HOST: &str = "source-controller.flux-system.svc.cluster.local";

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: '{{ .Release.Name }}'}\nstringData: {password: '{{ randAlpha 20 }}', greeting: '{{ .Values.greeting }}'}\n";

fn deployment(name: &str) -> String {
    let (labels, pod) =
        (json!({"app": name}), json!({"containers": [{"name": "app", "image": "app:1"}]}));
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    weir_yaml::to_yaml(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}),
    )
}

fn document(api: &str, kind: &str, name: &str, spec: Value) -> String {
    let metadata = json!({"name": name, "namespace": "flux-system"});
    format!(
        "---\n{}",
        weir_yaml::to_yaml(
            &json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec})
        )
    )
}

fn kustomization(name: &str, path: &str, mut spec: Value) -> String {
    (spec["interval"], spec["prune"], spec["path"]) = ("10m".into(), true.into(), path.into());
    spec["sourceRef"] = json!({"kind": "GitRepository", "name": "flux-system"});
    document("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec)
}

fn write_apps(repository: &Repository, greeting: &str) -> Result<()> {
    repository.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")?;
    repository.write("chart/templates/secret.yaml", SECRET)?;
    repository.write("chart/templates/deployment.yaml", deployment("{{ .Release.Name }}"))?;
    let mut owners = String::new();
    for index in 0..APPS {
        let (plain, released) = (format!("plain-{index}"), format!("released-{index}"));
        repository.write(&format!("apps/{plain}/deployment.yaml"), deployment(&plain))?;
        let listing = json!({"resources": ["deployment.yaml"], "configMapGenerator": [{"name": plain, "literals": [format!("greeting={greeting}")]}]});
        repository.write(&format!("apps/{plain}/kustomization.yaml"), listing.to_string())?;
        owners += &kustomization(
            &plain,
            &format!("apps/{plain}"),
            json!({"targetNamespace": "default", "wait": true}),
        );
        let chart = json!({"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
        let spec = json!({"interval": "10m", "chart": chart, "targetNamespace": "default", "values": {"greeting": greeting}, "driftDetection": {"mode": "enabled"}});
        owners += &document("helm.toolkit.fluxcd.io/v2", "HelmRelease", &released, spec);
    }
    Ok(repository.write("clusters/one/apps.yaml", owners)?)
}

fn write_flux(cluster: &Cluster, repository: &Repository, url: &str, flux: &Path) -> Result<()> {
    let mut images = Vec::new();
    for name in CONTROLLERS {
        let (path, new_name) = (flux.join(name), format!("{}/{name}", cluster.registry.host()));
        let program =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        node::push(
            &cluster.registry,
            &Image { name, program: &program, tag: "1", libraries: &node::libraries(&path)? },
        )?;
        images.push(
            json!({"name": format!("ghcr.io/fluxcd/{name}"), "newName": new_name, "newTag": "1"}),
        );
    }
    let components = flux.join("gotk-components.yaml");
    repository.write(
        &format!("{OWN}/gotk-components.yaml"),
        std::fs::read(&components)
            .with_context(|| format!("cannot read {}", components.display()))?,
    )?;
    let source = json!({"interval": "10m", "url": url, "ref": {"branch": "main"}});
    let sync = document("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", source);
    repository.write(
        &format!("{OWN}/gotk-sync.yaml"),
        sync + &kustomization("flux-system", "./clusters/one", json!({})),
    )?;
    // The node has no DNS and no Service proxy, so the artifact Service's name leads to a stand-in for both.
    let aliases = json!([{"ip": NODE_ADDRESS, "hostnames": [ARTIFACT_HOST]}]);
    let add = |path: &str, value: Value| json!({"op": "add", "path": format!("/spec/template/spec/{path}"), "value": value});
    let patch = |name: &str, operations: Value| json!({"target": {"kind": "Deployment", "name": name}, "patch": operations.to_string()});
    let patches = [
        // Flux would spend seconds on each event that no notification-controller takes.
        patch(
            ".*",
            json!([
                add("hostAliases", aliases),
                add("containers/0/args/-", "--events-addr=".into())
            ]),
        ),
        patch(
            "(kustomize|helm)-controller",
            json!([
                add("containers/0/args/-", "--no-cross-namespace-refs=true".into()),
                add("containers/0/args/-", "--requeue-dependency=2s".into())
            ]),
        ),
    ];
    let listing = json!({"resources": ["gotk-components.yaml", "gotk-sync.yaml"], "images": images, "patches": patches});
    Ok(repository.write(&format!("{OWN}/kustomization.yaml"), weir_yaml::to_yaml(&listing))?)
}

/// Asks every object for a pass, and waits until each has had it and is Ready at the newest commit.
fn settle(cluster: &Cluster, repository: &Repository, token: &str) -> Result<()> {
    let commit = repository.git(&["rev-parse", "HEAD"])?;
    for (kinds, count) in [
        ("gitrepositories", 1),
        ("kustomizations", APPS + 1),
        ("helmcharts,helmreleases", 2 * APPS),
    ] {
        cluster.until(&format!("{token}: {kinds} are Ready"), || {
            let (objects, request) =
                (cluster.list(kinds)?, format!("reconcile.fluxcd.io/requestedAt={token}"));
            if objects
                .iter()
                .any(|it| it["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"] != token)
            {
                cluster.kubectl(&[
                    "annotate",
                    "--overwrite",
                    "--field-manager=flux",
                    "--all",
                    kinds,
                    &request,
                ])?;
            }
            ensure!(objects.len() == count, "{} objects", objects.len());
            for status in objects.iter().map(|object| &object["status"]) {
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
                let lags = status["lastAppliedRevision"]
                    .as_str()
                    .is_some_and(|it| !it.ends_with(commit.trim()));
                ensure!(is_ready && !lags && status["lastHandledReconcileAt"] == token, "{status}");
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The uid and the resource version of each managed object and of each Helm revision.
fn fingerprints(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let mut objects = cluster.list("deployments,configmaps,secrets")?;
    objects.retain(|it| {
        it["metadata"]["namespace"] == "default" || it["type"] == "helm.sh/release.v1"
    });

    Ok(objects
        .iter()
        .map(|it| {
            (
                format!("{} {}", it["kind"], it["metadata"]["name"]),
                format!("{} {}", it["metadata"]["uid"], it["metadata"]["resourceVersion"]),
            )
        })
        .collect())
}

fn unchanged(cluster: &Cluster, before: &BTreeMap<String, String>, by: &str) -> Result<()> {
    let after = fingerprints(cluster)?;
    let changed: Vec<_> = before
        .keys()
        .chain(after.keys())
        .filter(|key| before.get(*key) != after.get(*key))
        .collect();
    ensure!(changed.is_empty(), "{by} changed {changed:?}");
    eprintln!("ok: {by} changed none of {} objects and Helm revisions", before.len());
    Ok(())
}

fn running(cluster: &Cluster) -> Result<Vec<String>> {
    let names = cluster.field("pods", ".items[*].metadata.name")?;
    Ok(names.split(' ').filter_map(|name| name.split('-').next()).map(str::to_owned).collect())
}

pub async fn run(cluster: &Cluster, flux: &Path) -> Result<()> {
    let git = GitServer::start(GitOptions::default())?;
    let repository = git.repository("fleet")?;
    let (url, folder) =
        (cluster.share(repository.url()).await?, repository.path().display().to_string());
    cluster.proxy_service("source-controller", &format!("{NODE_ADDRESS}:80")).await?;
    write_flux(cluster, &repository, &url, flux)?;
    write_apps(&repository, "hello")?;
    repository.commit("Bootstrap")?;
    let own = format!("{folder}/{OWN}");
    cluster.until("Flux is installed", || {
        cluster.kubectl(&["apply", "--server-side", "-k", &own]).map(drop)
    })?;
    settle(cluster, &repository, "under-flux")?;

    cluster.kubectl(&["-n", "default", "set", "image", "deployment/plain-0", "app=app:2"])?;
    let refusal = cluster
        .weir(&["adopt", "--check"])
        .err()
        .context("the check has passed over an edit")?
        .to_string();
    ensure!(
        refusal.contains("deployments/default/plain-0") && !refusal.contains("plain-1"),
        "{refusal}"
    );
    ensure!(
        cluster
            .kubectl(&["-n", "default", "get", "deployment/plain-0", "-o", "wide"])?
            .contains("app:2")
    );
    eprintln!("ok: the check names an object that Weir would change, and leaves it");
    settle(cluster, &repository, "mended")?;
    let before = fingerprints(cluster)?;

    eprint!(
        "{}",
        cluster.weir(&[
            "adopt",
            "--image",
            &cluster.push_weir("v1.0.0")?,
            "--repository",
            &folder
        ])?
    );
    settle(cluster, &repository, "before-the-commit")?;
    ensure!(running(cluster)? == ["weir"], "{:?} run", running(cluster)?);
    ensure!(
        cluster
            .field("deployment/weir", ".spec.template.spec.containers[0].args")?
            .contains("--no-cross-namespace-refs")
    );
    repository.commit("Hand over to Weir")?;
    settle(cluster, &repository, "after-the-commit")?;
    unchanged(cluster, &before, "taking over")?;

    ensure!(
        cluster
            .weir(&["adopt", "--back"])
            .is_err_and(|error| error.to_string().contains("revert that commit"))
    );
    repository.git(&["revert", "--no-commit", "HEAD"])?;
    write_apps(&repository, "hello from Weir")?;
    repository.commit("Hand back, with new values")?;
    settle(cluster, &repository, "reverted")?;
    let before = fingerprints(cluster)?;
    eprint!("{}", cluster.weir(&["adopt", "--back"])?);
    settle(cluster, &repository, "under-flux-again")?;
    ensure!(running(cluster)? == ["helm", "kustomize", "source"], "{:?} run", running(cluster)?);
    unchanged(cluster, &before, "handing back")
}
