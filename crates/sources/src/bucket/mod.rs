//! The Bucket controller.

mod access;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use weir_api::Object;
use weir_api::bucket::BucketSpec;
use weir_artifacts::Content;
use weir_fetch::bucket::{Bucket, Listed};
use weir_fetch::ignore::KeyFilter;
use weir_fetch::{Error, within};
use weir_reconcile::{Halt, Store};
use weir_tree::{Entry, File, Tree, TreeBuilder, TreePath};

use crate::publish::{self, Fetch, Fetched, Shared};

type Pass = weir_reconcile::Pass<BucketSpec>;

const IGNORE_FILE: &str = ".sourceignore";
const LARGEST_IGNORE_FILE: u64 = 1 << 20;
const DOWNLOADS_AT_ONCE: usize = 16;

/// Each object by its key.
type Index = BTreeMap<String, Listed>;

struct Controller(Arc<Shared>);

#[derive(Default)]
struct Memory {
    generation: i64,
    access: access::Memory,
    /// What the stored artifact holds.
    stored: Index,
    /// What the last fetch got.
    fetched: Index,
}

pub(crate) async fn start(shared: &Arc<Shared>) -> Arc<Store<Object<BucketSpec>>> {
    shared.run(|_| Controller(shared.clone())).await
}

impl Fetch for Controller {
    type Spec = BucketSpec;
    type Memory = Memory;

    async fn fetch(&self, pass: &mut Pass, memory: &mut Memory) -> Result<Option<Fetched>, Halt> {
        let object = pass.object.clone();
        if memory.generation != object.metadata.generation {
            *memory = Memory { generation: object.metadata.generation, ..Memory::default() };
        }
        let (spec, bucket) =
            (&object.spec, access::bucket(&self.0.fetcher, pass, &mut memory.access).await?);
        let index = within(spec.timeout(), self.index(&bucket, spec)).await.map_err(failure)?;
        let lines: String =
            index.iter().map(|(key, object)| format!("{key} {}\n", object.etag)).collect();
        let revision = format!("sha256:{}", hex::encode(Sha256::digest(lines)));
        let current = pass.status.artifact.as_ref();
        if current.is_some_and(|current| current.revision == revision)
            && pass.status.observed_ignore == spec.ignore
        {
            memory.stored = index;
            return Ok(None);
        }
        let earlier = match current {
            Some(current) => self.0.artifacts.load(current).await.unwrap_or_default(),
            None => Arc::default(),
        };
        let _permit = self.0.fetches.acquire(pass.namespace()).await;
        let tree = within(spec.timeout(), self.download(&bucket, &index, &memory.stored, &earlier))
            .await
            .map_err(failure)?;
        let summary =
            format!("with {} fetched files from '{}' bucket", index.len(), spec.bucket_name);
        memory.fetched = index;
        Ok(Some(Fetched {
            file: None,
            revision,
            content: Content::Files(Arc::new(tree)),
            metadata: BTreeMap::new(),
            summary,
        }))
    }

    fn observe(&self, pass: &mut Pass, memory: &mut Memory) {
        memory.stored = std::mem::take(&mut memory.fetched);
        pass.status.observed_ignore.clone_from(&pass.object.spec.ignore);
    }
}

impl Controller {
    /// The objects that are files and are not ignored. Only the bucket's top `.sourceignore` counts.
    async fn index(&self, bucket: &Bucket, spec: &BucketSpec) -> Result<Index, Error> {
        let (fetcher, prefix) = (&self.0.fetcher, spec.prefix.as_deref().unwrap_or_default());
        let listed = fetcher.list_bucket(bucket, prefix, self.0.artifacts.limits().files).await?;
        let may_exist = !IGNORE_FILE.starts_with(prefix)
            || listed.iter().any(|object| object.key == IGNORE_FILE);
        let rules = if may_exist {
            fetcher.find_object(bucket, IGNORE_FILE, LARGEST_IGNORE_FILE).await?
        } else {
            None
        };
        let filter = KeyFilter::new(
            &String::from_utf8_lossy(&rules.unwrap_or_default()),
            spec.ignore.as_deref(),
        );
        let kept = listed.into_iter().filter(|object| {
            !object.key.ends_with('/') && object.key != IGNORE_FILE && !filter.ignores(&object.key)
        });
        Ok(kept.map(|object| (object.key.clone(), object)).collect())
    }

    /// Takes from the earlier tree each object that is as it was then, and downloads the others.
    async fn download(
        &self,
        bucket: &Bucket,
        index: &Index,
        stored: &Index,
        earlier: &Tree,
    ) -> Result<Tree, Error> {
        let limits = self.0.artifacts.limits();
        let (mut tree, mut changed) = (TreeBuilder::new(limits), Vec::new());
        tree.check_room(
            index.values().fold(0, |sum: u64, object| sum.saturating_add(object.size)),
        )?;
        for (key, object) in index {
            let path = TreePath::parse(key)?;
            match earlier.get(&path).filter(|_| stored.get(key) == Some(object)) {
                Some(Entry::File(file)) => tree.add_file(&path, file.clone())?,
                _ => changed.push(async move {
                    self.0
                        .fetcher
                        .read_object(bucket, object, limits.bytes)
                        .await
                        .map(|data| (path, data))
                }),
            }
        }
        let mut downloads = futures::stream::iter(changed).buffered(DOWNLOADS_AT_ONCE);
        while let Some((path, data)) = downloads.try_next().await? {
            tree.add_file(&path, File::new(data, false))?;
        }
        Ok(tree.finish())
    }
}

fn failure(error: Error) -> Halt {
    publish::fetch_failure("BucketOperationFailed", error)
}
