//! The ways in which cases get into a dataset: one at a time, from a file, and by filter.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde_json::Value;
use spanledger_api::{ApiError, ApiResult, AppState, Person, QueryParams};
use spanledger_evals::{DatasetChange, TargetRef, id_of_input, value_text};
use spanledger_model::{Case, long_numbers};
use spanledger_query::SelectionParams;

use super::parts::{block, card, editor_beside, hint, padded, verbatim};
use super::{Tab, datasets, render};
use crate::Page;
use crate::forms::{self, Fields, button, refused, shown};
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
        fields.number("At most", "limit"),
        hint(
            "Each trace's question becomes an input. Its answer is kept beside it, and is not taken as the right one.",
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
        let selection = SelectionParams { q: fields.optional("q"), ..SelectionParams::default() }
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
        let found =
            state.evals.cases(&page.project, dataset, None).await?.into_iter().find(|case| case.id == id);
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
        ("input", value_text(&case.input).into_owned()),
        ("expected", shown(case.expected.as_ref().map(value_text))),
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
        let input = edited(&fields, "input", Some(&earlier.input))?.unwrap_or_default();
        let case = Case {
            input,
            expected: edited(&fields, "expected", earlier.expected.as_ref())?,
            ..earlier.clone()
        };
        let name = fields.text("dataset");
        if case.id.is_empty()
            && fields.optional("confirmed").is_none()
            && names.iter().any(|known| known == name)
        {
            let cases = state.evals.cases(&page.project, name, None).await?;
            if cases.iter().any(|known| known.input == case.input && known.id == id_of_input(&case)) {
                return Err(forms::unconfirmed(format!("“{name}” has a case with this input. Replace it?")));
            }
        }
        Ok(saved(
            &page,
            name,
            &state.evals.change_cases(&page.project, name, &person, vec![case], |_| false).await?,
        ))
    };
    save.await.or_else(|error| refused(error, |reason| form(&page, &earlier, &fields, names, reason)))
}

/// What was JSON stays JSON.
fn edited(fields: &Fields, name: &str, earlier: Option<&Value>) -> ApiResult<Option<Value>> {
    let Some(text) = fields.raw(name).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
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
        fields.area("Input", "input", 8),
        fields.area("Expected answer", "expected", 6),
    ];
    let detail = |(key, value): (&String, &Value)| {
        card(crate::format::label(key), Vec::new(), padded(vec![verbatim(value_text(value))]))
    };
    let beside = [refusal].into_iter().chain(case.metadata.iter().map(detail)).collect();
    let content = editor_beside(page, controls, beside);
    let title = if case.id.is_empty() { "New case".into() } else { format!("Case {}", case.id) };
    render(page, Tab::Datasets, &title, Vec::new(), vec![content])
}
