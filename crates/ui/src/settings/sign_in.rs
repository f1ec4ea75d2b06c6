use std::net::SocketAddr;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::{Callback, Redirection};
use spanledger_api::{ApiError, ApiResult, AppState, FormBody, QueryParams};

use super::forms;
use crate::{Page, Section, widgets};

#[derive(Deserialize)]
pub(super) struct Credentials {
    name: String,
    password: String,
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
pub(super) struct LinkToken {
    token: String,
}

pub(super) async fn page(State(state): State<AppState>, uri: Uri, headers: HeaderMap) -> ApiResult<Response> {
    let page = Page::for_errors(&uri, &headers);
    if state.access.provider_name().is_none() && state.access.accounts().await?.is_empty() {
        let advice =
            "There is no account yet. Make one with `spanledger accounts add NAME --role admin`, and reload.";
        return Ok(card(&page, vec![widgets::prose(advice)]));
    }
    Ok(render(&state, &page, "", page.parameter("next").unwrap_or("/"), None))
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
        Err(error) => render(&state, &Page::for_errors(&uri, &headers), &form.name, &form.next, Some(&error)),
    }
}

pub(super) async fn go_to_provider(State(state): State<AppState>, uri: Uri, headers: HeaderMap) -> Response {
    let page = Page::for_errors(&uri, &headers);
    let next = page.parameter("next").unwrap_or("/");
    match state.access.begin_single_sign_on(next, &headers).await {
        Ok(Redirection { target, cookies }) => with_cookies(cookies, &target),
        Err(error) => render(&state, &page, "", next, Some(&error)),
    }
}

pub(super) async fn come_back(
    State(state): State<AppState>,
    uri: Uri,
    headers: HeaderMap,
    QueryParams(callback): QueryParams<Callback>,
) -> Response {
    match state.access.finish_single_sign_on(callback, &headers).await {
        Ok(Redirection { target, cookies }) => with_cookies(cookies, local_path(&target)),
        Err(error) => render(&state, &Page::for_errors(&uri, &headers), "", "/", Some(&error)),
    }
}

/// Opening the link doesn't use it up, since chat apps open links for a preview.
pub(super) async fn link_page(
    uri: Uri,
    headers: HeaderMap,
    QueryParams(link): QueryParams<LinkToken>,
) -> Response {
    let page = Page::for_errors(&uri, &headers);
    card(
        &page,
        vec![forms::form(
            &page,
            "/sign-in/link",
            vec![forms::hidden("token", link.token)],
            "Sign in with this link",
        )],
    )
}

pub(super) async fn use_link(
    State(state): State<AppState>,
    uri: Uri,
    headers: HeaderMap,
    FormBody(link): FormBody<LinkToken>,
) -> Response {
    match state.access.sign_in_with_link(&link.token, &headers).await {
        Ok(cookie) => with_cookie(cookie, "/"),
        Err(error) => render(&state, &Page::for_errors(&uri, &headers), "", "/", Some(&error)),
    }
}

pub(super) async fn sign_out(State(state): State<AppState>, headers: HeaderMap) -> ApiResult<Response> {
    Ok(with_cookie(state.access.sign_out(&headers).await?, "/sign-in"))
}

pub(super) fn with_cookie(cookie: String, target: &str) -> Response {
    with_cookies(vec![cookie], target)
}

fn with_cookies(cookies: Vec<String>, target: &str) -> Response {
    (AppendHeaders(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie))), Redirect::to(target))
        .into_response()
}

/// Browsers take `//host` and `/\host` for other sites, and drop tabs and line breaks first.
fn local_path(target: &str) -> &str {
    let is_local = target.starts_with('/')
        && !target.starts_with("//")
        && target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_local { target } else { "/" }
}

fn render(state: &AppState, page: &Page, name: &str, next: &str, error: Option<&ApiError>) -> Response {
    let fields = vec![
        forms::hidden("next", next),
        forms::text("Name", "name", name),
        forms::password("Password", "password", "current-password"),
    ];
    // A link, since the content security policy lets no form lead to another site.
    let provider = state.access.provider_name().map(|name| {
        widgets::link(
            "button primary",
            &page.link("/sign-in/provider").with("next", next),
            format!("Sign in with {name}"),
        )
    });
    let password = state.access.takes_passwords().then(|| forms::form(page, "/sign-in", fields, "Sign in"));
    let shown =
        card(page, [error.map(crate::forms::reason), provider, password].into_iter().flatten().collect());
    (error.map(|error| error.status).unwrap_or_default(), shown).into_response()
}

fn card(page: &Page, content: Vec<AnyView>) -> Response {
    let body = view! { <div class="sign-in card stack"><h1>"Sign in"</h1>{content}</div> };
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
