//! A node that runs nothing. It does what a scheduler, a kubelet, a volume provisioner and a
//! load balancer would write to the API, so that workloads become ready.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use weir_cluster::{Change, Client, Query, Resource};

use super::access::{Request, Setup};
use crate::Error;
use crate::background::{self, Task};

const IN_FLIGHT: usize = 8;
const NODE: &str = "weir-stand-in";
const MESSAGE: &str = "A stand-in from weir sandbox: nothing really runs here.";
/// `disabled` on an object has the stand-in leave it alone.
const OPT_OUT: &str = "weir.dev/stand-in";

/// A kind that the stand-in looks after.
struct Duty {
    kind: &'static str,
    plural: &'static str,
    /// The next thing to write for an object, if there is any.
    next: fn(&Value) -> Option<Request>,
}

const DUTIES: [Duty; 4] = [
    Duty { kind: "Pod", plural: "pods", next: pod },
    Duty { kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims", next: claim },
    Duty { kind: "PersistentVolume", plural: "persistentvolumes", next: volume },
    Duty { kind: "Service", plural: "services", next: service },
];

pub fn start(setup: &Setup, kubeconfig: PathBuf) -> Result<Task, Error> {
    setup.create("/api/v1/nodes", node())?;
    let client = background::wait(async move { Client::connect(Some(&kubeconfig), None).await })?;
    let setup = setup.clone();
    Ok(background::spawn(async move {
        let (sender, mut requests) = unbounded_channel();
        let mut watches = JoinSet::new();
        for duty in DUTIES {
            watches.spawn(follow(client.clone(), duty, sender.clone()));
        }
        let mut writes = JoinSet::new();
        while let Some(request) = requests.recv().await {
            if writes.len() == IN_FLIGHT {
                writes.join_next().await;
            }
            writes.spawn(write(setup.clone(), request));
        }
    }))
}

async fn follow(client: Client, duty: Duty, sender: UnboundedSender<Request>) {
    let report = |change: Change<Value>| {
        let objects = match change {
            Change::Listed { objects, .. } => objects,
            Change::Changed(object) => vec![object],
            Change::Deleted(_) | Change::Lost(_) => Vec::new(),
        };
        let ours = objects.iter().filter(|o| o["metadata"]["annotations"][OPT_OUT] != "disabled");
        ours.filter_map(duty.next).for_each(|request| drop(sender.send(request)));
    };
    let resource = Resource::namespaced("", "v1", duty.kind, duty.plural);
    client.watch(&resource, &Query::default(), report).await;
}

/// A refusal means that the object has moved on, and its change will be reported; but a busy
/// server is asked again.
async fn write(setup: Setup, request: Request) {
    while let Err(Error::Api { status, cause, .. }) = setup.send(&request).await {
        if matches!(status, Some(400..429)) {
            return tracing::debug!(request.path, cause, "the stand-in's write was refused");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn node() -> Value {
    let capacity = json!({"cpu": "1k", "memory": "1Pi", "pods": "1M"});
    json!({
        "metadata": {
            "name": NODE,
            "labels": {
                "kubernetes.io/hostname": NODE,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "node-role.kubernetes.io/stand-in": "",
            },
            "annotations": {"kubernetes.io/description": MESSAGE},
        },
        "status": {
            "capacity": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "StandIn", "message": MESSAGE}],
            "nodeInfo": {"kubeletVersion": "stand-in", "containerRuntimeVersion": "none"},
        },
    })
}

fn path(plural: &str, object: &Value) -> Option<String> {
    let name = object["metadata"]["name"].as_str()?;
    Some(match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/api/v1/namespaces/{namespace}/{plural}/{name}"),
        None => format!("/api/v1/{plural}/{name}"),
    })
}

fn delete(plural: &str, object: &Value) -> Option<Request> {
    let body =
        json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object["metadata"]["uid"]}});
    Some(Request { method: Method::DELETE, path: path(plural, object)?, body })
}

