//! Caching, retries, and where credentials may not go.

use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::join_all;
use serde_json::json;
use weir_cloud::{Cloud, Error, Provider};
use weir_sandbox::Scripted;

use crate::{account, cloud, controller, grant, vendors};

#[tokio::test]
async fn a_token_is_asked_for_once_for_each_identity_and_scope() {
    let server = Scripted::start(vendors).unwrap();
    let cloud = cloud(&server, &[]);
    let role = |role| json!({"eks.amazonaws.com/role-arn": role});
    let identities = [account("a", role("1")), account("a", role("2")), account("b", role("1"))];
    let asking =
        identities.iter().cycle().take(30).map(|who| cloud.aws_credentials(who, "eu-west-1"));
    let ids: Vec<_> =
        join_all(asking).await.into_iter().map(|c| c.unwrap().access_key_id).collect();
    assert!(ids.chunks(3).all(|three| three[0].starts_with("a ") && three[2].starts_with("b ")));
    assert_eq!(server.asked("").len(), 3);
    for scope in ["x", "y", "x"] {
        assert_eq!(cloud.azure_token(&controller(), scope).await.unwrap().secret.expose(), scope);
    }
    assert_eq!(server.asked("/metadata/").len(), 2);
}

#[tokio::test]
async fn an_expired_token_is_renewed_and_never_used_again() {
    let count = AtomicU32::new(0);
    let server = Scripted::start(move |_| match count.fetch_add(1, Ordering::SeqCst) {
        number @ 0..2 => (200, json!({"access_token": number.to_string(), "expires_in": 0})),
        _ => (401, json!("the body is secret")),
    });
    let cloud = cloud(server.as_ref().unwrap(), &[]);
    for expected in ["0", "1"] {
        assert_eq!(cloud.gcp_token(&controller()).await.unwrap().secret.expose(), expected);
    }
    let error = cloud.gcp_token(&controller()).await.unwrap_err().to_string();
    assert!(error.ends_with("answered 401 Unauthorized"), "{error}");
}

#[tokio::test]
async fn throttling_is_waited_out_unless_the_wait_passes_the_deadline() {
    let count = AtomicU32::new(0);
    let server = Scripted::start(move |_| match count.fetch_add(1, Ordering::SeqCst) {
        0 => (429, json!("3600")),
        1 => (429, json!("0")),
        2 => (503, json!("busy")),
        _ => grant("at last"),
    });
    let (server, who) = (server.unwrap(), controller());
    let cloud = cloud(&server, &[]);
    for result in join_all([(); 5].map(|()| cloud.gcp_token(&who))).await {
        assert!(result.unwrap_err().to_string().contains("429"));
    }
    assert_eq!(server.asked("").len(), 1);
    assert_eq!(cloud.gcp_token(&who).await.unwrap().secret.expose(), "at last");
}

#[tokio::test]
async fn hosts_that_are_not_the_vendors_are_refused_before_any_call() {
    let server = Scripted::start(vendors).unwrap();
    let (cloud, who) = (cloud(&server, &[]), controller());
    let is_invalid = |error: Option<Error>| matches!(error, Some(Error::Invalid(_)));
    for (provider, host) in [
        (Provider::Aws, "1.dkr.ecr.eu-west-1.amazonaws.com.weir.test"),
        (Provider::Aws, "1.dkr.ecr.eu-west-1.weir.test"),
        (Provider::Azure, "azurecr.io.weir.test"),
        (Provider::Azure, "a.weir.test/.azurecr.io"),
        (Provider::Gcp, "gcr.io.weir.test"),
        (Provider::Gcp, "a.weir.test/-docker.pkg.dev"),
    ] {
        assert!(is_invalid(cloud.registry_login(provider, &who, host).await.err()), "{host}");
    }
    for url in [
        "https://dev.azure.com.weir.test/a",
        "https://dev.azure.com@a.weir.test/a",
        "https://git-codecommit.eu-west-1.weir.test/a",
        server.url(),
    ] {
        assert!(is_invalid(cloud.azure_devops(&who, url).await.err()), "{url}");
        assert!(is_invalid(cloud.code_commit(&who, url).await.err()), "{url}");
        assert!(is_invalid(cloud.azure_key(url, "key", "1").await.err()), "{url}");
    }
    assert!(server.asked("").is_empty());
    assert_eq!(Cloud::off("off").check_on(), Err(Error::Off("off")));
}
