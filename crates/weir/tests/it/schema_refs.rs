//! A chart's values schema that names documents by URL.

use std::process::Command;

use serde_json::json;
use weir_sandbox::{GitOptions, Scripted};

use crate::world::*;

const FLAG: &str = "--allow-remote-schema-refs";

fn server() -> Scripted {
    let answer = |asked: &weir_sandbox::Asked| match &*asked.path {
        "/word.json" => (200, json!({"$ref": "short.json#/$defs/short"})),
        "/short.json" => (200, json!({"$defs": {"short": {"maxLength": 2}}})),
        endless => (200, json!({"$ref": format!("{endless}x")})),
    };
    Scripted::start(answer).unwrap()
}

fn chart(server: &Scripted, document: &str) -> [(&'static str, String); 2] {
    let schema = json!({"properties": {"word": {"$ref": format!("{}/{document}", server.url())}}});
    [
        ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}".into()),
        ("values.schema.json", schema.to_string()),
    ]
}

#[test]
fn template_fetches_only_with_the_flag_and_only_so_much() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let errors = |document, flags: &[&str]| {
        for (name, text) in chart(&server, document) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        let output = command.args(["template", "web"]).arg(folder.path()).args(flags).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_says(&errors("word.json", &[]), &[FLAG]);
    assert!(server.asked("/").is_empty());
    assert_eq!(errors("word.json", &[FLAG, "--set=word=ok"]), "");
    assert_says(&errors("word.json", &[FLAG, "--set=word=long"]), &["at /word: value is longer"]);
    assert_says(&errors("x", &[FLAG]), &["at most 32 URLs"]);
}

#[tokio::test]
async fn releases_share_one_download() {
    let (server, world) = (server(), World::with(&[FLAG], GitOptions::default()).await);
    chart(&server, "word.json")
        .iter()
        .for_each(|(name, text)| world.write(&format!("web/{name}"), text));
    world.commit().await;
    for (word, said) in [("ok", "succeeded"), ("long", "at /word: value is longer")] {
        let chart = json!({"spec": {"chart": "web", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}});
        let spec = json!({"interval": "1h", "chart": chart, "values": {"word": word}});
        let metadata = json!({"name": word, "namespace": "NS"});
        let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": spec});
        world.apply(&release.to_string()).await;
        world
            .wait(&format!("HelmRelease/{word}"), said, |it| message(it, "Ready").contains(said))
            .await;
    }
    assert_eq!(server.asked("/").len(), 2);
}
