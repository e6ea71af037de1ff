//! The stand-in node, and the bypass of backends that do not exist.

use weir_sandbox::{ControlPlane, Options, User};

use crate::control_plane::kubectl;

#[test]
fn workloads_come_up_roll_and_go_away_with_no_backend_to_answer() {
    let options = Options { stand_ins: true, bypass_webhooks: true, ..Default::default() };
    let plane = ControlPlane::start(options).unwrap();
    plane.scratch().write("objects.yaml", include_str!("stand_in.yaml")).unwrap();
    let run = |arguments: &str| kubectl(&plane, User::Admin, &format!("-n shop {arguments}"));
    run("apply --server-side -f objects.yaml");
    run("set image deployment/web web=newer");
    for workload in ["deployment/web", "daemonset/agent", "statefulset/store"] {
        run(&format!("rollout status {workload} --timeout=90s"));
    }
    for condition in [
        "job/migrate --for=condition=Complete",
        "apiservice/v1beta1.metrics.k8s.io --for=condition=Available",
        "pvc/data-store-0 --for=jsonpath={.status.phase}=Bound",
        "service/web --for=jsonpath={.status.loadBalancer.ingress}",
    ] {
        run(&format!("wait {condition} --timeout=90s"));
    }
    assert!(run("get nodes").contains("stand-in"));
    run("delete namespace shop --timeout=90s");
    run("wait --for=delete persistentvolumes --all --timeout=90s");
}
