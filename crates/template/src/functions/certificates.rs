//! Private keys and X.509 certificates.

use std::time::{Duration, SystemTime};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use bstr::ByteSlice;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, SanType,
};
use x509_cert::Certificate;
use x509_cert::der::asn1::{AnyRef, OctetStringRef};
use x509_cert::der::{Decode, Tag, Tagged};
use x509_cert::ext::pkix::SubjectKeyIdentifier;

use super::Param::{self, Any, Int, Text};
use super::encodings::decode_base64;
use super::rsa_keys::{BITS_2048, BITS_4096, Supply};
use super::secrets::{SLOW_STEPS, random};
use super::{Args, Function, function};
use crate::{Error, Record, Result, Value, budget};

const TYPE: &str = "sprig.certificate";
const PAIR: Param = Param::Object(TYPE);
/// More days than this would overflow Go's durations.
const MAX_DAYS: u64 = 106_751;

pub(super) const FUNCTIONS: &[Function] = &[
    function("genPrivateKey", &[Text], new_key),
    function("buildCustomCert", &[Text, Text], |a| {
        let (certificate, key) = (decode_base64(a.text(0))?, decode_base64(a.text(1))?);
        read_certificate(&certificate).and(read_key(&key))?;
        Ok(pair(certificate.into(), key.into()))
    }),
    function("genCA", &[Text, Int], |a| issue(authority(a)?, None, None)),
    function("genCAWithKey", &[Text, Int, Text], |a| issue(authority(a)?, a.last(), None)),
    function("genSelfSignedCert", &[Text, Any, Any, Int], |a| issue(leaf(a)?, None, None)),
    function("genSelfSignedCertWithKey", &[Text, Any, Any, Int, Text], |a| {
        issue(leaf(a)?, a.last(), None)
    }),
    function("genSignedCert", &[Text, Any, Any, Int, PAIR], |a| issue(leaf(a)?, None, a.get(4))),
    function("genSignedCertWithKey", &[Text, Any, Any, Int, PAIR, Text], |a| {
        issue(leaf(a)?, a.last(), a.get(4))
    }),
];

fn failed(error: impl std::fmt::Display) -> Error {
    format!("bad key or certificate: {error}").into()
}

fn pair(certificate: Value, key: Value) -> Value {
    Value::object(Record { type_name: TYPE, fields: vec![("Cert", certificate), ("Key", key)] })
}

fn new_key(args: Args) -> Result<Value> {
    let key = match &*args.str(0) {
        "" | "rsa" => return write_key(&new_rsa_key(&BITS_4096, 10 * SLOW_STEPS)?),
        "ecdsa" => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
        "ed25519" => KeyPair::generate_for(&rcgen::PKCS_ED25519),
        "dsa" => return Err("Weir makes no DSA keys; ask for rsa, ecdsa or ed25519".into()),
        other => return Ok(format!("Unknown type {other}").into()),
    };
    budget::spend(SLOW_STEPS / 100)?;
    write_key(&key.map_err(failed)?)
}

fn new_rsa_key(supply: &Supply, steps: usize) -> Result<KeyPair> {
    budget::spend(steps)?;
    supply.take()
}

fn read_key(text: &[u8]) -> Result<KeyPair> {
    budget::spend(SLOW_STEPS / 100)?;
    KeyPair::from_pem(&text.to_str_lossy()).map_err(failed)
}

fn read_certificate(text: &[u8]) -> Result<Certificate> {
    Certificate::from_der(pem::parse(text).map_err(failed)?.contents()).map_err(failed)
}

fn write_pem(label: &str, der: &[u8]) -> Value {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config).into()
}

/// RSA and P-256 keys have formats of their own, which is what programs that read them expect.
fn write_key(key: &KeyPair) -> Result<Value> {
    let pkcs8 = key.serialized_der();
    if key.is_compatible(&rcgen::PKCS_RSA_SHA256) {
        // PKCS #8 is a version, an algorithm, and the key in its own format.
        let fields = Vec::<AnyRef>::from_der(pkcs8).map_err(failed)?;
        let inner = fields.get(2).and_then(|field| field.decode_as::<OctetStringRef>().ok());
        return Ok(write_pem("RSA PRIVATE KEY", inner.map_or(pkcs8, |inner| inner.as_bytes())));
    }
    Ok(match EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8) {
        Ok(key) => {
            write_pem("EC PRIVATE KEY", key.private_key().as_der().map_err(failed)?.as_ref())
        }
        Err(_) => write_pem("PRIVATE KEY", pkcs8),
    })
}

