//! Where SOPS comes into a build: the files of Secret generators and patches as they are read,
//! and afterwards whole objects and the values of Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;
use weir_kustomize::{Built, Error, Sealed};
use weir_sops::{Decryptor, Format};

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/decrypt";

/// Whether the object asks to be applied as it is, even if it is encrypted.
pub fn is_decryption_disabled(object: &Value) -> bool {
    let switch = object["metadata"]["annotations"][SWITCH].as_str();
    switch.is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
}

pub(crate) fn file(sops: &Decryptor<'_>, data: Bytes, role: Sealed<'_>) -> Result<Bytes, Error> {
    let format = match role {
        Sealed::Variables(name) if Format::of_name(name) == Format::Binary => Format::Dotenv,
        Sealed::Variables(name) | Sealed::Whole(name) => Format::of_name(name),
    };
    if !format.is_encrypted(&data) {
        return Ok(data);
    }
    sops.file(&data, format, format).map(Bytes::from).map_err(|error| failed("the file", &error))
}

pub(crate) fn object(
    sops: &Decryptor<'_>,
    Built { value, location }: &mut Built,
) -> Result<(), Error> {
    if is_decryption_disabled(value) {
        return Ok(());
    }
    let [kind, name] =
        [&value["kind"], &value["metadata"]["name"]].map(|v| v.as_str().unwrap_or_default());
    let (is_secret, name) = (kind == "Secret", format!("{kind}/{name}"));
    if weir_sops::is_encrypted(value) {
        *value = sops.object(value.take()).map_err(|error| failed(&name, &error).at(location))?;
    } else if let Some(Value::Object(data)) = value.get_mut("data").filter(|_| is_secret) {
        for (key, encoded) in data {
            // kustomize breaks long base64 into lines.
            let text = encoded.as_str().unwrap_or_default().replace(['\r', '\n'], "");
            let stored = BASE64_STANDARD.decode(text).unwrap_or_default();
            let Some(format) = Format::of_encrypted(&stored) else { continue };
            let plain = sops.file(&stored, format, Format::of_name(key)).map_err(|error| {
                failed(&format!("the key {key} of {name}"), &error).at(location)
            })?;
            *encoded = BASE64_STANDARD.encode(plain).into();
        }
    }
    Ok(())
}

fn failed(what: &str, error: &weir_sops::Error) -> Error {
    Error::new(format!("cannot decrypt {what}: {error}"))
}
