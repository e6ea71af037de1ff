//! From a Bucket and its Secrets to an endpoint and credentials.

use jiff::{SignedDuration, Timestamp};
use weir_api::bucket::{BucketSpec, Sts, StsProvider};
use weir_api::source::Provider;
use weir_cloud::{
    AwsCredentials, AzureApplication, AzureCertificate, AzureProof, Cloud, Identity, Token,
};
use weir_fetch::bucket::{Auth, Bucket, LdapLogin, Service, parse_endpoint};
use weir_fetch::{Fetcher, Secret, Tls, within};
use weir_reconcile::{Halt, Purpose};

use super::{Pass, failure};
use crate::keys::{self, Keys};

const AZURE_SCOPE: &str = "https://storage.azure.com/.default";
const RENEW_EARLY: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(super) struct Memory {
    /// As the service told it.
    region: Option<String>,
    ldap: Option<(LdapLogin, AwsCredentials)>,
}

pub(super) async fn bucket(
    fetcher: &Fetcher,
    pass: &mut Pass,
    memory: &mut Memory,
) -> Result<Bucket, Halt> {
    let object = pass.object.clone();
    let spec = &object.spec;
    let (tls, proxy) = (
        tls(pass, "spec.certSecretRef", &spec.cert_secret_ref).await?,
        keys::proxy(pass, &spec.proxy_secret_ref).await?,
    );
    let cloud = keys::cloud(fetcher, pass, proxy.as_ref())?;
    let (service, endpoint) = match spec.provider {
        Provider::Generic | Provider::Aws => (
            Service::S3,
            format!("{}://{}", if spec.insecure { "http" } else { "https" }, spec.endpoint),
        ),
        Provider::Gcp => (Service::Google, cloud.gcp_endpoint("storage")),
        Provider::Azure => (Service::Azure, spec.endpoint.clone()),
    };
    if service == Service::S3 && spec.endpoint.contains("://") {
        return Err(Halt::stalled(
            "URLInvalid",
            "spec.endpoint is a host and a port, with no scheme; set insecure for plain HTTP",
        ));
    }
    let endpoint = parse_endpoint(&endpoint).map_err(failure)?;
    let mut bucket = Bucket {
        service,
        endpoint,
        name: Some(spec.bucket_name.clone()),
        auth: Auth::None,
        tls,
        proxy,
    };
    let secret = Keys::read(pass, "spec.secretRef", &spec.secret_ref).await?;
    bucket.auth = match (service, &secret) {
        (Service::S3, _) => s3(fetcher, pass, &cloud, &mut bucket, secret.as_ref(), memory).await?,
        (Service::Google, Some(secret)) => {
            bearer(cloud.gcp_token_from_key(&secret.need("serviceaccount")?.into()).await?)
        }
        (Service::Google, None) => bearer(cloud.gcp_token(&identity(pass, &bucket).await?).await?),
        (Service::Azure, Some(secret)) => azure(pass, &cloud, &bucket, secret).await?,
        (Service::Azure, None) => azure_identity(pass, &cloud, &bucket).await?,
    };
    Ok(bucket)
}

async fn tls(
    pass: &mut Pass,
    field: &str,
    reference: &Option<weir_api::LocalReference>,
) -> Result<Tls, Halt> {
    Keys::read(pass, field, reference)
        .await?
        .map_or(Ok(Tls::default()), |secret| secret.certificates())
}

fn bearer(token: Token) -> Auth {
    Auth::Bearer(token.secret)
}

/// With a proxy and an authority of its own choice, a tenant could read the identity's token.
async fn identity(pass: &mut Pass, bucket: &Bucket) -> Result<Identity, Halt> {
    if bucket.tls.ca.is_some() {
        return Err(Halt::stalled(
            "InvalidProviderConfiguration",
            "a CA in spec.certSecretRef cannot be used with a cloud identity",
        ));
    }
    let account = pass.object.spec.service_account_name.clone();
    pass.identity(account.as_deref(), Purpose::Source).await
}

