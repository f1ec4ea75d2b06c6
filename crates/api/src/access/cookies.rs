//! Cookies that no script can read.

use std::time::Duration;

use axum::http::{HeaderMap, header};

use super::Access;

pub fn cookie_in<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines
        .flat_map(|line| line.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

impl Access {
    /// The value for `Set-Cookie`. TLS ends at a proxy, so only the request's headers tell whether the browser uses it.
    pub(super) fn cookie(
        &self,
        (name, value): (&str, &str),
        path: &str,
        lifetime: Duration,
        headers: &HeaderMap,
    ) -> String {
        let says_https = |name| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
        let public_host = self.0.config.public_url.as_ref().and_then(|url| url.0.strip_prefix("https://"));
        let is_public =
            public_host.zip(headers.get(header::HOST)).is_some_and(|(public, host)| host == public);
        let secure = if says_https("origin") || says_https("x-forwarded-proto") || is_public {
            "; Secure"
        } else {
            ""
        };
        format!("{name}={value}; Path={path}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
    }
}
