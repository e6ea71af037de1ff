//! Reading buckets: S3 and its kin, Google Cloud Storage and Azure Blob Storage.

mod auth;
mod ldap;
mod listing;

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderValue, IF_MATCH};
use reqwest::{Method, Response, StatusCode};
use url::Url;

pub use self::auth::Auth;
pub use self::ldap::LdapLogin;
use crate::http::{self, Access};
use crate::{Error, Fetcher, Proxy, Tls, network};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LARGEST_PAGE: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    S3,
    Google,
    Azure,
}

/// A bucket and the means to reach it. Deadlines are the caller's.
pub struct Bucket {
    pub service: Service,
    /// The service's address. For S3 it may name the bucket in its host.
    pub endpoint: Url,
    /// Nothing if the endpoint names it.
    pub name: Option<String>,
    pub auth: Auth,
    pub tls: Tls,
    pub proxy: Option<Proxy>,
}

/// One object of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub key: String,
    /// Without quotes.
    pub etag: String,
    pub size: u64,
    /// Google's name for this state of the object.
    generation: Option<String>,
}

/// Reads an endpoint, which must be HTTP or HTTPS and not link-local.
pub fn parse_endpoint(text: &str) -> Result<Url, Error> {
    network::parse(text, &["https", "http"])
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Bucket {
    /// The address of the listing, or of an object.
    fn url(&self, key: Option<&str>, parameters: &[(&str, &str)]) -> Result<Url, Error> {
        let mut steps: Vec<&str> = self.name.as_deref().into_iter().collect();
        if self.service == Service::Google {
            steps.splice(..0, ["storage", "v1", "b"]);
            steps.push("o");
            steps.extend(key);
        } else {
            steps.extend(key.into_iter().flat_map(|key| key.split('/')));
        }
        // A URL cannot carry these: they would be resolved, and another object read.
        if steps.iter().any(|step| matches!(*step, "." | "..")) {
            return Err(weir_tree::Error::Escapes(
                key.or(self.name.as_deref()).unwrap_or_default().to_owned(),
            )
            .into());
        }
        let mut url = self.endpoint.clone();
        let steps: Vec<String> = steps.into_iter().map(escape).collect();
        url.set_path(&format!(
            "{}/{}",
            self.endpoint.path().trim_end_matches('/'),
            steps.join("/")
        ));
        let given = parameters
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}={}", escape(value)));
        let query: Vec<String> =
            self.endpoint.query().map(str::to_owned).into_iter().chain(given).collect();
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        Ok(url)
    }

    fn access(&self) -> Access<'_> {
        Access {
            server: self.endpoint.clone(),
            authorization: None,
            tls: &self.tls,
            proxy: self.proxy.as_ref(),
        }
    }

    fn refusal(&self, reply: &Response) -> Error {
        match reply.status() {
            StatusCode::NOT_FOUND => {
                Error::Failed("there is no such bucket or object (404 Not Found)".into())
            }
            StatusCode::PRECONDITION_FAILED => {
                Error::Failed("an object changed while the bucket was being read".into())
            }
            StatusCode::MOVED_PERMANENTLY => {
                Error::Failed("the bucket is in another region; check spec.region".into())
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
                if !matches!(self.auth, Auth::None) =>
            {
                Error::Authentication(format!(
                    "{} refused the credentials ({status})",
                    self.endpoint.origin().ascii_serialization()
                ))
            }
            _ => self.access().refusal(reply),
        }
    }
}

impl Fetcher {
    /// Every object under the prefix. A listing that stops short, or has more than `most`, is an error.
    pub async fn list_bucket(
        &self,
        bucket: &Bucket,
        prefix: &str,
        most: u64,
    ) -> Result<Vec<Listed>, Error> {
        let (mut objects, mut token, mut seen) = (Vec::new(), String::new(), HashSet::new());
        loop {
            let url = bucket.url(None, &listing::parameters(bucket.service, prefix, &token))?;
            let reply = self.ask(bucket, Method::GET, url, HeaderMap::new()).await?;
            if !reply.status().is_success() {
                return Err(bucket.refusal(&reply));
            }
            let page =
                listing::parse(bucket.service, &http::read_body(reply, LARGEST_PAGE).await?)?;
            objects.extend(page.objects);
            if objects.len() as u64 > most {
                return Err(weir_tree::Error::TooManyFiles(most).into());
            }
            match page.next {
                None => return Ok(objects),
                Some(next) if seen.insert(next.clone()) => token = next,
                Some(_) => return Err(Error::Failed("the listing goes round in a circle".into())),
            }
        }
    }

    /// An object in the state in which it was listed.
    pub async fn read_object(
        &self,
        bucket: &Bucket,
        object: &Listed,
        max_bytes: u64,
    ) -> Result<Bytes, Error> {
        let mut headers = HeaderMap::new();
        if bucket.service != Service::Google {
            headers.extend(
                HeaderValue::try_from(format!("\"{}\"", object.etag))
                    .ok()
                    .map(|etag| (IF_MATCH, etag)),
            );
        }
        let missing = || {
            Error::Failed(format!("{:?} was deleted while the bucket was being read", object.key))
        };
        self.get(bucket, &object.key, object.generation.as_deref(), headers, max_bytes)
            .await?
            .ok_or_else(missing)
    }

    /// An object that may not exist.
    pub async fn find_object(
        &self,
        bucket: &Bucket,
        key: &str,
        max_bytes: u64,
    ) -> Result<Option<Bytes>, Error> {
        self.get(bucket, key, None, HeaderMap::new(), max_bytes).await
    }

    /// The region that an S3 service names for the bucket, which it does even when it refuses.
    pub async fn bucket_region(&self, bucket: &Bucket) -> Result<Option<String>, Error> {
        let reply =
            self.ask(bucket, Method::HEAD, bucket.url(None, &[])?, HeaderMap::new()).await?;
        Ok(reply
            .headers()
            .get("x-amz-bucket-region")
            .and_then(|region| region.to_str().ok())
            .filter(|r| !r.is_empty())
            .map(str::to_owned))
    }

    async fn get(
        &self,
        bucket: &Bucket,
        key: &str,
        generation: Option<&str>,
        headers: HeaderMap,
        max_bytes: u64,
    ) -> Result<Option<Bytes>, Error> {
        let google = [("alt", "media"), ("ifGenerationMatch", generation.unwrap_or_default())];
        let url =
            bucket.url(Some(key), if bucket.service == Service::Google { &google } else { &[] })?;
        let reply = self.ask(bucket, Method::GET, url, headers).await?;
        match reply.status() {
            StatusCode::OK => http::read_body(reply, max_bytes).await.map(Some),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(bucket.refusal(&reply)),
        }
    }

    /// A signature is for one address, so a redirect goes without it.
    async fn ask(
        &self,
        bucket: &Bucket,
        method: Method,
        mut url: Url,
        mut headers: HeaderMap,
    ) -> Result<Response, Error> {
        if bucket.service == Service::Azure {
            auth::add_azure_headers(&mut headers);
        }
        bucket.auth.sign(&method, &mut url, &mut headers)?;
        let build = |client: &reqwest::Client, to: Url| {
            let headers = if to == url { headers.clone() } else { HeaderMap::new() };
            client.request(method.clone(), to).headers(headers)
        };
        let mut pause = Duration::from_millis(250);
        loop {
            let reply = self.clients.exchange(&bucket.access(), url.clone(), build).await?;
            let busy =
                reply.status() == StatusCode::TOO_MANY_REQUESTS || reply.status().is_server_error();
            if !busy || pause > Duration::from_secs(1) {
                return Ok(reply);
            }
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }
}
