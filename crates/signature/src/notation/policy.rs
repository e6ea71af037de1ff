//! `trustpolicy.json`.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    version: String,
    trust_policies: Vec<Statement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Statement {
    registry_scopes: Vec<String>,
    signature_verification: Verification,
    #[serde(default)]
    trust_stores: Vec<String>,
    #[serde(default)]
    trusted_identities: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Verification {
    level: Level,
    #[serde(default, rename = "override")]
    overrides: BTreeMap<Check, Action>,
    verify_timestamp: Option<WhenToTimestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Level {
    Strict,
    Permissive,
    Audit,
    Skip,
}

/// The checks that a policy can relax. Integrity is not one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Check {
    Authenticity,
    AuthenticTimestamp,
    Expiry,
    Revocation,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Enforce,
    Log,
    Skip,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum WhenToTimestamp {
    Always,
    AfterCertExpiry,
}

/// A distinguished name's attributes, such as `O`, with their values.
pub(super) type Name = Vec<(String, String)>;

impl Statement {
    /// The statement that names the repository, else the one for `*`.
    pub fn find(json: &str, repository: &str) -> Result<Self, String> {
        // The parser's own message may quote the Secret.
        let Document { version, mut trust_policies } = serde_json::from_str(json).map_err(|e| {
            format!("it is not a trust policy, at line {} column {}", e.line(), e.column())
        })?;
        if version != "1.0" {
            return Err("its version must be 1.0".into());
        }
        let names = |statement: &Self, scope| statement.registry_scopes.iter().any(|s| s == scope);
        let scope =
            if trust_policies.iter().any(|s| names(s, repository)) { repository } else { "*" };
        trust_policies.retain(|statement| names(statement, scope));
        match <[Self; 1]>::try_from(trust_policies) {
            Ok([statement]) => statement.check().map(|()| statement),
            Err(all) if all.is_empty() => {
                Err(format!("no statement has {repository} in its registryScopes"))
            }
            Err(_) => Err(format!("several statements have {scope} in their registryScopes")),
        }
    }

    fn check(&self) -> Result<(), String> {
        let mut overrides = self.signature_verification.overrides.iter();
        if overrides.any(|(check, action)| *action == Action::Skip && *check != Check::Revocation) {
            return Err("only revocation can be overridden with skip".into());
        }
        if self.is_skipped() {
            return match self.signature_verification.overrides.is_empty() {
                true => Ok(()),
                false => Err("the level skip takes no override".into()),
            };
        }
        if self.trust_stores.is_empty() || self.trusted_identities.is_empty() {
            return Err("the statement needs trustStores and trustedIdentities".into());
        }
        if self.trusted_identities != ["*"]
            && !self.trusted_identities.iter().all(|i| subject(i).is_some())
        {
            return Err(
                "trustedIdentities must be * alone, or x509.subject names with C, ST and O".into(),
            );
        }
        Ok(())
    }

    pub fn is_skipped(&self) -> bool {
        self.signature_verification.level == Level::Skip
    }

    pub fn enforces(&self, check: Check) -> bool {
        let Verification { level, overrides, .. } = &self.signature_verification;
        let usually =
            *level == Level::Strict || (*level, check) == (Level::Permissive, Check::Authenticity);
        overrides.get(&check).map_or(usually, |action| *action == Action::Enforce)
    }

    pub fn always_wants_timestamp(&self) -> bool {
        self.signature_verification.verify_timestamp != Some(WhenToTimestamp::AfterCertExpiry)
    }

    pub fn has_store(&self, kind: &str) -> bool {
        self.trust_stores.iter().any(|store| store.split(':').next() == Some(kind))
    }

    /// An identity may leave out attributes that the signer's name has.
    pub fn trusts(&self, signer: &Name) -> bool {
        let has = |(key, value): &(String, String)| {
            signer.iter().filter(|(other, _)| other == key).map(|(_, value)| value).eq([value])
        };
        let mut wanted = self.trusted_identities.iter().filter_map(|identity| subject(identity));
        self.trusted_identities == ["*"] || wanted.any(|name| name.iter().all(has))
    }
}

/// Reads `x509.subject: C=US, ST=WA, O=Example\, Inc.`.
fn subject(identity: &str) -> Option<Name> {
    let (mut characters, mut parts) =
        (identity.strip_prefix("x509.subject:")?.chars(), vec![String::new()]);
    while let Some(character) = characters.next() {
        match character {
            ',' | ';' => parts.push(String::new()),
            '\\' => parts.last_mut()?.push(characters.next()?),
            _ => parts.last_mut()?.push(character),
        }
    }
    let attribute = |part: &String| {
        let (key, value) = part.split_once('=')?;
        Some((
            if key.trim() == "S" { "ST" } else { key.trim() }.to_owned(),
            value.trim().to_owned(),
        ))
    };
    let name: Name = parts.iter().map(attribute).collect::<Option<_>>()?;
    ["C", "ST", "O"].iter().all(|needed| name.iter().any(|(key, _)| key == needed)).then_some(name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn statement(scope: &str, verification: Value, identity: &str) -> Value {
        json!({"name": scope, "registryScopes": [scope], "signatureVerification": verification,
            "trustStores": ["ca:all"], "trustedIdentities": [identity]})
    }

    fn find(statements: &[Value], repository: &str) -> Result<Statement, String> {
        Statement::find(
            &json!({"version": "1.0", "trustPolicies": statements}).to_string(),
            repository,
        )
    }

    #[test]
    fn the_statement_that_names_the_repository_wins() {
        let relaxed = json!({"level": "strict", "override": {"expiry": "log"}});
        let all =
            [statement("*", json!({"level": "skip"}), "*"), statement("a.io/b", relaxed, "*")];
        let named = find(&all, "a.io/b").unwrap();
        assert!(named.enforces(Check::Revocation) && !named.enforces(Check::Expiry));
        assert!(find(&all, "a.io/b/c").unwrap().is_skipped());
        assert!(find(&all[1..], "a.io/c").is_err());
        assert!(find(&[all[0].clone(), all[0].clone()], "a.io/c").is_err());
    }

    #[test]
    fn a_policy_that_is_unclear_is_refused() {
        for (verification, identity) in [
            (json!({"level": "lax"}), "*"),
            (json!({"level": "strict", "override": {"integrity": "log"}}), "*"),
            (json!({"level": "strict", "override": {"authenticity": "skip"}}), "*"),
            (json!({"level": "strict"}), "x509.subject: O=Example"),
        ] {
            assert!(find(&[statement("*", verification, identity)], "a.io/b").is_err());
        }
    }

    #[test]
    fn an_identity_matches_a_name_that_has_all_its_attributes() {
        let identity = r"x509.subject: C=US, S=WA, O=Example\, Inc.";
        let found =
            find(&[statement("*", json!({"level": "strict"}), identity)], "a.io/b").unwrap();
        let trusts = |name: &str| found.trusts(&subject(&format!("x509.subject:{name}")).unwrap());
        assert!(trusts(r"CN=Build,O=Example\, Inc.,ST=WA,C=US"));
        assert!(!trusts("O=Example,ST=WA,C=US"));
        assert!(!trusts(r"O=Other,O=Example\, Inc.,ST=WA,C=US"));
    }
}
