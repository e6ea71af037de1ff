//! AWS on loopback: moto, installed with pip into the user's cache.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{output, post};
use crate::programs::cache_directory;
use crate::{During, Error, Process, Scratch, free_port};

/// Of moto's extras for a server, STS, IAM, KMS and ECR need only these.
const PACKAGES: [&str; 3] = ["moto==5.2.7", "flask==3.1.3", "flask-cors==6.1.0"];

pub struct Moto {
    url: String,
    _process: Process,
    _scratch: Scratch,
}

impl Moto {
    pub fn start() -> Result<Self, Error> {
        let (scratch, port) = (Scratch::new()?, free_port()?.to_string());
        let mut command = Command::new(install()?);
        command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port]);
        let mut process =
            scratch.spawn("moto", command.env("AWS_EC2_METADATA_DISABLED", "true"))?;
        process.wait_for_port(&format!("127.0.0.1:{port}"))?;
        Ok(Self { url: format!("http://127.0.0.1:{port}"), _process: process, _scratch: scratch })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A call in the JSON protocol, in us-east-1.
    pub fn call(&self, service: &str, target: &str, input: &Value) -> Result<Value, Error> {
        let more = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", target)];
        let reply = self.post(service, &more, input.to_string())?;
        serde_json::from_str(&reply).map_err(io::Error::other).during("read moto's reply")
    }

    /// From now on signatures and rights are checked. Gives the keys of a user who may do anything.
    pub fn require_signatures(&self) -> Result<(String, String), Error> {
        let iam = |action: &str, more: &[(&str, &str)]| {
            let mut form = url::form_urlencoded::Serializer::new(String::new());
            form.extend_pairs([("Action", action), ("UserName", "tester")]).extend_pairs(more);
            self.post(
                "iam",
                &[("content-type", "application/x-www-form-urlencoded")],
                form.finish(),
            )
        };
        let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}"#;
        iam("CreateUser", &[])?;
        iam("PutUserPolicy", &[("PolicyName", "all"), ("PolicyDocument", policy)])?;
        let key = iam("CreateAccessKey", &[])?;
        let plain = [("content-type", "text/plain")];
        post(&format!("{}/moto-api/reset-auth", self.url), &plain, "0".into())?;
        let field = |tag| key.split(['<', '>']).skip_while(|part| *part != tag).nth(1);
        let [id, secret] =
            ["AccessKeyId", "SecretAccessKey"].map(|tag| field(tag).unwrap_or_default());
        Ok((id.to_owned(), secret.to_owned()))
    }

    /// moto tells the service by the scope of the signature.
    fn post(&self, service: &str, more: &[(&str, &str)], body: String) -> Result<String, Error> {
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=A/20260101/us-east-1/{service}/aws4_request");
        post(&self.url, &[&[("authorization", &*scope)], more].concat(), body)
    }
}

/// The Python of a virtual environment that has moto.
fn install() -> Result<PathBuf, Error> {
    let cache = cache_directory().during("find a cache directory")?;
    let home = cache.join(PACKAGES[0].replace("==", "-"));
    fs::create_dir_all(&home).during("make a directory for moto")?;
    let lock = File::create(home.join(".lock")).during("lock moto's directory")?;
    lock.lock().during("lock moto's directory")?;
    let (python, done) = (home.join("bin/python"), home.join(".installed"));
    if !done.is_file() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
        output(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(PACKAGES))?;
        fs::write(done, "").during("mark moto as installed")?;
    }
    Ok(python)
}