fn request(name: &str, days: i64) -> Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if !name.is_empty() {
        params.distinguished_name.push(DnType::CommonName, name);
    }
    let span = Duration::from_secs(days.unsigned_abs().min(MAX_DAYS) * 24 * 60 * 60);
    params.not_before = SystemTime::now().into();
    params.not_after = if days < 0 { params.not_before - span } else { params.not_before + span };
    params.serial_number = Some(random(vec![0; 16])?.into());
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

/// Takes a name and days.
fn authority(args: Args) -> Result<CertificateParams> {
    let mut params = request(&args.str(0), args.int(1))?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    Ok(params)
}

/// Takes a name, IP addresses, DNS names and days.
fn leaf(args: Args) -> Result<CertificateParams> {
    let mut params = request(&args.str(0), args.int(3))?;
    for index in [2, 1].into_iter().filter(|index| !args[*index].is_nil()) {
        for item in args.list(index)?.iter() {
            let Value::Text(text) = item else {
                return Err("a name or address is not text".into());
            };
            budget::spend(text.len())?;
            let text = text.to_str_lossy();
            params.subject_alt_names.push(match index {
                1 => SanType::IpAddress(text.parse().map_err(failed)?),
                _ => SanType::DnsName((*text).try_into().map_err(failed)?),
            });
        }
    }
    Ok(params)
}

/// Makes a key unless one is given, and signs with it unless there is an authority.
fn issue(
    mut params: CertificateParams,
    key: Option<&Value>,
    authority: Option<&Value>,
) -> Result<Value> {
    let issuer = authority.and_then(Value::as_object).map(issuer).transpose()?;
    let key = match key {
        Some(key) => read_key(&key.to_text()?)?,
        None => new_rsa_key(&BITS_2048, SLOW_STEPS)?,
    };
    let certificate = match issuer {
        Some((issuer, has_identifier)) => {
            params.use_authority_key_identifier_extension = has_identifier;
            params.signed_by(&key, &issuer)
        }
        None => params.self_signed(&key),
    };
    Ok(pair(write_pem("CERTIFICATE", certificate.map_err(failed)?.der()), write_key(&key)?))
}

/// The signer that a certificate and its key make, and whether it has a key identifier.
fn issuer(pair: &Record) -> Result<(Issuer<'static, KeyPair>, bool)> {
    let certificate = read_certificate(&pair.fields[0].1.to_text()?)?.tbs_certificate;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for part in certificate.subject.0.iter().flat_map(|parts| parts.0.iter()) {
        // Verifiers compare names byte for byte, so each part keeps its type of string.
        let text = part.value.value().to_str().map_err(failed)?;
        let value = match part.value.tag() {
            Tag::PrintableString => DnValue::PrintableString(text.try_into().map_err(failed)?),
            Tag::Ia5String => DnValue::Ia5String(text.try_into().map_err(failed)?),
            _ => DnValue::Utf8String(text.to_owned()),
        };
        let name = DnType::from_oid(&part.oid.arcs().map(u64::from).collect::<Vec<_>>());
        if params.distinguished_name.get(&name).is_some() {
            return Err("Weir cannot sign for an authority whose subject repeats a field".into());
        }
        params.distinguished_name.push(name, value);
    }
    let identifier = certificate.get::<SubjectKeyIdentifier>().map_err(failed)?;
    let has_identifier = identifier.is_some();
    if let Some((_, identifier)) = identifier {
        params.key_identifier_method = KeyIdMethod::PreSpecified(identifier.0.into_bytes());
    }
    Ok((Issuer::new(params, read_key(&pair.fields[1].1.to_text()?)?), has_identifier))
}
