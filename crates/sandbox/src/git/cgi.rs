//! Hands HTTP requests to `git http-backend`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::GitOptions;
use super::repository::git;

pub struct Backend {
    root: PathBuf,
    authorization: Option<String>,
    protocol_v0: bool,
    pub requests: Mutex<Vec<String>>,
}

impl Backend {
    pub fn new(root: &Path, options: &GitOptions) -> Self {
        let basic = options.basic_auth.as_ref().map(|(user, password)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        let bearer = options.bearer_token.as_ref().map(|token| format!("Bearer {token}"));
        Self {
            root: root.to_owned(),
            authorization: bearer.or(basic),
            protocol_v0: options.protocol_v0,
            requests: Mutex::default(),
        }
    }

    async fn run(&self, request: &Parts, body: &[u8]) -> io::Result<Vec<u8>> {
        let protocol = if self.protocol_v0 { "" } else { header_text(request, "git-protocol") };
        let mut child = tokio::process::Command::from(git(&self.root))
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &self.root)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("GIT_PROTOCOL", protocol)
            .env("REQUEST_METHOD", request.method.as_str())
            .env("PATH_INFO", request.uri.path())
            .env("QUERY_STRING", request.uri.query().unwrap_or_default())
            .env("CONTENT_TYPE", header_text(request, "content-type"))
            .env("CONTENT_LENGTH", body.len().to_string())
            .env("HTTP_CONTENT_ENCODING", header_text(request, "content-encoding"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // A backend that refuses the request says so without reading it.
            let _ = input.write_all(body).await;
        }
        Ok(child.wait_with_output().await?.stdout)
    }
}

pub async fn serve(State(backend): State<Arc<Backend>>, request: Parts, body: Bytes) -> Response {
    let text = String::from_utf8_lossy(&body);
    let command = ["ls-refs", "fetch"].into_iter().find(|c| text.contains(&format!("command={c}")));
    let line = format!("{} {} {}", request.method, request.uri.path(), command.unwrap_or_default());
    backend.requests.lock().push(line.trim_end().to_owned());

    let given = header_text(&request, "authorization");
    if backend.authorization.as_ref().is_some_and(|wanted| wanted != given) {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="git""#)];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    let reply = async { response(&backend.run(&request, &body).await?).await };
    reply.await.unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
    })
}

async fn response(output: &[u8]) -> io::Result<Response> {
    let mut lines = BufReader::new(output).lines();
    let mut response = Response::builder();
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(": ") {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap_or_default()),
            _ => response.header(name, value),
        };
    }
    let mut body = Vec::new();
    lines.into_inner().read_to_end(&mut body).await?;
    response.body(Body::from(body)).map_err(io::Error::other)
}

fn header_text<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
