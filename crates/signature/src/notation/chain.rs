//! The certificates in a notation signature: the signer's first, each issued by the next.
//! The profile differs from TLS's: a signer may be its own root, and needs no extended usage.

use std::time::Duration;

use aws_lc_rs::signature::{self as crypto, UnparsedPublicKey, VerificationAlgorithm};
use jiff::Timestamp;
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAltName};
use x509_cert::time::Validity;

use super::policy::Name;
use crate::Error;

const MAX_LENGTH: usize = 10;

static ISSUING: [(ObjectIdentifier, &dyn VerificationAlgorithm); 11] = [
    (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, &crypto::RSA_PKCS1_2048_8192_SHA256),
    (rfc5912::SHA_384_WITH_RSA_ENCRYPTION, &crypto::RSA_PKCS1_2048_8192_SHA384),
    (rfc5912::SHA_512_WITH_RSA_ENCRYPTION, &crypto::RSA_PKCS1_2048_8192_SHA512),
    (rfc5912::ID_RSASSA_PSS, &crypto::RSA_PSS_2048_8192_SHA256),
    (rfc5912::ID_RSASSA_PSS, &crypto::RSA_PSS_2048_8192_SHA384),
    (rfc5912::ID_RSASSA_PSS, &crypto::RSA_PSS_2048_8192_SHA512),
    (rfc5912::ECDSA_WITH_SHA_256, &crypto::ECDSA_P256_SHA256_ASN1),
    (rfc5912::ECDSA_WITH_SHA_256, &crypto::ECDSA_P384_SHA256_ASN1),
    (rfc5912::ECDSA_WITH_SHA_384, &crypto::ECDSA_P256_SHA384_ASN1),
    (rfc5912::ECDSA_WITH_SHA_384, &crypto::ECDSA_P384_SHA384_ASN1),
    (rfc5912::ECDSA_WITH_SHA_512, &crypto::ECDSA_P521_SHA512_ASN1),
];

const ATTRIBUTES: [(ObjectIdentifier, &str); 9] = [
    (rfc4519::C, "C"),
    (rfc4519::ST, "ST"),
    (rfc4519::L, "L"),
    (rfc4519::O, "O"),
    (rfc4519::OU, "OU"),
    (rfc4519::CN, "CN"),
    (rfc4519::STREET, "STREET"),
    (rfc4519::POSTAL_CODE, "POSTALCODE"),
    (rfc4519::SERIAL_NUMBER, "SERIALNUMBER"),
];

/// Never empty, and every link holds. Whether it is trusted is another question.
pub(super) struct Chain(Vec<Certificate>);

impl Chain {
    pub fn new(ders: &[Vec<u8>]) -> Result<Self, Error> {
        let parsed: Option<Vec<_>> =
            ders.iter().map(|der| Certificate::from_der(der).ok()).collect();
        let chain = parsed.filter(|chain| (1..=MAX_LENGTH).contains(&chain.len()));
        let chain = chain.ok_or_else(|| Error::malformed("certificate chain"))?;
        if !may_sign_code(&chain[0]) {
            return Err(Error::Refused(unfit(&chain[0], "is not meant for signing code")));
        }
        Self::linked(chain).map_err(Error::Refused)
    }

    /// The way from a timestamp's signer to a trusted certificate, through those that it offers.
    pub fn of_timestamper(
        signer: &Certificate,
        offered: &[Certificate],
        trusted: &[Certificate],
    ) -> Result<Self, String> {
        if !may_stamp_time(signer) {
            return Err(unfit(signer, "is not meant for timestamps"));
        }
        let (mut chain, mut last) = (vec![signer.clone()], signer);
        while chain.len() < MAX_LENGTH && !(is_root(last) && trusted.contains(last)) {
            let mut others = trusted.iter().chain(offered).filter(|other| !chain.contains(other));
            let Some(issuer) = others.find(|other| has_issued(other, last)) else { break };
            chain.push(issuer.clone());
            last = issuer;
        }
        let chain = Self::linked(chain)?;
        match chain.includes_any(trusted) {
            true => Ok(chain),
            false => Err(unfit(signer, "made the timestamp, and does not lead to a trusted one")),
        }
    }

    fn linked(chain: Vec<Certificate>) -> Result<Self, String> {
        if let Some(strange) = chain.iter().find(|certificate| !is_understood(certificate)) {
            return Err(unfit(strange, "has a critical extension that Weir cannot honour"));
        }
        for (depth, (issued, issuer)) in chain.iter().zip(&chain[1..]).enumerate() {
            if !may_issue(issuer, depth) {
                return Err(unfit(issuer, "may not issue the one before it"));
            }
            if !has_issued(issuer, issued) {
                return Err(unfit(issued, "was not issued by the next in the chain"));
            }
        }
        Ok(Self(chain))
    }

    pub fn has_signed(
        &self,
        algorithm: &'static dyn VerificationAlgorithm,
        data: &[u8],
        proof: &[u8],
    ) -> bool {
        has_signed(&self.0[0], algorithm, data, proof)
    }

    pub fn includes_any(&self, trusted: &[Certificate]) -> bool {
        self.0.iter().any(|certificate| trusted.contains(certificate))
    }

    pub fn signer(&self) -> String {
        self.0[0].tbs_certificate.subject.to_string()
    }

