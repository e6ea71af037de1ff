//! The Notary Project's signatures, judged by a trust policy.

mod chain;
mod envelope;
mod policy;
mod revocation;
mod timestamp;

use jiff::Timestamp;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use self::envelope::{Envelope, Scheme};
use self::policy::{Check, Statement};
pub use self::revocation::Services;
use self::revocation::Times;
use self::timestamp::Stamp;
use crate::{Error, Files, files_named, pem_contents};

/// The artifact type of a signature's manifest.
pub const ARTIFACT_TYPE: &str = "application/vnd.cncf.notary.signature";
pub const JWS: &str = "application/jose+json";
pub const COSE: &str = "application/cose";
const POLICY: &str = "trustpolicy.json";

/// What the trust policy asks of one repository. As in Flux, all of its named stores are one:
/// the files `*.crt` and `*.pem`.
pub struct Trust {
    statement: Statement,
    certificates: Vec<Certificate>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// By this signer.
    Verified(String),
    /// The signer is not trusted, for this reason, and the policy lets that pass.
    Tolerated(String),
}

impl Trust {
    /// `repository` is `host/path`.
    pub fn new(files: &Files, repository: &str) -> Result<Self, Error> {
        let policy = files_named(files, |name| name == POLICY).next();
        let (_, policy) =
            policy.ok_or_else(|| Error::Trust(format!("it lacks the key {POLICY}")))?;
        let statement = Statement::find(policy, repository)
            .map_err(|why| Error::Trust(format!("{POLICY}: {why}")))?;
        let mut certificates = Vec::new();
        for (name, text) in
            files_named(files, |name| name.ends_with(".crt") || name.ends_with(".pem"))
        {
            let unusable = || Error::Trust(format!("{name} is not a certificate in PEM"));
            for der in pem_contents(text).ok_or_else(unusable)? {
                certificates.push(Certificate::from_der(&der).map_err(|_| unusable())?);
            }
        }
        if certificates.is_empty() && statement.enforces(Check::Authenticity) {
            return Err(Error::Trust(
                "it holds no certificate whose name ends in .crt or .pem".into(),
            ));
        }
        Ok(Self { statement, certificates })
    }

    /// Whether the policy asks for no signature at all.
    pub fn is_skipped(&self) -> bool {
        self.statement.is_skipped()
    }

    /// `services` are asked only for checks that the policy enforces, after all others have passed.
    pub async fn verify(
        &self,
        digest: &str,
        media_type: &str,
        signature: &[u8],
        now: Timestamp,
        services: &impl Services,
    ) -> Result<Outcome, Error> {
        let envelope = Envelope::open(media_type, signature)?;
        if envelope.digest != digest {
            return Err(Error::refused("the signature is for another artifact"));
        }
        let outcome = match self.authenticate(&envelope) {
            Ok(signer) => Outcome::Verified(signer),
            Err(why) if self.statement.enforces(Check::Authenticity) => {
                return Err(Error::Refused(why));
            }
            Err(why) => Outcome::Tolerated(why),
        };
        let enforced = |check| self.statement.enforces(check);
        if let Some(time) = envelope.expiry.filter(|time| *time <= now && enforced(Check::Expiry)) {
            return Err(Error::Refused(format!("the signature expired at {time}")));
        }
        if enforced(Check::AuthenticTimestamp)
            && let Some(stamp) = self.check_time(&envelope, now).map_err(Error::Refused)?
        {
            let times = Times { now, signed: None };
            revocation::check(&stamp.authority, times, services).await.map_err(Error::Refused)?;
        }
        if enforced(Check::Revocation) {
            let signed = match envelope.scheme {
                Scheme::X509 => None,
                Scheme::SigningAuthority(time) => Some(time),
            };
            let times = Times { now, signed };
            revocation::check(&envelope.chain, times, services).await.map_err(Error::Refused)?;
        }
        Ok(outcome)
    }

    fn authenticate(&self, envelope: &Envelope) -> Result<String, String> {
        let store = match envelope.scheme {
            Scheme::X509 => "ca",
            Scheme::SigningAuthority(_) => "signingAuthority",
        };
        let signer = format!("{:?}", envelope.chain.signer());
        if !self.statement.has_store(store) {
            Err(format!("the signature needs a trust store of the type {store}"))
        } else if !envelope.chain.includes_any(&self.certificates) {
            Err(format!("the certificate of {signer} does not lead to a trusted one"))
        } else if !self.statement.trusts(&envelope.chain.subject()) {
            Err(format!("it is signed by {signer}, who is not in trustedIdentities"))
        } else {
            Ok(signer)
        }
    }

    /// Checks that the certificates were valid at signing. Gives the timestamp, if one proved it.
    fn check_time(&self, envelope: &Envelope, now: Timestamp) -> Result<Option<Stamp>, String> {
        let Envelope { chain, scheme, timestamp, proof, .. } = envelope;
        if let Scheme::SigningAuthority(signed) = scheme {
            return chain.check_validity(*signed).map(|()| None);
        }
        let wanted = self.statement.always_wants_timestamp() || chain.has_expired(now);
        if !(wanted && self.statement.has_store("tsa")) {
            return chain.check_validity(now).map(|()| None);
        }
        let token = timestamp
            .as_ref()
            .ok_or("the policy asks for a timestamp, and the signature has none")?;
        let stamp = Stamp::verify(token, proof, &self.certificates)?;
        chain.check_validity(stamp.earliest).and(chain.check_validity(stamp.latest))?;
        Ok(Some(stamp))
    }
}
