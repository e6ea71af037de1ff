//! `spec.verify` for what comes from a registry.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use weir_api::Spec;
use weir_api::oci::{OciVerification, Signer};
use weir_fetch::Fetcher;
use weir_fetch::oci::{Attachment, Client, Descriptor, Digest, Repository};
use weir_reconcile::{Entries, Halt, Pass};
use weir_signature::Error;
use weir_signature::cosign::{self, Identity, Keyless, Signature, Signers};
use weir_signature::notation::{self, Outcome, Services, Trust};

use crate::verify::{self, FAILED, Passed, Verdict, unusable};

const KEYS: &str = "spec.verify.secretRef";
const ROOT: &str = "spec.verify.trustedRootSecretRef";
const IDENTITIES: &str = "spec.verify.matchOIDCIdentity";
/// How many different reasons for refusal are told.
const MAX_REASONS: usize = 3;
/// The most that a revocation service may send, and how long it may take.
const OCSP_LIMITS: (u64, Duration) = (64 << 10, Duration::from_secs(5));
const CRL_LIMITS: (u64, Duration) = (32 << 20, Duration::from_secs(15));

/// What must be signed, and by whom.
#[derive(PartialEq)]
pub(crate) struct Subject {
    repository: Repository,
    digest: Digest,
    revision: String,
    wanted: OciVerification,
    keys: Option<Arc<Entries>>,
    root: Option<Arc<Entries>>,
}

/// The search for one good signature among those attached.
struct Search<'a> {
    registry: Client<'a>,
    reasons: Vec<String>,
}

impl Passed<Subject> {
    /// `found` is a revision, for messages, and the digest that must be signed.
    pub async fn check_in_registry<S: Spec>(
        &mut self,
        pass: &mut Pass<S>,
        wanted: &OciVerification,
        registry: Client<'_>,
        found: (&str, &Digest),
    ) -> Result<(), Halt> {
        let subject = Subject::new(pass, wanted, registry.repository(), found).await?;
        let outcome = match self.recall(pass, &subject) {
            Some(verdict) => Ok(verdict),
            None => Box::pin(subject.check(registry)).await,
        };
        self.settle(pass, subject, outcome)
    }
}

impl Subject {
    async fn new<S: Spec>(
        pass: &mut Pass<S>,
        wanted: &OciVerification,
        repository: &Repository,
        (revision, digest): (&str, &Digest),
    ) -> Result<Self, Halt> {
        let keys = verify::keys(pass, KEYS, &wanted.secret_ref).await?;
        let root = verify::keys(pass, ROOT, &wanted.trusted_root_secret_ref).await?;
        Ok(Self {
            repository: repository.clone(),
            digest: digest.clone(),
            revision: revision.to_owned(),
            wanted: wanted.clone(),
            keys: keys.map(|keys| keys.entries),
            root: root.map(|root| root.entries),
        })
    }

    async fn check(&self, registry: Client<'_>) -> Result<Verdict, Halt> {
        let mut search = Search { registry, reasons: Vec::new() };
        let keyless_fields = [
            (IDENTITIES, !self.wanted.match_oidc_identity.is_empty()),
            (ROOT, self.root.is_some()),
        ];
        if let Some((field, _)) = keyless_fields.iter().find(|(_, set)| *set && self.keys.is_some())
        {
            let message = format!("{field} is only for keyless cosign, which takes no {KEYS}");
            return Err(Halt::stalled(FAILED, message));
        }
        let found = match self.wanted.provider {
            Signer::Cosign => self.cosign(&self.signers()?, &mut search).await,
            Signer::Notation => self.notation(&self.trust()?, &mut search).await,
        };
        let why = match found {
            Ok(Some(verdict)) => return Ok(verdict),
            Ok(None) if search.reasons.is_empty() => Error::Unsigned.to_string(),
            Ok(None) => search.reasons.join("; "),
            Err(error) => format!("cannot read its signatures: {error}"),
        };
        Err(Halt::retry(FAILED, format!("cannot verify '{}': {why}", self.revision)))
    }

    fn signers(&self) -> Result<Signers, Halt> {
        if let Some(keys) = &self.keys {
            return Signers::keys(keys).map_err(|error| unusable(KEYS, error));
        }
        let identities = self.wanted.match_oidc_identity.iter();
        let identities: Result<_, _> =
            identities.map(|i| Identity::new(&i.issuer, &i.subject)).collect();
        let identities = identities.map_err(|error| unusable(IDENTITIES, error))?;
        let lacking = || unusable(ROOT, "it lacks the key trusted_root.json");
        let root = self.root.as_ref().map(|root| root.get("trusted_root.json").ok_or_else(lacking));
        let keyless = Keyless::new(root.transpose()?.map(String::as_str), identities);
        Ok(Signers::Keyless(Box::new(keyless.map_err(|error| unusable(ROOT, error))?)))
    }

