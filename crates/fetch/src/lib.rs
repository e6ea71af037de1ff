//! Fetches Git repositories, OCI artifacts, charts and archives, in memory and within limits.
//! It starts no program, writes no file and knows nothing of Kubernetes.

pub mod archive;
pub mod bucket;
mod error;
mod fetcher;
pub mod git;
pub mod helm;
mod http;
pub mod ignore;
mod network;
pub mod oci;
mod settings;
mod wildcard;

pub use error::Error;
pub use fetcher::{Fetcher, within};
pub use network::check_reachable;
pub use settings::{ClientCertificate, Proxy, Secret, Tls};
