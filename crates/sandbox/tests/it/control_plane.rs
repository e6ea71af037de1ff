//! The control plane.

use std::net::TcpStream;
use std::process::Command;

use serde_json::json;
use weir_sandbox::{ControlPlane, Options, Program, User};

pub fn kubectl(plane: &ControlPlane, user: User, arguments: &str) -> String {
    let output = Command::new(Program::Kubectl.locate().unwrap())
        .args(arguments.split(' '))
        .env("KUBECONFIG", plane.kubeconfig(user))
        .env("HOME", plane.scratch().path())
        .current_dir(plane.scratch().path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_serves_crds_audits_each_user_and_leaves_nothing_behind() {
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }],
        },
    });
    let options = Options { crds: vec![crd], audit: true, ..Default::default() };
    let plane = ControlPlane::start(options).unwrap();
    kubectl(&plane, User::Weir, "create configmap mine --as=someone --as-group=system:masters");
    kubectl(&plane, User::Admin, "get widgets");

    let writes = |user| plane.requests(user).unwrap().into_iter().filter(|r| r.is_write());
    let written: Vec<_> = writes(User::Weir).map(|r| (r.name, r.impersonated)).collect();
    assert_eq!(written, [("mine".to_owned(), Some("someone".to_owned()))]);
    assert_eq!(writes(User::Admin).count(), 0);

    let address = plane.url().trim_start_matches("https://").to_owned();
    let directory = plane.scratch().path().to_owned();
    drop(plane);
    assert!(TcpStream::connect(address).is_err());
    assert!(!directory.exists());
}
