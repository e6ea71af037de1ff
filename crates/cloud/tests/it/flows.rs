//! Each way of signing in sends what its vendor asks for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use weir_cloud::{
    AzureApplication, AzureCertificate, AzureProof, GitCredentials, GitHubApp, Installation,
    Provider,
};
use weir_sandbox::{Openssl, RsaKey, Scratch, Scripted};

use crate::{account, cloud, controller, file, in_an_hour, vendors};

#[tokio::test]
async fn the_controllers_aws_credentials_come_from_the_first_source_that_is_set() {
    let (server, scratch) = (Scripted::start(vendors).unwrap(), Scratch::new().unwrap());
    let (token, agent) =
        (file(&scratch, "t", "projected\n"), format!("{}/v1/credentials", server.url()));
    let mut variables = Vec::new();
    for (more, expected) in [
        ([("A", ""), ("B", "")], "NODE"),
        (
            [
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*agent),
                ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
            ],
            "POD",
        ),
        ([("AWS_ROLE_ARN", "role"), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)], "projected"),
        ([("AWS_ACCESS_KEY_ID", "FIXED"), ("AWS_SECRET_ACCESS_KEY", "s")], "FIXED"),
    ] {
        variables.extend(more);
        let found = cloud(&server, &variables).aws_credentials(&controller(), "").await;
        assert_eq!(found.unwrap().access_key_id, expected);
    }
    let disabled = cloud(&server, &[("AWS_EC2_METADATA_DISABLED", "true")]);
    assert!(disabled.aws_credentials(&controller(), "").await.is_err());
    let bare = cloud(&server, &variables).aws_credentials(&account("app", json!({})), "").await;
    assert!(bare.unwrap_err().to_string().contains("shop/app lacks the annotation eks."));
}

#[tokio::test]
async fn code_commit_and_azure_devops_get_their_kinds_of_login() {
    let server = Scripted::start(vendors).unwrap();
    let (cloud, who) = (cloud(&server, &[]), controller());
    let url = "https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/fleet";
    let Ok(GitCredentials::Basic(login)) = cloud.code_commit(&who, url).await else { panic!() };
    assert_eq!((&*login.username, login.password.expose().len()), ("NODE%t", 16 + 64));
    let url = "https://acme@dev.azure.com/acme/shop/_git/fleet";
    let Ok(GitCredentials::Bearer(token)) = cloud.azure_devops(&who, url).await else { panic!() };
    assert_eq!(token.secret.expose(), "499b84ac-1321-427f-aa17-267ca6975798");
}

#[tokio::test]
async fn google_tokens_come_from_the_node_from_federation_and_from_keys() {
    let (server, scratch) = (Scripted::start(vendors).unwrap(), Scratch::new().unwrap());
    let google = cloud(&server, &[]);
    let login =
        google.registry_login(Provider::Gcp, &controller(), "europe-docker.pkg.dev").await.unwrap();
    assert_eq!((&*login.username, login.password.expose()), ("oauth2accesstoken", "gce"));

    let direct = google.gcp_token(&account("app", json!({}))).await.unwrap();
    assert_eq!(direct.secret.expose(), "federated app for acme.svc.id.goog");
    assert_eq!(
        server.asked("/v1/token")[0].field("audience"),
        "identitynamespace:acme.svc.id.goog:https://container.googleapis.com/v1/projects/acme/locations/europe-west1/clusters/home"
    );
    let annotations = json!({"gcp.auth.fluxcd.io/workload-identity-provider": "projects/1", "iam.gke.io/gcp-service-account": "a@b"});
    assert_eq!(
        google.gcp_token(&account("app", annotations)).await.unwrap().secret.expose(),
        "impersonated"
    );
    let asked = &server.asked("/v1/projects/-/serviceAccounts/a@b:generateAccessToken")[0];
    assert_eq!(
        asked.header("authorization"),
        "Bearer federated app for //iam.googleapis.com/projects/1"
    );

    let rsa = RsaKey::new().unwrap();
    let key = json!({"type": "service_account", "client_email": "a@b", "private_key": rsa.pem(), "token_uri": "https://elsewhere.weir.test/"});
    assert_eq!(
        google.gcp_token_from_key(&key.to_string().into()).await.unwrap().secret.expose(),
        "of a key"
    );
    let [header, claims] =
        rsa.verify(&server.asked("/token").pop().unwrap().field("assertion")).unwrap();
    assert!(header["alg"] == "RS256" && claims["iss"] == "a@b");

    let source = json!({"file": file(&scratch, "t", "projected")});
    let external = json!({"type": "external_account", "audience": "a", "token_url": format!("{}/v1/token", server.url()), "credential_source": source});
    assert!(google.gcp_token_from_key(&external.to_string().into()).await.is_err());
    let own = cloud(&server, &[("GOOGLE_APPLICATION_CREDENTIALS", &file(&scratch, "c", external))]);
    assert_eq!(own.gcp_token(&controller()).await.unwrap().secret.expose(), "federated projected");
}

