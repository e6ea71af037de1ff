//! Lists that come in pages, and choosing a tag by version.

use reqwest::header::LINK;
use reqwest::{Method, Response};
use serde::Deserialize;
use tokio::time::Instant;
use weir_expr::range::{Range, Version};

use super::manifest::or_empty;
use super::{Client, Tag};
use crate::fetcher::within;
use crate::{Error, http};

const MAX_LIST_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct Page {
    #[serde(deserialize_with = "or_empty")]
    tags: Vec<String>,
}

impl Client<'_> {
    /// Every tag. A list that breaks off is an error, never a shorter list.
    pub async fn tags(&self) -> Result<Vec<Tag>, Error> {
        let mut tags = Vec::new();
        let read = |json: &[u8]| {
            let page: Page =
                serde_json::from_slice(json).map_err(|_| Error::malformed("tag list"))?;
            tags.extend(page.tags.iter().filter_map(|tag| tag.parse::<Tag>().ok()));
            Ok(())
        };
        // ECR refuses a larger page.
        let listing = self.pages("tags/list", "n=1000", MAX_LIST_BYTES, self.deadline(), read);
        match within(self.remote.timeout, listing).await? {
            true => Ok(tags),
            false => {
                Err(Error::Failed(format!("there is no repository {}", self.remote.repository)))
            }
        }
    }

    /// Reads each page of a list, and says whether the list exists. Of the link to the next page
    /// only the query is used, so a link cannot lead elsewhere.
    pub(super) async fn pages(
        &self,
        list: &str,
        query: &str,
        max_bytes: u64,
        deadline: Instant,
        mut read: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let (mut query, mut bytes, mut is_first) = (query.to_owned(), 0, true);
        loop {
            let target = format!("{list}?{query}");
            let target = target.trim_end_matches('?');
            let Some(reply) = self.request(Method::GET, target, "*/*", deadline).await? else {
                return if is_first { Ok(false) } else { Err(Error::malformed("link to a page")) };
            };
            let next = next_query(&reply)?;
            let json = http::read_body(reply, max_bytes).await?;
            bytes += json.len() as u64;
            if bytes > max_bytes {
                return Err(Error::Failed(format!("the list is larger than {max_bytes} bytes")));
            }
            read(&json)?;
            match next {
                Some(next) if next == query => return Err(Error::malformed("link to a page")),
                Some(next) => (query, is_first) = (next, false),
                None => return Ok(true),
            }
        }
    }
}

fn next_query(reply: &Response) -> Result<Option<String>, Error> {
    let headers = reply.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<')).filter_map(|l| l.split_once('>'));
    let Some((link, _)) = links.find(|(_, relation)| relation.contains("next")) else {
        return Ok(None);
    };
    let query = link.split_once('?').ok_or_else(|| Error::malformed("link to a page"))?.1;
    Ok(Some(query.to_owned()))
}

/// The highest version in a range. A tag cannot hold `+`, so `_` stands for it.
pub fn highest_tag(tags: impl IntoIterator<Item = Tag>, range: &Range) -> Option<Tag> {
    let versions = tags.into_iter().filter_map(|tag| {
        let version = Version::from_tag(&tag.as_str().replacen('_', "+", 1))?;
        range.contains(&version).then_some((version, tag))
    });
    versions.max_by(|a, b| (&a.0, a.1.as_str()).cmp(&(&b.0, b.1.as_str()))).map(|(_, tag)| tag)
}
