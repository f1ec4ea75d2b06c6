//! Keeps web pages of other sites from reading or writing through a user's browser.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use spanledger_collector::Collector;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::Access;
use crate::{ApiError, ApiResult};

/// Middleware for every route, OTLP included.
pub async fn refuse_other_sites(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let is_ingest = Collector::serves_path(request.uri().path());
    let is_listed = |origin: &str| access.0.config.ingest_origins.iter().any(|listed| listed.0 == origin);
    if is_from_another_site(&request) && !(is_ingest && text(&request, "origin").is_some_and(is_listed)) {
        let message = match is_ingest {
            true => "A page of this site may not send spans. Add its origin to `access.ingest_origins`.",
            false => {
                "This request came from a page of another site. Open Spanledger itself, or use a key from a program."
            }
        };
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

impl Access {
    /// For the OTLP routes alone.
    pub fn ingest_cors(&self) -> CorsLayer {
        let origins = self.0.config.ingest_origins.iter().filter_map(|origin| origin.0.parse().ok());
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(origins))
            .allow_methods([Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
            // `sendBeacon` insists on it. These routes read no cookie.
            .allow_credentials(true)
            .expose_headers([header::RETRY_AFTER])
            .max_age(Duration::from_hours(2))
    }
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

pub(super) fn is_local(host: &str, allowed: &[String]) -> bool {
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
