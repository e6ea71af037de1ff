//! What a registry's `WWW-Authenticate` header asks for, and getting the token that answers it.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use serde::Deserialize;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::Client;
use super::logins::{Credential, is_own_token_service};
use super::session::Grant;
use crate::http::{self, Access};
use crate::{Error, Tls, network};

const MAX_TOKEN_REPLY: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<u64>,
}

impl Challenge {
    /// A token is preferred to a password.
    pub fn of(reply: &Response) -> Option<Self> {
        let headers = reply.headers().get_all(WWW_AUTHENTICATE).iter();
        let all = headers.filter_map(|header| Self::parse(header.to_str().ok()?));
        all.max_by_key(|challenge| *challenge != Self::Basic)
    }

    fn parse(header: &str) -> Option<Self> {
        let offered = http_auth::parse_challenges(header).ok()?;
        let scheme = |name| offered.iter().find(|offer| offer.scheme.eq_ignore_ascii_case(name));
        let Some(bearer) = scheme("bearer") else { return scheme("basic").map(|_| Self::Basic) };
        let parameter = |name| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        Some(Self::Bearer { realm: parameter("realm")?, service: parameter("service") })
    }
}

impl Client<'_> {
    /// What to send to the registry at `server`, given what it has asked for.
    pub(super) async fn answer(
        &self,
        server: &Url,
        challenge: &Challenge,
        deadline: Instant,
    ) -> Result<Grant, Error> {
        let header = match (challenge, self.credential()) {
            (_, Some(Credential::Bearer(token))) => {
                Some(http::authorization("Bearer", token.expose())?)
            }
            (Challenge::Bearer { realm, service }, _) => {
                return self.token(server, realm, service.as_deref(), deadline).await;
            }
            (Challenge::Basic, Some(Credential::Password(user, password))) => {
                Some(http::basic(user, password)?)
            }
            (Challenge::Basic, _) => None,
        };
        Ok(Grant { header, renew: Instant::now() + Duration::from_secs(3600), withheld_from: None })
    }

    pub(super) fn credential(&self) -> Option<&Credential> {
        self.remote.logins.find(self.remote.repository.host(), self.remote.repository.path())
    }

    /// A token service on another server gets only a login that names that server.
    fn credential_for(&self, server: &Url, realm: &Url) -> Option<&Credential> {
        let (repository, origin) = (&self.remote.repository, realm.origin().ascii_serialization());
        if network::same_server(server, realm) || is_own_token_service(repository.host(), &origin) {
            return self.credential();
        }
        self.remote.logins.find(realm.authority(), repository.path())
    }

    async fn token(
        &self,
        server: &Url,
        realm: &str,
        service: Option<&str>,
        deadline: Instant,
    ) -> Result<Grant, Error> {
        let mut realm = http::follow(server, realm).map_err(|_| {
            Error::Authentication("the registry's token service is at a forbidden address".into())
        })?;
        let credential = self.credential_for(server, &realm);
        let withheld_from = (credential.is_none() && self.credential().is_some())
            .then(|| realm.authority().to_owned());
        let scope = format!("repository:{}:pull", self.remote.repository.path());
        let fields = [("scope", scope.as_str())].into_iter().chain(service.map(|s| ("service", s)));
        let (mut authorization, mut form) = (None, None);
        if let Some(Credential::Identity(token)) = credential {
            let refresh = [("grant_type", "refresh_token"), ("refresh_token", token.expose())];
            let fields = fields.chain(refresh).chain([("client_id", "weir")]);
            form =
                Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish());
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
        }
        if let Some(Credential::Password(user, password)) = credential {
            authorization = Some(http::basic(user, password)?);
        }
        let client =
            self.remote.tls.client.clone().filter(|_| network::same_server(server, &realm));
        let tls = Tls { client, ..self.remote.tls.clone() };
        let proxy = self.remote.proxy.as_ref();
        let access = Access { server: realm.clone(), authorization, tls: &tls, proxy };
        let build = |client: &reqwest::Client, url: Url| match &form {
            Some(form) if network::same_server(&url, &realm) => {
                let request = client.post(url).body(form.clone());
                request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            }
            _ => client.get(url),
        };
        let reply = self.persist(&access, &realm, build, deadline).await?;
        if !reply.status().is_success() {
            return Err(Grant::explain(withheld_from.as_deref(), access.refusal(&reply)));
        }
        let reply = serde_json::from_slice(&http::read_body(reply, MAX_TOKEN_REPLY).await?);
        let TokenReply { token, access_token, expires_in } =
            reply.map_err(|_| Error::malformed("token"))?;
        let token = token.into_iter().chain(access_token).find(|token| !token.is_empty());
        let header =
            http::authorization("Bearer", &token.ok_or_else(|| Error::malformed("token"))?)?;
        let life = Duration::from_secs(expires_in.unwrap_or(60).clamp(10, 86_400));
        Ok(Grant { header: Some(header), renew: Instant::now() + life * 4 / 5, withheld_from })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_preferred_and_quoted_commas_are_kept() {
        let header = r#"Basic realm="r", bearer Realm="https://a.io/t?a,b",scope="x:y:pull,push""#;
        let wanted = Challenge::Bearer { realm: "https://a.io/t?a,b".into(), service: None };
        assert_eq!(Challenge::parse(header), Some(wanted));
        assert_eq!(Challenge::parse("Basic"), Some(Challenge::Basic));
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
