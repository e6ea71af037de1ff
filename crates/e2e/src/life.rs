//! The life of an installation: install, sync, upgrade, a lost leader, and removal.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use weir_sandbox::{Authority, GitOptions, GitServer, Repository};

use crate::cluster::Cluster;
use crate::node::NODE_ADDRESS;

const PASSWORD: &str = "open-sesame";

fn commit(repository: &Repository, value: &str) -> Result<()> {
    let metadata = json!({"name": "greeting", "namespace": "flux-system"});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}});
    repository.write("cluster/greeting.yaml", object.to_string())?;
    repository.commit(value)?;
    Ok(())
}

fn sync(cluster: &Cluster, repository: &Repository, value: &str) -> Result<()> {
    commit(repository, value)?;
    let request = format!("reconcile.fluxcd.io/requestedAt={value}");
    cluster.kubectl(&[
        "annotate",
        "--overwrite",
        "--field-manager=flux",
        "gitrepository/flux-system",
        &request,
    ])?;
    cluster.until(&format!("the commit {value:?} is applied"), || {
        ensure!(cluster.field("configmap/greeting", ".data.value")? == value, "an older value");
        Ok(())
    })
}

fn runs_only(cluster: &Cluster, tag: &str, count: usize) -> Result<()> {
    cluster.until(&format!("Weir runs {count} of {tag}, and says that it is Ready"), || {
        let images = cluster.field("pods", ".items[*].spec.containers[0].image")?;
        let images: Vec<&str> = images.split(' ').collect();
        ensure!(
            images.len() == count && images.iter().all(|image| image.contains(tag)),
            "{images:?}"
        );
        cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=1s", "fluxinstance/flux"])?;
        ensure!(
            cluster.field("fluxinstance/flux", ".status.lastAppliedRevision")?.starts_with(tag),
            "an older revision"
        );
        Ok(())
    })
}

/// An HTTPS proxy for Pods, which leads every name to this machine's loopback. Gives its URL.
async fn start_proxy() -> Result<String> {
    let listener = TcpListener::bind((NODE_ADDRESS, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let tunnel = async |client: TcpStream| -> Result<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > 0 && !head.ends_with("\r\n\r\n") {}
        let port = head.split([' ', ':']).nth(2).unwrap_or_default().parse()?;
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client));
        }
    });
    Ok(url)
}

pub async fn by_command(cluster: &Cluster) -> Result<()> {
    // Pods can reach the Git server only through the proxy, and its certificate is from a private CA.
    let (authority, scratch) = (Arc::new(Authority::new()?), cluster.plane.scratch());
    let login = Some(("git".to_owned(), PASSWORD.to_owned()));
    let git = GitServer::start(GitOptions {
        tls: Some(authority.clone()),
        basic_auth: login,
        ..GitOptions::default()
    })?;
    let repository = git.repository("fleet")?;
    commit(&repository, "zero")?;
    let proxy_url = start_proxy().await?;
    let [ca, password] = [("ca.pem", authority.certificate()), ("password", PASSWORD)]
        .map(|(name, text)| scratch.write(name, text));
    let (ca, password) = (ca?.display().to_string(), password?.display().to_string());
    let url = repository.url().replace("127.0.0.1", "git.weir.test");

    let image = cluster.push_weir("v1.0.0")?;
    let network = ["--https-proxy", &proxy_url, "--ca-file", &ca];
    cluster.kubectl(&["create", "namespace", "flux-system"])?;
    cluster.kubectl(&[
        "label",
        "namespace",
        "flux-system",
        "pod-security.kubernetes.io/enforce=restricted",
    ])?;
    cluster.weir(
        &[
            &[
                "install",
                "--image",
                &image,
                "--url",
                &url,
                "--path",
                "cluster",
                "--password-file",
                &password,
            ][..],
            &network,
        ]
        .concat(),
    )?;
    eprintln!("ok: weir install has ended");
    sync(cluster, &repository, "one")?;
    let uid = cluster.field("configmap/greeting", ".metadata.uid")?;

    cluster.push_weir("v1.1.0")?;
    let standby = json!({"target": {"kind": "Deployment", "name": "weir"}, "patch": r#"[{"op": "add", "path": "/spec/replicas", "value": 2}]"#});
    let upgrade = json!([
        {"op": "add", "path": "/spec/distribution/version", "value": "v1.1.0"},
        {"op": "add", "path": "/metadata/annotations", "value": {weir_api::instance::PIN_IMAGE: "disabled"}},
        {"op": "add", "path": "/spec/kustomize/patches/-", "value": standby},
    ]);
    cluster.kubectl(&["patch", "fluxinstance/flux", "--type=json", "-p", &upgrade.to_string()])?;
    runs_only(cluster, "v1.1.0", 2)?;
    sync(cluster, &repository, "two")?;

    let leader = || {
        let serving = cluster
            .field("endpoints/source-controller", ".subsets[*].addresses[*].targetRef.name")?;
        let holder =
            cluster.field("lease/source-controller-leader-election", ".spec.holderIdentity")?;
        ensure!(
            !serving.is_empty() && holder.starts_with(&format!("{serving}_")),
            "{serving:?} serve, and {holder} leads"
        );
        Ok(serving)
    };
    cluster.until("the artifact Service leads to the leader alone", || leader().map(drop))?;
    let first = leader()?;
    cluster.kubectl(&["delete", "pod", "--wait=false", &first])?;
    cluster.until("another Pod leads and serves", || {
        (leader()? != first).then_some(()).ok_or(anyhow::anyhow!("the same"))
    })?;
    sync(cluster, &repository, "three")?;

    cluster.weir(&["uninstall", "--crds"])?;
    ensure!(
        cluster.list("pods")?.is_empty()
            && cluster.field("configmap/greeting", ".metadata.uid")? == uid
    );
    eprintln!("ok: weir uninstall has left what was applied, and no Pod");
    Ok(())
}

pub async fn by_chart(cluster: &Cluster) -> Result<()> {
    let git = GitServer::start(GitOptions::default())?;
    let repository = git.repository("fleet")?;
    commit(&repository, "zero")?;
    let url = cluster.share(repository.url()).await?;
    let values = json!({
        "image": {"registry": cluster.registry.host(), "tag": "v1.0.0"},
        "instance": {"sync": {"kind": "GitRepository", "url": url, "ref": "refs/heads/main", "path": "cluster"}},
    });
    let scratch = cluster.plane.scratch();
    let (chart, values) = (
        scratch.write("weir.tgz", weir_dist::chart::archive()?)?,
        scratch.write("values.json", values.to_string())?,
    );
    cluster.helm(&[
        "install",
        "weir",
        &chart.display().to_string(),
        "-n",
        "flux-system",
        "-f",
        &values.display().to_string(),
    ])?;
    runs_only(cluster, "v1.0.0", 1)?;
    sync(cluster, &repository, "four")?;
    cluster.helm(&["uninstall", "weir", "-n", "flux-system", "--wait"])?;
    ensure!(cluster.field("configmap/greeting", ".data.value")? == "four");
    cluster.weir(&["uninstall", "--crds"])?;
    ensure!(cluster.list("pods")?.is_empty());
    eprintln!("ok: helm uninstall has left what was applied");
    Ok(())
}
