//! Having a key service unwrap a data key.

use weir_cloud::{AwsKey, Cloud, Identity, Secret};
use weir_fetch::Tls;
use weir_reconcile::{ConfigKind, Halt};
use weir_sops::{MasterKey, WrappedKey};

use super::credentials::{self, Azure, Credentials};
use super::{FAILED, Keys};

impl Keys {
    pub(super) async fn unwrap_with(
        &self,
        credentials: &Credentials,
        WrappedKey { master, wrapped }: &WrappedKey,
    ) -> Result<Vec<u8>, Halt> {
        let cloud = &self.runtime.cloud;
        let unwrapped = match master {
            MasterKey::Aws { arn, role, context } => {
                let key = AwsKey { arn, role: role.as_deref(), context };
                let credentials = match credentials {
                    Credentials::Identity(who) => cloud.aws_credentials(who, key.region()?).await?,
                    Credentials::Given(text) => credentials::aws(text)?,
                };
                cloud.aws_decrypt(credentials, key, wrapped).await
            }
            MasterKey::Gcp { resource_id } => {
                let token = match credentials {
                    Credentials::Identity(who) => cloud.gcp_token(who).await?,
                    Credentials::Given(key) => cloud.gcp_token_from_key(key).await?,
                };
                cloud.gcp_decrypt(&token, resource_id, wrapped).await
            }
            MasterKey::Azure { vault_url, name, version } => {
                let key = cloud.azure_key(vault_url, name, version).await?;
                let token = azure_token(cloud, credentials, &key.scope).await?;
                cloud.azure_decrypt(&token, &key, wrapped).await
            }
            MasterKey::Vault { address, engine_path, key_name } => {
                let cloud = self.route_to_vault(address).await?;
                let token = match credentials {
                    Credentials::Identity(who) => self.vault_token(&cloud, who, address).await?,
                    Credentials::Given(token) => token.clone(),
                };
                cloud.vault_decrypt(&token, address, engine_path, key_name, wrapped).await
            }
            MasterKey::Age { .. } | MasterKey::Pgp { .. } => {
                return Err(Halt::retry(FAILED, "no service holds it"));
            }
        };
        Ok(unwrapped?)
    }

    async fn route_to_vault(&self, address: &str) -> Result<Cloud, Halt> {
        let cloud = &self.runtime.cloud;
        let ca = match cloud.variable("VAULT_CACERT") {
            Some(path) => Some(tokio::fs::read_to_string(path).await.map_err(|error| {
                Halt::retry(FAILED, format!("cannot read VAULT_CACERT: {error}"))
            })?),
            None => None,
        };
        let client = self.fetcher.client_for(address, &Tls { ca, ..Tls::default() }, None);
        Ok(cloud.through(client.map_err(|error| Halt::retry(FAILED, error))?))
    }

    /// An encrypted file names its own Vault, so the controller's settings must name it too,
    /// unless the tenant's own account says how to log in.
    async fn vault_token(
        &self,
        cloud: &Cloud,
        identity: &Identity,
        address: &str,
    ) -> Result<Secret, Halt> {
        if let Some(path) = identity.vault_login_path()? {
            return Ok(cloud.vault_login(identity, address, path).await?.secret);
        }
        let is_it = |listed: &str| listed.trim_end_matches('/') == address.trim_end_matches('/');
        if let Some(name) = &self.vault_config_map {
            let (client, namespace) = (&self.runtime.client, &self.runtime.settings.namespace);
            let entries = ConfigKind::ConfigMap.read(client, namespace, name).await?;
            let text = entries.and_then(|mut entries| entries.remove("config.yaml"));
            let config = text.and_then(|text| weir_yaml::parse_documents(&text).ok()?.pop());
            let config = config.ok_or_else(|| {
                let what = format!("ConfigMap/{namespace}/{name} with a valid config.yaml");
                Halt::retry(FAILED, format!("--sops-vault-configmap: there is no {what}"))
            })?;
            let mut instances = config["instances"].as_array().into_iter().flatten();
            let instance = instances.find(|listed| listed["address"].as_str().is_some_and(is_it));
            if let Some(path) = instance.and_then(|instance| instance["loginPath"].as_str()) {
                return Ok(cloud.vault_login(identity, address, path).await?.secret);
            }
        }
        match cloud.variable("VAULT_TOKEN").zip(cloud.variable("VAULT_ADDR")) {
            Some((token, own)) if is_it(own) && identity.is_controller() => Ok(token.into()),
            _ => Err(Halt::retry(
                FAILED,
                "there is no sops.vault-token, and neither --sops-vault-configmap nor \
                 VAULT_ADDR with VAULT_TOKEN names this address",
            )),
        }
    }
}

async fn azure_token(
    cloud: &Cloud,
    credentials: &Credentials,
    scope: &str,
) -> Result<weir_cloud::Token, Halt> {
    let token = match credentials {
        Credentials::Identity(who) => cloud.azure_token(who, scope).await,
        Credentials::Given(text) => match credentials::azure(text)? {
            Azure::Application(own) => cloud.azure_application_token(&own, scope).await,
            Azure::Managed { client_id } => {
                cloud.azure_managed_token(Some(&client_id), scope).await
            }
        },
    };
    Ok(token?)
}
