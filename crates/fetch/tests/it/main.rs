//! Fetching from the real git, over HTTP, HTTPS and SSH.

#![cfg(test)]

mod http;
mod oci;
mod proxy;
mod references;
mod ssh;
mod trees;

use weir_fetch::git::{CheckoutOptions, Reference, Remote};
use weir_fetch::{Error, Fetcher};
use weir_sandbox::{GitOptions, GitServer, Repository};
use weir_tree::{Entry, Tree, TreePath};

/// A server with one repository, whose one commit holds the file `a`.
fn served(options: GitOptions) -> (GitServer, Repository) {
    let server = GitServer::start(options).unwrap();
    let repository = server.repository("app").unwrap();
    repository.write("a", "1").unwrap();
    repository.commit("First").unwrap();
    (server, repository)
}

fn main_branch() -> Reference {
    Reference::Branch("main".into())
}

async fn fetch_with(remote: &Remote, options: CheckoutOptions) -> Result<Tree, Error> {
    let fetcher = Fetcher::new();
    let resolved = fetcher.resolve(remote, &main_branch()).await?;
    Ok(fetcher.checkout(remote, &resolved, &options).await?.tree)
}

/// The files of the main branch, as [`listing`] shows them.
async fn fetch(remote: &Remote) -> Result<String, Error> {
    Ok(listing(&fetch_with(remote, CheckoutOptions::default()).await?))
}

/// `path=content` for each file.
fn listing(tree: &Tree) -> String {
    let files = tree.walk(&TreePath::root()).filter_map(|(path, entry)| match entry {
        Entry::File(file) => Some(format!("{path}={}", String::from_utf8_lossy(file.data()))),
        Entry::Directory => None,
    });
    files.collect::<Vec<_>>().join(" ")
}
