//! Sending one request: identity, limits, deadlines and throttling.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::discovery::Discovery;
use crate::resource::segment;
use crate::{Error, Permits, Rehearsal, Verifier};

/// The API server gives up on a request after a minute; this allows for its answer.
const DEADLINE: Duration = Duration::from_secs(65);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const THROTTLED_TRIES: u32 = 10;
/// More requests in flight gain nothing against one API server.
const IN_FLIGHT: usize = 16;
pub(crate) const JSON: &str = "application/json";

/// An account to impersonate.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}

/// A cheap handle on a cluster, with the identity and the queue that its requests use.
#[derive(Clone)]
pub struct Client {
    http: kube::Client,
    pub(crate) discovery: Arc<Discovery>,
    permits: Permits,
    lane: Arc<str>,
    account: Option<Arc<ServiceAccount>>,
    rehearsal: Option<Arc<Rehearsal>>,
}

pub(crate) struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, body: None }
    }

    pub fn with_body(
        method: Method,
        path: String,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Self {
        Self { method, path, accept: JSON, body: Some((content_type, body.into())) }
    }
}

impl Client {
    /// Connects with the given kubeconfig, else with `KUBECONFIG`, `~/.kube/config` or the Pod's account.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, Error> {
        Self::connect_with(kubeconfig, context, None).await
    }

    /// As [`Self::connect`]. A verifier takes the place of the kubeconfig's certificate authority.
    pub async fn connect_with(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        verifier: Option<Verifier>,
    ) -> Result<Self, Error> {
        let bad = |error: &dyn fmt::Display| Error::Config(error.to_string());
        let options = KubeConfigOptions {
            context: context.map(str::to_owned),
            ..KubeConfigOptions::default()
        };
        let config = match (kubeconfig, context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).map_err(|e| bad(&e))?;
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|e| bad(&e))?
            }
            (None, Some(_)) => {
                kube::Config::from_kubeconfig(&options).await.map_err(|e| bad(&e))?
            }
            (None, None) => kube::Config::infer().await.map_err(|e| bad(&e))?,
        };
        Self::new(config, verifier)
    }

    /// Connects with a kubeconfig that has been checked to run no program and read no file.
    pub async fn from_kubeconfig(file: serde_json::Value) -> Result<Self, Error> {
        // The libraries' own errors may quote credentials.
        let bad = |what: &str| Error::Config(what.to_owned());
        let file = serde_json::from_value(file).map_err(|_| bad("a field has the wrong type"))?;
        let config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        Self::new(config.map_err(|_| bad("its server or its CA certificate is malformed"))?, None)
            .map_err(|_| bad("its credentials or its proxy are malformed"))
    }

    fn new(mut config: kube::Config, verifier: Option<Verifier>) -> Result<Self, Error> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = false;
        config.read_timeout = None;
        let http = match verifier {
            Some(verifier) => crate::verified::client(config, verifier),
            None => kube::Client::try_from(config),
        };
        Ok(Self {
            http: http.map_err(|e| Error::Config(e.to_string()))?,
            discovery: Arc::default(),
            permits: Permits::new(IN_FLIGHT),
            lane: "".into(),
            account: None,
            rehearsal: None,
        })
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.http.default_namespace()
    }

    /// A client whose requests queue with those of one namespace.
    pub fn in_lane(&self, lane: &str) -> Self {
        Self { lane: lane.into(), ..self.clone() }
    }

    /// A client with a limit of its own, so that it neither waits for others nor holds them up.
    pub fn with_own_limit(&self, in_flight: usize) -> Self {
        Self { permits: Permits::new(in_flight), ..self.clone() }
    }

    /// A client that acts as the account, or as itself given none.
    pub fn acting_as(&self, account: Option<ServiceAccount>) -> Self {
        Self { account: account.map(Arc::new), ..self.clone() }
    }

    /// Given a rehearsal, a client whose writes are all dry runs, and are noted there.
    pub fn rehearsing(&self, rehearsal: Option<Arc<Rehearsal>>) -> Self {
        Self { rehearsal, ..self.clone() }
    }

    pub fn rehearsal(&self) -> Option<&Arc<Rehearsal>> {
        self.rehearsal.as_ref()
    }

    /// What a Service's port 80 serves at a path, which must be escaped already.
    pub async fn through_service(
        &self,
        namespace: &str,
        service: &str,
        path: &str,
    ) -> Result<Bytes, Error> {
        let (namespace, service) = (segment(namespace)?, segment(service)?);
        let path = format!("/api/v1/namespaces/{namespace}/services/{service}:80/proxy/{path}");
        self.call(Call { accept: "*/*", ..Call::get(path) }).await
    }

    pub fn account(&self) -> Option<&ServiceAccount> {
        self.account.as_deref()
    }

    pub(crate) async fn call(&self, call: Call) -> Result<Bytes, Error> {
        let call = match &self.rehearsal {
            Some(rehearsal) => rehearsal.disarm(call),
            None => call,
        };
        let mut tries = 0;
        loop {
            let permit = self.permits.acquire(&self.lane).await;
            let (reply, body) = within(DEADLINE, async {
                let (reply, body) = self.send(&call).await?.into_parts();
                Ok((reply, body.collect_bytes().await.map_err(|e| Error::unreachable(&e))?))
            })
            .await?;
            drop(permit);
            tries += 1;
            if reply.status.is_success() {
                return Ok(body);
            }
            if reply.status != StatusCode::TOO_MANY_REQUESTS || tries == THROTTLED_TRIES {
                return Err(Error::from_reply(reply.status, &body));
            }
            let seconds =
                reply.headers.get(header::RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1).min(30))).await;
        }
    }

    pub(crate) async fn send(&self, call: &Call) -> Result<Response<Body>, Error> {
        let mut request = Request::builder()
            .method(call.method.clone())
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::USER_AGENT, concat!("weir/", env!("CARGO_PKG_VERSION")));
        if let Some(account) = &self.account {
            request = request.header("Impersonate-User", account.to_string());
        }
        let request = match &call.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into())
            }
            None => request.body(Body::empty()),
        };
        let request = request
            .map_err(|_| Error::BadName(self.account().map_or(&call.path, |a| &a.name).clone()))?;
        self.http.send(request).await.map_err(|e| Error::unreachable(&e))
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::Unreachable(format!("no answer in {}s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
