//! A SPIFFE runtime, written from the specification: an authority, and the Workload and Broker APIs.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, Request, Response};
use base64::prelude::*;
use bytes::Bytes;
use h2::server::SendResponse;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

use crate::world::PLANE;

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

pub struct Svid {
    id: String,
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "SPIFFE authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// It is also good for `localhost`, for clients that know nothing of SPIFFE.
    pub fn issue(&self, id: &str) -> Svid {
        self.issue_with(id, |_| ())
    }

    pub fn issue_with(&self, id: &str, change: impl FnOnce(&mut CertificateParams)) -> Svid {
        let (id, key) = (format!("spiffe://{id}"), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        params.subject_alt_names.push(SanType::URI(id.as_str().try_into().unwrap()));
        params.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        change(&mut params);
        Svid { id, certificate: params.signed_by(&key, &self.0).unwrap(), key }
    }

    /// Serves TLS as `svid`. If `mutual`, only to clients of this authority.
    pub async fn serve<F: Future<Output = ()> + Send>(
        &self,
        svid: Svid,
        mutual: bool,
        handle: impl Fn(TlsStream<TcpStream>) -> F + Clone + Send + 'static,
    ) -> SocketAddr {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let clients = match mutual {
            true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::try_from(svid.key.serialize_der()).unwrap();
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_client_cert_verifier(clients);
        let config = config.with_single_cert(vec![svid.certificate.into()], key).unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (accepting, handle) = (acceptor.accept(stream), handle.clone());
                tokio::spawn(async move {
                    if let Ok(stream) = accepting.await {
                        handle(stream).await;
                    }
                });
            }
        });
        address
    }

    /// Puts TLS in front of a plain server.
    pub async fn front(&self, svid: Svid, mutual: bool, url: &str) -> SocketAddr {
        let behind: SocketAddr = url.trim_start_matches("http://").parse().unwrap();
        let relay = move |mut stream| async move {
            let mut onward = TcpStream::connect(behind).await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut onward).await;
        };
        self.serve(svid, mutual, relay).await
    }

    /// A Broker API whose tokens have the whole reference as their subject. It refuses an object
    /// that is named `denied`.
    pub async fn broker(&self, svid: Svid) -> SocketAddr {
        self.serve(svid, true, async |stream| {
            let method = ("/spiffe.broker.API/FetchJWTSVID", "broker.spiffe.io");
            answer(stream, method, async |request, reply| match jwt_svid(&request) {
                Some(message) => reply.finish(message),
                None => reply.refuse(7, "not%20entitled"),
            })
            .await;
        })
        .await
    }
}

fn jwt_svid(request: &[u8]) -> Option<Vec<u8>> {
    let at = |path: &[u8]| {
        let found = path.iter().fold(request, |message, number| fields(message)[number][0]);
        str::from_utf8(found).unwrap()
    };
    assert_eq!(at(&[1, 1, 1]), "type.googleapis.com/spiffe.broker.KubernetesObjectReference");
    let parts = [&[1, 2][..], &[1, 1], &[2, 1], &[2, 2], &[3]];
    let parts = parts.map(|path| at(&[&[1, 1, 2], path].concat()));
    let id = format!("spiffe://t/{}", parts.join("/"));
    let audiences: Vec<_> =
        fields(request)[&2].iter().map(|it| String::from_utf8_lossy(it)).collect();
    let claims =
        json!({"sub": id, "aud": audiences, "exp": jiff::Timestamp::now().as_second() + 600});
    let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let svid = [field(1, id.as_bytes()), field(2, token.as_bytes())].concat();
    (parts[3] != "denied").then(|| field(1, &svid))
}

/// A Workload API for one workload.
pub struct Agent {
    /// Nothing means that the workload has no identity.
    current: watch::Sender<Option<Vec<u8>>>,
    folder: tempfile::TempDir,
}

