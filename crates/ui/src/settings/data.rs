//! Getting a project's data out, and erasing some of it.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::Caller;
use spanledger_api::{ApiError, ApiResult, AppState, ErasureTarget, FormBody};

use super::{forms, report};
use crate::shell::Flash;
use crate::{Page, format, widgets};

const TABLE_FORMATS: [(&str, &str); 4] =
    [("csv", "CSV"), ("jsonl", "JSON Lines"), ("parquet", "Parquet"), ("arrow", "Arrow")];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Erased {
    User,
    Session,
    Trace,
}

#[derive(Deserialize)]
pub(super) struct Erasure {
    kind: Erased,
    id: String,
}

pub(super) async fn erase(
    State(state): State<AppState>,
    page: Page,
    caller: Caller,
    FormBody(form): FormBody<Erasure>,
) -> ApiResult<Response> {
    let erasure = async {
        let id = form.id.trim().to_owned();
        let target = match form.kind {
            Erased::User => ErasureTarget::User(id),
            Erased::Session => ErasureTarget::Session(id),
            Erased::Trace => ErasureTarget::Trace(
                id.parse().map_err(|error| ApiError::bad_request(format!("Bad trace id: {error}.")))?,
            ),
        };
        spanledger_api::erase(&state, page.project.clone(), target).await
    };
    let outcome =
        erasure.await.map(|traces| format!("Erased {}.", format::plural(traces as u64, "trace", "traces")));
    report(&state, &page, &caller, outcome.map(Flash::new)).await
}

pub(super) fn erasure_card(page: &Page) -> AnyView {
    let fields =
        vec![forms::choice("Kind", "kind", &["user", "session", "trace"]), forms::text("Id", "id", "")];
    let form = forms::final_form(
        page,
        "/settings/erase",
        fields,
        "Erase",
        "Erase it permanently? This cannot be undone.".into(),
    );
    let explanation = "Removes the spans and scores of a user, session or trace in this project, and any content that \
                       no other trace uses. Dataset cases and backups are copies, and are not erased.";
    forms::card("Erase", explanation, vec![form])
}

pub(super) fn export_card(page: &Page) -> AnyView {
    let row = |table: &'static str| {
        let formats =
            TABLE_FORMATS.into_iter().chain((table == "spans").then_some(("otlp", "OTLP, with content")));
        let link = |(format, label): (&str, &'static str)| {
            view! { <a class="button small" href=page.link("/api/v1/export").segment(table).with("format", format).href()>{label}</a> }.into_any()
        };
        let links: Vec<AnyView> = formats.map(link).collect();
        forms::row(vec![format::label(table).into_any(), view! { <div class="row">{links}</div> }.into_any()])
    };
    let table = widgets::table(&["Data", "Download"], ["spans", "calls", "scores"].map(row).into());
    forms::card(
        "Export",
        "All of this project. To export a part, pass a filter or a time to `spanledger export`.",
        vec![table],
    )
}
