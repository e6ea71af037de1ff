//! A Git server on loopback: the real `git http-backend` behind a small CGI host.

mod cgi;
mod repository;

use std::sync::Arc;

use self::cgi::Backend;
pub use self::repository::Repository;
use crate::background::{self, Task};
use crate::{Authority, Error, Scratch};

/// How a [`GitServer`] treats its clients. The default is open, plain HTTP.
#[derive(Clone, Default)]
pub struct GitOptions {
    /// Requires this user name and password.
    pub basic_auth: Option<(String, String)>,
    /// Requires this token.
    pub bearer_token: Option<String>,
    /// Serves HTTPS, with a certificate from this authority.
    pub tls: Option<Arc<Authority>>,
    /// Requires a client certificate from the same authority.
    pub mutual_tls: bool,
    /// Speaks only the original wire protocol, as Azure DevOps does.
    pub protocol_v0: bool,
}

/// Serves the repositories made by [`GitServer::repository`] until it is dropped.
pub struct GitServer {
    url: String,
    backend: Arc<Backend>,
    _task: Task,
    scratch: Arc<Scratch>,
}

impl GitServer {
    pub fn start(options: GitOptions) -> Result<Self, Error> {
        let scratch = Arc::new(Scratch::new()?);
        let backend = Arc::new(Backend::new(scratch.path(), &options));
        let routes = axum::Router::new().fallback(cgi::serve).with_state(backend.clone());
        let (address, task) =
            background::serve(routes, options.tls.as_deref(), options.mutual_tls)?;
        let scheme = if options.tls.is_some() { "https" } else { "http" };
        Ok(Self { url: format!("{scheme}://{address}"), backend, _task: task, scratch })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Creates an empty repository whose branch is `main`.
    pub fn repository(&self, name: &str) -> Result<Repository, Error> {
        Repository::create(self.scratch.clone(), name, format!("{}/{name}", self.url))
    }

    /// Every request so far, as `METHOD /path`, followed by the command if it is of protocol 2:
    /// `POST /app/git-upload-pack ls-refs`.
    pub fn requests(&self) -> Vec<String> {
        self.backend.requests.lock().clone()
    }
}