fn set_status(plural: &str, object: &Value, status: Value) -> Option<Request> {
    let version = &object["metadata"]["resourceVersion"];
    let body = json!({"metadata": {"resourceVersion": version}, "status": status});
    Some(Request { method: Method::PATCH, path: path(plural, object)? + "/status", body })
}

fn pod(pod: &Value) -> Option<Request> {
    let metadata = &pod["metadata"];
    if let Some(grace) = metadata["deletionGracePeriodSeconds"].as_u64() {
        return delete("pods", pod).filter(|_| grace > 0);
    }
    if pod["spec"]["nodeName"].is_null() {
        let identity = json!({"name": metadata["name"], "uid": metadata["uid"]});
        let body = json!({"metadata": identity, "target": {"kind": "Node", "name": NODE}});
        return Some(Request { method: Method::POST, path: path("pods", pod)? + "/binding", body });
    }
    (pod["status"]["phase"] == "Pending").then(|| set_status("pods", pod, pod_status(pod)))?
}

/// A Pod that is meant to end has succeeded; any other is running and ready.
fn pod_status(pod: &Value) -> Value {
    static ADDRESSES: AtomicU32 = AtomicU32::new(0x0af4_0001);
    let address = Ipv4Addr::from(ADDRESSES.fetch_add(1, Ordering::Relaxed)).to_string();
    let now = format!("{:.0}", jiff::Timestamp::now());
    let runs = pod["spec"]["restartPolicy"] == "Always";
    let ended = json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}});
    let statuses = |containers: &str, runs: bool| -> Vec<Value> {
        let status = |container: &Value| {
            let state = if runs { json!({"running": {"startedAt": now}}) } else { ended.clone() };
            let (name, image) = (&container["name"], &container["image"]);
            json!({"name": name, "image": image, "ready": runs, "started": runs, "state": state})
        };
        pod["spec"][containers].as_array().into_iter().flatten().map(status).collect()
    };
    let conditions =
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", runs), ("Ready", runs)];
    let conditions = conditions.map(|(name, holds)| {
        let status = if holds { "True" } else { "False" };
        json!({"type": name, "status": status, "lastTransitionTime": now})
    });
    json!({
        "phase": if runs { "Running" } else { "Succeeded" },
        "message": MESSAGE,
        "startTime": now,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": conditions,
        "initContainerStatuses": statuses("initContainers", false),
        "containerStatuses": statuses("containers", runs),
    })
}

/// Makes a volume that is reserved for the claim; the real controller then binds the two.
fn claim(claim: &Value) -> Option<Request> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let name = format!("{NODE}-{}", metadata["uid"].as_str()?);
    let body = json!({"metadata": {"name": name}, "spec": {
        "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
        "capacity": {"storage": spec["resources"]["requests"]["storage"]},
        "accessModes": spec["accessModes"],
        "storageClassName": spec["storageClassName"],
        "volumeMode": spec["volumeMode"],
        "csi": {"driver": NODE, "volumeHandle": name},
    }});
    let request = Request { method: Method::POST, path: "/api/v1/persistentvolumes".into(), body };
    spec["volumeName"].is_null().then_some(request)
}

fn volume(volume: &Value) -> Option<Request> {
    let unused = volume["spec"]["csi"]["driver"] == NODE && volume["status"]["phase"] == "Released";
    let present = volume["metadata"]["deletionTimestamp"].is_null();
    delete("persistentvolumes", volume).filter(|_| unused && present)
}

fn service(service: &Value) -> Option<Request> {
    let waits = service["spec"]["type"] == "LoadBalancer"
        && service["status"]["loadBalancer"]["ingress"].is_null();
    let status = json!({"loadBalancer": {"ingress": [{"hostname": "stand-in.invalid"}]}});
    set_status("services", service, status).filter(|_| waits)
}
