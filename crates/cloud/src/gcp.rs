//! Google Cloud: access tokens from workload identity, federation and JSON keys.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::call::Call;
use crate::environment::read_file;
use crate::secret::Grant;
use crate::{Account, Cloud, Error, Identity, Secret, Token, jwt};

const SCOPES: [&str; 2] = [
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/userinfo.email",
];
const TOKEN_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";
const STS: &str = "Google's STS";
const IAM: &str = "Google's IAM";

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CredentialsFile {
    ServiceAccount { client_email: String, private_key: Secret, private_key_id: Option<String> },
    AuthorizedUser { client_id: String, client_secret: Secret, refresh_token: Secret },
    ExternalAccount(Federation),
}

#[derive(Deserialize)]
struct Federation {
    audience: String,
    token_url: String,
    credential_source: TokenFile,
    service_account_impersonation_url: Option<String>,
}

#[derive(Deserialize)]
struct TokenFile {
    file: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Impersonated {
    access_token: Secret,
    expire_time: Timestamp,
}

fn parse_file(text: &Secret) -> Result<CredentialsFile, Error> {
    serde_json::from_str(text.expose().trim_start_matches('\u{feff}')).map_err(|_| {
        Error::Failed("the Google credentials are not the JSON key of a service account".into())
    })
}

impl Cloud {
    /// The identity's access token, good for every Google API.
    pub async fn gcp_token(&self, identity: &Identity) -> Result<Token, Error> {
        let make = async {
            match (&identity.account, self.variable("GOOGLE_APPLICATION_CREDENTIALS")) {
                (Some(account), _) => self.federate(identity, account).await,
                (None, Some(path)) => self.redeem(parse_file(&read_file(path).await?)?).await,
                (None, None) => {
                    let call = self.gce_metadata("instance/service-accounts/default/token")?;
                    self.json::<Grant>(call).await.map(Token::from)
                }
            }
        };
        self.cached(&["gcp", &identity.key()], make).await
    }

    /// An access token for a tenant's JSON key. No address or file that it names is used.
    pub async fn gcp_token_from_key(&self, key: &Secret) -> Result<Token, Error> {
        match parse_file(key)? {
            CredentialsFile::ExternalAccount(_) => Err(Error::Failed(
                "a Secret may not hold external_account credentials; use serviceAccountName".into(),
            )),
            file => self.cached(&["gcp key", key.expose()], self.redeem(file)).await,
        }
    }

    /// The root of an API, such as `storage`, with no version. It is overridden as for gcloud.
    pub fn gcp_endpoint(&self, api: &str) -> String {
        let name = format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", api.to_uppercase());
        self.variable(&name).map_or_else(|| format!("https://{api}.googleapis.com/"), str::to_owned)
    }

    fn gce_metadata(&self, path: &str) -> Result<Call, Error> {
        let host = self.variable("GCE_METADATA_HOST").unwrap_or("169.254.169.254");
        let url = format!("http://{host}/computeMetadata/v1/{path}");
        Call::get("Google's metadata server", &url)?.on_node().header("metadata-flavor", "Google")
    }

    async fn redeem(&self, file: CredentialsFile) -> Result<Token, Error> {
        let endpoint = self.variable("CLOUDSDK_AUTH_TOKEN_HOST").unwrap_or(TOKEN_ENDPOINT);
        let call = Call::post("Google's token service", endpoint)?;
        let call = match file {
            CredentialsFile::ServiceAccount { client_email, private_key, private_key_id } => {
                let now = Timestamp::now().as_second() - 10;
                let claims = json!({
                    "iss": client_email, "scope": SCOPES.join(" "), "aud": TOKEN_ENDPOINT,
                    "iat": now, "exp": now + 3600,
                });
                let header = private_key_id.map_or(json!({}), |id| json!({"kid": id}));
                let assertion = jwt::sign("private_key", &private_key, header, &claims)?;
                call.form(&[
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", assertion.expose()),
                ])
            }
            CredentialsFile::AuthorizedUser { client_id, client_secret, refresh_token } => call
                .form(&[
                    ("grant_type", "refresh_token"),
                    ("client_id", &client_id),
                    ("client_secret", client_secret.expose()),
                    ("refresh_token", refresh_token.expose()),
                ]),
            CredentialsFile::ExternalAccount(file) => {
                let subject = read_file(&file.credential_source.file).await?;
                let then = file.service_account_impersonation_url.map(|url| Call::post(IAM, &url));
                let sts = Call::post(STS, &file.token_url)?;
                return self.trade(sts, &file.audience, &subject, then.transpose()?).await;
            }
        };
        self.json::<Grant>(call).await.map(Token::from)
    }

    async fn federate(&self, identity: &Identity, account: &Account) -> Result<Token, Error> {
        const PROVIDER: &str = "gcp.auth.fluxcd.io/workload-identity-provider";
        let credential = account.credential()?.unwrap_or_default();
        let suits_gke =
            credential.issuer == crate::Issuer::Kubernetes && credential.audiences.is_empty();
        let (pool, audience) = match account.annotation(PROVIDER) {
            Some(provider) => {
                let audience = format!("//iam.googleapis.com/{provider}");
                (audience.clone(), audience)
            }
            None if suits_gke => self.own_gke_pool().await?,
            None => {
                return Err(account.invalid(&format!("SPIFFE and other audiences need {PROVIDER}")));
            }
        };
        let then = account.annotation("iam.gke.io/gcp-service-account").map(|email| {
            let action = format!("{email}:generateAccessToken");
            let path = ["v1", "projects", "-", "serviceAccounts", &action];
            Ok(Call::post(IAM, &self.gcp_endpoint("iamcredentials"))?.path(path))
        });
        let sts = Call::post(STS, &self.gcp_endpoint("sts"))?.path(["v1", "token"]);
        self.trade(sts, &audience, &identity.mint(&pool).await?.secret, then.transpose()?).await
    }

    /// The workload identity pool of the GKE cluster that Weir runs in, and STS's name for it.
    async fn own_gke_pool(&self) -> Result<(String, String), Error> {
        let project = self.text(self.gce_metadata("project/project-id")?).await?;
        let location =
            self.text(self.gce_metadata("instance/attributes/cluster-location")?).await?;
        let name = self.text(self.gce_metadata("instance/attributes/cluster-name")?).await?;
        let pool = format!("{project}.svc.id.goog");
        let cluster = format!("projects/{project}/locations/{location}/clusters/{name}");
        let audience =
            format!("identitynamespace:{pool}:https://container.googleapis.com/v1/{cluster}");
        Ok((pool, audience))
    }

    /// Trades a Kubernetes token for Google's, and that for a service account's if one is named.
    async fn trade(
        &self,
        sts: Call,
        audience: &str,
        subject: &Secret,
        impersonation: Option<Call>,
    ) -> Result<Token, Error> {
        let scope = if impersonation.is_some() { SCOPES[0].to_owned() } else { SCOPES.join(" ") };
        let sts = sts.form(&[
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("audience", audience),
            ("scope", &scope),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token_type", JWT),
            ("subject_token", subject.expose()),
        ]);
        let federated = Token::from(self.json::<Grant>(sts).await?);
        let Some(call) = impersonation else { return Ok(federated) };
        let call = call.bearer(&federated.secret)?.json(&json!({"scope": SCOPES}));
        let Impersonated { access_token, expire_time } = self.json(call).await?;
        Ok(Token { secret: access_token, expires: expire_time })
    }
}