#[tokio::test]
async fn azure_tokens_come_from_federation_secrets_and_certificates() {
    let (server, scratch) = (Scripted::start(vendors).unwrap(), Scratch::new().unwrap());
    let last = |field| server.asked("").pop().unwrap().field(field);
    let token = file(&scratch, "t", "projected");
    let variables = [
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "own"),
        ("AZURE_FEDERATED_TOKEN_FILE", &token),
    ];
    let cloud = cloud(&server, &variables);
    cloud.azure_token(&controller(), "s").await.unwrap();
    assert_eq!([last("client_id"), last("client_assertion")], ["own", "projected"]);
    let annotations = json!({"azure.workload.identity/tenant-id": "tenant", "azure.workload.identity/client-id": "c"});
    cloud.azure_token(&account("app", annotations), "s").await.unwrap();
    assert_eq!(last("client_assertion"), "app for api://AzureADTokenExchange");

    let application = |proof| AzureApplication {
        tenant_id: "tenant".into(),
        client_id: "c".into(),
        proof,
        authority_host: None,
    };
    for secret in ["one&two", "three"] {
        cloud
            .azure_application_token(&application(AzureProof::ClientSecret(secret.into())), "s")
            .await
            .unwrap();
        assert_eq!(last("client_secret"), secret);
    }
    let rsa = RsaKey::new().unwrap();
    let text = format!("{}{}", server.authority().certificate(), rsa.pem()).into();
    let mut certified = application(AzureProof::Certificate(AzureCertificate {
        text,
        password: "".into(),
        send_chain: true,
    }));
    cloud.azure_application_token(&certified, "s").await.unwrap();
    let [header, claims] = rsa.verify(&last("client_assertion")).unwrap();
    assert!(header["x5t"].is_string() && header["x5c"][0].is_string() && claims["sub"] == "c");
    certified.authority_host = Some("https://login.weir.test".into());
    assert!(
        cloud
            .azure_application_token(&certified, "s")
            .await
            .unwrap_err()
            .to_string()
            .contains("authorityHost")
    );
}

