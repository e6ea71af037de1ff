//! HashiCorp Vault and OpenBao: logging in with a ServiceAccount, and the transit engine.

use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::key_services::decode;
use crate::secret::from_now;
use crate::{Cloud, Error, Identity, Secret, Token, jwt};

const VAULT: &str = "Vault";
const ROLE: &str = "transit-engine.auth.fluxcd.io/role";
const LOGIN_PATH: &str = "transit-engine.auth.fluxcd.io/login-path";

#[derive(Deserialize)]
struct LoggedIn {
    auth: Lease,
}

#[derive(Deserialize)]
struct Lease {
    client_token: Secret,
    /// Seconds, or 0 for no end.
    lease_duration: i64,
}

impl Identity {
    /// Where its ServiceAccount says to log in, to whichever Vault a file names.
    pub fn vault_login_path(&self) -> Result<Option<&str>, Error> {
        let Some(account) = &self.account else { return Ok(None) };
        let path = account.annotation(LOGIN_PATH);
        if path.is_some() && (account.annotation(ROLE).is_none() || account.credential()?.is_none())
        {
            let rule = format!("{LOGIN_PATH} needs {ROLE} and credential.auth.fluxcd.io/provider");
            return Err(account.invalid(&rule));
        }
        Ok(path)
    }
}

impl Cloud {
    /// Logs in as the role that the identity's ServiceAccount names, or else as `NAMESPACE_NAME`.
    /// Call it only for an address that the controller's own settings list, or with
    /// [`Identity::vault_login_path`].
    pub async fn vault_login(
        &self,
        identity: &Identity,
        address: &str,
        login_path: &str,
    ) -> Result<Token, Error> {
        let make = async {
            let proof = identity.mint(address).await?.secret;
            let claims = jwt::claims(&proof).unwrap_or_default();
            let account = claims["sub"].as_str().unwrap_or_default();
            let role = account.trim_start_matches("system:serviceaccount:").replace(':', "_");
            let named = identity.account.as_ref().and_then(|account| account.annotation(ROLE));
            let role = named.unwrap_or(&role);
            let call = self.vault(address, login_path)?;
            let reply: LoggedIn =
                self.json(call.json(&json!({"role": role, "jwt": proof.expose()}))).await?;
            let seconds = Some(reply.auth.lease_duration).filter(|seconds| *seconds > 0);
            Ok(Token {
                secret: reply.auth.client_token,
                expires: from_now(seconds.unwrap_or(3600)),
            })
        };
        self.cached(&["vault", &identity.key(), address, login_path], make).await
    }

    /// The address may be a tenant's, so go [`Cloud::through`] a client that keeps away from
    /// metadata services.
    pub async fn vault_decrypt(
        &self,
        token: &Secret,
        address: &str,
        engine_path: &str,
        key_name: &str,
        wrapped: &str,
    ) -> Result<Vec<u8>, Error> {
        let call = self.vault(address, engine_path)?.path(["decrypt", key_name]);
        let call = call.header("x-vault-token", token.expose())?;
        let reply: Value = self.json(call.json(&json!({"ciphertext": wrapped}))).await?;
        decode(VAULT, &BASE64_STANDARD, &reply["data"]["plaintext"])
    }

    fn vault(&self, address: &str, path: &str) -> Result<Call, Error> {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        let call = Call::post(VAULT, address)?.at_tenants_choice().path(["v1"]).path(segments);
        match self.variable("VAULT_NAMESPACE") {
            Some(namespace) => call.header("x-vault-namespace", namespace),
            None => Ok(call),
        }
    }
}
