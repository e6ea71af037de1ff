//! A timestamp authority's countersignature, as in RFC 3161.
//! Tokens are read member by member: real ones hold kinds of certificates, and fractions of
//! seconds, that a strict reading of the whole would refuse.

use aws_lc_rs::digest::{self, Algorithm};
use cms::signed_data::{EncapsulatedContentInfo, SignerInfo};
use jiff::{SignedDuration, Timestamp};
use x509_cert::Certificate;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc5911, rfc5912};
use x509_cert::der::{Decode, Encode, Reader, SliceReader, Tag, Tagged};

use super::chain::{self, Chain};

const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
const MAX_CERTIFICATES: usize = 16;

/// Each hash, with the name of an RSA signature over it.
static HASHES: [(ObjectIdentifier, &Algorithm, ObjectIdentifier); 3] = [
    (rfc5912::ID_SHA_256, &digest::SHA256, rfc5912::SHA_256_WITH_RSA_ENCRYPTION),
    (rfc5912::ID_SHA_384, &digest::SHA384, rfc5912::SHA_384_WITH_RSA_ENCRYPTION),
    (rfc5912::ID_SHA_512, &digest::SHA512, rfc5912::SHA_512_WITH_RSA_ENCRYPTION),
];

/// A trusted authority's word that a signature existed at a time between these two.
pub(super) struct Stamp {
    pub earliest: Timestamp,
    pub latest: Timestamp,
    pub authority: Chain,
}

struct Token {
    /// A `TSTInfo`.
    content: Vec<u8>,
    signer: SignerInfo,
    certificates: Vec<Certificate>,
}

/// What a `TSTInfo` says.
struct Claim<'a> {
    hash: ObjectIdentifier,
    imprint: &'a [u8],
    time: Timestamp,
    accuracy: SignedDuration,
}

impl Stamp {
    pub fn verify(token: &[u8], signature: &[u8], trusted: &[Certificate]) -> Result<Self, String> {
        let malformed = "the timestamp is malformed";
        let token = Token::read(token).ok_or(malformed)?;
        let Claim { hash, imprint, time, accuracy } =
            Claim::read(&token.content).ok_or(malformed)?;
        if !is_hash_of(hash, imprint, signature) {
            return Err("the timestamp is for another signature".into());
        }
        let signer = token.signed_by(trusted).ok_or("the timestamp does not match its content")?;
        let authority = Chain::of_timestamper(signer, &token.certificates, trusted)?;
        authority.check_validity(time)?;
        let bounds = time.checked_sub(accuracy).ok().zip(time.checked_add(accuracy).ok());
        let (earliest, latest) = bounds.ok_or(malformed)?;
        Ok(Self { earliest, latest, authority })
    }
}

impl Token {
    fn read(der: &[u8]) -> Option<Self> {
        let [kind, wrapped] = members(AnyRef::from_der(der).ok()?)?.try_into().ok()?;
        (kind.decode_as() == Ok(rfc5911::ID_SIGNED_DATA)).then_some(())?;
        let signed_data = members(*members(wrapped)?.first()?)?;
        let [_, _, content, optional @ .., signers] = signed_data.as_slice() else { return None };
        let content: EncapsulatedContentInfo = content.decode_as().ok()?;
        let certificates = optional.iter().filter_map(|set| members(*set)).flatten();
        Some(Self {
            content: content.econtent.filter(|_| content.econtent_type == TST_INFO)?.value().into(),
            signer: members(*signers)?.first()?.decode_as().ok()?,
            certificates: certificates
                .filter_map(|found| found.decode_as().ok())
                .take(MAX_CERTIFICATES)
                .collect(),
        })
    }

    /// The certificate that the signed attributes name, if it has signed them and they the content.
    fn signed_by<'a>(&'a self, trusted: &'a [Certificate]) -> Option<&'a Certificate> {
        let SignerInfo { digest_alg, signed_attrs, signature_algorithm, signature, .. } =
            &self.signer;
        let attributes = signed_attrs.as_ref()?;
        let attribute = |id| {
            Some(AnyRef::from(attributes.iter().find(|found| found.oid == id)?.values.get(0)?))
        };
        let certificates = *members(attribute(rfc5911::ID_AA_SIGNING_CERTIFICATE_V_2)?)?.first()?;
        let (hash, named) = match members(*members(certificates)?.first()?)?.as_slice() {
            [named, ..] if named.tag() == Tag::OctetString => (rfc5912::ID_SHA_256, named.value()),
            [hash, named, ..] => (algorithm_of(*hash)?, named.value()),
            _ => return None,
        };
        let mut all = self.certificates.iter().chain(trusted);
        let signer = all.find(|one| one.to_der().is_ok_and(|der| is_hash_of(hash, named, &der)))?;
        let algorithm = match signature_algorithm.oid {
            rfc5912::RSA_ENCRYPTION => HASHES.iter().find(|row| row.0 == digest_alg.oid)?.2,
            whole => whole,
        };
        let content_hash = attribute(rfc5911::ID_MESSAGE_DIGEST)?.value();
        let signed = attributes.to_der().ok()?;
        let holds = attribute(rfc5911::ID_CONTENT_TYPE)?.decode_as() == Ok(TST_INFO)
            && is_hash_of(digest_alg.oid, content_hash, &self.content)
            && chain::has_signed_as(signer, algorithm, &signed, signature.as_bytes());
        holds.then_some(signer)
    }
}

impl<'a> Claim<'a> {
    fn read(der: &'a [u8]) -> Option<Self> {
        let info = members(AnyRef::from_der(der).ok()?)?;
        let [_, _, imprint, _, time, rest @ ..] = info.as_slice() else { return None };
        let [hash, imprint] = members(*imprint)?.try_into().ok()?;
        let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S%.fZ", time.value()).ok()?;
        let mut accuracy = SignedDuration::ZERO;
        for part in rest
            .first()
            .filter(|next| next.tag() == Tag::Sequence)
            .map_or(Some(vec![]), |all| members(*all))?
        {
            let count: u32 = AnyRef::new(Tag::Integer, part.value()).ok()?.decode_as().ok()?;
            let unit = match part.tag().number().value() {
                0 => SignedDuration::from_millis,
                1 => SignedDuration::from_micros,
                _ => SignedDuration::from_secs,
            };
            accuracy = accuracy.checked_add(unit(count.into()))?;
        }
        let time = jiff::tz::Offset::UTC.to_timestamp(time).ok()?;
        Some(Self { hash: algorithm_of(hash)?, imprint: imprint.value(), time, accuracy })
    }
}

/// What a sequence, a set or an explicit tag holds.
fn members(whole: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let (mut input, mut all) = (SliceReader::new(whole.value()).ok()?, Vec::new());
    while !input.is_finished() {
        all.push(input.decode().ok()?);
    }
    Some(all)
}

fn algorithm_of(identifier: AnyRef<'_>) -> Option<ObjectIdentifier> {
    members(identifier)?.first()?.decode_as().ok()
}

fn is_hash_of(algorithm: ObjectIdentifier, hash: &[u8], data: &[u8]) -> bool {
    let known = HASHES.iter().find(|row| row.0 == algorithm);
    known.is_some_and(|(_, algorithm, _)| digest::digest(algorithm, data).as_ref() == hash)
}
