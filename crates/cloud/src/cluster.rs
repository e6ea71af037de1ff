//! Access to another cluster, as `kubeConfig.configMapRef` describes it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use url::Url;

use crate::aws::{STS_VERSION, parse_arn};
use crate::call::Call;
use crate::hosts::{https_host, is_below, names_in};
use crate::secret::from_now;
use crate::{Cloud, Error, Identity, Provider, Secret, Token};

const AKS_SCOPE: &str = "6dae42f8-4368-4678-94ff-3960e28e3630/.default";
/// Only the vendors run servers in these domains.
const MANAGED_DOMAINS: [&str; 4] =
    ["eks.amazonaws.com", "eks.amazonaws.com.cn", "azmk8s.io", "gke.goog"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterRequest {
    /// Nothing means `generic`: a ServiceAccount's token, which the cluster trusts as OIDC.
    pub provider: Option<Provider>,
    /// The cloud's name for the cluster.
    pub cluster: Option<String>,
    pub address: Option<String>,
    pub ca: Option<String>,
    pub audiences: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterAccess {
    /// An HTTPS URL.
    pub address: String,
    /// PEM. Nothing means the system's authorities.
    pub ca: Option<String>,
    pub token: Secret,
    pub expires: Timestamp,
}

/// An address of a cluster, and its authority.
type Endpoint = (Url, Option<String>);

impl ClusterRequest {
    /// Reads a ConfigMap's keys, other than `serviceAccountName`.
    pub fn from_entries(entries: &BTreeMap<String, String>) -> Result<Self, Error> {
        let get = |key| entries.get(key).map(|v: &String| v.trim()).filter(|v| !v.is_empty());
        let provider = match get("provider") {
            Some("generic") => None,
            Some("aws") => Some(Provider::Aws),
            Some("azure") => Some(Provider::Azure),
            Some("gcp") => Some(Provider::Gcp),
            _ => return Err(invalid("the key provider must be generic, aws, azure or gcp")),
        };
        let audiences = get("audiences").unwrap_or_default().lines().map(str::trim);
        let [cluster, address, ca] =
            ["cluster", "address", "ca.crt"].map(|key| get(key).map(str::to_owned));
        let audiences = audiences.filter(|line| !line.is_empty()).map(str::to_owned).collect();
        Ok(Self { provider, cluster, address, ca, audiences })
    }
}

impl Cloud {
    /// Cheap to ask again: the answer changes only when the token is renewed.
    pub async fn cluster_access(
        &self,
        identity: &Identity,
        request: &ClusterRequest,
    ) -> Result<ClusterAccess, Error> {
        let identity = &identity.with_audiences(&request.audiences);
        let make = async {
            let (address, ca) = self.choose_endpoint(identity, request).await?;
            let Token { secret, expires } = match request.provider {
                None => generic_token(identity, request).await?,
                Some(Provider::Aws) => self.eks_token(identity, request).await?,
                Some(Provider::Azure) => self.azure_token(identity, AKS_SCOPE).await?,
                Some(Provider::Gcp) => self.gcp_token(identity).await?,
            };
            let address = address.as_str().trim_end_matches('/').to_owned();
            Ok(ClusterAccess { address, ca, token: secret, expires })
        };
        self.cached(&["cluster", &identity.key(), &format!("{request:?}")], make).await
    }

    /// The controller's own token goes only to an address that the cloud vouches for.
    async fn choose_endpoint(
        &self,
        identity: &Identity,
        request: &ClusterRequest,
    ) -> Result<Endpoint, Error> {
        let not_https = || invalid("the key address must be an HTTPS URL");
        let given = request.address.as_deref().map(|a| https_url(a).ok_or_else(not_https));
        let given = given.transpose()?;
        let Some(provider) = request.provider else {
            return Ok((given.ok_or_else(not_https)?, request.ca.clone()));
        };
        if let (Some(address), Some(_)) = (&given, &request.ca)
            && (!identity.is_controller()
                || https_host(address).is_some_and(|host| is_below(host, &MANAGED_DOMAINS)))
        {
            return Ok((address.clone(), request.ca.clone()));
        }
        let name = request.cluster.as_deref().unwrap_or_default();
        let endpoints = match provider {
            Provider::Aws => self.eks_endpoints(identity, name).await?,
            Provider::Azure => self.aks_endpoints(identity, name).await?,
            Provider::Gcp => self.gke_endpoints(identity, name).await?,
        };
        let fits = |(url, _): &Endpoint| given.as_ref().is_none_or(|given| given == url);
        let (address, ca) = endpoints.into_iter().find(fits).ok_or_else(|| {
            let wanted = request.address.as_deref().unwrap_or("yet");
            Error::Failed(format!("the cluster {name} has no address {wanted}"))
        })?;
        Ok((address, request.ca.clone().or(ca)))
    }

    async fn eks_endpoints(&self, identity: &Identity, arn: &str) -> Result<Vec<Endpoint>, Error> {
        let (region, name) = eks_cluster(arn)?;
        let call = Call::get("Amazon EKS", &self.aws_endpoint("EKS", "eks", region)?)?;
        let credentials = self.aws_credentials(identity, region).await?;
        let call = credentials.sign(call.path(["clusters", name]), region, "eks")?;
        let cluster = &self.json::<Value>(call).await?["cluster"];
        Ok(Vec::from_iter(endpoint(&cluster["endpoint"], &cluster["certificateAuthority"]["data"])))
    }

    /// A signed GetCallerIdentity request, which the cluster sends on to STS.
    async fn eks_token(
        &self,
        identity: &Identity,
        request: &ClusterRequest,
    ) -> Result<Token, Error> {
        let (region, name) = eks_cluster(request.cluster.as_deref().unwrap_or_default())?;
        let credentials = self.aws_credentials(identity, region).await?;
        let call = self.sts(region)?.query(&[("Action", "GetCallerIdentity"), STS_VERSION]);
        let call = call.header("x-k8s-aws-id", name)?;
        let url = credentials.signer(region, "sts").presign(call.url, &call.headers, 60);
        let secret = format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url.as_str())).into();
        // EKS accepts it for a quarter of an hour, whatever the URL says.
        Ok(Token { secret, expires: credentials.expires.min(from_now(14 * 60)) })
    }

    async fn gke_endpoints(&self, identity: &Identity, name: &str) -> Result<Vec<Endpoint>, Error> {
        names_in(name, ["projects", "locations", "clusters"])
            .ok_or_else(|| invalid("the key cluster must be projects/P/locations/L/clusters/C"))?;
        let call = Call::get("GKE", &self.gcp_endpoint("container"))?.path(["v1"]);
        let call = call.path(name.split('/')).bearer(&self.gcp_token(identity).await?.secret)?;
        let cluster: Value = self.json(call).await?;
        let (ca, private) =
            (&cluster["masterAuth"]["clusterCaCertificate"], &cluster["privateClusterConfig"]);
        let by_name = &cluster["controlPlaneEndpointsConfig"]["dnsEndpointConfig"]["endpoint"];
        let by_number =
            [&cluster["endpoint"], &private["privateEndpoint"], &private["publicEndpoint"]];
        // The endpoint that has a name has a public certificate.
        let by_name = endpoint(by_name, &Value::Null);
        let endpoints = by_number.into_iter().filter_map(|address| endpoint(address, ca));
        let is_other = |(url, _): &Endpoint| by_name.as_ref().is_none_or(|(named, _)| named != url);
        Ok(endpoints.filter(is_other).chain(by_name.clone()).collect())
    }

    async fn aks_endpoints(&self, identity: &Identity, id: &str) -> Result<Vec<Endpoint>, Error> {
        let path = id.trim_start_matches('/');
        names_in(path, ["subscriptions", "resourceGroups", "providers", "managedClusters"])
            .filter(|names| names[2].eq_ignore_ascii_case("Microsoft.ContainerService"))
            .ok_or_else(|| invalid("the key cluster must be the resource ID of an AKS cluster"))?;
        let azure = self.azure_environment().await?;
        let token =
            self.azure_token(identity, &format!("{}/.default", azure.token_audience)).await?;
        let call = Call::post("Azure Resource Manager", &azure.resource_manager_endpoint)?
            .path(path.split('/').chain(["listClusterUserCredential"]))
            .query(&[("api-version", "2024-09-01")])
            .bearer(&token.secret)?;
        let reply: Value = self.json(call).await?;
        let files = reply["kubeconfigs"].as_array().into_iter().flatten();
        Ok(files.filter_map(|file| endpoint_in_kubeconfig(&decoded(&file["value"])?)).collect())
    }
}

