//! A cluster of one real node, a registry that it pulls from, and the programs that a user has.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use weir_cluster::{Client, Resource};
use weir_dist::image::Image;
use weir_sandbox::{ControlPlane, Options, Process, Program, Registry, User};

use crate::node::{self, NODE_ADDRESS};

const PATIENCE: Duration = Duration::from_secs(180);

pub struct Cluster {
    pub registry: Registry,
    weir: PathBuf,
    node: Vec<Process>,
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start(weir: &Path) -> Result<Self> {
        let plane = ControlPlane::start(Options { real_node: true, ..Options::default() })?;
        let registry = Registry::start()?;
        let node = node::start(&plane, &registry).await?;
        Ok(Self { registry, weir: weir.to_owned(), node, plane })
    }

    /// Gives the image's name.
    pub fn push_weir(&self, tag: &str) -> Result<String> {
        let (program, libraries) = (&std::fs::read(&self.weir)?, &node::libraries(&self.weir)?);
        node::push(&self.registry, &Image { name: "weir", program, tag, libraries })
    }

    /// Makes a server on loopback reachable from Pods, and gives its URL for them.
    pub async fn share(&self, url: &str) -> Result<String> {
        let local = url.split('/').nth(2).unwrap_or_default();
        node::expose(&local.replace("127.0.0.1", NODE_ADDRESS), local).await?;
        Ok(url.replace("127.0.0.1", NODE_ADDRESS))
    }

    /// Passes connections on to whichever Pod serves a Service of `flux-system`.
    pub async fn proxy_service(&self, name: &str, address: &str) -> Result<()> {
        let client = Client::connect(Some(&self.plane.kubeconfig(User::Admin)), None).await?;
        let name = name.to_owned();
        let find = move || {
            let (client, name) = (client.clone(), name.clone());
            async move {
                let endpoints = Resource::namespaced("", "v1", "Endpoints", "endpoints");
                let found = client.get(&endpoints, "flux-system", &name).await.ok()??;
                let subset = &found["subsets"][0];
                Some(format!(
                    "{}:{}",
                    subset["addresses"][0]["ip"].as_str()?,
                    subset["ports"][0]["port"]
                ))
            }
        };
        node::forward(address, find).await
    }

    fn run(&self, program: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().env("HOME", self.plane.scratch().path());
        let output = command.env("KUBECONFIG", self.plane.kubeconfig(User::Admin)).output()?;
        let [printed, told] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        ensure!(
            output.status.success(),
            "{} {} failed:\n{printed}{told}",
            program.display(),
            arguments.join(" ")
        );
        Ok(printed.into_owned())
    }

    pub fn weir(&self, arguments: &[&str]) -> Result<String> {
        self.run(&self.weir, arguments)
    }

    pub fn helm(&self, arguments: &[&str]) -> Result<String> {
        self.run(&Program::Helm.locate()?, arguments)
    }

    /// In the namespace `flux-system`, unless the arguments name another.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.run(&Program::Kubectl.locate()?, &[&["-n", "flux-system"], arguments].concat())
    }

    /// What `kubectl get` lists, across namespaces.
    pub fn list(&self, kinds: &str) -> Result<Vec<Value>> {
        let mut list: Value =
            serde_json::from_str(&self.kubectl(&["get", kinds, "-A", "-o", "json"])?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub fn field(&self, object: &str, path: &str) -> Result<String> {
        self.kubectl(&["get", object, "-o", &format!("jsonpath={{{path}}}")])
    }

    /// Waits until `look` succeeds, and says so.
    pub fn until(&self, what: &str, look: impl Fn() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        while let Err(seen) = look() {
            if start.elapsed() > PATIENCE {
                bail!("never saw that {what}; last saw: {seen:#}");
            }
            std::thread::sleep(Duration::from_millis(300));
        }
        eprintln!("ok: {what} ({:.1} s)", start.elapsed().as_secs_f64());
        Ok(())
    }

    /// What there is to know after a failure.
    pub fn describe(&mut self) -> String {
        let asked: [&[&str]; 3] = [
            &["get", "pods,fluxinstances,gitrepositories,kustomizations", "-o", "wide"],
            &["get", "events", "--field-selector=type=Warning"],
            &["logs", "-l", "app.kubernetes.io/part-of=flux", "--tail=15", "--prefix"],
        ];
        let told = asked
            .map(|arguments| self.kubectl(arguments).unwrap_or_else(|error| error.to_string()));
        let stopped = self.node.iter_mut().filter_map(|process| process.check_running().err());
        told.into_iter()
            .chain(stopped.map(|error| error.to_string()))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
