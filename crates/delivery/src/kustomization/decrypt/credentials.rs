//! Whom a key service is called as: with what the Secret holds for it, else a cloud identity.

use serde_json::Value;
use weir_api::kustomization::KustomizationSpec;
use weir_cloud::{
    AwsCredentials, AzureApplication, AzureCertificate, AzureProof, Identity, Secret,
};
use weir_reconcile::{Halt, Purpose};
use weir_sops::MasterKey;

use super::{FAILED, Keyring, Keys};

pub(super) enum Credentials {
    Identity(Identity),
    /// An entry of the Secret, in the form that its service takes.
    Given(Secret),
}

impl Credentials {
    pub fn digest(&self) -> blake3::Hash {
        blake3::hash(
            match self {
                Self::Identity(identity) => format!("identity {}", identity.key()),
                Self::Given(text) => format!("given {}", text.expose()),
            }
            .as_bytes(),
        )
    }
}

impl Keys {
    pub(super) async fn credentials(
        &self,
        ring: &Keyring,
        master: &MasterKey,
    ) -> Result<Credentials, Halt> {
        let entry = match master {
            MasterKey::Aws { .. } => "sops.aws-kms",
            MasterKey::Gcp { .. } => "sops.gcp-kms",
            MasterKey::Azure { .. } => "sops.azure-kv",
            _ => "sops.vault-token",
        };
        let account = ring.account.as_deref();
        let Some(text) = ring.entries.get(entry).filter(|text| !text.trim().is_empty()) else {
            let owner = weir_reconcile::reference::<KustomizationSpec>(&ring.owner, &ring.uid);
            let identity = self.runtime.identity(owner, account, Purpose::Decryption).await;
            return identity.map(Credentials::Identity);
        };
        let given = Secret::new(text);
        // A managed identity is the node's, so it is no more open to tenants than the controller's.
        if matches!(master, MasterKey::Azure { .. })
            && matches!(azure(&given)?, Azure::Managed { .. })
            && self.runtime.settings.identities.account(None, Purpose::Decryption)?.is_some()
        {
            return Err(Halt::retry(
                FAILED,
                "sops.azure-kv names a managed identity, which --default-decryption-service-account forbids",
            ));
        }
        Ok(Credentials::Given(given))
    }
}

/// A YAML or JSON document of settings.
struct Fields(Value);

impl Fields {
    fn parse(text: &Secret) -> Self {
        let documents = weir_yaml::parse_documents(text.expose().trim_start_matches('\u{feff}'));
        Self(documents.ok().and_then(|mut all| all.pop()).unwrap_or_default())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0[name].as_str().filter(|text| !text.is_empty())
    }
}

pub(super) fn aws(text: &Secret) -> Result<AwsCredentials, Halt> {
    let fields = Fields::parse(text);
    let (id, secret) = (fields.get("aws_access_key_id").zip(fields.get("aws_secret_access_key")))
        .ok_or_else(|| {
        Halt::retry(FAILED, "sops.aws-kms needs aws_access_key_id and aws_secret_access_key")
    })?;
    Ok(AwsCredentials::fixed(id, secret, fields.get("aws_session_token")))
}

pub(super) enum Azure {
    Application(AzureApplication),
    Managed { client_id: String },
}

/// Also reads what `az ad sp create-for-rbac` prints.
pub(super) fn azure(text: &Secret) -> Result<Azure, Halt> {
    let fields = Fields::parse(text);
    let either = |name, other| fields.get(name).or(fields.get(other));
    let secret =
        either("clientSecret", "password").map(|text| AzureProof::ClientSecret(text.into()));
    let certificate = fields.get("clientCertificate").map(|text| {
        AzureProof::Certificate(AzureCertificate {
            text: text.into(),
            password: fields.get("clientCertificatePassword").unwrap_or_default().into(),
            send_chain: fields.0["clientCertificateSendChain"] == true,
        })
    });
    match (either("tenantId", "tenant"), either("clientId", "appId"), secret.or(certificate)) {
        (Some(tenant), Some(client), Some(proof)) => Ok(Azure::Application(AzureApplication {
            tenant_id: tenant.to_owned(),
            client_id: client.to_owned(),
            proof,
            authority_host: fields.get("authorityHost").map(str::to_owned),
        })),
        (_, Some(client), None) => Ok(Azure::Managed { client_id: client.to_owned() }),
        _ => Err(Halt::retry(
            FAILED,
            "sops.azure-kv needs clientId, alone or with tenantId and clientSecret or clientCertificate",
        )),
    }
}
