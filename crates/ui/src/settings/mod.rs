//! Signing in, and the pages for keys, accounts, export, erasure and the audit log.

mod accounts;
mod audit;
mod data;
mod forms;
mod keys;
mod set_aside;
mod sign_in;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use leptos::prelude::*;
use spanledger_api::access::{Caller, Permission};
use spanledger_api::{ApiResult, AppState};
use spanledger_query::settling::settling_report;

use crate::shell::Flash;
use crate::{Page, Section};

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/sign-in/provider", get(sign_in::go_to_provider))
        .route("/sign-in/callback", get(sign_in::come_back))
        .route("/sign-in/link", get(sign_in::link_page).post(sign_in::use_link))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/settings", get(page))
        .route("/settings/keys", post(keys::create))
        .route("/settings/keys/revoke", post(keys::revoke))
        .route("/settings/accounts", post(accounts::create))
        .route("/settings/accounts/change", post(accounts::change))
        .route("/settings/accounts/delete", post(accounts::delete))
        .route("/settings/accounts/project", post(accounts::change_in_project))
        .route("/settings/audit-log", get(audit::page))
        .route("/settings/erase/cases", post(data::decide_cases))
        .route("/settings/password", post(accounts::change_own_password))
        .route("/settings/erase", post(data::erase))
}

async fn page(State(state): State<AppState>, page: Page, caller: Caller) -> ApiResult<Response> {
    render(&state, &page, &caller, None).await
}

/// `refusal` tells why a form did nothing.
async fn render(
    state: &AppState,
    page: &Page,
    caller: &Caller,
    refusal: Option<AnyView>,
) -> ApiResult<Response> {
    let mut cards = Vec::new();
    if let Caller::Account { name, roles, .. } = caller {
        let all = state.access.accounts().await?;
        let has_password = all.iter().any(|account| account.name == *name && account.has_password);
        cards.push(accounts::own_card(page, name, roles, has_password && state.access.takes_passwords()));
        if caller.may(Permission::Administer) {
            cards.push(keys::card(page, &state.access.keys(caller).await?));
        }
        cards.extend(caller.may(Permission::Manage).then(|| accounts::card(page, &state.access, &all)));
    } else {
        cards.push(accounts::first_admin_card(page));
    }
    cards.extend(caller.may(Permission::Administer).then(|| audit::card(page)));
    if caller.may(Permission::Read) {
        let set_aside = settling_report(&state.reader, &page.project).await?.set_aside;
        cards.extend((!set_aside.is_empty()).then(|| set_aside::card(&set_aside)));
        cards.push(data::export_card(page));
    }
    if caller.may(Permission::Erase) {
        cards.push(data::erasure_card(page));
        // It waits for a choice, so it comes first.
        let cases = state.evals.copied_cases(&page.project).await?;
        cards.splice(..0, (!cases.is_empty()).then(|| data::copied_cases_card(page, &cases)));
    }
    let body = view! { <div class="settings stack"><h1>"Settings"</h1>{refusal}{cards}</div> };
    Ok(page.render(Section::Settings, "Settings", &["settings.css"], body.into_any()))
}

/// Redirects to the settings with what a form did, or shows them with why it did nothing.
async fn report(
    state: &AppState,
    page: &Page,
    caller: &Caller,
    outcome: ApiResult<Flash>,
) -> ApiResult<Response> {
    match outcome {
        Ok(flash) => Ok(flash.shown_at(&page.link("/settings"))),
        Err(error) => {
            let shown = render(state, page, caller, Some(crate::forms::reason(&error))).await?;
            Ok((error.status, shown).into_response())
        }
    }
}
