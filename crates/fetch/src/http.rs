//! HTTP requests over pooled connections, with credentials kept to the server that they are for.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use reqwest::{Certificate, Client, Identity, RequestBuilder, Response, StatusCode, redirect};
use tokio_rustls::rustls::ClientConfig;
use url::Url;

use crate::error::deepest_cause;
use crate::{Error, Proxy, Tls, network};

const MAX_REDIRECTS: usize = 10;
const MAX_CLIENTS: usize = 256;

/// One client, with its open connections, for each way of connecting.
#[derive(Default)]
pub struct Clients {
    known: Mutex<HashMap<Connector, Client>>,
    /// Takes the place of every connector's own TLS settings and proxy.
    pub fixed_tls: Option<ClientConfig>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Connector {
    tls: Tls,
    proxy: Option<Proxy>,
    /// As in Go, the environment's proxy is not used for loopback.
    loopback: bool,
}

/// Settings for requests. The authorization and the client certificate go only to `server`.
pub struct Access<'a> {
    pub server: Url,
    pub authorization: Option<HeaderValue>,
    pub tls: &'a Tls,
    pub proxy: Option<&'a Proxy>,
}

impl Clients {
    /// Like [`Self::exchange`], but any reply that is not a success is an error.
    pub async fn send(
        &self,
        access: &Access<'_>,
        url: Url,
        build: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let reply = self.exchange(access, url, build).await?;
        if reply.status().is_success() { Ok(reply) } else { Err(access.refusal(&reply)) }
    }

    /// Sends the request that `build` makes, follows redirects, and gives the last reply.
    pub async fn exchange(
        &self,
        access: &Access<'_>,
        mut url: Url,
        build: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let trusted = network::same_server(&url, &access.server);
            let mut request = build(&self.client(access, &url, trusted)?, url.clone());
            if let Some(authorization) = access.authorization.as_ref().filter(|_| trusted) {
                request = request.header(AUTHORIZATION, authorization);
            }
            let server = url.origin().ascii_serialization();
            let unreachable = |error: reqwest::Error| Error::Unreachable {
                server,
                cause: deepest_cause(&error.without_url()),
            };
            let reply = request.send().await.map_err(unreachable)?;
            let status = reply.status();
            match reply.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
                Some(location) if status.is_redirection() => url = follow(&url, location)?,
                _ => return Ok(reply),
            }
        }
        Err(Error::Failed(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    pub fn client(&self, access: &Access, url: &Url, trusted: bool) -> Result<Client, Error> {
        let client = access.tls.client.clone().filter(|_| trusted);
        let connector = Connector {
            tls: Tls { client, ..access.tls.clone() },
            proxy: access.proxy.cloned(),
            loopback: network::is_loopback(url),
        };
        self.connect(connector)
    }

    pub fn through(&self, proxy: &Proxy) -> Result<Client, Error> {
        self.connect(Connector { tls: Tls::default(), proxy: Some(proxy.clone()), loopback: false })
    }

    fn connect(&self, connector: Connector) -> Result<Client, Error> {
        let mut clients = self.known.lock();
        if let Some(client) = clients.get(&connector) {
            return Ok(client.clone());
        }
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let client = connector.build(self.fixed_tls.as_ref())?;
        clients.insert(connector, client.clone());
        Ok(client)
    }
}

impl Connector {
    fn build(&self, fixed_tls: Option<&ClientConfig>) -> Result<Client, Error> {
        // Some Git hosts choose their protocol by this prefix.
        let mut builder = Client::builder()
            .user_agent(concat!("git/2.0 (weir ", env!("CARGO_PKG_VERSION"), ")"))
            .redirect(redirect::Policy::none())
            .http2_keep_alive_interval(Duration::from_secs(15))
            .tls_danger_accept_invalid_certs(self.tls.accept_any_server)
            .dns_resolver(GuardedResolver);
        let unusable = |what| Error::Authentication(format!("{what} is not valid PEM"));
        if let Some(ca) = &self.tls.ca {
            let roots = Certificate::from_pem_bundle(ca.as_bytes()).unwrap_or_default();
            if roots.is_empty() {
                return Err(unusable("the CA certificate"));
            }
            builder = builder.tls_certs_merge(roots);
        }
        if let Some(client) = &self.tls.client {
            let pem = format!("{}\n{}", client.certificate, client.key.expose());
            let identity = Identity::from_pem(pem.as_bytes());
            builder = builder.identity(identity.map_err(|_| unusable("the client certificate"))?);
        }
        if let Some(tls) = fixed_tls {
            builder = builder.tls_backend_preconfigured(tls.clone()).https_only(true).no_proxy();
            // Identities rotate and are withdrawn, so each request proves them anew.
            builder = builder.pool_max_idle_per_host(0);
        } else if let Some(proxy) = &self.proxy {
            builder = builder.proxy(configure_proxy(proxy)?);
        } else if self.loopback {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| Error::during("set up TLS", &error))
    }
}

fn configure_proxy(proxy: &Proxy) -> Result<reqwest::Proxy, Error> {
    let (mut url, login) = proxy.parts()?;
    if url.scheme() == "socks5" {
        // As in Go, the proxy resolves names.
        let _ = url.set_scheme("socks5h");
    }
    let proxy = reqwest::Proxy::all(url).map_err(|error| Error::during("use the proxy", &error))?;
    Ok(match login {
        Some((username, password)) => proxy.basic_auth(&username, password.expose()),
        None => proxy,
    })
}

pub fn follow(from: &Url, location: &str) -> Result<Url, Error> {
    let schemes: &[&str] = if from.scheme() == "https" { &["https"] } else { &["http", "https"] };
    let target = from.join(location).map_err(|_| Error::malformed("redirect"))?;
    let target = network::parse(target.as_str(), schemes);
    let mut target =
        target.map_err(|e| Error::Failed(format!("the server redirects to an {e}")))?;
    network::take_login(&mut target);
    Ok(target)
}

impl Access<'_> {
    /// A failed reply as an error. Its body is never quoted.
    pub fn refusal(&self, reply: &Response) -> Error {
        let (server, status) = (reply.url().origin().ascii_serialization(), reply.status());
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let sent =
                    self.authorization.is_some() && network::same_server(reply.url(), &self.server);
                let problem = if sent { "refused the" } else { "requires" };
                Error::Authentication(format!("{server} {problem} credentials ({status})"))
            }
            _ => Error::Failed(format!("{server} answered {status}")),
        }
    }
}