async fn generic_token(identity: &Identity, request: &ClusterRequest) -> Result<Token, Error> {
    let address = request.address.as_deref().unwrap_or_default();
    // A token for another audience would let the server act as the controller elsewhere.
    if identity.is_controller() && request.audiences.iter().any(|audience| audience != address) {
        return Err(invalid("audiences other than the address need the key serviceAccountName"));
    }
    identity.mint(address).await
}

fn eks_cluster(arn: &str) -> Result<(&str, &str), Error> {
    parse_arn(arn, "eks")
        .and_then(|(region, resource)| Some((region, resource.strip_prefix("cluster/")?)))
        .ok_or_else(|| invalid("the key cluster must be arn:aws:eks:REGION:ACCOUNT:cluster/NAME"))
}

fn endpoint_in_kubeconfig(text: &str) -> Option<Endpoint> {
    let file = weir_yaml::parse_documents(text).ok()?.pop()?;
    let cluster = &file["clusters"][0]["cluster"];
    endpoint(&cluster["server"], &cluster["certificate-authority-data"])
}

fn endpoint(address: &Value, encoded_ca: &Value) -> Option<Endpoint> {
    Some((https_url(address.as_str()?)?, decoded(encoded_ca)))
}

fn decoded(base64: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str()?).ok()?).ok()
}

/// GKE writes a bare host.
fn https_url(address: &str) -> Option<Url> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    Url::parse(&format!("{scheme}{address}")).ok().filter(|url| url.scheme() == "https")
}

fn invalid(problem: &str) -> Error {
    Error::Invalid(problem.to_owned())
}
