//! Signing in, and the page for keys, accounts, export and erasure.

mod accounts;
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
        .route("/sign-out", post(sign_in::sign_out))
        .route("/settings", get(page))
        .route("/settings/keys", post(keys::create))
        .route("/settings/keys/revoke", post(keys::revoke))
        .route("/settings/accounts", post(accounts::create))
        .route("/settings/accounts/change", post(accounts::change))
        .route("/settings/accounts/delete", post(accounts::delete))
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
    let managed = match caller {
        Caller::Account { .. } if caller.may(Permission::Manage) => {
            Some((state.access.keys().await?, state.access.accounts().await?))
        }
        _ => None,
    };
    let mut cards = vec![match caller {
        Caller::Account { name, role } => accounts::own_card(page, name, *role),
        _ => accounts::first_admin_card(page),
    }];
    if let Some((keys, accounts)) = managed {
        cards.extend([keys::card(page, &keys), accounts::card(page, &accounts)]);
    }
    let set_aside = settling_report(&state.reader, &page.project).await?.set_aside;
    cards.extend((!set_aside.is_empty()).then(|| set_aside::card(&set_aside)));
    cards.push(data::export_card(page));
    cards.extend(caller.may(Permission::Erase).then(|| data::erasure_card(page)));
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