/// Also turns the bucket to its region's endpoint.
async fn s3(
    fetcher: &Fetcher,
    pass: &mut Pass,
    cloud: &Cloud,
    bucket: &mut Bucket,
    secret: Option<&Keys<'_>>,
    memory: &mut Memory,
) -> Result<Auth, Halt> {
    let object = pass.object.clone();
    let spec: &BucketSpec = &object.spec;
    if spec.provider == Provider::Aws && secret.is_none() {
        cloud.check_s3_endpoint(&bucket.endpoint)?;
    }
    let region =
        match spec.region.clone().filter(|region| !region.is_empty()).or(memory.region.clone()) {
            Some(region) => region,
            None => {
                let told =
                    within(spec.timeout(), fetcher.bucket_region(bucket)).await.map_err(failure)?;
                memory.region.insert(told.unwrap_or_else(|| "us-east-1".into())).clone()
            }
        };
    if let Some((regional, names_bucket)) =
        weir_cloud::regional_s3(&bucket.endpoint, &spec.bucket_name, &region)?
    {
        bucket.endpoint = parse_endpoint(&regional).map_err(failure)?;
        bucket.name.take_if(|_| names_bucket);
    }
    let credentials = match (secret, &spec.sts) {
        (Some(secret), _) => {
            AwsCredentials::fixed(secret.need("accesskey")?, secret.need("secretkey")?, None)
        }
        (None, Some(sts)) if sts.provider == StsProvider::Ldap => {
            ldap(fetcher, pass, sts, bucket, memory).await?
        }
        (None, Some(sts)) => {
            let cloud = cloud.with_sts(&parse_endpoint(&sts.endpoint).map_err(failure)?)?;
            cloud.aws_credentials(&identity(pass, bucket).await?, &region).await?
        }
        (None, None) if spec.provider == Provider::Aws => {
            cloud.aws_credentials(&identity(pass, bucket).await?, &region).await?
        }
        (None, None) => return Ok(Auth::None),
    };
    Ok(Auth::Aws { credentials, region })
}

async fn ldap(
    fetcher: &Fetcher,
    pass: &mut Pass,
    sts: &Sts,
    bucket: &Bucket,
    memory: &mut Memory,
) -> Result<AwsCredentials, Halt> {
    let secret = Keys::read(pass, "spec.sts.secretRef", &sts.secret_ref).await?;
    let secret = secret.ok_or_else(|| {
        Halt::stalled("InvalidSTSConfiguration", "the STS provider ldap needs spec.sts.secretRef")
    })?;
    let login = LdapLogin {
        endpoint: sts.endpoint.clone(),
        username: secret.need("username")?.to_owned(),
        password: Secret::new(secret.need("password")?),
        tls: tls(pass, "spec.sts.certSecretRef", &sts.cert_secret_ref).await?,
        proxy: bucket.proxy.clone(),
    };
    let known = memory.ldap.take().filter(|(used, given)| {
        *used == login && Timestamp::now().duration_until(given.expires) > RENEW_EARLY
    });
    let credentials = match known {
        Some((_, credentials)) => credentials,
        None => within(pass.object.spec.timeout(), fetcher.ldap_credentials(&login))
            .await
            .map_err(failure)?,
    };
    Ok(memory.ldap.insert((login, credentials)).1.clone())
}

async fn azure(
    pass: &mut Pass,
    cloud: &Cloud,
    bucket: &Bucket,
    secret: &Keys<'_>,
) -> Result<Auth, Halt> {
    let certificate = secret.bytes(pass, "clientCertificate").await?.map(|file| {
        AzureProof::Certificate(AzureCertificate {
            text: AzureCertificate::text_of(file),
            password: secret.get("clientCertificatePassword").unwrap_or_default().into(),
            send_chain: matches!(secret.get("clientCertificateSendChain"), Some("1" | "true")),
        })
    });
    if let Some(proof) =
        secret.get("clientSecret").map(|text| AzureProof::ClientSecret(text.into())).or(certificate)
    {
        let [tenant_id, client_id] =
            [secret.need("tenantId")?, secret.need("clientId")?].map(|id| id.trim().to_owned());
        let application = AzureApplication {
            tenant_id,
            client_id,
            proof,
            authority_host: secret.get("authorityHost").map(str::to_owned),
        };
        return Ok(bearer(cloud.azure_application_token(&application, AZURE_SCOPE).await?));
    }
    if let Some(client) = secret.get("clientId") {
        cloud.check_blob_endpoint(&bucket.endpoint)?;
        if !identity(pass, bucket).await?.is_controller() {
            return Err(Halt::stalled(
                "InvalidProviderConfiguration",
                "a node's managed identity is not for tenants with a default account",
            ));
        }
        return Ok(bearer(cloud.azure_managed_token(Some(client.trim()), AZURE_SCOPE).await?));
    }
    if let Some(key) = secret.get("accountKey") {
        // Emulators, which have no domain, name the account in the path.
        let in_host = bucket.endpoint.domain().and_then(|host| Some(host.split_once('.')?.0));
        let account = in_host.unwrap_or(bucket.endpoint.path().trim_matches('/')).to_owned();
        return Ok(Auth::SharedKey { account, key: Secret::new(key) });
    }
    Ok(Auth::Signature(Secret::new(secret.need("sasKey")?)))
}

/// With no Secret and no identity to be had, the container may be public.
async fn azure_identity(pass: &mut Pass, cloud: &Cloud, bucket: &Bucket) -> Result<Auth, Halt> {
    let identity = identity(pass, bucket).await?;
    let token = async {
        cloud.check_blob_endpoint(&bucket.endpoint)?;
        cloud.azure_token(&identity, AZURE_SCOPE).await
    };
    match token.await {
        Err(_) if identity.is_controller() => Ok(Auth::None),
        token => Ok(bearer(token?)),
    }
}
