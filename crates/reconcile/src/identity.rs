//! Whom an object's cloud calls are made as: the controller, or a ServiceAccount beside the object.

use std::sync::Arc;

use futures::FutureExt;
use jiff::SignedDuration;
use serde_json::json;
use weir_api::{ObjectId, Spec};
use weir_cloud::{Account, Error, Identity, Issuer, Mint, Token};
use weir_cluster::{Client, Resource, ServiceAccount};
use weir_spiffe::{Broker, ObjectReference};

use crate::{Halt, Interest, Pass, Runtime};

const FAILED: &str = "AuthenticationFailed";
const USUAL_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// What an identity is for. Each purpose has its own default account.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Decryption,
    KubeConfig,
}

#[derive(Debug, Clone, Default)]
pub struct IdentitySettings {
    /// The gate `ObjectLevelWorkloadIdentity`, which a broker implies.
    pub per_object: bool,
    /// Counts only with the gate, since the same flag names the account that applies.
    pub source_account: Option<String>,
    pub decryption_account: Option<String>,
    pub kubeconfig_account: Option<String>,
    pub broker: Option<Broker>,
}

impl IdentitySettings {
    /// The ServiceAccount to use. Nothing means the controller itself.
    pub fn account<'a>(
        &'a self,
        named: Option<&'a str>,
        purpose: Purpose,
    ) -> Result<Option<&'a str>, Halt> {
        let default = match purpose {
            Purpose::Source => self.source_account.as_deref().filter(|_| self.per_object),
            Purpose::Decryption => self.decryption_account.as_deref(),
            Purpose::KubeConfig => self.kubeconfig_account.as_deref(),
        };
        match [named, default].into_iter().flatten().find(|name| !name.is_empty()) {
            Some(name) if !self.per_object => Err(Halt::stalled(
                "FeatureGateDisabled",
                format!(
                    "to use the cloud identity of the ServiceAccount {name}, \
                     start Weir with --feature-gates=ObjectLevelWorkloadIdentity=true"
                ),
            )),
            name => Ok(name),
        }
    }
}

/// How a SPIFFE broker is told of an object.
pub fn reference<S: Spec>(id: &ObjectId, uid: &str) -> ObjectReference {
    let (namespace, name, uid) = (id.namespace.clone(), id.name.clone(), uid.to_owned());
    ObjectReference { group: S::KIND.group, plural: S::KIND.plural, namespace, name, uid }
}

fn accounts() -> Resource {
    Resource::namespaced("", "v1", "ServiceAccount", "serviceaccounts")
}

impl Runtime {
    /// The identity of the named ServiceAccount, else of the default one, else the controller's.
    /// An account may ask that the object's own SPIFFE identity take its place.
    pub async fn identity(
        &self,
        object: ObjectReference,
        service_account_name: Option<&str>,
        purpose: Purpose,
    ) -> Result<Identity, Halt> {
        let namespace = &object.namespace;
        let client = self.client.in_lane(namespace);
        let Some(name) = self.settings.identities.account(service_account_name, purpose)? else {
            return Ok(Identity::controller(minter(client, None, USUAL_LIFETIME)));
        };
        let found = client.get(&accounts(), namespace, name).await;
        let found = found.map_err(|error| Halt::retry(FAILED, error))?.ok_or_else(|| {
            Halt::retry(FAILED, format!("there is no ServiceAccount/{namespace}/{name}"))
        })?;
        let (namespace, name, metadata) =
            (namespace.to_owned(), name.to_owned(), &found["metadata"]);
        let account = Account {
            namespace: namespace.clone(),
            name: name.clone(),
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            annotations: serde_json::from_value(metadata["annotations"].clone())
                .unwrap_or_default(),
        };
        let credential = account.credential()?.unwrap_or_default();
        if credential.issuer == Issuer::Kubernetes {
            let lifetime = credential.lifetime.unwrap_or(USUAL_LIFETIME);
            let mint = minter(client, Some(ServiceAccount { namespace, name }), lifetime);
            return Ok(Identity::of(account, mint));
        }
        let broker = self.settings.identities.broker.clone().ok_or_else(|| {
            let asks = format!("ServiceAccount/{namespace}/{name} asks for a SPIFFE identity");
            Halt::stalled(FAILED, format!("{asks}, which needs --spiffe-broker-endpoint"))
        })?;
        let subject = format!("{object:?}");
        let mint = move |audiences| brokered(broker.clone(), object.clone(), audiences).boxed();
        Ok(Identity::of(account, Arc::new(mint)).of_object(subject))
    }
}

impl<S: Spec> Pass<S> {
    /// As [`Runtime::identity`], and runs another pass when the ServiceAccount changes.
    pub async fn identity(
        &mut self,
        service_account_name: Option<&str>,
        purpose: Purpose,
    ) -> Result<Identity, Halt> {
        let runtime = self.runtime.clone();
        if let Some(name) = runtime.settings.identities.account(service_account_name, purpose)? {
            let id = accounts().id(self.namespace(), name);
            self.watch(&accounts(), &id, Interest::Input).await;
        }
        let object = reference::<S>(&self.object.id(), &self.object.metadata.uid);
        runtime.identity(object, service_account_name, purpose).await
    }
}

async fn brokered(
    broker: Broker,
    object: ObjectReference,
    audiences: Vec<String>,
) -> Result<Token, Error> {
    let failed = |why| Error::Failed(format!("no identity from the SPIFFE Broker API: {why}"));
    let jwt = broker.jwt(&object, &audiences).await.map_err(|error| failed(error.to_string()))?;
    Token::from_jwt(jwt.into()).ok_or_else(|| failed("its token has no expiry".into()))
}

/// Mints tokens of the account, or given none, of the one that the controller runs as.
fn minter(client: Client, account: Option<ServiceAccount>, lifetime: SignedDuration) -> Mint {
    Arc::new(move |audiences| mint(client.clone(), account.clone(), lifetime, audiences).boxed())
}

async fn mint(
    client: Client,
    account: Option<ServiceAccount>,
    lifetime: SignedDuration,
    audiences: Vec<String>,
) -> Result<Token, Error> {
    let failed = |error| Error::Failed(format!("cannot get a ServiceAccount's token: {error}"));
    let account = match account {
        Some(account) => account,
        None => client.own_account().await.map_err(failed)?.ok_or_else(|| {
            Error::Failed("Weir does not run as a ServiceAccount; set serviceAccountName".into())
        })?,
    };
    let spec = json!({"audiences": audiences, "expirationSeconds": lifetime.as_secs()});
    let status = client.request_token(&account, spec).await.map_err(failed)?;
    let expires = status["expirationTimestamp"].as_str().and_then(|time| time.parse().ok());
    let secret = status["token"].as_str().unwrap_or_default().into();
    Ok(Token { secret, expires: expires.unwrap_or_default() })
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::stalled("InvalidProviderConfiguration", error),
            Error::Off(_) => Self::stalled(FAILED, error),
            Error::Failed(_) => Self::retry(FAILED, error),
        }
    }
}
