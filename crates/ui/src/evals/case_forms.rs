//! The ways in which cases get into a dataset: one at a time, from a file, and by filter.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde_json::Value;
use spanledger_api::{ApiError, ApiResult, AppState, Person, QueryParams};
use spanledger_evals::{CaseEdit, DatasetChange, Merge, TargetRef, id_of_input, value_text};
use spanledger_model::{Case, long_numbers};
use spanledger_query::SelectionParams;

use super::parts::{RANGES, block, card, editor_beside, hint, padded, verbatim};
use super::{Tab, datasets, render};
use crate::Page;
use crate::forms::{self, Fields, button, options, refused, shown};
use crate::shell::Flash;

pub fn saved(page: &Page, dataset: &str, change: &DatasetChange) -> Response {
    Flash::new(format!("{} {}", change.message, change.warnings.join(" ")))
        .shown_at(&datasets::link(page, dataset))
}

/// `evals.js` sends the file to the API.
pub fn import_form(page: &Page, names: Vec<String>) -> AnyView {
    let fields = Fields::default();
    let file =
        view! { <input type="file" name="file" required accept=".csv,.tsv,.txt,.jsonl,.ndjson,.json"/> }
            .into_any();
    let controls = vec![
        forms::field("CSV or JSON Lines", file),
        fields.suggesting("Into the dataset (by default, the file's name)", "dataset", names),
        block(
            "fields",
            vec![
                fields.input("Input column", "input_column", "input"),
                fields.input("Expected column", "expected_column", "expected"),
                fields.input("Encoding", "encoding", "utf-8"),
            ],
        ),
        fields.checkbox("Remove the cases that are not in the file", "replace"),
        block("row", vec![button("button", "", "Import")]),
    ];
    view! { <form class="card-body stack" id="import" action=page.link("/evals/datasets").href()>{controls}</form> }.into_any()
}

pub fn traces_form(page: &Page, fields: &Fields, names: Vec<String>) -> AnyView {
    let controls = vec![
        fields.input("Filter", "q", "score.correctness:fail"),
        fields.suggesting("Into the dataset", "dataset", names),
        block(
            "fields",
            vec![fields.select("From", "range", options(&RANGES)), fields.number("At most", "limit")],
        ),
        hint(
            "Each trace's question becomes an input, with the conversation before it. Its answer is kept beside it, and is not taken as the right one.",
        ),
        block("row", vec![button("button", "", "Add")]),
    ];
    forms::post(page, "card-body stack", &page.link("/evals/datasets"), controls)
}

pub async fn add_traces(
    State(state): State<AppState>,
    page: Page,
    Person(person): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let add = async {
        let selection = SelectionParams {
            q: fields.optional("q"),
            range: fields.optional("range"),
            ..SelectionParams::default()
        }
        .selection(&page.project)?;
        let (name, limit) = (fields.text("dataset"), fields.parsed("limit")?.unwrap_or(100));
        Ok(saved(&page, name, &state.evals.add_traces(selection, name, &person, limit).await?))
    };
    let known = state.evals.datasets(&page.project).await?;
    add.await.or_else(|error| refused(error, |reason| datasets::list_page(&page, &known, &fields, reason)))
}

/// The case that the page's URL starts from: one of a dataset, one made of a transcript, or an empty one.
async fn original(state: &AppState, page: &Page, reference: &TargetRef) -> ApiResult<Case> {
    if let Some((dataset, id)) = page.parameter("dataset").zip(page.parameter("id")) {
        let found = state.evals.case(&page.project, dataset, id).await?;
        return found.ok_or_else(|| ApiError::not_found(format!("Dataset `{dataset}` has no case `{id}`.")));
    }
    if reference.trace_id.is_none() {
        return Ok(Case { input: "".into(), ..Case::default() });
    }
    Ok(state.evals.case_from(&page.project, reference).await?)
}

pub async fn page(
    State(state): State<AppState>,
    page: Page,
    QueryParams(reference): QueryParams<TargetRef>,
) -> ApiResult<Response> {
    let (case, names) =
        (original(&state, &page, &reference).await?, state.evals.dataset_names(&page.project).await?);
    let fields = Fields::of([
        ("dataset", shown(page.parameter("dataset").or(names.first().map(String::as_str)))),
        ("input", editable(&case.input)),
        ("expected", shown(case.expected.as_ref().map(editable))),
    ]);
    Ok(form(&page, &case, &fields, names, ().into_any()))
}

