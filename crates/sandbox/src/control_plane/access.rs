//! Who may use the control plane: its certificates, tokens and kubeconfig files.

use std::fmt::Write;
use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Certificate, Method};
use serde_json::{Value, json};

use crate::{Authority, During, Error, Scratch, background};

/// A user of the control plane. All are administrators; the audit log tells them apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum User {
    Admin,
    Weir,
    Flux,
    /// The controller manager and the stand-ins, whose requests are not audited.
    System,
}

impl User {
    const ALL: [Self; 4] = [Self::Admin, Self::Weir, Self::Flux, Self::System];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Weir => "weir",
            Self::Flux => "flux",
            Self::System => "sandbox",
        }
    }

    pub(super) fn kubeconfig_file(self) -> String {
        format!("{}.kubeconfig", self.name())
    }
}

/// A request by its raw path, which reaches any subresource. A patch is a merge patch.
pub(super) struct Request {
    pub method: Method,
    pub path: String,
    pub body: Value,
}

/// Makes the sandbox's own requests.
#[derive(Clone)]
pub(super) struct Setup {
    client: reqwest::Client,
    pub url: String,
    token: String,
}

/// Writes the files that the API server and its users need.
pub(super) fn prepare(scratch: &Scratch, port: u16) -> Result<Setup, Error> {
    let authority = Authority::new()?;
    let serving = authority.issue()?;
    scratch.write("ca.crt", authority.certificate())?;
    scratch.write("serving.crt", serving.certificate)?;
    scratch.write("serving.key", serving.key)?;
    let accounts = rcgen::KeyPair::generate()?;
    scratch.write("accounts.key", accounts.serialize_pem())?;
    scratch.write("accounts.pub", accounts.public_key_pem())?;

    let url = format!("https://127.0.0.1:{port}");
    let mut secret = [0; 24];
    getrandom::fill(&mut secret)
        .map_err(|e| io::Error::other(e.to_string()))
        .during("make a token")?;
    let token = |user: User| format!("{}-{}", user.name(), hex::encode(secret));
    let mut tokens = String::new();
    for user in User::ALL {
        let _ =
            writeln!(tokens, "{},{name},{name},system:masters", token(user), name = user.name());
        scratch.write(&user.kubeconfig_file(), kubeconfig(&url, &authority, user, &token(user)))?;
    }
    scratch.write("tokens.csv", tokens)?;

    let client = Certificate::from_pem(authority.certificate().as_bytes()).and_then(|root| {
        let builder = reqwest::Client::builder().tls_certs_only([root]).no_proxy();
        builder.timeout(Duration::from_secs(30)).build()
    });
    let client = client.map_err(io::Error::other).during("make an HTTP client")?;
    Ok(Setup { client, url, token: token(User::System) })
}

fn kubeconfig(url: &str, authority: &Authority, user: User, token: &str) -> String {
    let (cluster, user) = ("weir-sandbox", user.name());
    let root = BASE64_STANDARD.encode(authority.certificate());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {"server": url, "certificate-authority-data": root}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": user}}],
        "current-context": cluster,
    });
    format!("{config:#}\n")
}

impl Setup {
    pub fn get(&self, path: &str) -> Result<Value, Error> {
        self.wait_for(Request { method: Method::GET, path: path.to_owned(), body: Value::Null })
    }

    pub fn create(&self, collection: &str, object: Value) -> Result<Value, Error> {
        self.wait_for(Request { method: Method::POST, path: collection.to_owned(), body: object })
    }

    fn wait_for(&self, request: Request) -> Result<Value, Error> {
        let setup = self.clone();
        background::wait(async move { setup.send(&request).await })
    }

    /// Gives the reply, or null if that is not JSON.
    pub async fn send(&self, Request { method, path, body }: &Request) -> Result<Value, Error> {
        let failure =
            |status, cause| Error::Api { request: format!("{method} {path}"), status, cause };
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let mut request = self.client.request(method.clone(), format!("{}{path}", self.url));
        if !body.is_null() {
            request = request.header("content-type", format!("application/{format}"));
            request = request.body(body.to_string());
        }
        let reply = request.bearer_auth(&self.token).send().await;
        let reply = reply.map_err(|error| failure(None, error.to_string()))?;
        let status = reply.status();
        let text = reply.text().await.map_err(|error| failure(None, error.to_string()))?;
        if !status.is_success() {
            return Err(failure(Some(status.as_u16()), text));
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}
