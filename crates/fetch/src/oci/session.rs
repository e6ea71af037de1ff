//! One request to a registry: its scheme, its authorization and its retries. What is learnt is
//! remembered, so no request is spent on a ping.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::challenge::Challenge;
use super::{Client, Logins};
use crate::http::Access;
use crate::{Error, Proxy, Tls, network};

const MAX_REMEMBERED: usize = 8192;
const MAX_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Every key holds the whole way to the registry, so what one tenant's proxy or authority says is
/// never believed for another. A grant's key also holds the credentials.
#[derive(Default)]
pub struct Sessions {
    manners: Mutex<HashMap<Route, Manners>>,
    grants: Mutex<HashMap<GrantKey, Arc<tokio::sync::Mutex<Option<Grant>>>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    host: String,
    tls: Tls,
    proxy: Option<Proxy>,
    insecure: bool,
}

/// The last part is the repository.
type GrantKey = (Route, Manners, Logins, String);

/// What a registry was last seen to want.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Manners {
    plain_http: bool,
    challenge: Option<Challenge>,
}

/// An answer to a challenge.
#[derive(Clone)]
pub(super) struct Grant {
    pub header: Option<HeaderValue>,
    pub renew: Instant,
    /// The token service that was asked without the login, being on another server.
    pub withheld_from: Option<String>,
}

impl Grant {
    pub fn explain(withheld_from: Option<&str>, error: Error) -> Error {
        match (withheld_from, error) {
            (Some(host), Error::Authentication(_)) => Error::Authentication(format!(
                "the registry gets its tokens from {host}, which is not sent the registry's login; \
                 to allow that, add the login to the pull secret under {host} too"
            )),
            (_, error) => error,
        }
    }
}

fn with_room<K, V>(map: &mut HashMap<K, V>) -> &mut HashMap<K, V> {
    if map.len() >= MAX_REMEMBERED {
        map.clear();
    }
    map
}

