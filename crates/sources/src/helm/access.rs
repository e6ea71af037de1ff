//! From a HelmRepository's spec and its Secrets to a site or a registry.

use weir_api::Spec;
use weir_api::helm_source::HelmRepositorySpec;
use weir_fetch::helm::Site;
use weir_fetch::oci::{Remote, Repository};
use weir_fetch::{Fetcher, Secret, Tls};
use weir_reconcile::{Halt, Pass};

use crate::keys::Keys;
use crate::oci::remote::{add_cloud_login, add_pull_secret};
use crate::publish::fetch_failure;

pub(super) async fn site<S: Spec>(
    pass: &mut Pass<S>,
    spec: &HelmRepositorySpec,
) -> Result<Site, Halt> {
    if spec.url.starts_with("oci://") {
        return Err(Halt::stalled("URLInvalid", "a URL that begins with oci:// needs type: oci"));
    }
    let mut site = Site::new(&spec.url, spec.timeout()).map_err(|e| fetch_failure("Failed", e))?;
    let (secret, tls) = secrets(pass, spec).await?;
    if let Some(secret) = secret {
        // A Secret may be there for its certificates alone.
        let lacks_login = secret.get("username").or(secret.get("password")).is_none();
        if !lacks_login || secret.tls()? == Tls::default() {
            site.login = Some(login(&secret)?);
        }
    }
    (site.tls, site.pass_credentials) = (tls, spec.pass_credentials);
    Ok(site)
}

/// The registry's repository for one chart.
pub(super) async fn registry<S: Spec>(
    fetcher: &Fetcher,
    pass: &mut Pass<S>,
    spec: &HelmRepositorySpec,
    chart: &str,
) -> Result<Remote, Halt> {
    let repository = Repository::from_url(&format!("{}/{chart}", spec.url.trim_end_matches('/')));
    let repository = repository.map_err(|error| fetch_failure("Failed", error))?;
    let (secret, tls) = secrets(pass, spec).await?;
    let mut remote =
        Remote { insecure: spec.insecure, timeout: spec.timeout(), tls, ..Remote::new(repository) };
    match secret {
        None => add_cloud_login(fetcher, pass, spec.provider, None, &mut remote).await?,
        Some(secret) if secret.get("username").or(secret.get("password")).is_some() => {
            let (username, password) = login(&secret)?;
            remote.logins.add_password(remote.repository.host(), &username, password);
        }
        Some(secret)
            if secret.get(".dockerconfigjson").is_none() && secret.tls()? != Tls::default() => {}
        Some(secret) => add_pull_secret(&mut remote.logins, secret.name, &secret.entries)?,
    }
    Ok(remote)
}

/// As in Flux, the certificates come from `secretRef` if there is no `certSecretRef`.
async fn secrets<'a, S: Spec>(
    pass: &mut Pass<S>,
    spec: &'a HelmRepositorySpec,
) -> Result<(Option<Keys<'a>>, Tls), Halt> {
    let secret = Keys::read(pass, "the HelmRepository's secretRef", &spec.secret_ref).await?;
    let own = Keys::read(pass, "the HelmRepository's certSecretRef", &spec.cert_secret_ref).await?;
    let tls = match (own, &secret) {
        (Some(own), _) => own.certificates()?,
        (None, Some(secret)) => secret.tls()?,
        (None, None) => Tls::default(),
    };
    Ok((secret, tls))
}

fn login(secret: &Keys) -> Result<(String, Secret), Halt> {
    Ok((secret.need("username")?.to_owned(), secret.need("password")?.into()))
}