/// A reply's body, which fails once it is known to be longer than a limit.
pub struct Body {
    reply: Response,
    size: u64,
    max_bytes: u64,
}

impl Body {
    pub fn new(reply: Response, max_bytes: u64) -> Result<Self, Error> {
        if reply.content_length().is_some_and(|length| length > max_bytes) {
            return Err(Error::TooLarge(max_bytes));
        }
        Ok(Self { reply, size: 0, max_bytes })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let broken = |e: reqwest::Error| Error::during("finish the download", &e.without_url());
        let chunk = self.reply.chunk().await.map_err(broken)?;
        self.size += chunk.as_ref().map_or(0, Bytes::len) as u64;
        if self.size > self.max_bytes { Err(Error::TooLarge(self.max_bytes)) } else { Ok(chunk) }
    }

    /// How much has been read.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// The whole body, unless it is longer than the limit.
pub async fn read_body(reply: Response, max_bytes: u64) -> Result<Bytes, Error> {
    let (mut body, mut whole) = (Body::new(reply, max_bytes)?, Vec::new());
    while let Some(chunk) = body.next().await? {
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(Box::new(network::resolve(name.as_str(), 0).await?.into_iter()) as Addrs)
        })
    }
}

/// The header for a user name and password.
pub fn basic(username: &str, password: &crate::Secret) -> Result<HeaderValue, Error> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    authorization("Basic", &BASE64_STANDARD.encode(format!("{username}:{}", password.expose())))
}

pub fn authorization(scheme: &str, credentials: &str) -> Result<HeaderValue, Error> {
    let invalid = |_| Error::Authentication("the token holds a control character".into());
    let header = HeaderValue::try_from(format!("{scheme} {}", credentials.trim()));
    let mut header = header.map_err(invalid)?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_not_leave_tls_or_lead_to_a_link_local_address() {
        let from = "https://a.example/x/y".parse().unwrap();
        assert_eq!(follow(&from, "../z").unwrap().as_str(), "https://a.example/z");
        for location in ["http://a.example/", "https://169.254.1.1/", "file:///etc/hosts"] {
            assert!(follow(&from, location).is_err(), "{location}");
        }
    }
}
