use std::net::SocketAddr;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::{Access, AccountChange, AccountInfo, Caller, NewAccount, Role, Roles};
use spanledger_api::{ApiError, ApiResult, AppState, FormBody};
use spanledger_model::Project;
use spanledger_query::ProjectSummary;
use strum::VariantNames;

use super::{forms, report, sign_in};
use crate::shell::Flash;
use crate::{Page, widgets};

#[derive(Deserialize)]
pub(super) struct New {
    name: String,
    role: Role,
    #[serde(default)]
    password: String,
    /// Empty for all.
    #[serde(default)]
    project: String,
}

#[derive(Deserialize)]
pub(super) struct ProjectChange {
    name: String,
    project: Project,
    role: Option<Role>,
}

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
    FormBody(New { name, role, password, project }): FormBody<New>,
) -> ApiResult<Response> {
    let (role, projects) = match project.trim() {
        "" => (role, Default::default()),
        name => {
            let project =
                name.parse().map_err(|error| ApiError::bad_request(format!("Bad project: {error}.")))?;
            (Role::None, [(project, role)].into())
        }
    };
    let new = NewAccount {
        name,
        role,
        projects,
        password: Some(password.clone()).filter(|given| !given.is_empty()),
    };
    let outcome = state.access.create_account(&caller, new).await;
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
    let change = AccountChange { role: form.role, password: form.password, ..AccountChange::default() };
    let outcome = state.access.change_account(&caller, &form.name, change).await;
    let done =
        |account: AccountInfo| Flash::new(format!("The account was updated. {}", account.describe_roles()));
    report(&state, &page, &caller, outcome.map(done)).await
}

pub(super) async fn change_in_project(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<ProjectChange>,
) -> ApiResult<Response> {
    let is_used = |known: &ProjectSummary| known.name == form.project && known.last_trace_time.is_some();
    let is_new = form.role.is_some() && !caller.projects(&state).await?.iter().any(is_used);
    let doubt = if is_new { " No project of that name has traces yet, so check its spelling." } else { "" };
    let change = AccountChange { projects: [(form.project, form.role)].into(), ..AccountChange::default() };
    let outcome = state.access.change_account(&caller, &form.name, change).await;
    report(&state, &page, &caller, outcome.map(|account| Flash::new(account.describe_roles() + doubt))).await
}

pub(super) async fn delete(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<Change>,
) -> ApiResult<Response> {
    let outcome = state.access.delete_account(&caller, &form.name).await;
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
        let change = AccountChange { password: Some(form.password.clone()), ..AccountChange::default() };
        state.access.change_account(&caller, name, change).await?;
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

pub(super) fn own_card(page: &Page, name: &str, roles: &Roles, has_password: bool) -> AnyView {
    let fields = vec![
        forms::password("Current password", "current", "current-password"),
        forms::password("New password", "password", "new-password"),
    ];
    let password = has_password.then(|| forms::form(page, "/settings/password", fields, "Change password"));
    let forms =
        password.into_iter().chain([forms::form(page, "/sign-out", Vec::new(), "Sign out")]).collect();
    forms::card("Your account", &format!("You are signed in as {name}: {roles}."), forms)
}

fn role_choice(label: String, chosen: Role, is_labelled: bool) -> AnyView {
    let option = |name: &&'static str| {
        view! { <option selected=*name == chosen.to_string()>{*name}</option> }.into_any()
    };
    let options: Vec<AnyView> = Role::VARIANTS.iter().map(option).collect();
    let select = view! { <select name="role" aria-label=label.clone()>{options}</select> }.into_any();
    if is_labelled { crate::forms::field(label, select) } else { select }
}

pub(super) fn card(page: &Page, access: &Access, accounts: &[AccountInfo]) -> AnyView {
    let rows = accounts.iter().map(|account| row(page, account)).collect();
    let table = widgets::table(&["Name", "Role in other projects", "Role by project", "Actions"], rows);
    let name = || forms::text("Account name", "name", "");
    let password = view! {
        <label class="field">"Password"
            <input type="password" name="password" autocomplete="new-password" required=access.provider_name().is_none()/>
        </label>
    };
    let project = view! { <input type="text" name="project" value=page.project.to_string() placeholder="All projects"/> };
    let new = vec![
        name(),
        access.takes_passwords().then(|| password.into_any()).into_any(),
        role_choice("Role".into(), Role::Viewer, true),
        crate::forms::field("In this project, or empty for all", project.into_any()),
    ];
    let grant = vec![
        name(),
        role_choice("Role to give".into(), Role::Viewer, true),
        forms::text("In the project", "project", page.project.as_str()),
    ];
    let reset = vec![name(), forms::password("Password to set", "password", "new-password")];
    let explanation = "`none` doesn't see a project, and `finance` sees its costs and no content. A `viewer` reads it. A `member` \
                       also scores, and edits rules and datasets. An `admin` also erases data and manages keys. An admin of all \
                       projects also manages accounts and prices.";
    let body = vec![
        widgets::div("accounts", [table]),
        forms::form(page, "/settings/accounts", new, "Add an account"),
        forms::form(page, "/settings/accounts/project", grant, "Give the role"),
        access
            .takes_passwords()
            .then(|| forms::form(page, "/settings/accounts/change", reset, "Reset a password"))
            .into_any(),
    ];
    forms::card("Accounts", explanation, body)
}

fn row(page: &Page, account: &AccountInfo) -> AnyView {
    let name = || forms::hidden("name", &account.name);
    let usual = role_choice(format!("Role of {}", account.name), account.role, false);
    let own = account.projects.iter().map(|(project, role)| {
        let fields = vec![
            name(),
            forms::hidden("project", project.as_str()),
            widgets::span("", format!("{role} in {project}")),
        ];
        forms::form(page, "/settings/accounts/project", fields, "Remove")
    });
    let given = account
        .provider_roles
        .as_ref()
        .map(|roles| widgets::span("muted", format!("From the provider: {roles}")));
    let question = format!("Delete {}?", account.name);
    forms::row(vec![
        widgets::span("", &account.name),
        forms::form(page, "/settings/accounts/change", vec![name(), usual], "Set"),
        widgets::div("stack", own.chain(given)),
        forms::final_form(page, "/settings/accounts/delete", vec![name()], "Delete", question),
    ])
}
