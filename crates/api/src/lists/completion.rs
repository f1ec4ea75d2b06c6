use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use spanledger_model::filter::{FieldInfo, Wanted, WordAtCaret, field_table, word_at_caret};
use spanledger_model::{Filter, FilterError, Project};
use spanledger_store::ValueSource;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiResult, AppState, ProjectScope, QueryParams};

const MOST_VALUES: usize = 12;

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(fields)).routes(routes!(complete))
}

#[derive(Serialize, ToSchema)]
struct Fields {
    items: Vec<FieldInfo>,
}

/// The fields of the filter language.
#[utoipa::path(get, path = "/api/v1/filter/fields", responses((status = OK, body = Fields)))]
async fn fields() -> Json<Fields> {
    Json(Fields { items: field_table() })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Typed {
    /// A filter, which need not be valid.
    #[serde(default)]
    q: String,
    /// How many characters lie before the caret; all of them unless given.
    caret: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Completion {
    /// A suggestion replaces the characters from this one, counted from zero, up to the caret.
    start: usize,
    items: Vec<Suggestion>,
    /// What is wrong with `q` as it stands.
    mistake: Option<FilterError>,
}

#[derive(Serialize, ToSchema)]
struct Suggestion {
    /// It ends in a space when it completes a term.
    text: String,
    help: Option<&'static str>,
}

/// Checks a filter, and suggests how to go on from the caret.
#[utoipa::path(get, path = "/api/v1/filter/completion", params(Typed), responses((status = OK, body = Completion)))]
async fn complete(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(Typed { q, caret }): QueryParams<Typed>,
) -> ApiResult<Json<Completion>> {
    let before: String = q.chars().take(caret.unwrap_or(usize::MAX)).collect();
    let (start, items) = match word_at_caret(&before) {
        Some(word) => (word.start, suggestions(&state, &project, &word).await?),
        None => (before.chars().count(), Vec::new()),
    };
    Ok(Json(Completion { start, items, mistake: q.parse::<Filter>().err() }))
}

async fn suggestions(state: &AppState, project: &Project, word: &WordAtCaret) -> ApiResult<Vec<Suggestion>> {
    let typed = word.typed.to_lowercase();
    let (source, ending) = match &word.wanted {
        Wanted::FieldName => {
            let fitting = field_table().into_iter().filter(|field| field.name.starts_with(&typed));
            let suggest = |field: FieldInfo| Suggestion {
                text: [field.name, field.operator].concat(),
                help: Some(field.help),
            };
            return Ok(fitting.map(suggest).collect());
        }
        Wanted::Key(family) if family == "attr" => (Some(ValueSource::AttributeKeys), ':'),
        Wanted::Key(_) => (Some(ValueSource::ScoreNames), ':'),
        Wanted::Value(name) => (source_of(name), ' '),
    };
    let mut values = match source {
        Some(source) => state.store.common_values(project, &source, &word.typed, MOST_VALUES).await?,
        None => Vec::new(),
    };
    if let Wanted::Value(name) = &word.wanted {
        let choices =
            field_table().into_iter().filter(|field| field.name == name).flat_map(|field| field.choices);
        values.extend(choices.filter(|choice| choice.contains(&typed)).map(str::to_owned));
    }
    Ok(values
        .iter()
        .map(|value| Suggestion { text: format!("{}{ending}", Filter::quote(value)), help: None })
        .collect())
}

fn source_of(name: &str) -> Option<ValueSource> {
    match name.split_once('.') {
        Some(("attr", key)) => Some(ValueSource::Attribute(key.trim_matches('"').to_owned())),
        Some(("score", score)) => Some(ValueSource::ScoreLabels(score.trim_matches('"').to_owned())),
        _ => name.parse().ok().map(ValueSource::Field),
    }
}
