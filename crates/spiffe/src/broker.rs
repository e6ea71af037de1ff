//! The Broker API, which gives this process the identity of a Kubernetes object.

use std::sync::Arc;
use std::time::Duration;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::grpc::Call;
use crate::protobuf::{Message, encode};
use crate::{Endpoint, Error, Trust};

const REFERENCE_TYPE: &str = "type.googleapis.com/spiffe.broker.KubernetesObjectReference";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Broker {
    endpoint: Endpoint,
    tls: Arc<ClientConfig>,
}

/// The object whose identity is asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectReference {
    pub group: &'static str,
    pub plural: &'static str,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Broker {
    pub fn new(endpoint: Endpoint, trust: Trust) -> Result<Self, Error> {
        let mut tls = trust.client_config()?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { endpoint, tls: Arc::new(tls) })
    }

    /// A JWT-SVID of the object's default identity.
    pub async fn jwt(
        &self,
        object: &ObjectReference,
        audiences: &[String],
    ) -> Result<String, Error> {
        let reference = object.encode();
        let audiences = audiences.iter().map(|audience| (2, audience.as_bytes()));
        let message = &encode([(1, &*reference)].into_iter().chain(audiences));
        let url = format!("https://{}/spiffe.broker.API/FetchJWTSVID", self.endpoint.authority());
        let asking = async {
            let name = ServerName::try_from(self.endpoint.host()).map_err(Error::unreachable)?;
            let stream = self.endpoint.connect().await.map_err(Error::unreachable)?;
            let securing = TlsConnector::from(self.tls.clone()).connect(name.to_owned(), stream);
            let stream = securing.await.map_err(Error::unreachable)?;
            Call { url, marker: "broker.spiffe.io", message }.send(stream).await?.next().await
        };
        let answer = tokio::time::timeout(TIMEOUT, asking).await.map_err(Error::unreachable)??;
        Ok(Message::decode(&answer)?.first(1, "SVID")?.text(2, "token")?.to_owned())
    }
}

impl ObjectReference {
    /// As a `WorkloadReference`.
    fn encode(&self) -> Vec<u8> {
        let kind = encode([(1, self.plural.as_bytes()), (2, self.group.as_bytes())]);
        let key = encode([(1, self.namespace.as_bytes()), (2, self.name.as_bytes())]);
        let object = encode([(1, &*kind), (2, &key), (3, self.uid.as_bytes())]);
        encode([(1, &*encode([(1, REFERENCE_TYPE.as_bytes()), (2, &object)]))])
    }
}
