//! Git over SSH. OpenSSH's server needs system accounts, so a small one in this process runs the
//! real `git-upload-pack`, through a shell as OpenSSH would.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{self, ChannelOpenHandle, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelMsg};
use tokio::net::TcpListener;
use tokio::process::Command;
use weir_fetch::git::Auth;

use super::*;

const HOST: u8 = 1;
const USER: u8 = 2;
const STRANGER: u8 = 3;

fn key(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

#[derive(Clone, Copy)]
struct Server {
    accepts_environment: bool,
}

impl server::Handler for Server {
    type Error = russh::Error;

    async fn auth_publickey(
        &mut self,
        user: &str,
        offered: VerifiedPublicKey<'_>,
    ) -> Result<server::Auth, Self::Error> {
        let known =
            user == "git" && offered.public_key.key_data() == key(USER).public_key().key_data();
        Ok(if known { server::Auth::Accept } else { server::Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        tokio::spawn(self.execute(channel));
        Ok(())
    }
}

impl Server {
    async fn start(self) -> u16 {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = socket.local_addr().unwrap().port();
        let mut config = server::Config::default();
        config.keys = vec![key(HOST)];
        config.auth_rejection_time = Default::default();
        let config = Arc::new(config);
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                drop(server::run_stream(config.clone(), stream, self).await);
            }
        });
        port
    }

    async fn execute(self, mut channel: Channel<Msg>) {
        let mut shell = Command::new("sh");
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::SetEnv { variable_name, variable_value, .. }
                    if self.accepts_environment =>
                {
                    shell.env(variable_name, variable_value);
                }
                ChannelMsg::Exec { command, .. } => {
                    shell.arg("-c").arg(String::from_utf8(command).unwrap());
                    break;
                }
                _ => {}
            }
        }
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = shell.kill_on_drop(true).spawn().unwrap();
        let mut pipes = tokio::io::join(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        drop(tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut pipes).await);
    }
}

fn remote(port: u16, repository: &Repository, identity: u8, host_key: u8) -> Remote {
    let host_key = key(host_key).public_key().to_openssh().unwrap();
    let auth = Auth::Ssh {
        identity: key(identity).to_openssh(LineEnding::CRLF).unwrap().as_str().into(),
        passphrase: Some("not needed".into()),
        known_hosts: format!("[localhost]:{port} {host_key}"),
    };
    Remote { auth, ..Remote::new(format!("ssh://localhost:{port}{}", repository.path().display())) }
}

#[tokio::test]
async fn both_protocols_work_and_the_path_is_only_a_path() {
    let server = GitServer::start(GitOptions::default()).unwrap();
    let repository = server.repository("it's $HOME; a b!").unwrap();
    repository.write("a", "1").unwrap();
    repository.commit("First").unwrap();
    for accepts_environment in [true, false] {
        let port = Server { accepts_environment }.start().await;
        let mut remote = remote(port, &repository, USER, HOST);
        assert_eq!(fetch(&remote).await.unwrap(), "a=1");
        remote.url.push_str("absent");
        assert!(fetch(&remote).await.unwrap_err().to_string().contains("check its path"));
    }
}

#[tokio::test]
async fn both_sides_must_prove_who_they_are() {
    let (_server, repository) = served(GitOptions::default());
    let port = Server { accepts_environment: true }.start().await;
    let good = remote(port, &repository, USER, HOST);
    for (remote, expected) in [
        (remote(port, &repository, STRANGER, HOST), "refused the SSH identity"),
        (remote(port, &repository, USER, STRANGER), "is not the one in known_hosts"),
        (Remote { url: good.url.replace("localhost", "127.0.0.1"), ..good.clone() }, "has no key"),
        (Remote { auth: Auth::None, ..good }, "needs a Secret"),
    ] {
        let error = fetch(&remote).await.unwrap_err();
        assert!(
            matches!(&error, Error::Authentication(text) if text.contains(expected)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn ssh_goes_through_a_socks_proxy() {
    let (_server, repository) = served(GitOptions::default());
    let port = Server { accepts_environment: true }.start().await;
    let (proxy, tunnels) = proxy::start("socks5").await;
    let remote = Remote { proxy: Some(proxy), ..remote(port, &repository, USER, HOST) };
    assert_eq!(fetch(&remote).await.unwrap(), "a=1");
    assert!(tunnels.load(Ordering::SeqCst) > 0);
}
