//! Checks on names that a tenant wrote, before they decide where a credential goes.

/// Whether the text can be one label of a host name, as a region must.
pub(crate) fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Whether `host` is a plain host name below one of `domains`.
pub(crate) fn is_below(host: &str, domains: &[&str]) -> bool {
    let is_below = |domain: &&str| host.strip_suffix(domain).is_some_and(|s| s.ends_with('.'));
    host.split('.').all(is_label) && domains.iter().any(is_below)
}

/// The host of a URL, if that is HTTPS on the usual port.
pub(crate) fn https_host(url: &url::Url) -> Option<&str> {
    url.domain().filter(|_| url.scheme() == "https" && url.port().is_none())
}

/// The names in a path such as `projects/P/locations/L`, if it has just these keywords.
pub(crate) fn names_in<'a, const N: usize>(
    path: &'a str,
    keywords: [&str; N],
) -> Option<[&'a str; N]> {
    let parts: Vec<_> = path.split('/').collect();
    let (pairs, rest) = parts.as_chunks::<2>();
    let pairs: &[[&str; 2]; N] = pairs.try_into().ok().filter(|_| rest.is_empty())?;
    let fits = |([keyword, name], wanted): (&[&str; 2], &str)| {
        keyword.eq_ignore_ascii_case(wanted) && !matches!(*name, "" | "." | "..")
    };
    pairs.iter().zip(keywords).all(fits).then(|| pairs.map(|[_, name]| name))
}
