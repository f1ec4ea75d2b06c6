//! Getting a project's data out, and erasing some of it.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::access::Caller;
use spanledger_api::{ApiError, ApiResult, AppState, CaseChoice, ErasureTarget, FormBody, Person, Until};
use spanledger_evals::CopiedCase;

use super::{forms, report};
use crate::shell::Flash;
use crate::{Page, format, widgets};

const CASES_SHOWN: usize = 50;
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
        spanledger_api::erase(&state, &Person(caller.name()), page.project.clone(), target, Until::Hidden)
            .await
    };
    let outcome = erasure
        .await
        .map(|erased| format!("Erased {}.", format::plural(erased.erased_traces as u64, "trace", "traces")));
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
        format!("Erase it from {}? This cannot be undone.", page.project),
    );
    let explanation = "Removes the spans and scores of a user, session or trace in this project, the content that no other \
                       trace uses, and their ids in notifications and saved filters. Dataset cases that came from them are then \
                       listed here. The data leaves every page at once, and the disk in the background. Backups are not erased.";
    forms::card("Erase", explanation, vec![form])
}

#[derive(Deserialize)]
pub(super) struct Decision {
    erases: bool,
    dataset: Option<String>,
    case_id: Option<String>,
}

pub(super) async fn decide_cases(
    State(state): State<AppState>,
    page: Page,
    by: Person,
    FormBody(Decision { erases, dataset, case_id }): FormBody<Decision>,
) -> ApiResult<Response> {
    let cases = CaseChoice { dataset, case_id }.cases(&state, &page.project).await?;
    let count = format::plural(cases.len() as u64, "case", "cases");
    match erases {
        true => spanledger_api::erase_cases(&state, &by, page.project.clone(), cases).await?,
        false => state.evals.unlist_cases(&page.project, &cases).await?,
    }
    Ok(Flash::new(format!("{} {count}.", if erases { "Erased" } else { "Kept" }))
        .shown_at(&page.link("/settings")))
}

pub(super) fn copied_cases_card(page: &Page, cases: &[CopiedCase]) -> AnyView {
    let choices = |case: Option<&CopiedCase>, erase, keep| {
        let fields = |erases: bool| {
            let named = case.map(|case| {
                [forms::hidden("dataset", &case.dataset), forms::hidden("case_id", &case.case_id)]
            });
            named.into_iter().flatten().chain([forms::hidden("erases", erases.to_string())]).collect()
        };
        let question = "Erase from every version, with the trials of past runs? This cannot be undone.";
        let path = "/settings/erase/cases";
        widgets::div(
            "row",
            [
                forms::final_form(page, path, fields(true), erase, question.into()),
                forms::form(page, path, fields(false), keep),
            ],
        )
    };
    let row = |case: &CopiedCase| {
        let target = page.link("/evals/case").with("dataset", &case.dataset).with("id", &case.case_id);
        forms::row(vec![
            widgets::span("", &case.dataset),
            widgets::link("", &target, &case.case_id),
            choices(Some(case), "Erase it", "Keep it"),
        ])
    };
    let table =
        widgets::table(&["Dataset", "Case", "Actions"], cases.iter().take(CASES_SHOWN).map(row).collect());
    let count = format::plural(cases.len() as u64, "dataset case was", "dataset cases were");
    let explanation =
        format!("{count} made from traces that are now erased, and may still hold what was said there.");
    forms::card(
        "Cases from erased traces",
        &explanation,
        vec![table, choices(None, "Erase them all", "Keep them all")],
    )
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