    pub fn subject(&self) -> Name {
        let all = self.0[0].tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let named = all.filter_map(|attribute| {
            let (_, key) = ATTRIBUTES.iter().find(|(id, _)| *id == attribute.oid)?;
            Some(((*key).to_owned(), String::from_utf8_lossy(attribute.value.value()).into_owned()))
        });
        named.collect()
    }

    pub fn check_validity(&self, time: Timestamp) -> Result<(), String> {
        self.0.iter().try_for_each(|certificate| check_dates(certificate, time))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        let mut ends = self.0.iter().map(|one| one.tbs_certificate.validity.not_after);
        ends.any(|end| moment(end.to_unix_duration()) < now)
    }

    /// Each certificate but the root, with its issuer unless the chain stops short of that.
    pub fn links(&self) -> Vec<(&Certificate, Option<&Certificate>)> {
        let links = self.0.iter().enumerate().map(|(at, one)| (one, self.0.get(at + 1)));
        links.filter(|(one, issuer)| issuer.is_some() || !is_root(one)).collect()
    }
}

fn is_root(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.issuer == certificate.tbs_certificate.subject
}

fn unfit(certificate: &Certificate, why: &str) -> String {
    format!("the certificate of {:?} {why}", certificate.tbs_certificate.subject.to_string())
}

pub(super) fn moment(since_epoch: Duration) -> Timestamp {
    Timestamp::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(Timestamp::MAX)
}

pub(super) fn check_dates(certificate: &Certificate, time: Timestamp) -> Result<(), String> {
    let Validity { not_before: from, not_after: until } = certificate.tbs_certificate.validity;
    match (moment(from.to_unix_duration())..=moment(until.to_unix_duration())).contains(&time) {
        true => Ok(()),
        false => Err(unfit(certificate, &format!("is valid only from {from} to {until}"))),
    }
}

pub(super) fn extension<'a, T: Decode<'a> + AssociatedOid>(
    certificate: &'a Certificate,
) -> Option<T> {
    certificate.tbs_certificate.get::<T>().ok()?.map(|(_, value)| value)
}

fn has<T: AssociatedOid>(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.extensions.iter().flatten().any(|found| found.extn_id == T::OID)
}

fn is_understood(certificate: &Certificate) -> bool {
    let known = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let mut all = certificate.tbs_certificate.extensions.iter().flatten();
    all.all(|extension| !extension.critical || known.contains(&extension.extn_id))
}

fn may_sign_code(signer: &Certificate) -> bool {
    let other_uses = [
        rfc5280::ANY_EXTENDED_KEY_USAGE,
        rfc5280::ID_KP_SERVER_AUTH,
        rfc5280::ID_KP_CLIENT_AUTH,
        rfc5280::ID_KP_EMAIL_PROTECTION,
        rfc5280::ID_KP_TIME_STAMPING,
        rfc5280::ID_KP_OCSP_SIGNING,
    ];
    let is_for_code = |uses: ExtendedKeyUsage| !uses.0.iter().any(|id| other_uses.contains(id));
    extension::<BasicConstraints>(signer).is_none_or(|constraints| !constraints.ca)
        && extension::<KeyUsage>(signer).is_some_and(|usage| usage.digital_signature())
        && (!has::<ExtendedKeyUsage>(signer) || extension(signer).is_some_and(is_for_code))
}

fn may_stamp_time(signer: &Certificate) -> bool {
    let uses = signer.tbs_certificate.get::<ExtendedKeyUsage>().ok().flatten();
    uses.is_some_and(|(critical, uses)| critical && uses.0 == [rfc5280::ID_KP_TIME_STAMPING])
        && extension::<BasicConstraints>(signer).is_none_or(|constraints| !constraints.ca)
        && extension::<KeyUsage>(signer).is_some_and(|usage| usage.digital_signature())
}

/// `depth` counts the authorities between this one and the signer.
fn may_issue(issuer: &Certificate, depth: usize) -> bool {
    let allows = |constraints: BasicConstraints| {
        constraints.ca && constraints.path_len_constraint.is_none_or(|most| depth <= most.into())
    };
    extension(issuer).is_some_and(allows)
        && extension::<KeyUsage>(issuer).is_some_and(|usage| usage.key_cert_sign())
}

pub(super) fn has_issued(issuer: &Certificate, issued: &Certificate) -> bool {
    let (algorithm, proof) = (issued.signature_algorithm.oid, issued.signature.raw_bytes());
    issued.tbs_certificate.issuer == issuer.tbs_certificate.subject
        && (issued.tbs_certificate.to_der())
            .is_ok_and(|signed| has_signed_as(issuer, algorithm, &signed, proof))
}

/// For an algorithm as X.509 names it.
pub(super) fn has_signed_as(
    signer: &Certificate,
    algorithm: ObjectIdentifier,
    data: &[u8],
    proof: &[u8],
) -> bool {
    let mut algorithms = ISSUING.iter().filter(|(id, _)| *id == algorithm);
    algorithms.any(|(_, with)| has_signed(signer, *with, data, proof))
}

fn has_signed(
    signer: &Certificate,
    algorithm: &'static dyn VerificationAlgorithm,
    data: &[u8],
    proof: &[u8],
) -> bool {
    let key = signer.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes();
    UnparsedPublicKey::new(algorithm, key).verify(data, proof).is_ok()
}
