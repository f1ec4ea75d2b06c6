use std::net::SocketAddr;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::{ApiError, ApiResult, AppState, FormBody};

use super::forms;
use crate::{Page, Section, widgets};

#[derive(Deserialize)]
pub(super) struct Credentials {
    name: String,
    password: String,
    #[serde(default)]
    next: String,
}

pub(super) async fn page(State(state): State<AppState>, uri: Uri, headers: HeaderMap) -> ApiResult<Response> {
    let page = Page::for_errors(&uri, &headers);
    let has_accounts = !state.access.accounts().await?.is_empty();
    Ok(render(&page, "", page.parameter("next").unwrap_or("/"), has_accounts, None))
}

pub(super) async fn submit(
    State(state): State<AppState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    FormBody(form): FormBody<Credentials>,
) -> Response {
    match state.access.sign_in(&form.name, form.password, Some(peer.ip()), &headers).await {
        Ok(cookie) => with_cookie(cookie, local_path(&form.next)),
        Err(error) => (
            error.status,
            render(&Page::for_errors(&uri, &headers), &form.name, &form.next, true, Some(&error)),
        )
            .into_response(),
    }
}

pub(super) async fn sign_out(State(state): State<AppState>, headers: HeaderMap) -> ApiResult<Response> {
    Ok(with_cookie(state.access.sign_out(&headers).await?, "/sign-in"))
}

pub(super) fn with_cookie(cookie: String, target: &str) -> Response {
    ([(header::SET_COOKIE, cookie)], Redirect::to(target)).into_response()
}

/// Browsers take `//host` and `/\host` for other sites, and drop tabs and line breaks first.
fn local_path(target: &str) -> &str {
    let is_local = target.starts_with('/')
        && !target.starts_with("//")
        && target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_local { target } else { "/" }
}

fn render(page: &Page, name: &str, next: &str, has_accounts: bool, error: Option<&ApiError>) -> Response {
    let fields = vec![
        forms::hidden("next", next),
        forms::text("Name", "name", name),
        forms::password("Password", "password", "current-password"),
    ];
    let content = if has_accounts {
        forms::form(page, "/sign-in", fields, "Sign in")
    } else {
        widgets::prose(
            "There is no account yet. Make one with `spanledger accounts add NAME --role admin`, and reload.",
        )
    };
    let body = view! { <div class="sign-in card stack"><h1>"Sign in"</h1>{error.map(crate::forms::reason)}{content}</div> };
    page.render(Section::None, "Sign in", &["settings.css"], body.into_any())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_this_server() {
        assert_eq!(local_path("/sessions?q=a%20b"), "/sessions?q=a%20b");
        for target in ["", "https://example.com", "//example.com", "/\\example.com", "/\t/example.com"] {
            assert_eq!(local_path(target), "/");
        }
    }
}
