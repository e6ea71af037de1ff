//! The clouds' sign-in flows, against stand-ins that answer as the vendors' documents say.
#![allow(clippy::unwrap_used)]

mod calls;
mod clusters;
mod flows;

use std::sync::Arc;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use weir_cloud::{Account, Cloud, Identity, Mint, Token};
use weir_sandbox::{Asked, Scratch, Scripted};

/// Every endpoint leads to the stand-in.
fn cloud(server: &Scripted, more: &[(&str, &str)]) -> Cloud {
    let (url, token) = (server.url(), format!("{}/token", server.url()));
    let endpoints = [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", url),
        ("AZURE_AUTHORITY_HOST", url),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", url),
        ("GCE_METADATA_HOST", url.trim_start_matches("http://")),
        ("CLOUDSDK_AUTH_TOKEN_HOST", &token),
        ("CLOUDSDK_API_ENDPOINT_OVERRIDES_STS", url),
        ("CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS", url),
        ("CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER", url),
    ];
    let variables = endpoints.iter().chain(more).map(|&(name, value)| (name.into(), value.into()));
    let authority = reqwest::Certificate::from_pem(server.authority().certificate().as_bytes());
    let proxy = reqwest::Proxy::https(server.proxy()).unwrap();
    let client = reqwest::Client::builder().proxy(proxy).tls_certs_only(authority);
    Cloud::new(variables).through(client.build().unwrap())
}

fn in_an_hour() -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(1)
}

/// Its tokens say whose they are, and for which audiences.
fn mint(name: &'static str) -> Mint {
    Arc::new(move |audiences| {
        let secret = format!("{name} for {}", audiences.join(",")).into();
        async move { Ok(Token { secret, expires: in_an_hour() }) }.boxed()
    })
}

fn controller() -> Identity {
    Identity::controller(mint("weir"))
}

fn account(name: &'static str, annotations: Value) -> Identity {
    let annotations = serde_json::from_value(annotations).unwrap();
    let account =
        Account { namespace: "shop".into(), name: name.into(), uid: "1".into(), annotations };
    Identity::of(account, mint(name))
}

fn file(scratch: &Scratch, name: &str, content: impl ToString) -> String {
    scratch.write(name, content.to_string()).unwrap().display().to_string()
}

fn grant(token: &str) -> (u16, Value) {
    (200, json!({"access_token": token, "expires_in": 3600, "token_type": "Bearer"}))
}

/// What the metadata services and token endpoints of the three clouds answer.
fn vendors(asked: &Asked) -> (u16, Value) {
    let aws = |id| json!({"AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": in_an_hour()});
    let has_session = asked.header("x-aws-ec2-metadata-token") == "session";
    let is_google = asked.header("metadata-flavor") == "Google";
    let body = match (&*asked.method, asked.path.trim_start_matches("/computeMetadata/v1")) {
        ("PUT", "/latest/api/token") => json!("session"),
        ("GET", "/latest/meta-data/iam/security-credentials/") if has_session => json!("node"),
        ("GET", "/latest/meta-data/iam/security-credentials/node") if has_session => aws("NODE"),
        ("GET", "/v1/credentials") if asked.header("authorization") == "projected" => aws("POD"),
        ("POST", "/") if asked.field("Action") == "AssumeRoleWithWebIdentity" => json!(format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
             <SessionToken>t</SessionToken><Expiration>{}</Expiration></Credentials>\
             </AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
            asked.field("WebIdentityToken"),
            in_an_hour(),
        )),
        ("GET", "/instance/service-accounts/default/token") if is_google => return grant("gce"),
        ("GET", "/project/project-id") if is_google => json!("acme"),
        ("GET", "/instance/attributes/cluster-location") if is_google => json!("europe-west1"),
        ("GET", "/instance/attributes/cluster-name") if is_google => json!("home"),
        ("POST", "/token") => return grant("of a key"),
        ("POST", "/v1/token") => {
            return grant(&format!("federated {}", asked.field("subject_token")));
        }
        ("POST", path) if path.ends_with(":generateAccessToken") => {
            json!({"accessToken": "impersonated", "expireTime": in_an_hour()})
        }
        ("GET", "/metadata/identity/oauth2/token") if asked.header("metadata") == "true" => {
            json!({"access_token": asked.field("resource"), "expires_in": "3599"})
        }
        ("POST", "/tenant/oauth2/v2.0/token") => return grant(&asked.field("scope")),
        _ => return (404, json!("not found")),
    };
    (200, body)
}
