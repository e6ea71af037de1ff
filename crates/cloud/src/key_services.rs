//! Asking AWS KMS, Google Cloud KMS and Azure Key Vault to decrypt a data key.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use url::Url;

use crate::aws::{STS_VERSION, parse_arn};
use crate::call::Call;
use crate::hosts::{https_host, is_below, names_in};
use crate::{AwsCredentials, Cloud, Error, Token};

const VAULT_DOMAINS: [&str; 6] = [
    "vault.azure.net",
    "vault.azure.cn",
    "vault.usgovcloudapi.net",
    "managedhsm.azure.net",
    "managedhsm.azure.cn",
    "managedhsm.usgovcloudapi.net",
];

/// A key of AWS KMS.
#[derive(Debug, Clone, Copy)]
pub struct AwsKey<'a> {
    pub arn: &'a str,
    /// A role to assume first.
    pub role: Option<&'a str>,
    pub context: &'a BTreeMap<String, String>,
}

/// A key in a vault whose address has been checked.
#[derive(Debug, Clone)]
pub struct AzureKey {
    url: Url,
    /// What a token must be for.
    pub scope: String,
}

impl AwsKey<'_> {
    pub fn region(&self) -> Result<&str, Error> {
        let parts = parse_arn(self.arn, "kms");
        Ok(parts.ok_or_else(|| Error::Invalid("it is not the ARN of a KMS key".into()))?.0)
    }
}

impl Cloud {
    /// `wrapped` is base64.
    pub async fn aws_decrypt(
        &self,
        mut credentials: AwsCredentials,
        key: AwsKey<'_>,
        wrapped: &str,
    ) -> Result<Vec<u8>, Error> {
        let region = key.region()?;
        if let Some(role) = key.role {
            let form = [
                ("Action", "AssumeRole"),
                STS_VERSION,
                ("RoleArn", role),
                ("RoleSessionName", "sops@weir"),
            ];
            let call = credentials.sign(self.sts(region)?.form(&form), region, "sts")?;
            let AwsCredentials { access_key_id, secret_access_key, .. } = &credentials;
            let name = ["aws role", access_key_id, secret_access_key.expose(), role, region];
            credentials = self.cached(&name, self.ask_sts(call)).await?;
        }
        let call = Call::post("AWS KMS", &self.aws_endpoint("KMS", "kms", region)?)?;
        let input =
            json!({"KeyId": key.arn, "CiphertextBlob": wrapped, "EncryptionContext": key.context});
        let signer = credentials.signer(region, "kms");
        let reply: Value = self.aws_json(signer, call, "TrentService.Decrypt", &input).await?;
        decode("AWS KMS", &BASE64_STANDARD, &reply["Plaintext"])
    }

    /// `wrapped` is base64.
    pub async fn gcp_decrypt(
        &self,
        token: &Token,
        key: &str,
        wrapped: &str,
    ) -> Result<Vec<u8>, Error> {
        const KMS: &str = "Google Cloud KMS";
        names_in(key, ["projects", "locations", "keyRings", "cryptoKeys"])
            .ok_or_else(|| Error::Invalid("it is not the resource name of a key".into()))?;
        let call = Call::post(KMS, &self.gcp_endpoint("cloudkms"))?
            .path(format!("v1/{key}:decrypt").split('/'))
            .bearer(&token.secret)?;
        let reply: Value = self.json(call.json(&json!({"ciphertext": wrapped}))).await?;
        decode(KMS, &BASE64_STANDARD, &reply["plaintext"])
    }

    /// Refuses a vault that is not in one of Azure's domains.
    pub async fn azure_key(
        &self,
        vault: &str,
        name: &str,
        version: &str,
    ) -> Result<AzureKey, Error> {
        let private = self.azure_environment().await?.vault_suffix;
        let private = private.as_deref().map(|suffix| suffix.trim_start_matches('.'));
        let url = Url::parse(vault).ok();
        let host = url.as_ref().and_then(https_host).unwrap_or_default();
        let domain = VAULT_DOMAINS.into_iter().chain(private).find(|d| is_below(host, &[d]));
        let domain =
            domain.ok_or_else(|| Error::Invalid("it is not in an Azure Key Vault".into()))?;
        let path = ["keys", name, version, "decrypt"].into_iter().filter(|part| !part.is_empty());
        let call = Call::post("Azure Key Vault", &format!("https://{host}"))?.path(path);
        Ok(AzureKey { url: call.url, scope: format!("https://{domain}/.default") })
    }

    /// `wrapped` is base64 for URLs.
    pub async fn azure_decrypt(
        &self,
        token: &Token,
        key: &AzureKey,
        wrapped: &str,
    ) -> Result<Vec<u8>, Error> {
        let call = Call::post("Azure Key Vault", key.url.as_str())?
            .query(&[("api-version", "7.4")])
            .bearer(&token.secret)?
            .json(&json!({"alg": "RSA-OAEP-256", "value": wrapped}));
        decode(call.service, &BASE64_URL_SAFE_NO_PAD, &self.json::<Value>(call).await?["value"])
    }
}

pub(crate) fn decode(service: &str, base64: &impl Engine, field: &Value) -> Result<Vec<u8>, Error> {
    field
        .as_str()
        .and_then(|text| base64.decode(text).ok())
        .ok_or_else(|| Error::malformed(service))
}