#[tokio::test]
async fn a_pkcs12_file_signs_in_whichever_way_it_is_encrypted() {
    use p12_keystore::{EncryptionAlgorithm, KeyStore, Pkcs12ImportPolicy};
    let (server, rsa) = (Scripted::start(vendors).unwrap(), RsaKey::new().unwrap());
    let openssl = Openssl::new("").unwrap();
    let sign_in = async |file: &[u8], password: &str| {
        let path = openssl.folder.write("client.pfx", file).unwrap();
        let variables = [
            ("AZURE_TENANT_ID", "tenant"),
            ("AZURE_CLIENT_ID", "own"),
            ("AZURE_CLIENT_CERTIFICATE_PATH", path.to_str().unwrap()),
            ("AZURE_CLIENT_CERTIFICATE_PASSWORD", password),
        ];
        let token = cloud(&server, &variables).azure_token(&controller(), "s").await;
        token
            .map(|_| server.asked("").pop().unwrap().field("client_assertion"))
            .map_err(|e| e.to_string())
    };
    let export = |options: &str| openssl.pkcs12(&rsa.pem(), options).unwrap();
    let aes = export("-passout pass:wörd");
    let des =
        export("-passout pass:wörd -certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1");
    // This build of openssl has no RC2, which the library misnames.
    let store = KeyStore::from_pkcs12(&aes, "wörd", Pkcs12ImportPolicy::Strict).unwrap();
    let rc2 =
        store.writer("wörd").encryption_algorithm(EncryptionAlgorithm::PbeWithShaAnd40BitRc4Cbc);
    for file in [BASE64_STANDARD.encode(&aes).into(), rc2.write().unwrap(), aes, des] {
        assert!(rsa.verify(&sign_in(&file, "wörd").await.unwrap()).is_some());
        assert!(sign_in(&file, "word").await.unwrap_err().contains("another password"));
    }
    assert!(rsa.verify(&sign_in(&export("-passout pass:"), "").await.unwrap()).is_some());
    assert!(sign_in(&export("-passout pass: -nokeys"), "").await.unwrap_err().contains("its key"));
    assert!(sign_in(b"no file!", "").await.unwrap_err().contains("neither PEM nor PKCS #12"));
}

#[tokio::test]
async fn registries_of_azure_and_public_ecr_trade_a_token_for_a_login() {
    let server = Scripted::start(|asked| match (&*asked.path, asked.header("x-amz-target")) {
        ("/oauth2/exchange", _) => (
            200,
            json!({"refresh_token": format!("{} {}", asked.field("service"), asked.field("access_token"))}),
        ),
        (_, "SpencerFrontendService.GetAuthorizationToken") => {
            let data = json!({"authorizationToken": BASE64_STANDARD.encode("AWS:public"), "expiresAt": 4.1e9});
            (200, json!({"authorizationData": data}))
        }
        _ => vendors(asked),
    });
    let scratch = Scratch::new().unwrap();
    let private = file(
        &scratch,
        "e",
        json!({"containerRegistryDNSSuffix": "weir.test", "tokenAudience": "arm"}),
    );
    let cloud = cloud(server.as_ref().unwrap(), &[("AZURE_ENVIRONMENT_FILEPATH", &private)]);
    for (provider, host, password) in [
        (Provider::Azure, "shop.weir.test", "shop.weir.test arm"),
        (Provider::Aws, "public.ecr.aws", "public"),
    ] {
        let login = cloud.registry_login(provider, &controller(), host).await.unwrap();
        assert_eq!(login.password.expose(), password);
    }
}

#[tokio::test]
async fn a_github_app_finds_its_installation_and_signs_for_it() {
    let server = Scripted::start(|asked| match (&*asked.method, &*asked.path) {
        ("GET", "/api/v3/users/ada/installation") => (200, json!({"id": 7})),
        ("POST", "/api/v3/app/installations/7/access_tokens") => {
            (201, json!({"token": "ghs_1", "expires_at": in_an_hour()}))
        }
        _ => (404, json!({})),
    });
    let (server, rsa) = (server.unwrap(), RsaKey::new().unwrap());
    let app = GitHubApp {
        app_id: "12".into(),
        installation: Installation::Owner("ada".into()),
        private_key: rsa.pem().into(),
        base_url: "https://github.weir.test/api/v3/".into(),
    };
    let Ok(GitCredentials::Basic(login)) = cloud(&server, &[]).github_app(&app).await else {
        panic!()
    };
    assert_eq!((&*login.username, login.password.expose()), ("x-access-token", "ghs_1"));
    let asked = &server.asked("access_tokens")[0];
    let [_, claims] =
        rsa.verify(asked.header("authorization").strip_prefix("Bearer ").unwrap()).unwrap();
    assert!(
        claims["iss"] == 12 && claims["exp"].as_i64() <= claims["iat"].as_i64().map(|t| t + 600)
    );
}
