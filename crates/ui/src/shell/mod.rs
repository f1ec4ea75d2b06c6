//! What every page shares: its context, links, layout, assets, headers and errors.

mod assets;
mod errors;
mod flash;
mod layout;
mod link;
mod page;
mod projects;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
pub(crate) use errors::{no_such_page, wrong_method};
pub(crate) use flash::Flash;
pub(crate) use layout::DEMO_PROJECT;
pub use layout::Section;
pub use link::Link;
pub use page::{Page, fragment};
use spanledger_api::{ApiError, AppState};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// `forms.js` sets it on what it sends.
const FORM_HEADER: &str = "x-form";

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/assets/{version}/{name}", get(assets::serve))
        .route("/projects", get(projects::page))
}

/// Turns an API error into a page, and sets the headers that keep traced text harmless.
pub(crate) async fn finish_response(request: Request, next: Next) -> Response {
    let mut page = Page::for_errors(request.uri(), request.headers());
    let is_from_script = request.headers().contains_key(FORM_HEADER);
    let return_to = errors::return_address(&request);
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<ApiError>() {
        Some(error) if error.status == StatusCode::UNAUTHORIZED && !is_from_script => {
            response = crate::forms::go_to(&page.link("/sign-in").with("next", return_to));
        }
        Some(error) => {
            page.caller = response.extensions_mut().remove();
            response = errors::page(&page, &error);
        }
        // `fetch` would follow the redirect, and use up the message that waits there.
        None if is_from_script && response.status() == StatusCode::SEE_OTHER => {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        None => {}
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_SECURITY_POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    // Prompts are private, and a swap's partial answer must never pass for the page.
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