pub async fn save(
    State(state): State<AppState>,
    page: Page,
    Person(person): Person,
    QueryParams(reference): QueryParams<TargetRef>,
    fields: Fields,
) -> ApiResult<Response> {
    let (earlier, names) =
        (original(&state, &page, &reference).await?, state.evals.dataset_names(&page.project).await?);
    let save = async {
        let name = fields.text("dataset");
        let input = edited(&fields, "input", Some(&earlier.input))?;
        let input = input.ok_or_else(|| ApiError::bad_request("The input is empty. A case needs one."))?;
        let expected = edited(&fields, "expected", earlier.expected.as_ref())?;
        let edit = match earlier.id.is_empty() {
            true => {
                addition(&state, &page, &fields, &earlier, Case { input, expected, ..earlier.clone() })
                    .await?
            }
            false => {
                CaseEdit { id: earlier.id.clone(), input, expected: Some(expected), ..CaseEdit::default() }
            }
        };
        let change =
            state.evals.change_cases(&page.project, name, &person, vec![edit], Merge::default()).await?;
        Ok(saved(&page, name, &change))
    };
    save.await.or_else(|error| refused(error, |reason| form(&page, &earlier, &fields, names, reason)))
}

/// Where the dataset has the case already, only what was typed now changes it.
async fn addition(
    state: &AppState,
    page: &Page,
    fields: &Fields,
    original: &Case,
    typed: Case,
) -> ApiResult<CaseEdit> {
    // A case from traffic goes by its recorded input, so that it is found again however it is reworded.
    let key = if original.trace_id.is_some() { &original.input } else { &typed.input };
    let name = fields.text("dataset");
    let Some(known) = state.evals.case_with_input(&page.project, name, key).await? else {
        return Ok(CaseEdit { id: id_of_input(key), ..typed.into() });
    };
    let input = if typed.input == *key { Value::Null } else { typed.input };
    let edit =
        CaseEdit { id: known.id.clone(), input, expected: typed.expected.map(Some), ..CaseEdit::default() };
    let changed = edit.clone().applied_to(known.clone());
    let replaces =
        changed.input != known.input || (known.expected.is_some() && changed.expected != known.expected);
    if replaces && fields.optional("confirmed").is_none() {
        return Err(forms::unconfirmed(format!(
            "“{name}” has this case already. Replace what it says with what you typed?"
        )));
    }
    Ok(edit)
}

fn editable(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// What was JSON stays JSON.
fn edited(fields: &Fields, name: &str, earlier: Option<&Value>) -> ApiResult<Option<Value>> {
    let Some(text) = fields.raw(name).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    // A browser rewrites line breaks, which is no edit.
    if earlier.and_then(Value::as_str).is_some_and(|earlier| earlier.replace("\r\n", "\n") == text) {
        return Ok(earlier.cloned());
    }
    if earlier.is_none_or(Value::is_string) {
        return Ok(Some(text.into()));
    }
    serde_json::from_str(&long_numbers::mark(text))
        .map_err(|error| ApiError::bad_request(format!("The {name} of this case must stay JSON: {error}.")))
}

fn form(page: &Page, case: &Case, fields: &Fields, names: Vec<String>, refusal: AnyView) -> Response {
    let controls = vec![
        if case.id.is_empty() {
            fields.suggesting("Dataset, new or existing", "dataset", names)
        } else {
            fields.hidden("dataset")
        },
        fields.area("Input", "input", if case.input.is_string() { 8 } else { 16 }),
        fields.area("Expected answer", "expected", 6),
    ];
    let detail = |(key, value): (&String, &Value)| {
        card(crate::format::label(key), Vec::new(), padded(vec![verbatim(value_text(value))]))
    };
    let source = case.trace_id.map(|trace_id| {
        crate::widgets::link("", &page.session(trace_id), "The transcript that it came from")
    });
    let beside = [refusal].into_iter().chain(source).chain(case.metadata.iter().map(detail)).collect();
    let content = editor_beside(page, controls, beside);
    let title = if case.id.is_empty() { "New case".into() } else { format!("Case {}", case.id) };
    render(page, Tab::Datasets, &title, Vec::new(), vec![content])
}
