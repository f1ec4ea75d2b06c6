//! Signing in, and the page for keys, accounts, export and erasure.

mod accounts;
mod data;
mod forms;
mod keys;
mod set_aside;
mod sign_in;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use leptos::prelude::*;
use spanledger_api::access::{Caller, Permission};
use spanledger_api::{ApiResult, AppState};
use spanledger_query::settling::settling_report;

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

/// `outcome` tells what became of a form.
async fn render(
    state: &AppState,
    page: &Page,
    caller: &Caller,
    outcome: Option<AnyView>,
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
    let body = view! { <div class="settings stack"><h1>"Settings"</h1>{outcome}{cards}</div> };
    Ok(page.render(Section::Settings, "Settings", &["settings.css"], body.into_any()))
}

/// Shows the settings again with what a form did, or why it did nothing.
async fn report(
    state: &AppState,
    page: &Page,
    caller: &Caller,
    outcome: ApiResult<String>,
) -> ApiResult<Response> {
    let mut response = render(state, page, caller, Some(forms::outcome(outcome.as_deref()))).await?;
    if let Err(error) = outcome {
        *response.status_mut() = error.status;
    }
    Ok(response)
}
