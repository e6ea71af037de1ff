//! Helm repositories over HTTP: the index, which is streamed, and the charts that it lists.

mod index;

use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{DATE, ETAG, HeaderName, HeaderValue};
use reqwest::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use url::Url;

pub use self::index::{Index, Listing};
use crate::http::{self, Access, Body};
use crate::oci;
use crate::{Error, Fetcher, Secret, Tls, network, within};

/// The media types of a chart's layer in a registry: today's, and that of Helm's first years.
const LAYER_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

/// A repository and the means to reach it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Site {
    /// Its path ends in one slash, and it holds no login.
    folder: Url,
    pub login: Option<(String, Secret)>,
    /// Sends the login and the client certificate to any server that the index places a chart on.
    pub pass_credentials: bool,
    pub tls: Tls,
    /// For each download.
    pub timeout: Duration,
}

/// The header that asks a server for an index only if it has changed since one download.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Validator(HeaderName, HeaderValue);

/// An index that was downloaded.
#[derive(Debug, Clone)]
pub struct Received {
    /// As `sha256:hex`.
    pub digest: String,
    pub size: u64,
    pub validator: Option<Validator>,
}

impl Site {
    /// A public repository, unless the URL holds a login.
    pub fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let mut folder = network::parse(url, &["https", "http"])?;
        let login = network::take_login(&mut folder);
        folder.set_path(&format!("{}/", folder.path().trim_end_matches('/')));
        Ok(Self { folder, login, pass_credentials: false, tls: Tls::default(), timeout })
    }

    /// The URL without a login or a query, which may hold a token.
    pub fn name(&self) -> &str {
        &self.folder[..url::Position::AfterPath]
    }

    pub fn host(&self) -> &str {
        self.folder.authority()
    }

    /// As in Helm, a relative reference inherits the repository's query.
    fn locate(&self, reference: &str) -> Result<Url, Error> {
        let unusable = |why| Error::Failed(format!("the index gives the chart an {why}"));
        let url = self.folder.join(reference);
        let url = url.map_err(|error| unusable(Error::InvalidUrl(error.to_string())))?;
        let mut url = network::parse(url.as_str(), &["https", "http"]).map_err(unusable)?;
        network::take_login(&mut url);
        let is_relative =
            Url::parse(reference).is_err() && network::same_server(&url, &self.folder);
        if is_relative && self.folder.query().is_some() {
            url.set_query(self.folder.query());
        }
        Ok(url)
    }

    fn access(&self, url: &Url) -> Result<Access<'_>, Error> {
        let server = if self.pass_credentials { url } else { &self.folder }.clone();
        let login = self.login.as_ref().map(|(name, password)| http::basic(name, password));
        Ok(Access { server, authorization: login.transpose()?, tls: &self.tls, proxy: None })
    }
}

impl oci::Client<'_> {
    /// The archive of the chart that has this manifest.
    pub async fn helm_chart(&self, digest: &oci::Digest, max_bytes: u64) -> Result<Bytes, Error> {
        let manifest = self.manifest(digest).await?;
        let layer = LAYER_TYPES.iter().find_map(|media_type| manifest.layer(Some(media_type)));
        match layer.ok_or_else(|| Error::Failed(format!("{digest} is not a Helm chart")))? {
            layer if layer.size > max_bytes => Err(Error::TooLarge(max_bytes)),
            layer => self.blob(layer, max_bytes).await,
        }
    }
}

impl Fetcher {
    /// Copies the index to `output`, unless the validator shows that it has not changed.
    pub async fn helm_index(
        &self,
        site: &Site,
        known: Option<&Validator>,
        max_bytes: u64,
        mut output: impl AsyncWrite + Unpin,
    ) -> Result<Option<Received>, Error> {
        let url = site.locate("index.yaml")?;
        let access = site.access(&url)?;
        let build = |client: &reqwest::Client, url| match known {
            Some(Validator(name, value)) => client.get(url).header(name, value),
            None => client.get(url),
        };
        let unwritable = |error| Error::Failed(format!("cannot write the index: {error}"));
        within(site.timeout, async {
            let reply = self.clients.exchange(&access, url, build).await?;
            match reply.status() {
                StatusCode::NOT_MODIFIED if known.is_some() => return Ok(None),
                StatusCode::OK => {}
                _ => return Err(access.refusal(&reply)),
            }
            let validator = validator_of(reply.headers());
            let (mut body, mut hasher) = (Body::new(reply, max_bytes)?, Sha256::new());
            while let Some(chunk) = body.next().await? {
                hasher.update(&chunk);
                output.write_all(&chunk).await.map_err(unwritable)?;
            }
            output.flush().await.map_err(unwritable)?;
            let digest = format!("sha256:{}", hex::encode(hasher.finalize()));
            Ok(Some(Received { digest, size: body.size(), validator }))
        })
        .await
    }

    /// A chart's archive, checked against the digest that the index gives, if it gives one.
    pub async fn helm_chart(
        &self,
        site: &Site,
        listing: &Listing,
        max_bytes: u64,
    ) -> Result<Bytes, Error> {
        if listing.url.is_empty() {
            return Err(Error::Failed("the index gives the chart no URL".into()));
        }
        let url = site.locate(&listing.url)?;
        let access = site.access(&url)?;
        let archive = within(site.timeout, async {
            let reply = self.clients.send(&access, url, |client, url| client.get(url)).await?;
            http::read_body(reply, max_bytes).await
        });
        let archive = archive.await?;
        match listing.digest.filter(|digest| Sha256::digest(&archive)[..] != digest[..]) {
            Some(digest) => Err(Error::Failed(format!(
                "what the server sent lacks the digest {} that the index gives",
                hex::encode(digest)
            ))),
            None => Ok(archive),
        }
    }
}

/// A time of change will not do in the second of the reply, in which the file may change again.
fn validator_of(headers: &reqwest::header::HeaderMap) -> Option<Validator> {
    let changed = headers.get(LAST_MODIFIED).filter(|time| Some(*time) != headers.get(DATE));
    let by_tag = headers.get(ETAG).map(|tag| Validator(IF_NONE_MATCH, tag.clone()));
    by_tag.or(changed.map(|time| Validator(IF_MODIFIED_SINCE, time.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_charts_url_is_read_from_the_repositorys_folder() {
        let site = Site::new("https://ann:word@a.example/charts//?key=1", Duration::ZERO).unwrap();
        assert_eq!(site.name(), "https://a.example/charts/");
        for (reference, url) in [
            ("web-1.tgz", "https://a.example/charts/web-1.tgz?key=1"),
            ("../web-1.tgz", "https://a.example/web-1.tgz?key=1"),
            ("//b.example/web-1.tgz", "https://b.example/web-1.tgz"),
            ("https://a.example/web-1.tgz?own", "https://a.example/web-1.tgz?own"),
        ] {
            assert_eq!(site.locate(reference).unwrap().as_str(), url);
        }
        assert!(site.locate("file:///web-1.tgz").is_err());
    }
}
