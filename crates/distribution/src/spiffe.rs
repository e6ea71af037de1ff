//! `spec.spiffe`: the variable, the volume and the flags that say who may talk to whom.

use serde_json::json;
use weir_api::instance::Component::{self, Helm, Kustomize, Notification, Source, SourceWatcher};
use weir_api::instance::{Mtls, SpiffeId};

use crate::draft::{Controller, Draft, Maker};
use crate::edit::{at, list};
use crate::{Error, Installation, MANAGER, weir};

/// Holds the address of the Workload API.
pub const ENDPOINT_VARIABLE: &str = "SPIFFE_ENDPOINT_SOCKET";
const VOLUME: &str = "spiffe-workload-api";
const SERVERS: [Component; 2] = [Source, SourceWatcher];
const CLIENTS: [Component; 3] = [Kustomize, Helm, SourceWatcher];

pub(crate) fn apply(
    draft: &mut Draft,
    installation: &Installation,
    maker: Maker,
) -> Result<(), Error> {
    let Some(spiffe) = &installation.spec.spiffe else { return Ok(()) };
    let mtls = spiffe.mtls.as_ref().filter(|mtls| mtls.enabled);
    let installed: Vec<_> = draft.controllers.iter().map(|it| (it.component, it.maker)).collect();
    let operator = installation.operator_has_spiffe && maker != Maker::Weir;
    for controller in &mut draft.controllers {
        controller.maker.require(10, "spec.spiffe")?;
        let variable = json!({"name": ENDPOINT_VARIABLE, "value": spiffe.workload_api.endpoint});
        list(at(controller.container(), "env")).push(variable);
        if let Some(driver) = &spiffe.workload_api.csi_driver {
            controller.mount(
                json!({"name": VOLUME, "csi": {"driver": driver, "readOnly": true}}),
                json!({"name": VOLUME, "mountPath": format!("/{VOLUME}"), "readOnly": true}),
            );
        }
        if let Some(broker) =
            spiffe.broker_api.as_ref().filter(|_| controller.component != SourceWatcher)
        {
            controller.add_flag("spiffe-broker-endpoint", &broker.endpoint);
            add_each(controller, "spiffe-broker-id", texts(&broker.ids));
        }
        if let Some(mtls) = mtls {
            Peers { mtls, installed: &installed, operator }.authorize(controller);
        }
    }
    for component in [Source, SourceWatcher, Notification].into_iter().filter(|_| mtls.is_some()) {
        open_https(draft, component.name(), "http");
    }
    if mtls.is_some_and(|mtls| !mtls.receivers.is_empty()) {
        open_https(draft, "webhook-receiver", "http-webhook");
    }
    Ok(())
}

fn open_https(draft: &mut Draft, service: &str, target: &str) {
    if let Some(service) = draft.find("Service", service) {
        let port = json!({"name": "https", "port": 443, "protocol": "TCP", "targetPort": target});
        list(at(service, "spec/ports")).push(port);
    }
}

struct Peers<'a> {
    mtls: &'a Mtls,
    installed: &'a [(Component, Maker)],
    /// The installing process sends events too.
    operator: bool,
}

impl Peers<'_> {
    fn id(&self, name: &str) -> String {
        self.mtls.component_id_template.replace("{component}", name)
    }

    /// A role of Weir's may have the id of Flux's controller, or that of Weir's own Pod.
    fn ids(&self, among: &[Component], extra: &[SpiffeId]) -> Vec<String> {
        let present = || self.installed.iter().filter(|(component, _)| among.contains(component));
        let by_weir = present().any(|(_, maker)| *maker == Maker::Weir).then_some(weir::NAME);
        let names = present().map(|(component, _)| component.name()).chain(by_weir);
        names.map(|name| self.id(name)).chain(texts(extra)).collect()
    }

    fn authorize(&self, controller: &mut Controller) {
        let (mtls, component) = (self.mtls, controller.component);
        let mut allow =
            |peer, ids| add_each(controller, &format!("authorized-{peer}-spiffe-id"), ids);
        if SERVERS.contains(&component) {
            allow("artifact-client", self.ids(&CLIENTS, &mtls.extra_artifact_clients));
        }
        if CLIENTS.contains(&component) {
            allow("artifact-server", self.ids(&SERVERS, &mtls.extra_artifact_servers));
        }
        if component == Notification {
            let mut notifiers = self.ids(&Component::ALL, &mtls.extra_notifiers);
            notifiers.extend(self.operator.then(|| self.id(MANAGER)));
            allow("notifier", notifiers);
            allow("receiver", texts(&mtls.receivers));
        } else {
            allow("event-server", self.ids(&[Notification], &[]));
        }
    }
}

fn texts(ids: &[SpiffeId]) -> Vec<String> {
    ids.iter().map(|id| id.0.clone()).collect()
}

fn add_each(controller: &mut Controller, flag: &str, ids: Vec<String>) {
    for (index, id) in ids.iter().enumerate() {
        if !ids[..index].contains(id) {
            controller.add_flag(flag, id);
        }
    }
}
