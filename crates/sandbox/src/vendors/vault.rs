//! The real Vault in its development mode, with a transit engine at `transit`.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::post;
use crate::{Error, Process, Program, Scratch, free_port};

pub struct Vault {
    url: String,
    process: Process,
    _scratch: Scratch,
}

impl Vault {
    pub const TOKEN: &str = "root-of-the-test";

    pub fn start() -> Result<Self, Error> {
        let (scratch, address) = (Scratch::new()?, format!("127.0.0.1:{}", free_port()?));
        // Otherwise it also takes the next port, which may not be free.
        let config = scratch.write("vault.hcl", "disable_clustering = true")?;
        let mut command = Command::new(Program::Vault.locate()?);
        command.args(["server", "-dev", "-dev-no-store-token", "-dev-listen-address", &address]);
        command.args(["-dev-root-token-id", Self::TOKEN, "-config"]).arg(config);
        let process = scratch.spawn("vault", command.env("AWS_EC2_METADATA_DISABLED", "true"))?;
        let mut vault = Self { url: format!("http://{address}"), process, _scratch: scratch };
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = vault.write("sys/mounts/transit", &json!({"type": "transit"})) {
            vault.process.check_running()?;
            if Instant::now() > deadline {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(vault)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn write(&self, path: &str, data: &Value) -> Result<(), Error> {
        let headers = [("x-vault-token", Self::TOKEN)];
        post(&format!("{}/v1/{path}", self.url), &headers, data.to_string()).map(drop)
    }
}
