//! The SQL console. The query is in the address, so a result can be shared.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use leptos::prelude::*;
use serde_json::Value;
use spanledger_api::{ApiError, ApiResult, AppState, download};
use spanledger_evals::FileFormat;
use spanledger_query::QueryError;
use spanledger_query::sql::{SqlResult, VIEWS, check_console, run_sql};

use super::{Tab, csv_link, render};
use crate::evals::parts::{block, card, hint, padded};
use crate::forms::{self, Fields, button};
use crate::widgets::{self, span};
use crate::{Page, format};

const ROWS_SHOWN: usize = 1_000;
const CHARACTERS_SHOWN: usize = 500;
const EXAMPLES: [(&str, &str); 4] = [
    (
        "Cost by day and model",
        "SELECT toDate(start_time) AS day, model, round(sum(cost_usd), 4) AS usd\nFROM calls\nGROUP BY day, model\nORDER BY day DESC, usd DESC",
    ),
    (
        "The tools that cost most",
        "SELECT label AS tool, kind, sum(tokens) AS tokens, round(sum(cost_usd), 4) AS usd\nFROM segments\nWHERE kind IN ('tool_definitions', 'tool_results')\nGROUP BY tool, kind\nORDER BY usd DESC\nLIMIT 20",
    ),
    (
        "The most expensive sessions",
        "SELECT session_id, user_id, model_calls, cost_usd\nFROM sessions\nORDER BY cost_usd DESC\nLIMIT 20",
    ),
    (
        "The latest answers",
        "SELECT start_time, session_id, text\nFROM messages\nWHERE direction = 'output' AND kind = 'text'\nORDER BY start_time DESC\nLIMIT 20",
    ),
];

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    if let Err(QueryError::Off(reason)) = check_console(&state.reader).await {
        return Ok(render(
            &page,
            Tab::Sql,
            "SQL",
            Vec::new(),
            vec![block("card", vec![widgets::empty("There is no console here", &reason)])],
        ));
    }
    let Some(query) = page.parameter("query") else { return Ok(console(&page, ().into_any())) };
    match run_sql(&state.reader, &page.project, query).await {
        Ok(result) if page.parameter("format") == Some("csv") => {
            Ok(download("query", FileFormat::Csv, result.to_csv()))
        }
        Ok(result) => Ok(console(&page, rows(&page, &result))),
        Err(error @ QueryError::Invalid(_)) => {
            let error = ApiError::from(error);
            Ok((error.status, console(&page, forms::reason(&error))).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

fn console(page: &Page, outcome: AnyView) -> Response {
    let here = page.link("/finance/sql");
    let fields = Fields::of([("query", page.parameter("query").unwrap_or(EXAMPLES[0].1).to_owned())]);
    let examples = EXAMPLES
        .map(|(title, query)| widgets::link("button small quiet", &here.clone().with("query", query), title));
    let actions = [button("button primary", "", "Run"), span("muted", "Ctrl+Enter")]
        .into_iter()
        .chain([block("row wrap push", examples.into())]);
    let form = forms::get(
        "card card-body stack console",
        &here,
        vec![fields.area("One query, in ClickHouse's SQL", "query", 8), block("row wrap", actions.collect())],
    );
    let view = |view: &spanledger_query::sql::View| {
        let columns = view.column_names().collect::<Vec<_>>().join(", ");
        view! { <details class="fold"><summary class="mono">{view.name}</summary>{hint(view.description)}<p class="mono">{columns}</p></details> }.into_any()
    };
    let views = card("Views", Vec::new(), padded(VIEWS.iter().map(view).collect()));
    render(
        page,
        Tab::Sql,
        "SQL",
        Vec::new(),
        vec![block("review", vec![block("stack", vec![form, outcome]), views])],
    )
}

fn rows(page: &Page, result: &SqlResult) -> AnyView {
    let is_number = |column: usize| result.rows.iter().take(ROWS_SHOWN).any(|row| row[column].is_number());
    let classes: Vec<Option<&str>> =
        (0..result.columns.len()).map(|column| is_number(column).then_some("number")).collect();
    let heading = |(name, class): (&String, &Option<&'static str>)| {
        view! { <th scope="col" class=*class>{name.clone()}</th> }.into_any()
    };
    let cell = |(value, class): (&Value, &Option<&'static str>)| {
        let content = match value {
            Value::Null => span("muted", "null"),
            Value::String(text) => format::excerpt(text, CHARACTERS_SHOWN).into_any(),
            other => format::excerpt(&other.to_string(), CHARACTERS_SHOWN).into_any(),
        };
        view! { <td class=*class>{content}</td> }.into_any()
    };
    let row = |row: &Vec<Value>| {
        view! { <tr>{row.iter().zip(&classes).map(cell).collect::<Vec<_>>()}</tr> }.into_any()
    };
    let headings: Vec<AnyView> = result.columns.iter().zip(&classes).map(heading).collect();
    let shown: Vec<AnyView> = result.rows.iter().take(ROWS_SHOWN).map(row).collect();
    let table = view! { <div class="sql-result" tabindex="0"><table class="table"><thead><tr>{headings}</tr></thead><tbody>{shown}</tbody></table></div> };
    let cut = (result.rows.len() > ROWS_SHOWN)
        .then(|| span("muted", format!("The first {} are shown.", format::count(ROWS_SHOWN as u64))));
    card(
        format::plural(result.rows.len() as u64, "row", "rows"),
        vec![cut.into_any(), csv_link(page.here())],
        table.into_any(),
    )
}