impl Agent {
    pub fn start() -> Self {
        let folder = tempfile::tempdir_in(PLANE.scratch().path()).unwrap();
        let socket = UnixListener::bind(folder.path().join("s")).unwrap();
        let (current, watched) = watch::channel(None);
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (method, watched) =
                    (("/SpiffeWorkloadAPI/FetchX509SVID", "workload.spiffe.io"), watched.clone());
                tokio::spawn(answer(stream, method, |_, reply| reply.stream(watched)));
            }
        });
        Self { current, folder }
    }

    pub fn giving(authority: &Authority, id: &str) -> Self {
        let agent = Self::start();
        agent.give(&authority.issue(id), authority, &[]);
        agent
    }

    pub fn variable(&self) -> String {
        format!("SPIFFE_ENDPOINT_SOCKET=unix://{}/s", self.folder.path().display())
    }

    pub fn give(&self, svid: &Svid, bundle: &Authority, federated: &[(&str, &Authority)]) {
        // A bundle may hold several authorities.
        let bundle = [&**Authority::new().0.der(), bundle.0.der()].concat();
        let parts =
            [svid.id.as_bytes(), svid.certificate.der(), &svid.key.serialize_der(), &bundle];
        let svid: Vec<_> = (1..).zip(parts).flat_map(|(number, it)| field(number, it)).collect();
        let entries = federated.iter().flat_map(|(domain, authority)| {
            let name = format!("spiffe://{domain}");
            field(3, &[field(1, name.as_bytes()), field(2, authority.0.der())].concat())
        });
        self.current.send_replace(Some(field(1, &svid).into_iter().chain(entries).collect()));
    }

    pub fn withdraw(&self) {
        self.current.send_replace(None);
    }
}

/// For a value of up to 16 KiB. A length need not be written in the fewest bytes.
fn field(number: u8, value: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, value.len() as u8 | 0x80, (value.len() >> 7) as u8], value].concat()
}

fn fields(mut message: &[u8]) -> BTreeMap<u8, Vec<&[u8]>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    while let [tag, low, rest @ ..] = message {
        assert_eq!(tag & 7, 2);
        let (length, rest) = match usize::from(*low) {
            low @ ..0x80 => (low, rest),
            low => (low - 0x80 + (usize::from(rest[0]) << 7), &rest[1..]),
        };
        found.entry(tag >> 3).or_default().push(&rest[..length]);
        message = &rest[length..];
    }
    found
}

/// Serves one call of a method, which must have the security header.
async fn answer<F: Future<Output = ()>>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    (path, marker): (&str, &str),
    handle: impl FnOnce(Vec<u8>, Reply) -> F,
) {
    let Ok(mut connection) = h2::server::handshake(stream).await else { return };
    let Some(Ok((request, reply))) = connection.accept().await else { return };
    tokio::spawn(async move { while let Some(Ok(_)) = connection.accept().await {} });
    let (head, mut body) = Request::into_parts(request);
    let headers = [("content-type", "application/grpc"), ("te", "trailers"), (marker, "true")];
    let is_sent =
        |(name, value): &(&str, &str)| head.headers.get(*name).is_some_and(|it| it == value);
    if head.uri.path() != path || !headers.iter().all(is_sent) {
        return Reply(reply).refuse(3, "wrong%20method%20or%20header");
    }
    let mut framed = Vec::new();
    while let Some(Ok(chunk)) = body.data().await {
        framed.extend(chunk);
    }
    handle(framed.split_off(5), Reply(reply)).await;
}

struct Reply(SendResponse<Bytes>);

fn status(code: u8) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), u16::from(code).into())])
}

/// In two frames, since a message need not fill one.
fn send(body: &mut h2::SendStream<Bytes>, message: &[u8]) {
    let framed = [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
    for part in [&framed[..3], &framed[3..]] {
        let _ = body.send_data(Bytes::copy_from_slice(part), false);
    }
}

impl Reply {
    fn head() -> axum::http::response::Builder {
        Response::builder().header("content-type", "application/grpc")
    }

    fn refuse(mut self, code: u16, message: &str) {
        let head = Self::head().header("grpc-status", code).header("grpc-message", message);
        let _ = self.0.send_response(head.body(()).unwrap(), true);
    }

    fn finish(mut self, message: Vec<u8>) {
        let mut body = self.0.send_response(Self::head().body(()).unwrap(), false).unwrap();
        send(&mut body, &message);
        let _ = body.send_trailers(status(0));
    }

    async fn stream(mut self, mut watched: watch::Receiver<Option<Vec<u8>>>) {
        let Ok(mut body) = self.0.send_response(Self::head().body(()).unwrap(), false) else {
            return;
        };
        loop {
            let Some(message) = watched.borrow_and_update().clone() else { break };
            send(&mut body, &message);
            if watched.changed().await.is_err() {
                return;
            }
        }
        let _ = body.send_trailers(status(7));
    }
}