    fn trust(&self) -> Result<Trust, Halt> {
        let keys = self
            .keys
            .as_ref()
            .ok_or_else(|| Halt::stalled(FAILED, format!("notation needs {KEYS}")))?;
        Trust::new(keys, &self.repository.to_string()).map_err(|error| unusable(KEYS, error))
    }

    fn verified(&self, signer: String) -> Verdict {
        Verdict::Verified(format!("verified signature of revision {} by {signer}", self.revision))
    }

    /// A good signature in either format will do, even if the other cannot be read.
    async fn cosign(
        &self,
        signers: &Signers,
        search: &mut Search<'_>,
    ) -> Result<Option<Verdict>, weir_fetch::Error> {
        let (registry, digest) = (search.registry, &self.digest);
        let in_bundles = async {
            let mut layers = registry.referring_layers(digest, cosign::BUNDLE).await?;
            layers.retain(|layer| layer.media_type.starts_with(cosign::BUNDLE));
            search
                .first(layers, |found| {
                    ready(signers.verify(digest.as_str(), Signature::Bundle(&found.data)))
                })
                .await
        };
        let signer = match in_bundles.await {
            Ok(Some(signer)) => Some(signer),
            in_bundles => {
                let judge = |Attachment { data, annotations, .. }| {
                    let signature = Signature::Layer { payload: &data, annotations: &annotations };
                    ready(signers.verify(digest.as_str(), signature))
                };
                let in_layers =
                    search.first(registry.tagged_layers(digest, "sig").await?, judge).await?;
                if in_layers.is_some() { in_layers } else { in_bundles? }
            }
        };
        Ok(signer.map(|signer| self.verified(signer)))
    }

    async fn notation(
        &self,
        trust: &Trust,
        search: &mut Search<'_>,
    ) -> Result<Option<Verdict>, weir_fetch::Error> {
        let waived =
            |why| Verdict::Waived(format!("the trust policy lets '{}' pass: {why}", self.revision));
        if trust.is_skipped() {
            return Ok(Some(waived("its level is skip".to_owned())));
        }
        let mut layers =
            search.registry.referring_layers(&self.digest, notation::ARTIFACT_TYPE).await?;
        layers.retain(|layer| [notation::JWS, notation::COSE].contains(&layer.media_type.as_str()));
        let services = &Revocations(search.registry.fetcher());
        let judge = |Attachment { media_type, data, .. }| async move {
            trust.verify(self.digest.as_str(), &media_type, &data, Timestamp::now(), services).await
        };
        Ok(search.first(layers, judge).await?.map(|outcome| match outcome {
            Outcome::Verified(signer) => self.verified(signer),
            Outcome::Tolerated(why) => waived(why),
        }))
    }
}

impl Search<'_> {
    /// Downloads the layers one by one, until one passes.
    async fn first<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        layers: Vec<Descriptor>,
        judge: impl Fn(Attachment) -> F,
    ) -> Result<Option<T>, weir_fetch::Error> {
        for layer in layers {
            let reason = match self.registry.attachment(layer).await? {
                Some(found) => match judge(found).await {
                    Ok(passed) => return Ok(Some(passed)),
                    Err(error) => error.to_string().chars().take(500).collect(),
                },
                None => "a signature is larger than 4 MiB".to_owned(),
            };
            if self.reasons.len() < MAX_REASONS && !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        Ok(None)
    }
}

struct Revocations<'a>(&'a Fetcher);

impl Services for Revocations<'_> {
    async fn post_ocsp(&self, url: &str, request: &[u8]) -> Result<Vec<u8>, String> {
        let (body, (max_bytes, timeout)) = (("application/ocsp-request", request), OCSP_LIMITS);
        let reply = self.0.post(url, body, max_bytes, timeout).await;
        reply.map(Vec::from).map_err(|error| error.to_string())
    }

    async fn get_crl(&self, url: &str) -> Result<Vec<u8>, String> {
        let (max_bytes, timeout) = CRL_LIMITS;
        let reply = self.0.download(url, max_bytes, timeout).await;
        reply.map(Vec::from).map_err(|error| error.to_string())
    }
}
