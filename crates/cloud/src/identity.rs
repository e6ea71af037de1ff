//! Whom a cloud call is made as.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{Error, Token};

/// Asks Kubernetes or a SPIFFE broker for a token of the identity, for these audiences.
pub type Mint = Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Token, Error>> + Send + Sync>;

/// A ServiceAccount. Its annotations name its roles in the clouds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Account {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Identity {
    pub(crate) account: Option<Arc<Account>>,
    mint: Mint,
    /// Takes the place of the audience that each cloud expects by default.
    audiences: Vec<String>,
    /// The object that the tokens are of, where they are not the account's.
    subject: Option<String>,
}

impl Identity {
    /// The controller's own, which its environment gives.
    pub fn controller(mint: Mint) -> Self {
        Self { account: None, mint, audiences: Vec::new(), subject: None }
    }

    pub fn of(account: Account, mint: Mint) -> Self {
        Self { account: Some(Arc::new(account)), mint, audiences: Vec::new(), subject: None }
    }

    /// Says that the tokens are those of one object, which no other that names the account may use.
    pub fn of_object(self, subject: String) -> Self {
        Self { subject: Some(subject), ..self }
    }

    pub fn is_controller(&self) -> bool {
        self.account.is_none()
    }

    /// Differs between any two identities that may differ in their rights: for cache keys.
    pub fn key(&self) -> String {
        format!("{:?} {:?} {:?}", self.account, self.audiences, self.subject)
    }

    pub(crate) fn with_audiences(&self, audiences: &[String]) -> Self {
        Self { audiences: audiences.to_vec(), ..self.clone() }
    }

    pub(crate) async fn mint(&self, usual_audience: &str) -> Result<Token, Error> {
        let mut audiences = self.audiences.clone();
        if let Some(account) = &self.account
            && let Some(credential) = account.credential()?
        {
            if !audiences.is_empty() {
                return Err(account.invalid(
                    "give the audiences in credential.auth.fluxcd.io/audiences, not in the ConfigMap",
                ));
            }
            audiences = credential.audiences;
        }
        if audiences.is_empty() {
            audiences.push(usual_audience.to_owned());
        }
        (self.mint)(audiences).await
    }
}

impl Account {
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(crate) fn need(&self, key: &str) -> Result<&str, Error> {
        self.annotation(key).ok_or_else(|| {
            let Self { namespace, name, .. } = self;
            Error::Failed(format!("ServiceAccount/{namespace}/{name} lacks the annotation {key}"))
        })
    }
}
