//! A connection to an API server that is known by something other than its kubeconfig's authority.

use std::sync::Arc;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::client::danger::ServerCertVerifier;
use tokio_rustls::rustls::crypto::aws_lc_rs;

/// Decides whether a server's certificate is the API server's.
pub type Verifier = Arc<dyn ServerCertVerifier>;

/// It keeps the kubeconfig's credentials, and uses no proxy.
pub(crate) fn client(config: kube::Config, verifier: Verifier) -> kube::Result<kube::Client> {
    // It fails only if there is one already.
    let _ = aws_lc_rs::default_provider().install_default();
    let mut tls = config.rustls_client_config()?;
    tls.dangerous().set_certificate_verifier(verifier);
    tls.resumption = Resumption::disabled();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let connector = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls);
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector.https_only().enable_http1().wrap_connector(tcp));
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
