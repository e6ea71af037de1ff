//! One page of a listing, in each service's format. A page that is not whole is an error:
//! a shorter listing would prune what it leaves out.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Listed, Service};
use crate::{Error, network};

pub(super) struct Page {
    pub objects: Vec<Listed>,
    pub next: Option<String>,
}

pub(super) fn parameters<'a>(
    service: Service,
    prefix: &'a str,
    token: &'a str,
) -> Vec<(&'static str, &'a str)> {
    match service {
        Service::S3 => vec![("list-type", "2"), ("prefix", prefix), ("continuation-token", token)],
        Service::Google => vec![("prefix", prefix), ("pageToken", token)],
        Service::Azure => {
            vec![("restype", "container"), ("comp", "list"), ("prefix", prefix), ("marker", token)]
        }
    }
}

pub(super) fn parse(service: Service, body: &[u8]) -> Result<Page, Error> {
    let page = match service {
        Service::S3 => xml(body).and_then(S3Page::into_page),
        Service::Google => serde_json::from_slice(body).ok().and_then(GooglePage::into_page),
        Service::Azure => xml(body).map(AzurePage::into_page),
    };
    page.ok_or_else(|| Error::Failed("the listing is truncated or malformed".into()))
}

pub(super) fn xml<T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    quick_xml::de::from_reader(body).ok()
}

fn listed(key: String, etag: &str, size: u64) -> Listed {
    Listed { key, etag: etag.trim_matches('"').to_owned(), size, generation: None }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Page {
    is_truncated: bool,
    #[serde(default)]
    next_continuation_token: String,
    #[serde(default)]
    contents: Vec<S3Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Object {
    key: String,
    e_tag: String,
    size: u64,
}

impl S3Page {
    fn into_page(self) -> Option<Page> {
        let next = self.is_truncated.then_some(self.next_continuation_token);
        let objects = self
            .contents
            .into_iter()
            .map(|object| listed(object.key, &object.e_tag, object.size))
            .collect();
        (next.as_deref() != Some("")).then_some(Page { objects, next })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GooglePage {
    kind: String,
    next_page_token: Option<String>,
    #[serde(default)]
    items: Vec<GoogleObject>,
}

#[derive(Deserialize)]
struct GoogleObject {
    name: String,
    etag: String,
    size: String,
    generation: String,
}

impl GooglePage {
    fn into_page(self) -> Option<Page> {
        let object = |item: GoogleObject| {
            Some(Listed {
                generation: Some(item.generation),
                ..listed(item.name, &item.etag, item.size.parse().ok()?)
            })
        };
        let objects = self.items.into_iter().map(object).collect::<Option<_>>()?;
        (self.kind == "storage#objects").then_some(Page {
            objects,
            next: self.next_page_token.filter(|token| !token.is_empty()),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzurePage {
    blobs: AzureBlobs,
    next_marker: String,
}

#[derive(Deserialize)]
struct AzureBlobs {
    #[serde(rename = "Blob", default)]
    all: Vec<AzureBlob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureBlob {
    name: AzureName,
    properties: AzureProperties,
}

#[derive(Deserialize)]
struct AzureName {
    #[serde(rename = "@Encoded", default)]
    encoded: bool,
    #[serde(rename = "$text")]
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureProperties {
    etag: String,
    #[serde(rename = "Content-Length")]
    size: u64,
    /// Only in accounts with a hierarchical namespace.
    #[serde(default)]
    resource_type: String,
}

impl AzurePage {
    fn into_page(self) -> Page {
        let files =
            self.blobs.all.into_iter().filter(|blob| blob.properties.resource_type != "directory");
        let objects = files.map(|AzureBlob { name, properties }| {
            listed(
                if name.encoded { network::decode(&name.text) } else { name.text },
                &properties.etag,
                properties.size,
            )
        });
        Page {
            objects: objects.collect(),
            next: Some(self.next_marker).filter(|marker| !marker.is_empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGES: [(Service, &str); 3] = [
        (
            Service::S3,
            "<?xml version=\"1.0\"?><ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>a &amp; b</Key>\
             <ETag>&quot;e&quot;</ETag><Size>3</Size></Contents></ListBucketResult>",
        ),
        (
            Service::Google,
            r#"{"kind":"storage#objects","items":[{"name":"a & b","etag":"e","size":"3","generation":"1"}]}"#,
        ),
        (
            Service::Azure,
            "\u{feff}<?xml version=\"1.0\"?><EnumerationResults><Blobs><Blob><Name Encoded=\"true\">a%20%26%20b</Name><Properties>\
             <Etag>e</Etag><Content-Length>3</Content-Length></Properties></Blob></Blobs><NextMarker/></EnumerationResults>",
        ),
    ];

    #[test]
    fn a_page_cut_off_at_any_byte_is_an_error() {
        for (service, text) in PAGES {
            let page = parse(service, text.as_bytes()).unwrap();
            assert_eq!(
                (&*page.objects[0].key, &*page.objects[0].etag, page.objects[0].size, page.next),
                ("a & b", "e", 3, None)
            );
            for end in 0..text.len() {
                assert!(parse(service, &text.as_bytes()[..end]).is_err(), "{service:?} at {end}");
            }
        }
    }

    #[test]
    fn a_page_that_promises_more_and_gives_no_token_or_is_no_listing_is_an_error() {
        assert!(parse(Service::S3, PAGES[0].1.replace("false", "true").as_bytes()).is_err());
        for (service, _) in PAGES {
            assert!(parse(service, b"{}").is_err() && parse(service, b"<html></html>").is_err());
        }
    }
}
