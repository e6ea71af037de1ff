//! The commands that need no cluster.

use std::process::{Command, Output};

use weir_sandbox::{GitOptions, GitServer};

fn weir(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_weir")).args(arguments).output().unwrap()
}

fn kustomize(kustomization: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kustomization.yaml"), kustomization).unwrap();
    weir(&["kustomize", folder.path().to_str().unwrap()])
}

#[test]
fn kustomize_builds_a_remote_base_at_its_tag() {
    let server = GitServer::start(GitOptions::default()).unwrap();
    let base = server.repository("base.git").unwrap();
    let config = |colour| {
        format!(
            "apiVersion: v1\ndata:\n  colour: {colour}\nkind: ConfigMap\nmetadata:\n  name: paint\n"
        )
    };
    base.write("app/kustomization.yaml", "resources: [paint.yaml]").unwrap();
    for colour in ["red", "blue"] {
        base.write("app/paint.yaml", config(colour)).unwrap();
        base.commit(colour).unwrap();
        base.tag(colour).unwrap();
    }
    let output = kustomize(&format!("resources:\n- {}//app?ref=red\n", base.url()));
    assert_eq!(String::from_utf8_lossy(&output.stdout), config("red"), "{output:?}");
}

#[test]
fn a_failure_exits_with_1_and_wrong_usage_with_2() {
    let failed = kustomize("resources:\n- missing.yaml\n");
    assert_eq!((failed.status.code(), failed.stdout.len()), (Some(1), 0));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("missing.yaml"));
    assert_eq!(weir(&["approve", "deployment/web"]).status.code(), Some(2));
    assert_eq!(weir(&["run", "--feature-gates=Invented=true"]).status.code(), Some(2));
}

#[test]
fn crds_prints_the_definitions_as_yaml() {
    let printed = String::from_utf8(weir(&["crds"]).stdout).unwrap();
    assert_eq!(weir_yaml::parse_documents(&printed).unwrap(), weir_api::crds());
}
