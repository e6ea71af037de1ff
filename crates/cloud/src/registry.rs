//! Logins for ECR, ACR and Google's registries.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::hosts::{is_below, is_label};
use crate::secret::from_now;
use crate::{Cloud, Error, Identity, Login, Provider, Secret, aws, jwt};

const ECR: &str = "Amazon ECR";
const PUBLIC_ECR: [&str; 2] = ["public.ecr.aws", "ecr-public.aws.com"];

#[derive(Deserialize)]
struct Exchanged {
    refresh_token: Secret,
}

impl Cloud {
    /// The identity's own token, for a registry that trusts its issuer.
    pub async fn registry_token(
        &self,
        identity: &Identity,
        host: &str,
    ) -> Result<crate::Token, Error> {
        self.cached(&["registry", &identity.key(), host], identity.mint(host)).await
    }

    /// A login for the registry at `host`, which must be one of the provider's.
    pub async fn registry_login(
        &self,
        provider: Provider,
        identity: &Identity,
        host: &str,
    ) -> Result<Login, Error> {
        let host = &host.to_ascii_lowercase();
        let foreign = |whose| Error::Invalid(format!("{host} is not a registry of {whose}"));
        match provider {
            Provider::Aws => {
                let is_public = PUBLIC_ECR.contains(&host.as_str());
                let region = if is_public { Some("us-east-1") } else { ecr_region(host) };
                let region = region.ok_or_else(|| foreign(ECR))?;
                let key = ["ecr", &identity.key(), if is_public { "public" } else { region }];
                self.cached(&key, self.ecr_login(identity, region, is_public)).await
            }
            Provider::Azure => {
                let private = self.azure_environment().await?.registry_suffix;
                let mut domains = vec!["azurecr.io", "azurecr.cn", "azurecr.us"];
                domains.extend(private.as_deref().map(|suffix| suffix.trim_start_matches('.')));
                if !is_below(host, &domains) {
                    return Err(foreign("Azure"));
                }
                self.cached(&["acr", &identity.key(), host], self.acr_login(identity, host)).await
            }
            Provider::Gcp if is_googles(host) => {
                let token = self.gcp_token(identity).await?;
                let username = "oauth2accesstoken".to_owned();
                Ok(Login { username, password: token.secret, expires: token.expires })
            }
            Provider::Gcp => Err(foreign("Google Cloud")),
        }
    }

    async fn ecr_login(
        &self,
        identity: &Identity,
        region: &str,
        is_public: bool,
    ) -> Result<Login, Error> {
        let (id, service, api) = match is_public {
            true => ("ECR_PUBLIC", "ecr-public", "SpencerFrontendService"),
            false => ("ECR", "ecr", "AmazonEC2ContainerRegistry_V20150921"),
        };
        let credentials = self.aws_credentials(identity, region).await?;
        let call = Call::post(ECR, &self.aws_endpoint(id, &format!("api.{service}"), region)?)?;
        let (signer, target) =
            (credentials.signer(region, service), format!("{api}.GetAuthorizationToken"));
        let reply: Value = self.aws_json(signer, call, &target, &json!({})).await?;
        let data = &reply["authorizationData"];
        ecr_login_in(if is_public { data } else { &data[0] }).ok_or_else(|| Error::malformed(ECR))
    }

    async fn acr_login(&self, identity: &Identity, host: &str) -> Result<Login, Error> {
        // Unlike the Resource Manager's, a token for this audience opens nothing but registries.
        let scope = match self.azure_environment().await? {
            private if private.registry_suffix.is_some() => private.token_audience + "/.default",
            _ => "https://containerregistry.azure.net/.default".to_owned(),
        };
        let token = self.azure_token(identity, &scope).await?;
        let call =
            Call::post("Azure Container Registry", &format!("https://{host}/oauth2/exchange"));
        let call = call?.form(&[
            ("grant_type", "access_token"),
            ("service", host),
            ("access_token", token.secret.expose()),
        ]);
        let password = self.json::<Exchanged>(call).await?.refresh_token;
        Ok(Login {
            username: "00000000-0000-0000-0000-000000000000".to_owned(),
            expires: jwt::expiry(&password).unwrap_or_else(|| from_now(600)),
            password,
        })
    }
}

fn ecr_login_in(data: &Value) -> Option<Login> {
    let pair = BASE64_STANDARD.decode(data["authorizationToken"].as_str()?).ok()?;
    let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    let expires = Timestamp::from_second(data["expiresAt"].as_f64()? as i64).ok()?;
    Some(Login { username: username.to_owned(), password: password.into(), expires })
}

/// The region in `ACCOUNT.dkr.ecr.REGION.DOMAIN`, or in its FIPS and dual-stack forms.
fn ecr_region(host: &str) -> Option<&str> {
    let (account, rest) = host.split_once('.')?;
    let forms = ["dkr.ecr.", "dkr.ecr-fips.", "dkr-ecr.", "dkr-ecr-fips."];
    let (region, domain) =
        forms.iter().find_map(|form| rest.strip_prefix(form))?.split_once('.')?;
    let domains = [aws::domain(region).ok()?, "on.aws", "on.amazonwebservices.com.cn"];
    (account.parse::<u64>().is_ok() && domains.contains(&domain)).then_some(region)
}

fn is_googles(host: &str) -> bool {
    matches!(host, "gcr.io" | "docker.s3nsregistry.fr")
        || is_below(host, &["gcr.io"])
        || host.strip_suffix("-docker.pkg.dev").is_some_and(is_label)
}
