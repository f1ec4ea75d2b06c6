use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::{Caller, CreatedKey, KeyInfo, NewKey};
use spanledger_api::{ApiResult, AppState, FormBody};

use super::{forms, report};
use crate::Page;
use crate::shell::Flash;
use crate::widgets::{self, Tone};

#[derive(Deserialize)]
pub(super) struct Revocation {
    key_id: String,
}

pub(super) async fn create(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(new): FormBody<NewKey>,
) -> ApiResult<Response> {
    let shown_once = |created: CreatedKey| Flash {
        secret: Some(created.key),
        ..Flash::new("Copy this key now. It cannot be shown again.")
    };
    report(&state, &page, &caller, state.access.create_key(&caller, new).await.map(shown_once)).await
}

pub(super) async fn revoke(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<Revocation>,
) -> ApiResult<Response> {
    let outcome = state
        .access
        .revoke_key(&caller, &form.key_id)
        .await
        .map(|key| format!("The key `{}` is revoked.", key.key_id));
    report(&state, &page, &caller, outcome.map(Flash::new)).await
}

pub(super) fn card(page: &Page, keys: &[KeyInfo]) -> AnyView {
    let rows: Vec<AnyView> = keys.iter().map(|key| row(page, key)).collect();
    let table = (!rows.is_empty())
        .then(|| widgets::table(&["Name", "Begins with", "Project", "Scope", "Made", "State"], rows));
    let fields = vec![
        forms::text("Key name", "name", ""),
        forms::text("Project", "project", page.project.as_str()),
        forms::choice("Scope", "scope", &["ingest", "app", "read", "write"]),
    ];
    let explanation = "A key belongs to one project. `ingest` sends spans and scores, and `app` also fetches prompts. \
                       `read` uses the API and MCP. `write` does all that, and can change or erase data. Send it as `Authorization: Bearer KEY`.";
    forms::card(
        "API keys",
        explanation,
        table.into_iter().chain([forms::form(page, "/settings/keys", fields, "Make a key")]).collect(),
    )
}

fn row(page: &Page, key: &KeyInfo) -> AnyView {
    let state = if key.revoked_time.is_some() {
        widgets::badge(Tone::Neutral, "revoked")
    } else {
        let question = format!("Revoke {}? Whatever uses it will be refused.", key.name);
        forms::final_form(
            page,
            "/settings/keys/revoke",
            vec![forms::hidden("key_id", &key.key_id)],
            "Revoke",
            question,
        )
    };
    let texts = [key.name.clone(), key.key_id.clone(), key.project.to_string(), key.scope.to_string()];
    forms::row(
        texts
            .into_iter()
            .map(|text| widgets::span("", text))
            .chain([widgets::time_ago(key.created_time), state])
            .collect(),
    )
}
