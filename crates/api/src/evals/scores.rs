use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use serde::Deserialize;
use spanledger_evals::{NewScore, StoredScores, non_finite_as_null};
use spanledger_model::{Score, ScoreId};
use spanledger_query::SelectionParams;
use spanledger_query::scores::{ScoreFilter, ScoreList, ScoreSummary, SummaryBy, score_summaries, scores};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, MAX_UPLOAD_BYTES, Person, items};
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams, Selected};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_scores, add_score))
        .routes(routes!(delete_score))
        .merge(
            OpenApiRouter::new().routes(routes!(add_scores)).layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES)),
        )
        .routes(routes!(summarise_scores))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// Up to 1000.
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Scores, newest first by the start of what they judge.
#[utoipa::path(get, path = "/api/v1/scores", params(SelectionParams, ScoreFilter, Paging), responses((status = OK, body = ScoreList)))]
async fn list_scores(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(filter): QueryParams<ScoreFilter>,
    QueryParams(paging): QueryParams<Paging>,
) -> ApiResult<Json<ScoreList>> {
    Ok(Json(scores(&state.reader, &filter.query(selection), paging.cursor.as_deref(), paging.limit).await?))
}

/// Scores a trace, a call or a session.
#[utoipa::path(post, path = "/api/v1/scores", request_body = NewScore, responses((status = OK, body = Score)))]
async fn add_score(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    JsonBody(score): JsonBody<NewScore>,
) -> ApiResult<Json<Score>> {
    Ok(Json(state.evals.add_score(&project, &person, score).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewScores {
    #[schema(value_type = Vec<NewScore>)]
    items: Vec<serde_json::Value>,
}

/// Stores up to 10,000 scores. Those that cannot be stored are listed, and the rest are kept.
#[utoipa::path(post, path = "/api/v1/scores/bulk", request_body = NewScores, responses((status = OK, body = StoredScores)))]
async fn add_scores(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    body: Bytes,
) -> ApiResult<Json<StoredScores>> {
    // One `NaN` from Python must cost only its own score.
    let NewScores { items } = serde_json::from_str(&non_finite_as_null(&String::from_utf8_lossy(&body)))
        .map_err(|error| {
            ApiError::bad_request(format!(
                r#"The body must be {{"items": […]}}, with a score in each item: {error}."#
            ))
        })?;
    Ok(Json(state.evals.add_scores(&project, &person, items).await?))
}

/// Deletes a score or a note.
#[utoipa::path(delete, path = "/api/v1/scores/{id}", responses((status = NO_CONTENT)))]
async fn delete_score(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<ScoreId>,
) -> ApiResult<StatusCode> {
    state.evals.delete_score(&project, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SummaryParams {
    #[param(inline)]
    group_by: Option<SummaryBy>,
}

/// The mean and the labels of each score from each source, rule and version of a grader, with 95% confidence
/// intervals. Up to 5000 rows.
#[utoipa::path(get, path = "/api/v1/scores/summary", params(SelectionParams, ScoreFilter, SummaryParams), responses((status = OK, body = Items<ScoreSummary>)))]
async fn summarise_scores(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(filter): QueryParams<ScoreFilter>,
    QueryParams(params): QueryParams<SummaryParams>,
) -> ApiResult<Json<Items<ScoreSummary>>> {
    Ok(items(score_summaries(&state.reader, &filter.query(selection), params.group_by).await?))
}
