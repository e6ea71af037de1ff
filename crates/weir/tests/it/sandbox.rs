//! `weir sandbox`, as a user runs it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use weir_sandbox::Program;

fn sandbox(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    command.arg("sandbox").arg(folder);
    command
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// Runs once, checks the exit code, and gives standard output and standard error.
fn once(folder: &Path, arguments: &[&str], code: i32) -> (String, String) {
    let Output { status, stdout, stderr } =
        sandbox(folder).arg("--once").args(arguments).output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}{stderr}");
    (stdout, stderr)
}

fn kustomization(name: &str, path: &str, more: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec: {{interval: 1h, prune: true, path: {path}, sourceRef: {{kind: GitRepository, name: fleet}}, {more}}}
---
"
    )
}

fn config_map(value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a, namespace: default}}\ndata: {{a: {value}}}\n"
    )
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "never saw that {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn the_demo_becomes_ready() {
    let (tree, _) =
        once(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/demo"), &[], 0);
    for line in [
        "Kustomization/flux-system/apps  Ready",
        "─ Deployment/shop/storefront",
        "─ Job/shop/migrate",
        "HelmRelease/shop/cache  Ready",
        "─ Deployment/shop/cache",
    ] {
        assert!(tree.contains(line), "{tree}");
    }
}

#[test]
fn a_bootstrapped_repository_is_told_what_was_skipped_and_what_failed() {
    let install = "
apiVersion: apps/v1
kind: Deployment
metadata:
  name: source-controller
  namespace: flux-system
  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: flux-system}
spec: {interval: 1m, url: 'ssh://git@127.0.0.1:1/fleet', secretRef: {name: absent}}
---
apiVersion: future.toolkit.fluxcd.io/v1
kind: Novelty
metadata: {name: new, namespace: flux-system}
";
    let kustomizations = [
        kustomization("top", "./clusters/a", ""),
        kustomization("good", "./good", "serviceAccountName: kustomize-controller"),
        kustomization("remote", "./good", "kubeConfig: {secretRef: {name: other}}"),
        kustomization("broken", "./broken", ""),
        kustomization("keyless", "./kms", "decryption: {provider: sops, secretRef: {name: keys}}"),
        kustomization("kms", "./kms", "decryption: {provider: sops}"),
        kustomization("later", "./good", "dependsOn: [{name: broken}]"),
    ];
    let folder = folder(&[
        ("clusters/a/flux.yaml", install),
        ("clusters/a/all.yaml", &kustomizations.concat()),
        ("clusters/b/other.yaml", ""),
        ("kms/a.yaml", &(config_map("x") + "\nsops: {mac: m, kms: [{arn: a, enc: e}]}")),
        ("good/a.yaml", &config_map("one")),
        ("good/local.yaml", "not: [valid"),
        ("good/.gitignore", "local.yaml"),
        ("broken/bad.yaml", "kind: ConfigMap\nmetadata: [\n"),
    ]);
    let (tree, errors) = once(folder.path(), &["--path", "clusters/a"], 1);
    for part in [
        "Kustomization/flux-system/good  Ready",
        "Kustomization/flux-system/later  Waiting",
        "installation:\n  Deployment/flux-system/source-controller\n",
        "sync objects:\n  Kustomization/flux-system/top\n  GitRepository/flux-system/fleet\n",
        "cloud:\n  Kustomization/flux-system/remote\n",
    ] {
        assert!(tree.contains(part), "{part}\n{tree}");
    }
    for part in [
        "Kustomization/flux-system/broken failed",
        "bad.yaml:",
        "did not apply: 1 Novelty",
        "there is no Secret/flux-system/keys",
        "the sandbox calls no cloud and no key service",
    ] {
        assert!(errors.contains(part), "{part}\n{errors}");
    }
}

#[test]
fn a_wrong_folder_or_path_is_refused_at_once() {
    let folder = folder(&[("a.yaml", "")]);
    assert!(once(&folder.path().join("absent"), &[], 1).1.contains("is not a directory"));
    assert!(once(folder.path(), &["--path", "absent"], 1).1.contains("has no directory absent"));
    assert!(once(folder.path(), &["--path", ".."], 1).1.contains("outside"));
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[test]
fn edits_are_synced_and_a_kill_leaves_nothing_behind() {
    let folder = folder(&[("a.yaml", &config_map("one"))]);
    let mut running = KillOnDrop(sandbox(folder.path()).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(running.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let kubeconfig =
        lines.find_map(|line| line.strip_prefix("export KUBECONFIG=").map(PathBuf::from));
    let kubeconfig = kubeconfig.unwrap();
    let scratch = kubeconfig.parent().unwrap();
    let value = || {
        let mut kubectl = Command::new(Program::Kubectl.locate().unwrap());
        kubectl.env("KUBECONFIG", &kubeconfig).env("HOME", scratch);
        kubectl.args(["get", "configmap", "a", "-o=jsonpath={.data.a}"]).output().unwrap().stdout
    };
    assert_eq!(value(), b"one");
    fs::write(folder.path().join("a.yaml"), config_map("two")).unwrap();
    eventually("the edit was applied", || value() == b"two");
    fs::write(folder.path().join("a.yaml"), "a: [").unwrap();
    assert!(lines.any(|line| line.contains("failed")));
    assert_eq!(value(), b"two");

    // The directory is removed only after every process that ran in it has ended.
    drop(running);
    eventually("the sandbox's directory was removed", || !scratch.exists());
}
