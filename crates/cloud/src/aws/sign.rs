//! AWS Signature Version 4.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::call::header_value;
use crate::{AwsCredentials, Error};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Signs requests to one service in one region.
#[derive(Debug, Clone, Copy)]
pub struct Signer<'a> {
    pub credentials: &'a AwsCredentials,
    pub region: &'a str,
    /// Such as `s3`.
    pub service: &'a str,
    pub time: Timestamp,
}

type Signed = BTreeMap<String, String>;

impl Signer<'_> {
    /// Signs the request with all of `headers`, and adds to them those that carry the signature.
    pub fn sign(
        &self,
        method: &str,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), Error> {
        let body_hash = hex::encode(Sha256::digest(body));
        headers.remove(AUTHORIZATION);
        headers.insert("x-amz-date", header_value(&self.stamp())?);
        if self.service == "s3" {
            headers.insert("x-amz-content-sha256", header_value(&body_hash)?);
        }
        if let Some(token) = &self.credentials.session_token {
            headers.insert("x-amz-security-token", header_value(token.expose())?);
        }
        let signed = signed_headers(url, headers);
        let request = self.canonical(method, url, &signed, &body_hash);
        let authorization = format!(
            "{ALGORITHM} Credential={}/{}, SignedHeaders={}, Signature={}",
            self.credentials.access_key_id,
            self.scope(),
            names(&signed),
            self.signature(&self.stamp(), &request),
        );
        headers.insert(AUTHORIZATION, header_value(&authorization)?);
        Ok(())
    }

    /// A URL that anyone may GET with these headers for so many seconds.
    pub(crate) fn presign(&self, mut url: Url, headers: &HeaderMap, seconds: u32) -> Url {
        let signed = signed_headers(&url, headers);
        let credential = format!("{}/{}", self.credentials.access_key_id, self.scope());
        let token = self.credentials.session_token.iter();
        url.query_pairs_mut()
            .append_pair("X-Amz-Algorithm", ALGORITHM)
            .append_pair("X-Amz-Credential", &credential)
            .append_pair("X-Amz-Date", &self.stamp())
            .append_pair("X-Amz-Expires", &seconds.to_string())
            .append_pair("X-Amz-SignedHeaders", &names(&signed))
            .extend_pairs(token.map(|token| ("X-Amz-Security-Token", token.expose())));
        let request = self.canonical("GET", &url, &signed, &hex::encode(Sha256::digest("")));
        let signature = self.signature(&self.stamp(), &request);
        url.query_pairs_mut().append_pair("X-Amz-Signature", &signature);
        url
    }

    /// CodeCommit's variant has a method of its own, no body hash, and a time with no zone.
    pub(crate) fn git_password(&self, host: &str, path: &str) -> String {
        let (stamp, request) = (self.stamp(), format!("GIT\n{path}\n\nhost:{host}\n\nhost\n"));
        format!("{stamp}{}", self.signature(stamp.trim_end_matches('Z'), &request))
    }

    fn stamp(&self) -> String {
        self.time.strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    fn scope(&self) -> String {
        format!("{}/{}/{}/aws4_request", self.time.strftime("%Y%m%d"), self.region, self.service)
    }

    fn canonical(&self, method: &str, url: &Url, signed: &Signed, body_hash: &str) -> String {
        // S3 alone encodes the path once; the others encode what is sent again.
        let segments = url.path().split('/').map(|segment| match self.service {
            "s3" => escape(&percent_decode_str(segment).collect::<Vec<_>>()),
            _ => escape(segment.as_bytes()),
        });
        let path = segments.collect::<Vec<_>>().join("/");
        let pairs = url.query_pairs().map(|(k, v)| [escape(k.as_bytes()), escape(v.as_bytes())]);
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        let query = pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
        let lines: String = signed.iter().map(|(k, v)| format!("{k}:{v}\n")).collect();
        format!("{method}\n{path}\n{query}\n{lines}\n{}\n{body_hash}", names(signed))
    }

    fn signature(&self, stamp: &str, request: &str) -> String {
        let scope = self.scope();
        let text =
            format!("{ALGORITHM}\n{stamp}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
        let secret = format!("AWS4{}", self.credentials.secret_access_key.expose()).into_bytes();
        hex::encode(scope.split('/').chain([&*text]).fold(secret, |key, part| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes keys of any length");
            mac.chain_update(part).finalize().into_bytes().to_vec()
        }))
    }
}

fn escape(bytes: &[u8]) -> String {
    percent_encode(bytes, RESERVED).to_string()
}

fn signed_headers(url: &Url, headers: &HeaderMap) -> Signed {
    let host = ("host".to_owned(), url[Position::BeforeHost..Position::AfterPort].to_owned());
    let others = headers.iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        (name.to_string(), value.split_whitespace().collect::<Vec<_>>().join(" "))
    });
    [host].into_iter().chain(others).collect()
}

fn names(signed: &Signed) -> String {
    signed.keys().map(String::as_str).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected signatures are botocore's.
    #[test]
    fn each_form_of_signature_is_that_of_the_aws_sdk() {
        let credentials = &AwsCredentials::fixed("AKID", "secret", Some("to/ken+"));
        let time = "2026-01-02T03:04:05Z".parse().unwrap();
        let signer = |service| Signer { credentials, region: "eu-west-1", service, time };

        let url = "https://example.com:8443/a%20b/c?z=1&a=%2F%20&a-b=".parse().unwrap();
        let mut headers = HeaderMap::new();
        signer("eks").sign("POST", &url, &mut headers, b"{}").unwrap();
        let signature = "3518243d1e53095f89da234819becaed09c51266d8fc02fd83e5bb7377015ac7";
        assert!(headers[AUTHORIZATION].to_str().unwrap().ends_with(signature));

        let url =
            "https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15";
        let mut headers = HeaderMap::new();
        headers.insert("x-k8s-aws-id", "shop".parse().unwrap());
        let url = signer("sts").presign(url.parse().unwrap(), &headers, 60);
        let signature = "b0570f2877f53bf5e3c29165707bcd4baf24775c9f32643e0d482bb08b51c80b";
        assert!(url.as_str().ends_with(signature));

        let host = "git-codecommit.eu-west-1.amazonaws.com";
        assert_eq!(
            signer("codecommit").git_password(host, "/v1/repos/fleet"),
            "20260102T030405Z8485deb931d32c05dded90d74252fd4e344d26f4dbbce6aa66ed69d6292e3c13"
        );
    }
}