impl Client<'_> {
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.remote.timeout
    }

    /// `target` is what follows `/v2/REPOSITORY/`. Gives nothing for a 404.
    pub(super) async fn request(
        &self,
        method: Method,
        target: &str,
        accept: &str,
        deadline: Instant,
    ) -> Result<Option<Response>, Error> {
        let (remote, known) = (self.remote, &self.fetcher.registries.manners);
        let route = Route {
            host: remote.repository.host().to_owned(),
            tls: remote.tls.clone(),
            proxy: remote.proxy.clone(),
            insecure: remote.insecure,
        };
        let mut manners = known.lock().get(&route).cloned();
        let expects_tls =
            !remote.insecure || remote.tls.ca.is_some() || remote.tls.client.is_some();
        let (mut may_fall_back, mut challenges) = (!expects_tls && manners.is_none(), 0);
        let (manners, mut refused) = (manners.get_or_insert_default(), None);
        loop {
            let url = self.url(manners, target)?;
            let grant = self.grant(&route, manners, &url, refused.take(), deadline).await;
            let grant = grant.inspect_err(|_| drop(known.lock().remove(&route)))?;
            let authorization = grant.as_ref().and_then(|grant| grant.header.clone());
            let (tls, proxy) = (&remote.tls, remote.proxy.as_ref());
            let access = Access { server: url.clone(), authorization, tls, proxy };
            let build = |client: &reqwest::Client, url| {
                client.request(method.clone(), url).header(ACCEPT, accept)
            };
            let reply = match self.persist(&access, &url, build, deadline).await {
                Ok(reply) => reply,
                Err(Error::Unreachable { .. }) if may_fall_back => {
                    (manners.plain_http, may_fall_back) = (true, false);
                    continue;
                }
                Err(error) => {
                    known.lock().remove(&route);
                    return Err(hint_at_insecure(error));
                }
            };
            may_fall_back = false;
            let is_challenge = reply.status() == StatusCode::UNAUTHORIZED
                && network::same_server(reply.url(), &url);
            // The same challenge is answered twice only in case the token has expired.
            let challenge = Challenge::of(&reply).filter(|new| {
                is_challenge && (challenges == 0 || manners.challenge.as_ref() != Some(new))
            });
            if challenge.is_some() && challenges < 2 {
                (manners.challenge, refused) = (challenge, access.authorization);
                challenges += 1;
                continue;
            }
            // A server that has turned to TLS answers plain HTTP with a 400.
            match reply.status() {
                StatusCode::BAD_REQUEST => known.lock().remove(&route),
                _ => with_room(&mut known.lock()).insert(route, manners.clone()),
            };
            let withheld_from = grant.and_then(|grant| grant.withheld_from);
            return match reply.status() {
                StatusCode::NOT_FOUND => Ok(None),
                status if status.is_success() => Ok(Some(reply)),
                _ => Err(Grant::explain(withheld_from.as_deref(), access.refusal(&reply))),
            };
        }
    }

    fn url(&self, manners: &Manners, target: &str) -> Result<Url, Error> {
        let scheme = if manners.plain_http { "http" } else { "https" };
        let (host, path) = (self.remote.repository.host(), self.remote.repository.path());
        network::parse(&format!("{scheme}://{host}/v2/{path}/{target}"), &[scheme])
    }

    /// The remembered grant, unless it is old or is the one `refused`. Callers share one renewal.
    async fn grant(
        &self,
        route: &Route,
        manners: &Manners,
        server: &Url,
        refused: Option<HeaderValue>,
        deadline: Instant,
    ) -> Result<Option<Grant>, Error> {
        let Some(challenge) = &manners.challenge else { return Ok(None) };
        let (logins, path) = (self.remote.logins.clone(), self.remote.repository.path().to_owned());
        let (key, grants) =
            ((route.clone(), manners.clone(), logins, path), &self.fetcher.registries.grants);
        let slot = with_room(&mut grants.lock()).entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if slot.as_ref().is_none_or(|old| old.renew <= Instant::now() || old.header == refused) {
            *slot = Some(self.answer(server, challenge, deadline).await?);
        }
        Ok(slot.clone())
    }

    /// Repeats a request while the server is busy or failing, and time is left.
    pub(super) async fn persist(
        &self,
        access: &Access<'_>,
        url: &Url,
        build: impl Fn(&reqwest::Client, Url) -> RequestBuilder,
        deadline: Instant,
    ) -> Result<Response, Error> {
        let mut retries = 0;
        loop {
            let reply = self.fetcher.clients.exchange(access, url.clone(), &build).await?;
            if !matches!(reply.status().as_u16(), 429 | 500 | 502..=504) {
                return Ok(reply);
            }
            let asked = reply.headers().get(RETRY_AFTER).and_then(retry_after);
            let pause = asked.unwrap_or(FIRST_PAUSE * (1 << retries));
            if retries == MAX_RETRIES || pause >= deadline.saturating_duration_since(Instant::now())
            {
                let wish = asked.map(|wait| format!(", and asks to wait {} s", wait.as_secs()));
                let refusal = access.refusal(&reply);
                return Err(Error::Failed(format!("{refusal}{}", wish.unwrap_or_default())));
            }
            drop(reply);
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }
}

/// Seconds, or a date.
fn retry_after(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(jiff::Timestamp::now().duration_until(time).try_into().unwrap_or_default())
    })
}

fn hint_at_insecure(mut error: Error) -> Error {
    // This is how rustls reports a greeting that is not TLS.
    if let Error::Unreachable { cause, .. } = &mut error
        && cause.contains("InvalidContentType")
    {
        *cause = "it does not speak TLS; plain HTTP needs insecure: true".into();
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let read = |text| retry_after(&HeaderValue::from_static(text));
        assert_eq!(read("7"), Some(Duration::from_secs(7)));
        assert_eq!(read("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(read("Fri, 01 Jan 2100 00:00:00 GMT").unwrap().as_secs() > 86_400);
        assert_eq!(read("soon"), None);
    }
}
