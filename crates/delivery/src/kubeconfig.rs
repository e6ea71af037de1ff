//! A tenant's kubeconfig, reduced to inline fields before any client library sees it.
//! A kubeconfig can otherwise run programs and read files, Weir's own token among them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use weir_cloud::ClusterAccess;

const CLUSTER_FIELDS: [&str; 5] = [
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "proxy-url",
    "insecure-skip-tls-verify",
];
const USER_FIELDS: [&str; 5] =
    ["token", "client-certificate-data", "client-key-data", "username", "password"];
/// These change nothing about who connects to what.
const HARMLESS: [&str; 2] = ["extensions", "disable-compression"];

/// One cluster and one user. It has no `Debug`, since it holds credentials.
#[derive(Clone, PartialEq)]
pub(crate) struct Kubeconfig {
    cluster: Value,
    user: Value,
}

impl Kubeconfig {
    /// Takes the current context. Errors never quote the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents = weir_yaml::parse_documents(text)
            .map_err(|error| format!("line {} is not valid YAML", error.line))?;
        let file = documents.first().ok_or("it is empty")?;
        let named = |what: &str, name: &Value| {
            let entries = file[format!("{what}s")].as_array().into_iter().flatten();
            entries.into_iter().find(|entry| entry["name"] == *name).map(|entry| &entry[what])
        };
        let context = named("context", &file["current-context"])
            .ok_or("its current-context names no context")?;
        let cluster =
            named("cluster", &context["cluster"]).ok_or("its context names no cluster")?;
        let user = named("user", &context["user"]).unwrap_or(&Value::Null);
        Ok(Self {
            cluster: inline_only(cluster, &CLUSTER_FIELDS)?,
            user: inline_only(user, &USER_FIELDS)?,
        })
    }

    pub fn with_token(access: &ClusterAccess) -> Self {
        let ca = access.ca.as_ref().map(|ca| BASE64_STANDARD.encode(ca));
        Self {
            cluster: json!({"server": access.address, "certificate-authority-data": ca}),
            user: json!({"token": access.token.expose()}),
        }
    }

    pub fn server(&self) -> &str {
        self.cluster["server"].as_str().unwrap_or_default().trim_end_matches('/')
    }

    /// The server, and the proxy if there is one.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.server()).chain(self.cluster["proxy-url"].as_str())
    }

    pub fn skips_verification(&self) -> bool {
        self.cluster["insecure-skip-tls-verify"] == true
    }

    pub fn to_json(&self) -> Value {
        json!({
            "current-context": "remote",
            "contexts": [{"name": "remote", "context": {"cluster": "remote", "user": "remote"}}],
            "clusters": [{"name": "remote", "cluster": self.cluster}],
            "users": [{"name": "remote", "user": self.user}],
        })
    }
}

fn inline_only(section: &Value, allowed: &[&str]) -> Result<Value, String> {
    let mut kept = Map::new();
    for (name, value) in section.as_object().into_iter().flatten() {
        if allowed.contains(&name.as_str()) {
            kept.insert(name.clone(), value.clone());
        } else if !HARMLESS.contains(&name.as_str()) && !value.is_null() && value != "" {
            return Err(format!(
                "it sets {name}, and only inline credentials are accepted; for a cloud's clusters use configMapRef"
            ));
        }
    }
    Ok(kept.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(cluster: &str, user: &str) -> Result<Kubeconfig, String> {
        Kubeconfig::parse(&format!(
            "\u{feff}current-context: b\r\ncontexts: [{{name: a}}, {{name: b, context: {{cluster: c, user: u}}}}]\r\n\
             clusters: [{{name: c, cluster: {{server: 'https://k.example/', {cluster}}}}}]\r\n\
             users: [{{name: other, user: {{exec: {{}}}}}}, {{name: u, user: {{{user}}}}}]\r\n"
        ))
    }

    #[test]
    fn only_the_current_contexts_inline_fields_are_taken() {
        let kept = parse("extensions: []", "token: t").unwrap();
        assert_eq!((kept.server(), &kept.user), ("https://k.example", &json!({"token": "t"})));
        for field in
            ["exec", "auth-provider", "tokenFile", "client-key", "client-certificate", "as"]
        {
            assert!(parse("", &format!("{field}: x")).err().unwrap().contains(field));
        }
        assert!(parse("certificate-authority: /etc/ca", "").is_err());
    }
}
