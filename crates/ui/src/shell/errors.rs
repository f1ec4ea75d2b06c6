//! Pages that say what went wrong and what to do.

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::ApiError;

use super::{Page, Section};
use crate::widgets;

pub(crate) async fn no_such_page() -> ApiError {
    ApiError::not_found("There is no page at this address. Check the link, or search for an id.")
}

pub(crate) async fn wrong_method() -> ApiError {
    let message = "This address is not a page. Go back, and use the form or the link there again.";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

/// Where signing in leads. For a form, that is the page that held it.
pub(super) fn return_address(request: &Request) -> String {
    let referrer = || request.headers().get(header::REFERER)?.to_str().ok()?.parse::<Uri>().ok();
    let uri = if request.method().is_safe() { Some(request.uri().clone()) } else { referrer() };
    uri.and_then(|uri| uri.path_and_query().map(ToString::to_string)).unwrap_or_default()
}

pub(super) fn page(page: &Page, error: &ApiError) -> Response {
    let sessions = ("Go to the sessions", page.link("/sessions"));
    let (title, (action, target)) = match error.status {
        StatusCode::NOT_FOUND => ("Not found", sessions),
        StatusCode::SERVICE_UNAVAILABLE => ("The database is unavailable", ("Try again", page.here())),
        StatusCode::FORBIDDEN => ("Not allowed", ("Go to your projects", page.link("/projects"))),
        status if status.is_client_error() => ("This request cannot be used", sessions),
        _ => ("Something went wrong", ("Try again", page.here())),
    };
    let body = view! {
        <div class="empty error-page">
            <p class="eyebrow">{format!("Error {}", error.status.as_u16())}</p>
            <h1>{title}</h1>
            <p id="error-message">{widgets::prose(&error.message)}</p>
            <a class="button primary" href=target.href()>{action}</a>
        </div>
    };
    let mut response = page.render(Section::None, title, &[], body.into_any());
    *response.status_mut() = error.status;
    if error.status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("2"));
    }
    response
}
