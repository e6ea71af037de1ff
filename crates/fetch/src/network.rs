//! Which addresses may be reached. Cloud metadata services hand out credentials on link-local
//! addresses, so a URL from a user may never lead to one.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Error, Proxy, Secret};

const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

fn check_address(address: IpAddr) -> io::Result<()> {
    let refused = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address == AWS_METADATA,
    };
    if refused {
        return Err(io::Error::other(format!("{address} is link-local, which is never fetched")));
    }
    Ok(())
}

/// Refuses a host that is itself a forbidden address. Names are checked by [`resolve`].
pub fn check_host(url: &Url) -> Result<(), Error> {
    let checked = host(url).parse().map_or(Ok(()), check_address);
    checked.map_err(|error| Error::InvalidUrl(error.to_string()))
}

/// The addresses of a host, unless one of them is forbidden.
pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await?.collect();
    addresses.iter().try_for_each(|address| check_address(address.ip()))?;
    Ok(addresses)
}

/// For a URL that another library will connect to: refuses it if it leads to a forbidden address now.
/// A name that does not resolve here may still resolve at a proxy.
pub async fn check_reachable(url: &str) -> Result<(), Error> {
    let url = parse(url, &["https", "http", "socks5"])?;
    let mut addresses = tokio::net::lookup_host((host(&url), 0)).await.into_iter().flatten();
    addresses
        .try_for_each(|address| check_address(address.ip()))
        .map_err(|error| Error::InvalidUrl(error.to_string()))
}

/// The host's name or address, without the brackets of IPv6.
pub fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &Url) -> bool {
    host(url) == "localhost" || host(url).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whether two URLs have one scheme, host and port, so that credentials for one suit the other.
pub fn same_server(a: &Url, b: &Url) -> bool {
    let port = |url: &Url| url.port_or_known_default().unwrap_or(22);
    a.scheme() == b.scheme() && host(a).eq_ignore_ascii_case(host(b)) && port(a) == port(b)
}

/// Reads a URL of one of `schemes`. Errors do not quote it, since it may hold a password.
pub fn parse(url: &str, schemes: &[&str]) -> Result<Url, Error> {
    let expected = || format!("it must begin with {}://", schemes.join(":// or "));
    let url = Url::parse(url).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => Error::InvalidUrl(expected()),
        error => Error::InvalidUrl(error.to_string()),
    })?;
    if !schemes.contains(&url.scheme()) || host(&url).is_empty() {
        return Err(Error::InvalidUrl(expected()));
    }
    check_host(&url)?;
    Ok(url)
}

/// Removes the user name and password from a URL, and gives them.
pub fn take_login(url: &mut Url) -> Option<(String, Secret)> {
    let login = (decode(url.username()), Secret::new(decode(url.password().unwrap_or_default())));
    // These fail only for a URL with no host, which has no login either.
    let _ = url.set_password(None).and(url.set_username(""));
    (login != Default::default()).then_some(login)
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Proxy {
    /// The proxy's URL with no login in it, and the login.
    pub(crate) fn parts(&self) -> Result<(Url, Option<(String, Secret)>), Error> {
        let url = parse(self.address.expose().trim(), &["http", "https", "socks5", "socks5h"]);
        let mut url = url.map_err(|error| Error::Failed(format!("the proxy has an {error}")))?;
        let in_url = take_login(&mut url);
        let username = self.username.clone().filter(|username| !username.is_empty());
        let given = username.map(|username| (username, self.password.clone().unwrap_or_default()));
        Ok((url, given.or(in_url)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_refused_in_every_spelling() {
        let refused = |host| parse(&format!("http://{host}/"), &["http"]).is_err();
        for host in ["169.254.1.1", "0xa9fe0101", "[fe80::1]", "[::ffff:169.254.1.1]"] {
            assert!(refused(host), "{host}");
        }
        assert!(check_address(AWS_METADATA.into()).is_err());
        assert!(!["10.0.0.1", "127.0.0.1", "[::1]", "example.com"].into_iter().any(refused));
    }

    #[test]
    fn a_server_is_a_scheme_a_host_and_a_port() {
        let same = |a: &str, b: &str| same_server(&a.parse().unwrap(), &b.parse().unwrap());
        assert!(same("https://a.example/x", "https://A.example:443/y"));
        assert!(same("ssh://git@a.example/x", "ssh://a.example:22/y"));
        for other in ["http://a.example:443", "https://a.example:444", "https://b.a.example"] {
            assert!(!same("https://a.example", other), "{other}");
        }
    }
}
