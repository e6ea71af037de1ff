//! The Notary Project's signatures, judged by a trust policy.

mod chain;
mod envelope;
mod policy;

use jiff::Timestamp;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use self::envelope::{Envelope, Scheme};
use self::policy::{Check, Statement};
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

    pub fn verify(
        &self,
        digest: &str,
        media_type: &str,
        signature: &[u8],
        now: Timestamp,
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
        let expired = envelope.expiry.filter(|expiry| *expiry <= now);
        let failures = [
            (Check::Expiry, expired.map(|time| format!("the signature expired at {time}"))),
            (Check::AuthenticTimestamp, self.check_time(&envelope, now).err()),
            (Check::Revocation, envelope.chain.can_be_revoked().then(|| NO_REVOCATION.to_owned())),
        ];
        let mut enforced =
            failures.into_iter().filter(|(check, _)| self.statement.enforces(*check));
        enforced
            .find_map(|(_, failure)| failure)
            .map_or(Ok(outcome), |why| Err(Error::Refused(why)))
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

    fn check_time(&self, envelope: &Envelope, now: Timestamp) -> Result<(), String> {
        if let Scheme::SigningAuthority(signed) = envelope.scheme {
            return envelope.chain.check_validity(signed);
        }
        let validity = envelope.chain.check_validity(now);
        if self.statement.has_store("tsa")
            && (self.statement.always_wants_timestamp() || validity.is_err())
        {
            return Err("the policy asks for a tsa's timestamp, which Weir cannot verify".into());
        }
        validity
    }
}

const NO_REVOCATION: &str = "a certificate names an OCSP or CRL service, which Weir does not ask; \
    to do without, set signatureVerification.override.revocation to skip";
