//! A folder that stands in for a Git repository, as the sandbox has it.

use std::sync::Arc;

use tokio::sync::watch;
use weir_api::ObjectId;
use weir_api::git::GitRepository;
use weir_reconcile::Hub;
use weir_tree::{Entry, Tree, TreePath};

#[derive(Clone)]
pub struct StandIn {
    /// Chooses the GitRepositories that are served from the folder and never fetched.
    pub picks: Arc<dyn Fn(&GitRepository) -> bool + Send + Sync>,
    /// The folder's files, each time that they change.
    pub tree: watch::Receiver<Arc<Tree>>,
}

impl StandIn {
    /// What to follow to be woken by an edit.
    pub(crate) fn topic() -> ObjectId {
        ObjectId::new("weir.dev", "Folder", "", "")
    }

    pub(crate) async fn announce_edits(mut self, hub: Arc<Hub>) {
        while self.tree.changed().await.is_ok() {
            hub.changed(&Self::topic());
        }
    }

    /// The revision of the artifacts that are made from these files.
    pub fn revision(tree: &Tree) -> String {
        let mut hasher = blake3::Hasher::new();
        for (path, entry) in tree.walk(&TreePath::root()) {
            hasher.update(path.as_str().as_bytes()).update(&[0]);
            if let Entry::File(file) = entry {
                hasher.update(file.digest().as_bytes());
            }
        }
        format!("folder@blake3:{}", hasher.finalize())
    }
}
