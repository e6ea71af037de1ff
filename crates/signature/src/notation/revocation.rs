//! Whether a certificate is revoked: by OCSP, else by its CRLs. No answer is a refusal.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use jiff::Timestamp;
use x509_cert::Certificate;
use x509_cert::crl::{CertificateList, RevokedCert, TbsCertList};
use x509_cert::der::asn1::{AnyRef, GeneralizedTime, Null, OctetString, Uint};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc5280, rfc5912, rfc6960};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::Extensions;
use x509_cert::ext::pkix::crl::dp::DistributionPoint;
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};
use x509_cert::ext::pkix::{
    AuthorityInfoAccessSyntax, BasicConstraints, CrlReason, ExtendedKeyUsage,
    IssuingDistributionPoint, KeyUsage,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_ocsp::{
    BasicOcspResponse, CertId, CertStatus, OcspRequest, OcspResponse, Request, TbsRequest,
};

use super::chain::{self, Chain, extension, moment};

/// Of one certificate's services of one kind, no more are asked.
const MAX_SERVICES: usize = 4;

/// Reaches the services that certificates name. An error says why one gave no answer.
pub trait Services: Sync {
    fn post_ocsp(
        &self,
        url: &str,
        request: &[u8],
    ) -> impl Future<Output = Result<Vec<u8>, String>> + Send;

    fn get_crl(&self, url: &str) -> impl Future<Output = Result<Vec<u8>, String>> + Send;
}

/// When the question is asked.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub now: Timestamp,
    /// A time of signing that an authority vouches for. A later invalidity date then does no harm.
    pub signed: Option<Timestamp>,
}

#[derive(PartialEq)]
enum Standing {
    Good,
    Revoked,
}

/// The question about one certificate.
struct Inquiry<'a> {
    certificate: &'a Certificate,
    issuer: &'a Certificate,
    times: Times,
}

/// Passes if each certificate but the root names no service, or is known to be good.
pub(super) async fn check(
    chain: &Chain,
    times: Times,
    services: &impl Services,
) -> Result<(), String> {
    for (certificate, issuer) in chain.links() {
        let responders = responders(certificate);
        let lists = list_urls(&certificate.tbs_certificate.extensions, CRL_POINTS);
        if responders.is_empty() && lists.is_none() {
            continue;
        }
        let standing = match issuer {
            Some(issuer) => {
                Inquiry { certificate, issuer, times }.ask(responders, lists, services).await
            }
            None => Err("the chain lacks its issuer".into()),
        };
        let name = certificate.tbs_certificate.subject.to_string();
        match standing {
            Ok(Standing::Good) => {}
            Ok(Standing::Revoked) => return Err(format!("the certificate of {name:?} is revoked")),
            Err(why) => {
                return Err(format!(
                    "cannot tell whether the certificate of {name:?} is revoked: {why}"
                ));
            }
        }
    }
    Ok(())
}

const CRL_POINTS: ObjectIdentifier = rfc5280::ID_CE_CRL_DISTRIBUTION_POINTS;
const DELTA_POINTS: ObjectIdentifier = rfc5280::ID_CE_FRESHEST_CRL;
const DELTA_BASE: ObjectIdentifier = rfc5280::ID_CE_DELTA_CRL_INDICATOR;
const SCOPE: ObjectIdentifier = rfc5280::ID_CE_ISSUING_DISTRIBUTION_POINT;

