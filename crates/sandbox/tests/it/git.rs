//! The Git server.

use weir_sandbox::{GitOptions, GitServer};

#[test]
fn git_clones_a_commit_only_with_the_password() {
    let basic_auth = Some(("user".into(), "password".into()));
    let server = GitServer::start(GitOptions { basic_auth, ..Default::default() }).unwrap();
    let (origin, other) = (server.repository("origin").unwrap(), server.repository("b").unwrap());
    origin.write("a/b.txt", "text").unwrap();
    let commit = origin.commit("First").unwrap();

    let with = |password| origin.url().replace("://", &format!("://user:{password}@"));
    assert!(other.git(&["pull", &with("wrong"), "main"]).is_err());
    other.git(&["pull", &with("password"), "main"]).unwrap();
    assert_eq!(other.git(&["rev-parse", "HEAD"]).unwrap(), commit);
    assert!(server.requests().contains(&"POST /origin/git-upload-pack fetch".into()));
}
