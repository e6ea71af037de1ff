//! How to reach a server: secrets, certificates and proxies.

pub use weir_cloud::Secret;

/// Certificates for HTTPS, as PEM.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Trusted as well as the system's authorities.
    pub ca: Option<String>,
    pub client: Option<ClientCertificate>,
    /// Leaves the server's certificate unchecked.
    pub accept_any_server: bool,
}

/// What the client proves itself with, as PEM.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ClientCertificate {
    pub certificate: String,
    pub key: Secret,
}

/// A proxy that takes the place of `HTTPS_PROXY` and its kin. SSH needs `socks5://`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Proxy {
    /// A URL, which may hold a password.
    pub address: Secret,
    pub username: Option<String>,
    pub password: Option<Secret>,
}