impl Inquiry<'_> {
    async fn ask(
        &self,
        responders: Vec<String>,
        lists: Option<Vec<String>>,
        services: &impl Services,
    ) -> Result<Standing, String> {
        let mut troubles = Vec::new();
        let id = self.id().map_err(|error| error.to_string())?;
        let request_list = vec![Request { req_cert: id.clone(), single_request_extensions: None }];
        let tbs_request = TbsRequest { request_list, ..TbsRequest::default() };
        let request = OcspRequest { tbs_request, optional_signature: None }.to_der();
        let request = request.map_err(|error| error.to_string())?;
        for url in responders.iter().take(MAX_SERVICES) {
            let reply = services.post_ocsp(url, &request).await;
            match reply.and_then(|reply| self.read_ocsp(&id, &reply).map_err(str::to_owned)) {
                Ok(standing) => return Ok(standing),
                Err(why) => troubles.push(format!("OCSP: {why}")),
            }
        }
        if let Some(lists) = lists {
            match self.consult_lists(&lists, services).await {
                Ok(standing) => return Ok(standing),
                Err(why) => troubles.push(format!("CRL: {why}")),
            }
        }
        Err(troubles.join(", "))
    }

    /// With SHA-1, which RFC 5019 asks of clients. It only names the issuer.
    fn id(&self) -> x509_cert::der::Result<CertId> {
        let hash = |data: &[u8]| OctetString::new(digest(&SHA1_FOR_LEGACY_USE_ONLY, data).as_ref());
        let issuer = &self.issuer.tbs_certificate;
        Ok(CertId {
            hash_algorithm: AlgorithmIdentifierOwned {
                oid: rfc5912::ID_SHA_1,
                parameters: Some(Null.into()),
            },
            issuer_name_hash: hash(&issuer.subject.to_der()?)?,
            issuer_key_hash: hash(issuer.subject_public_key_info.subject_public_key.raw_bytes())?,
            serial_number: self.certificate.tbs_certificate.serial_number.clone(),
        })
    }

    fn read_ocsp(&self, id: &CertId, reply: &[u8]) -> Result<Standing, &'static str> {
        let malformed = |_| "the answer is malformed";
        let body = OcspResponse::from_der(reply).map_err(malformed)?.response_bytes;
        let body = body.filter(|body| body.response_type == rfc6960::ID_PKIX_OCSP_BASIC);
        let body = body.ok_or("the responder declines to answer")?.response;
        let answer = BasicOcspResponse::from_der(body.as_bytes()).map_err(malformed)?;
        let delegates = answer.certs.iter().flatten().filter(|found| self.is_delegate(found));
        let (algorithm, proof) = (answer.signature_algorithm.oid, answer.signature.raw_bytes());
        let signed = signed_part(body.as_bytes()).unwrap_or_default();
        let mut signers = std::iter::once(self.issuer).chain(delegates);
        if !signers.any(|signer| chain::has_signed_as(signer, algorithm, &signed, proof)) {
            return Err("the answer is not signed by the issuer or its responder");
        }
        let is_ours = |other: &CertId| {
            (&other.serial_number, &other.issuer_key_hash)
                == (&id.serial_number, &id.issuer_key_hash)
        };
        let found = answer.tbs_response_data.responses.iter().find(|one| is_ours(&one.cert_id));
        let found = found.ok_or("the answer is about another certificate")?;
        let until = found.next_update.map(|time| moment(time.0.to_unix_duration()));
        if until.is_none_or(|until| until < self.times.now) {
            return Err("the answer is out of date");
        }
        match found.cert_status {
            CertStatus::Good(_) => Ok(Standing::Good),
            CertStatus::Revoked(_) => Ok(self.revoked_unless_later(&found.single_extensions)),
            CertStatus::Unknown(_) => Err("the responder does not know it"),
        }
    }

    fn is_delegate(&self, responder: &Certificate) -> bool {
        extension::<ExtendedKeyUsage>(responder)
            .is_some_and(|uses| uses.0.contains(&rfc5280::ID_KP_OCSP_SIGNING))
            && chain::has_issued(self.issuer, responder)
            && chain::check_dates(responder, self.times.now).is_ok()
    }

    fn revoked_unless_later(&self, entry: &Option<Extensions>) -> Standing {
        let invalid = find::<GeneralizedTime>(entry, rfc5280::ID_CE_INVALIDITY_DATE);
        match self.times.signed.zip(invalid) {
            Some((signed, invalid)) if signed < moment(invalid.to_unix_duration()) => {
                Standing::Good
            }
            _ => Standing::Revoked,
        }
    }

    /// Every list must be had, since each may cover only some reasons for revocation.
    async fn consult_lists(
        &self,
        urls: &[String],
        services: &impl Services,
    ) -> Result<Standing, String> {
        if !(1..=MAX_SERVICES).contains(&urls.len()) {
            return Err(format!("it must name from 1 to {MAX_SERVICES} lists that HTTP reaches"));
        }
        for url in urls {
            let base = self.read_list(&services.get_crl(url).await?, &[SCOPE])?;
            self.check_scope(&base, urls)?;
            let delta = self.delta_of(&base, services).await?;
            // What a delta says is the newer, and may lift a hold.
            let entry = delta.iter().chain([&base]).find_map(|list| self.entry_in(list));
            let stands = |entry: &&RevokedCert| {
                let details = &entry.crl_entry_extensions;
                find(details, rfc5280::ID_CE_CRL_REASONS) != Some(CrlReason::RemoveFromCRL)
                    && self.revoked_unless_later(details) == Standing::Revoked
            };
            if entry.filter(stands).is_some() {
                return Ok(Standing::Revoked);
            }
        }
        Ok(Standing::Good)
    }

    async fn delta_of(
        &self,
        base: &TbsCertList,
        services: &impl Services,
    ) -> Result<Option<TbsCertList>, String> {
        let named = [&base.crl_extensions, &self.certificate.tbs_certificate.extensions];
        let Some(urls) = named.into_iter().find_map(|place| list_urls(place, DELTA_POINTS)) else {
            return Ok(None);
        };
        let url = urls.first().ok_or("it has a delta list that HTTP does not reach")?;
        let delta = self.read_list(&services.get_crl(url).await?, &[SCOPE, DELTA_BASE])?;
        let number = |list: &TbsCertList, id| {
            let number = find::<Uint>(&list.crl_extensions, id)?;
            Some((number.as_bytes().len(), number.as_bytes().to_vec()))
        };
        let own = rfc5280::ID_CE_CRL_NUMBER;
        match (number(&delta, DELTA_BASE), number(base, own), number(&delta, own)) {
            (Some(needed), Some(base), Some(new))
                if (needed.clone()..=new.clone()).contains(&base) =>
            {
                Ok(Some(delta))
            }
            _ => Err("the delta list does not fit the full one".into()),
        }
    }

    /// `known` are the critical extensions that the caller honours.
    fn read_list(&self, der: &[u8], known: &[ObjectIdentifier]) -> Result<TbsCertList, String> {
        let list = CertificateList::from_der(der).map_err(|_| "the list is malformed")?;
        let (algorithm, proof) = (list.signature_algorithm.oid, list.signature.raw_bytes());
        let signed = signed_part(der).unwrap_or_default();
        if !extension::<KeyUsage>(self.issuer).is_some_and(|usage| usage.crl_sign())
            || list.tbs_cert_list.issuer != self.issuer.tbs_certificate.subject
            || !chain::has_signed_as(self.issuer, algorithm, &signed, proof)
        {
            return Err("the list is not signed by the issuer".into());
        }
        let list = list.tbs_cert_list;
        if list.next_update.is_none_or(|until| moment(until.to_unix_duration()) < self.times.now) {
            return Err("the list is out of date".into());
        }
        let mut extensions = list.crl_extensions.iter().flatten();
        match extensions.any(|found| found.critical && !known.contains(&found.extn_id)) {
            true => Err("the list has a critical extension that Weir cannot honour".into()),
            false => Ok(list),
        }
    }

    /// Lists travel by plain HTTP, so one of the issuer's could be passed off as another.
    fn check_scope(&self, list: &TbsCertList, urls: &[String]) -> Result<(), String> {
        let Some(scope) = find::<IssuingDistributionPoint>(&list.crl_extensions, SCOPE) else {
            return Ok(());
        };
        let is_authority = extension::<BasicConstraints>(self.certificate).is_some_and(|c| c.ca);
        let named: Vec<_> = urls_of(&scope.distribution_point).collect();
        let is_for_others = if is_authority {
            scope.only_contains_user_certs
        } else {
            scope.only_contains_ca_certs
        };
        if is_for_others || !(named.is_empty() || named.iter().any(|url| urls.contains(url))) {
            return Err("the list is for other certificates".into());
        }
        Ok(())
    }

    fn entry_in<'a>(&self, list: &'a TbsCertList) -> Option<&'a RevokedCert> {
        let mut entries = list.revoked_certificates.iter().flatten();
        entries.find(|entry| entry.serial_number == self.certificate.tbs_certificate.serial_number)
    }
}

