//! The certificates in a notation signature: the signer's first, each issued by the next.
//! The profile differs from TLS's: a signer may be its own root, and needs no extended usage.

use aws_lc_rs::signature::{self as crypto, UnparsedPublicKey, VerificationAlgorithm};
use jiff::Timestamp;
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{
    AuthorityInfoAccessSyntax, BasicConstraints, CrlDistributionPoints, ExtendedKeyUsage, KeyUsage,
    SubjectAltName,
};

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
        let unfit = |certificate: &Certificate, why| {
            let name = certificate.tbs_certificate.subject.to_string();
            Err(Error::Refused(format!("the certificate of {name:?} {why}")))
        };
        if !may_sign_code(&chain[0]) {
            return unfit(&chain[0], "is not meant for signing code");
        }
        if let Some(strange) = chain.iter().find(|certificate| !is_understood(certificate)) {
            return unfit(strange, "has a critical extension that Weir cannot honour");
        }
        for (depth, (issued, issuer)) in chain.iter().zip(&chain[1..]).enumerate() {
            if !may_issue(issuer, depth) {
                return unfit(issuer, "may not issue the one before it");
            }
            if !has_issued(issuer, issued) {
                return unfit(issued, "was not issued by the next in the chain");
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
        let seconds = u64::try_from(time.as_second()).unwrap_or_default();
        self.0.iter().map(|certificate| &certificate.tbs_certificate).try_for_each(|certificate| {
            let (from, until) = (certificate.validity.not_before, certificate.validity.not_after);
            let valid = from.to_unix_duration().as_secs()..=until.to_unix_duration().as_secs();
            let name = certificate.subject.to_string();
            let lapsed =
                || format!("the certificate of {name:?} is valid only from {from} to {until}");
            valid.contains(&seconds).then_some(()).ok_or_else(lapsed)
        })
    }

    /// Whether any but the root says where its revocation would be published.
    pub fn can_be_revoked(&self) -> bool {
        let mut issued =
            self.0.iter().filter(|c| c.tbs_certificate.issuer != c.tbs_certificate.subject);
        issued.any(|certificate| {
            let access = extension::<AuthorityInfoAccessSyntax>(certificate).map(|all| all.0);
            has::<CrlDistributionPoints>(certificate)
                || access.iter().flatten().any(|way| way.access_method == rfc5280::ID_AD_OCSP)
        })
    }
}

fn extension<'a, T: Decode<'a> + AssociatedOid>(certificate: &'a Certificate) -> Option<T> {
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

/// `depth` counts the authorities between this one and the signer.
fn may_issue(issuer: &Certificate, depth: usize) -> bool {
    let allows = |constraints: BasicConstraints| {
        constraints.ca && constraints.path_len_constraint.is_none_or(|most| depth <= most.into())
    };
    extension(issuer).is_some_and(allows)
        && extension::<KeyUsage>(issuer).is_some_and(|usage| usage.key_cert_sign())
}

fn has_issued(issuer: &Certificate, issued: &Certificate) -> bool {
    let Ok(signed) = issued.tbs_certificate.to_der() else { return false };
    let mut algorithms = ISSUING.iter().filter(|(id, _)| *id == issued.signature_algorithm.oid);
    issued.tbs_certificate.issuer == issuer.tbs_certificate.subject
        && algorithms
            .any(|(_, with)| has_signed(issuer, *with, &signed, issued.signature.raw_bytes()))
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
