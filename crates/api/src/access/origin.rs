//! Keeps web pages of other sites from reading or writing through a user's browser.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::Access;
use crate::{ApiError, ApiResult};

/// Middleware for every route, OTLP included.
pub async fn refuse_other_sites(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if is_from_another_site(&request) {
        let message = "This request came from a page of another site. Open Spanledger itself, or use a key from a program.";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden_origin", message));
    }
    // A site can point its own name at loopback, and is then of the same origin. Only credentials stop it otherwise.
    if !host(&request).is_none_or(|host| is_local(host, &access.0.config.allowed_hosts))
        && access.is_open().await
    {
        let message = "With no keys or accounts, this server answers only as localhost. \
                       Use that name, add this one to `access.allowed_hosts`, or set up access control.";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden_host", message));
    }
    Ok(next.run(request).await)
}

fn text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn host(request: &Request) -> Option<&str> {
    text(request, header::HOST.as_str()).or(request.uri().authority().map(Authority::as_str))
}

fn is_from_another_site(request: &Request) -> bool {
    match text(request, "sec-fetch-site") {
        // The browser's own word holds even behind a proxy that rewrites Host.
        Some("same-origin") => return false,
        Some("cross-site" | "same-site") if !request.method().is_safe() => return true,
        _ => {}
    }
    let is_this_server =
        |origin: &str| origin.split_once("://").map(|(_, authority)| authority) == host(request);
    text(request, header::ORIGIN.as_str()).is_some_and(|origin| origin == "null" || !is_this_server(origin))
}

fn is_local(host: &str, allowed: &[String]) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']).to_lowercase();
    name == "localhost"
        || name.ends_with(".localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_are_local() {
        for host in
            ["localhost:4318", "LOCALHOST", "127.0.0.1:1", "[::1]:4318", "app.localhost", "dev.example:80"]
        {
            assert!(is_local(host, &["dev.example".into()]), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example:4318", "example", ""] {
            assert!(!is_local(host, &[]), "{host}");
        }
    }
}
