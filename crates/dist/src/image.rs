//! An image with one program in it, as an OCI layout.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Entry, architecture, gzip, sha256, tar};

const BIN: &str = "usr/local/bin";
const NOBODY: &str = "65534:65534";

pub struct Image<'a> {
    /// The name that the program is run by.
    pub name: &'a str,
    pub program: &'a [u8],
    pub tag: &'a str,
    /// Files of this machine that the program needs, if it is not linked statically.
    pub libraries: &'a [PathBuf],
}

impl Image<'_> {
    /// Makes `folder` an OCI layout that holds this image alone, and gives the manifest's digest.
    pub fn write(&self, folder: &Path) -> io::Result<String> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        let blobs = folder.join("blobs/sha256");
        fs::create_dir_all(&blobs)?;
        let store = |kind: &str, bytes: &[u8]| -> io::Result<Value> {
            let (hex, media_type) = (sha256(bytes), format!("application/vnd.oci.image.{kind}"));
            fs::write(blobs.join(&hex), bytes)?;
            Ok(
                json!({"mediaType": media_type, "digest": format!("sha256:{hex}"), "size": bytes.len()}),
            )
        };
        let layer = self.layer()?;
        let config = json!({
            "architecture": architecture(),
            "os": "linux",
            "config": {
                "User": NOBODY,
                "Entrypoint": [self.name],
                "Env": [format!("PATH=/{BIN}")],
                "Labels": {"org.opencontainers.image.version": self.tag, "org.opencontainers.image.licenses": "Apache-2.0"},
            },
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": store("config.v1+json", config.to_string().as_bytes())?,
            "layers": [store("layer.v1.tar+gzip", &gzip(&layer)?)?],
        });
        let mut listed = store("manifest.v1+json", manifest.to_string().as_bytes())?;
        listed["platform"] = json!({"architecture": architecture(), "os": "linux"});
        listed["annotations"] = json!({"org.opencontainers.image.ref.name": self.tag});
        fs::write(folder.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
        fs::write(
            folder.join("index.json"),
            json!({"schemaVersion": 2, "manifests": [listed]}).to_string(),
        )?;
        Ok(listed["digest"].as_str().unwrap_or_default().to_owned())
    }

    fn layer(&self) -> io::Result<Vec<u8>> {
        let (program, roots) = (format!("{BIN}/{}", self.name), public_roots());
        let account = format!("nobody:x:{NOBODY}::/tmp:/sbin/nologin\n");
        let read = |path: &PathBuf| Ok((path.display().to_string(), fs::read(path)?));
        let libraries = self.libraries.iter().map(read).collect::<io::Result<Vec<_>>>()?;
        let mut entries = vec![
            Entry { path: &program, mode: 0o755, content: self.program },
            Entry::text("etc/ssl/certs/ca-certificates.crt", &roots),
            Entry::text("etc/passwd", &account),
            Entry { path: "tmp/", mode: 0o1777, content: &[] },
        ];
        entries.extend(libraries.iter().map(|(path, content)| Entry {
            path: path.trim_start_matches('/'),
            mode: 0o755,
            content,
        }));
        tar(&entries)
    }
}

/// Mozilla's list, and not the building machine's, which may trust a proxy or a company.
fn public_roots() -> String {
    let mut text = String::new();
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        let lines: Vec<String> = root.chunks(48).map(|part| BASE64_STANDARD.encode(part)).collect();
        text += &format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        );
    }
    text
}
