//! The one long-lived value through which everything is fetched.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};
use tokio_rustls::rustls::ClientConfig;
use url::Url;

use crate::http::{self, Access, Clients};
use crate::{Error, Proxy, Tls, network};

/// Keeps connections open between fetches. It caches no content, so tenants can share it.
#[derive(Default)]
pub struct Fetcher {
    pub(crate) clients: Clients,
    /// Repositories known to speak Git's protocol 2, which need not be asked again.
    pub(crate) modern: Mutex<HashSet<Url>>,
    pub(crate) registries: crate::oci::Sessions,
}

impl Fetcher {
    pub fn new() -> Self {
        Self::default()
    }

    /// A fetcher for peers in the cluster, which it reaches with no proxy and only with this TLS.
    pub fn only_with(tls: ClientConfig) -> Self {
        let mut fetcher = Self::new();
        fetcher.clients.fixed_tls = Some(tls);
        fetcher
    }

    /// Where a request for this URL goes. With [`Self::only_with`], `http` becomes `https`: port 80
    /// becomes 443, and any other stays.
    pub fn address(&self, url: &str) -> Result<Url, Error> {
        let mut url = network::parse(url, &["http", "https"])?;
        if self.clients.fixed_tls.is_some() {
            // It fails only between schemes of different sorts.
            let _ = url.set_scheme("https");
        }
        Ok(url)
    }

    /// A client that goes through this proxy and follows no redirect.
    pub fn client_through(&self, proxy: &Proxy) -> Result<Client, Error> {
        self.clients.through(proxy)
    }

    /// A client for a caller's own requests to this server. It follows no redirect, and reaches
    /// no link-local address.
    pub fn client_for(&self, url: &str, tls: &Tls, proxy: Option<&Proxy>) -> Result<Client, Error> {
        let url = network::parse(url, &["http", "https"])?;
        let access = Access { server: url.clone(), authorization: None, tls, proxy };
        self.clients.client(&access, &url, true)
    }

    /// The body at an HTTP or HTTPS URL.
    pub async fn download(
        &self,
        url: &str,
        max_bytes: u64,
        timeout: Duration,
    ) -> Result<Bytes, Error> {
        self.call(url, max_bytes, timeout, |client, url| client.get(url)).await
    }

    /// The body of the reply to a POST.
    pub async fn post(
        &self,
        url: &str,
        (media_type, body): (&str, &[u8]),
        max_bytes: u64,
        timeout: Duration,
    ) -> Result<Bytes, Error> {
        let build = |client: &Client, url| {
            client.post(url).header(CONTENT_TYPE, media_type).body(body.to_vec())
        };
        self.call(url, max_bytes, timeout, build).await
    }

    async fn call(
        &self,
        url: &str,
        max_bytes: u64,
        timeout: Duration,
        build: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Bytes, Error> {
        let mut url = self.address(url)?;
        let login = network::take_login(&mut url);
        let authorization =
            login.map(|(name, password)| http::basic(&name, &password)).transpose()?;
        let access =
            Access { server: url.clone(), authorization, tls: &Tls::default(), proxy: None };
        within(timeout, async {
            let reply = self.clients.send(&access, url, build).await?;
            http::read_body(reply, max_bytes).await
        })
        .await
    }
}

/// Gives up on the work after the timeout.
pub async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(timeout, work).await.map_err(|_| Error::Timeout(timeout))?
}
