//! MinIO's exchange of an LDAP login for temporary credentials.

use serde::Deserialize;
use weir_cloud::AwsCredentials;

use super::{listing, parse_endpoint};
use crate::http::{self, Access};
use crate::{Error, Fetcher, Proxy, Secret, Tls, network};

#[derive(Clone, PartialEq, Eq)]
pub struct LdapLogin {
    pub endpoint: String,
    pub username: String,
    pub password: Secret,
    pub tls: Tls,
    pub proxy: Option<Proxy>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "AssumeRoleWithLDAPIdentityResult")]
    result: Granted,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Granted {
    credentials: AwsCredentials,
}

impl Fetcher {
    pub async fn ldap_credentials(&self, login: &LdapLogin) -> Result<AwsCredentials, Error> {
        let server = parse_endpoint(&login.endpoint)?;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", "AssumeRoleWithLDAPIdentity"), ("Version", "2011-06-15")])
            .extend_pairs([
                ("LDAPUsername", login.username.as_str()),
                ("LDAPPassword", login.password.expose()),
            ])
            .finish();
        let build = |client: &reqwest::Client, to| {
            let body =
                if network::same_server(&to, &server) { form.clone() } else { String::new() };
            client.post(to).header("content-type", "application/x-www-form-urlencoded").body(body)
        };
        let access = Access {
            server: server.clone(),
            authorization: None,
            tls: &login.tls,
            proxy: login.proxy.as_ref(),
        };
        let reply = self.clients.exchange(&access, server.clone(), build).await?;
        if !reply.status().is_success() {
            return Err(Error::Authentication(format!(
                "the STS endpoint refused the login ({})",
                reply.status()
            )));
        }
        let reply: Reply = listing::xml(&http::read_body(reply, 1 << 20).await?)
            .ok_or_else(|| Error::malformed("STS reply"))?;
        Ok(reply.result.credentials)
    }
}
