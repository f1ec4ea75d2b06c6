use std::net::SocketAddr;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::{AccountInfo, Caller, NewAccount, Role};
use spanledger_api::{ApiError, ApiResult, AppState, FormBody};

use super::{forms, report, sign_in};
use crate::shell::Flash;
use crate::{Page, widgets};

const ROLES: &[&str] = &["viewer", "member", "admin"];

#[derive(Deserialize)]
pub(super) struct Change {
    name: String,
    role: Option<Role>,
    password: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct PasswordChange {
    current: String,
    password: String,
}

pub(super) async fn create(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    headers: HeaderMap,
    FormBody(new): FormBody<NewAccount>,
) -> ApiResult<Response> {
    let password = new.password.clone();
    let outcome = state.access.create_account(new).await;
    if let (Ok(admin), Caller::Anyone) = (&outcome, &caller) {
        // The server has just stopped being open.
        let cookie = state.access.sign_in(&admin.name, password, None, &headers).await?;
        return Ok(sign_in::with_cookie(cookie, &page.link("/settings").href()));
    }
    report(&state, &page, &caller, outcome.map(|_| Flash::new("The account was created."))).await
}

pub(super) async fn change(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<Change>,
) -> ApiResult<Response> {
    let outcome = state.access.change_account(&form.name, form.role, form.password).await;
    report(&state, &page, &caller, outcome.map(|_| Flash::new("The account was updated."))).await
}

pub(super) async fn delete(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<Change>,
) -> ApiResult<Response> {
    let outcome = state.access.delete_account(&form.name).await;
    report(&state, &page, &caller, outcome.map(|()| Flash::new("The account was deleted."))).await
}

pub(super) async fn change_own_password(
    State(state): State<AppState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    page: Page,
    caller: Caller,
    headers: HeaderMap,
    FormBody(form): FormBody<PasswordChange>,
) -> ApiResult<Response> {
    let Caller::Account { name, .. } = &caller else {
        return Err(ApiError::bad_request("Only an account has a password. Sign in first."));
    };
    let change = async {
        // A wrong password is no reason to sign in again.
        state.access.check_password(name, form.current, Some(peer.ip())).await.map_err(
            |error| match error.status {
                axum::http::StatusCode::UNAUTHORIZED => {
                    ApiError::bad_request("The current password is wrong.")
                }
                _ => error,
            },
        )?;
        state.access.change_account(name, None, Some(form.password.clone())).await?;
        state.access.sign_in(name, form.password, Some(peer.ip()), &headers).await
    };
    match change.await {
        Ok(cookie) => {
            let done = Flash::new("Your password was changed.").shown_at(&page.link("/settings"));
            Ok((AppendHeaders([(header::SET_COOKIE, cookie)]), done).into_response())
        }
        Err(error) => report(&state, &page, &caller, Err(error)).await,
    }
}

pub(super) fn first_admin_card(page: &Page) -> AnyView {
    let fields = vec![
        forms::hidden("role", "admin"),
        forms::text("Name", "name", ""),
        forms::password("Password", "password", "new-password"),
    ];
    let explanation = "Anyone on this machine can use this server, and no other machine can reach it. To share it, create an admin. \
                       From then on people sign in, and apps need a key to send spans.";
    forms::card(
        "Access",
        explanation,
        vec![forms::form(page, "/settings/accounts", fields, "Make the first admin")],
    )
}

pub(super) fn own_card(page: &Page, name: &str, role: Role) -> AnyView {
    let fields = vec![
        forms::password("Current password", "current", "current-password"),
        forms::password("New password", "password", "new-password"),
    ];
    let forms = vec![
        forms::form(page, "/settings/password", fields, "Change password"),
        forms::form(page, "/sign-out", Vec::new(), "Sign out"),
    ];
    forms::card("Your account", &format!("You are signed in as {name}, with the role `{role}`."), forms)
}

pub(super) fn card(page: &Page, accounts: &[AccountInfo]) -> AnyView {
    let table = widgets::table(
        &["Name", "Role", "Made", "Actions"],
        accounts.iter().map(|account| row(page, account)).collect(),
    );
    let name = || forms::text("Account name", "name", "");
    let new = vec![
        name(),
        forms::password("Password", "password", "new-password"),
        forms::choice("Role", "role", ROLES),
    ];
    let reset = vec![name(), forms::password("Password to set", "password", "new-password")];
    let explanation = "A `viewer` reads every project. A `member` also scores, and edits rules and datasets. An `admin` also \
                       erases data, and manages keys and accounts.";
    let body = vec![
        table,
        forms::form(page, "/settings/accounts", new, "Add an account"),
        forms::form(page, "/settings/accounts/change", reset, "Reset a password"),
    ];
    forms::card("Accounts", explanation, body)
}

fn row(page: &Page, account: &AccountInfo) -> AnyView {
    let name = || forms::hidden("name", &account.name);
    let others = [("viewer", "Make viewer"), ("member", "Make member"), ("admin", "Make admin")];
    let others = others.into_iter().filter(|(role, _)| *role != account.role.to_string());
    let mut actions: Vec<AnyView> = others
        .map(|(role, button)| {
            forms::form(page, "/settings/accounts/change", vec![name(), forms::hidden("role", role)], button)
        })
        .collect();
    actions.push(forms::final_form(
        page,
        "/settings/accounts/delete",
        vec![name()],
        "Delete",
        format!("Delete {}?", account.name),
    ));
    let actions = view! { <div class="row">{actions}</div> }.into_any();
    forms::row(vec![
        widgets::span("", &account.name),
        account.role.to_string().into_any(),
        widgets::time_ago(account.created_time),
        actions,
    ])
}
