//! The annotations by which a ServiceAccount says which token stands for the objects that name it.

use jiff::SignedDuration;

use crate::{Account, Error};

const PREFIX: &str = "credential.auth.fluxcd.io/";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Issuer {
    /// Gives a token of the ServiceAccount.
    #[default]
    Kubernetes,
    /// Gives a JWT-SVID of the object.
    Spiffe,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Credential {
    pub issuer: Issuer,
    /// Takes the place of the audience that each service expects by default.
    pub audiences: Vec<String>,
    pub lifetime: Option<SignedDuration>,
    /// For a registry that takes the token as a password.
    pub username: Option<String>,
}

impl Account {
    /// Nothing if the account has none of the annotations.
    pub fn credential(&self) -> Result<Option<Credential>, Error> {
        if !self.annotations.keys().any(|key| key.starts_with(PREFIX)) {
            return Ok(None);
        }
        let get = |name| self.annotation(&format!("{PREFIX}{name}"));
        let invalid = |name, rule| self.invalid(&format!("{PREFIX}{name} {rule}"));
        let issuer = match get("provider") {
            Some("kubernetes") => Issuer::Kubernetes,
            Some("spiffe") => Issuer::Spiffe,
            _ => return Err(invalid("provider", "must be kubernetes or spiffe")),
        };
        if get("type") != Some("jwt") {
            return Err(invalid("type", "must be jwt"));
        }
        let lifetime = get("expiration").map(|text| match text.parse::<SignedDuration>() {
            _ if issuer == Issuer::Spiffe => Err(invalid("expiration", "is only for kubernetes")),
            Ok(lifetime) if lifetime.is_positive() => Ok(lifetime),
            _ => Err(invalid("expiration", "must be a duration such as 15m")),
        });
        let audiences = get("audiences").unwrap_or_default().split([',', '\n']).map(str::trim);
        Ok(Some(Credential {
            issuer,
            audiences: audiences.filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            lifetime: lifetime.transpose()?,
            username: get("username").map(str::to_owned),
        }))
    }

    pub(crate) fn invalid(&self, why: &str) -> Error {
        Error::Invalid(format!("ServiceAccount/{}/{}: {why}", self.namespace, self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &[(&str, &str)]) -> Result<Option<Credential>, Error> {
        let annotations = annotations.iter().map(|(k, v)| (format!("{PREFIX}{k}"), v.to_string()));
        Account { annotations: annotations.collect(), ..Account::default() }.credential()
    }

    #[test]
    fn audiences_are_split_and_mistakes_are_named() {
        let (jwt, spiffe) = (("type", "jwt"), ("provider", "spiffe"));
        let listed = read(&[jwt, spiffe, ("audiences", "a,b\r\n\n c , d")]).unwrap().unwrap();
        assert_eq!(listed.audiences, ["a", "b", "c", "d"]);
        assert_eq!(read(&[]).unwrap(), None);
        for (annotations, name) in [
            (&[jwt][..], "/provider"),
            (&[spiffe, ("type", "x509")], "/type"),
            (&[jwt, spiffe, ("expiration", "1h")], "/expiration"),
            (&[jwt, ("provider", "kubernetes"), ("expiration", "soon")], "/expiration"),
        ] {
            assert!(read(annotations).unwrap_err().to_string().contains(name), "{name}");
        }
    }
}
