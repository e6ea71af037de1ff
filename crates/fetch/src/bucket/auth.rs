//! Proving who asks, in each service's way.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, IF_MATCH};
use url::Url;
use weir_cloud::AwsCredentials;

use crate::{Error, Secret, http};

pub enum Auth {
    None,
    Bearer(Secret),
    Aws {
        credentials: AwsCredentials,
        region: String,
    },
    /// An Azure storage account's key, in base64.
    SharedKey {
        account: String,
        key: Secret,
    },
    /// An Azure shared access signature: a query, whose parameters win over the endpoint's.
    Signature(Secret),
}

pub(super) fn add_azure_headers(headers: &mut HeaderMap) {
    let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    headers.insert("x-ms-version", HeaderValue::from_static("2021-08-06"));
    headers.insert("x-ms-date", HeaderValue::try_from(date).expect("a date is ASCII"));
}

impl Auth {
    pub(super) fn sign(
        &self,
        method: &Method,
        url: &mut Url,
        headers: &mut HeaderMap,
    ) -> Result<(), Error> {
        match self {
            Self::None => {}
            Self::Bearer(token) => {
                drop(headers.insert(AUTHORIZATION, http::authorization("Bearer", token.expose())?))
            }
            Self::Aws { credentials, region } => {
                let signed =
                    credentials.signer(region, "s3").sign(method.as_str(), url, headers, b"");
                signed.map_err(|error| Error::Authentication(error.to_string()))?;
            }
            Self::SharedKey { account, key } => {
                let malformed = || Error::Authentication("accountKey is not base64".into());
                let key = BASE64_STANDARD.decode(key.expose().trim()).map_err(|_| malformed())?;
                let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).map_err(|_| malformed())?;
                let signature = mac
                    .chain_update(string_to_sign(account, method, url, headers))
                    .finalize()
                    .into_bytes();
                headers.insert(
                    AUTHORIZATION,
                    http::authorization(
                        "SharedKey",
                        &format!("{account}:{}", BASE64_STANDARD.encode(signature)),
                    )?,
                );
            }
            Self::Signature(query) => {
                let query = query.expose().trim().trim_start_matches('?');
                let name = |pair: &str| pair.split('=').next().map(str::to_owned);
                let own = url.query().unwrap_or_default().split('&').filter(|pair| {
                    !pair.is_empty() && query.split('&').all(|given| name(given) != name(pair))
                });
                url.set_query(Some(&own.chain([query]).collect::<Vec<_>>().join("&")));
            }
        }
        Ok(())
    }
}

/// Azure's Shared Key string for a request with no body, in which only If-Match is set.
fn string_to_sign(account: &str, method: &Method, url: &Url, headers: &HeaderMap) -> String {
    let text = |value: &HeaderValue| value.to_str().unwrap_or_default().to_owned();
    let own: BTreeMap<_, _> = headers
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("x-ms-"))
        .map(|(name, value)| (name.as_str(), text(value)))
        .collect();
    let own: String = own.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let parameters: BTreeMap<_, _> =
        url.query_pairs().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let parameters: String =
        parameters.iter().map(|(name, value)| format!("\n{name}:{value}")).collect();
    let if_match = headers.get(IF_MATCH).map(text).unwrap_or_default();
    format!("{method}\n\n\n\n\n\n\n\n{if_match}\n\n\n\n{own}/{account}{}{parameters}", url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_string_to_sign_has_twelve_standard_lines_then_sorted_headers_and_parameters() {
        let url = "https://acct.blob.core.windows.net/box?restype=container&comp=list&prefix=a%20b"
            .parse()
            .unwrap();
        let headers = [("x-ms-version", "V"), ("x-ms-date", "D"), ("if-match", "E")]
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let signed = string_to_sign("acct", &Method::GET, &url, &headers.into_iter().collect());
        let lines: Vec<&str> = signed.split('\n').collect();
        assert_eq!(lines[..12], ["GET", "", "", "", "", "", "", "", "E", "", "", ""]);
        assert_eq!(
            lines[12..],
            [
                "x-ms-date:D",
                "x-ms-version:V",
                "/acct/box",
                "comp:list",
                "prefix:a b",
                "restype:container"
            ]
        );
    }
}
