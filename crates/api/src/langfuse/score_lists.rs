//! Lists all of a project's scores, also those that our own graders and reviewers gave.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use spanledger_model::{Project, Score, ScoreSource, ScoreTarget, ScoreType, TargetKind, Timestamp, TraceId};
use spanledger_store::ScoreQuery;

use super::paging::Paging;
use super::project_id;
use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/public/scores", get(by_page))
        .route("/api/public/scores/{id}", get(one))
        .route("/api/public/v2/scores", get(by_page))
        .route("/api/public/v2/scores/{id}", get(one))
        .route("/api/public/v3/scores", get(by_cursor))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ListParams {
    name: Option<String>,
    trace_id: Option<String>,
    session_id: Option<String>,
    from_timestamp: Option<Timestamp>,
    to_timestamp: Option<Timestamp>,
    page: Option<u32>,
    limit: Option<u32>,
    cursor: Option<String>,
    /// All fields are always sent.
    #[serde(rename = "fields")]
    _fields: Option<IgnoredAny>,
    #[serde(rename = "project")]
    _project: Option<IgnoredAny>,
}

impl ListParams {
    fn query(&self, project: &Project) -> ScoreQuery {
        let session = |session_id| ScoreTarget {
            kind: TargetKind::Session,
            session_id: Some(session_id),
            ..Default::default()
        };
        ScoreQuery {
            name: self.name.clone(),
            trace_ids: self.trace_id.as_ref().map(|id| vec![TraceId::from_any(id)]),
            without_session_scores: self.trace_id.is_some(),
            target_key: self.session_id.clone().map(|id| session(id).key()),
            created: Some((
                self.from_timestamp.unwrap_or(Timestamp::MIN),
                self.to_timestamp.unwrap_or(Timestamp::MAX),
            )),
            ..ScoreQuery::of_project(project)
        }
    }
}

/// The type of one of our own scores follows from what it holds.
fn data_type(score: &Score) -> ScoreType {
    score.data_type.unwrap_or(match (score.value, score.label.as_deref()) {
        (Some(0.0 | 1.0), Some(Score::PASS | Score::FAIL)) => ScoreType::Boolean,
        (Some(_), _) => ScoreType::Numeric,
        (None, Some(_)) => ScoreType::Categorical,
        (None, None) => ScoreType::Text,
    })
}

fn words(score: &Score) -> &str {
    [&score.label, &score.text, &score.error, &score.explanation]
        .into_iter()
        .find_map(Option::as_deref)
        .unwrap_or_default()
}

fn common_fields(project: &Project, score: &Score) -> Value {
    let source = match score.source {
        ScoreSource::Human => "ANNOTATION",
        ScoreSource::Code | ScoreSource::Judge => "EVAL",
        ScoreSource::App | ScoreSource::User => "API",
    };
    json!({
        "id": score.external_id.clone().unwrap_or_else(|| score.id.to_string()),
        "projectId": project_id(project),
        "name": score.name,
        "dataType": data_type(score).to_string().to_uppercase(),
        "source": source,
        "authorUserId": score.author.as_ref().filter(|_| score.source == ScoreSource::Human),
        "comment": score.explanation,
        "metadata": score.metadata.as_ref().filter(|metadata| metadata.is_object()),
        "environment": "default",
        "timestamp": score.created_at,
        "createdAt": score.created_at,
        "updatedAt": score.created_at,
    })
}

fn version_2(project: &Project, score: &Score) -> Value {
    let (mut written, target) = (common_fields(project, score), &score.target);
    let is_of_session = target.kind == TargetKind::Session;
    written["traceId"] = json!((!is_of_session).then_some(target.trace_id));
    written["observationId"] = json!(target.span_id.filter(|_| !is_of_session));
    written["sessionId"] = json!(target.session_id.as_ref().filter(|_| is_of_session));
    written["value"] = score.value.unwrap_or_default().into();
    written["stringValue"] = match data_type(score) {
        ScoreType::Numeric => Value::Null,
        ScoreType::Boolean => if score.value == Some(1.0) { "True" } else { "False" }.into(),
        _ => words(score).into(),
    };
    written
}

fn version_3(project: &Project, score: &Score) -> Value {
    let (mut written, target) = (common_fields(project, score), &score.target);
    written["subject"] = match (target.kind, target.span_id) {
        (TargetKind::Session, _) => json!({"kind": "session", "id": target.session_id}),
        (_, Some(span_id)) => json!({"kind": "observation", "id": span_id, "traceId": target.trace_id}),
        (_, None) => json!({"kind": "trace", "id": target.trace_id}),
    };
    written["value"] = match data_type(score) {
        ScoreType::Numeric => score.value.into(),
        ScoreType::Boolean => (score.value == Some(1.0)).into(),
        _ => words(score).into(),
    };
    written
}

async fn by_page(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<ListParams>,
) -> ApiResult<Json<Value>> {
    let (paging, query, scores) =
        (Paging::new(params.page, params.limit)?, params.query(&project), &state.store.scores);
    let (page, total) = tokio::try_join!(scores.page(&query, paging.rows()), scores.count(&query))?;
    Ok(paging.answer(page.iter().map(|score| version_2(&project, score)).collect(), total as usize))
}

async fn by_cursor(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<ListParams>,
) -> ApiResult<Json<Value>> {
    if [&params.name, &params.trace_id, &params.session_id]
        .into_iter()
        .flatten()
        .any(|value| value.contains(','))
    {
        return Err(ApiError::bad_request(
            "A filter takes one value here, and no list. Ask for each in turn.",
        ));
    }
    let (limit, query) = (Paging::new(None, params.limit)?.rows().len(), params.query(&project));
    let list = spanledger_query::scores::scores(&state.reader, &query, params.cursor.as_deref(), Some(limit))
        .await?;
    let data: Vec<Value> = list.items.iter().map(|score| version_3(&project, score)).collect();
    Ok(Json(json!({"data": data, "meta": {"limit": limit, "cursor": list.next_cursor}})))
}

async fn one(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Value>> {
    Ok(Json(version_2(&project, &super::scores::find(&state, &project, &id).await?)))
}
