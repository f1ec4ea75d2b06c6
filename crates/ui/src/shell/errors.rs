//! Pages that say what went wrong and what to do.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use spanledger_api::ApiError;

use super::{Page, Section};
use crate::widgets;

pub(crate) async fn no_such_page() -> ApiError {
    ApiError::not_found("There is no page at this address. Check the link, or search for an id.")
}

pub(super) fn page(page: &Page, error: &ApiError) -> Response {
    let sessions = ("Go to the sessions", page.link("/sessions"));
    let (title, (action, target)) = match error.status {
        StatusCode::NOT_FOUND => ("Not found", sessions),
        StatusCode::SERVICE_UNAVAILABLE => ("The database is unavailable", ("Try again", page.here())),
        StatusCode::UNAUTHORIZED => {
            return Redirect::to(&page.link("/sign-in").with("next", page.here().href()).href())
                .into_response();
        }
        StatusCode::FORBIDDEN => ("Not allowed", sessions),
        StatusCode::BAD_REQUEST if page.parameter("q").is_some() => {
            ("This filter cannot be used", ("Clear the filter", page.here().without("q")))
        }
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