fn responders(certificate: &Certificate) -> Vec<String> {
    let ways =
        extension::<AuthorityInfoAccessSyntax>(certificate).into_iter().flat_map(|all| all.0);
    let ways = ways.filter(|way| way.access_method == rfc5280::ID_AD_OCSP);
    ways.map(|way| url_of(&way.access_location).unwrap_or_default()).collect()
}

/// Nothing if the extension is absent, and no URL if none is one that HTTP reaches.
fn list_urls(extensions: &Option<Extensions>, id: ObjectIdentifier) -> Option<Vec<String>> {
    extensions.iter().flatten().find(|found| found.extn_id == id)?;
    let points = find::<Vec<DistributionPoint>>(extensions, id).unwrap_or_default();
    Some(points.iter().flat_map(|point| urls_of(&point.distribution_point)).collect())
}

fn urls_of(name: &Option<DistributionPointName>) -> impl Iterator<Item = String> {
    let names = match name {
        Some(DistributionPointName::FullName(names)) => names.as_slice(),
        _ => &[],
    };
    names.iter().filter_map(url_of).filter(|url| url.starts_with("http"))
}

fn url_of(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::UniformResourceIdentifier(url) => Some(url.to_string()),
        _ => None,
    }
}

fn find<'a, T: Decode<'a>>(extensions: &'a Option<Extensions>, id: ObjectIdentifier) -> Option<T> {
    let found = extensions.iter().flatten().find(|found| found.extn_id == id)?;
    T::from_der(found.extn_value.as_bytes()).ok()
}

/// The first member of a signed structure, byte for byte.
fn signed_part(der: &[u8]) -> Option<Vec<u8>> {
    Vec::<AnyRef>::from_der(der).ok()?.first()?.to_der().ok()
}
