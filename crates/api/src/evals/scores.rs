use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use spanledger_evals::NewScore;
use spanledger_model::{Score, ScoreId};
use spanledger_query::SelectionParams;
use spanledger_query::scores::{ScoreFilter, ScoreList, ScoreSummary, SummaryBy, score_summaries, scores};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, Person, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_scores, add_score))
        .routes(routes!(delete_score))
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
    ProjectScope(project): ProjectScope,
    QueryParams(selection): QueryParams<SelectionParams>,
    QueryParams(filter): QueryParams<ScoreFilter>,
    QueryParams(paging): QueryParams<Paging>,
) -> ApiResult<Json<ScoreList>> {
    Ok(Json(
        scores(
            &state.reader,
            &filter.query(selection.selection(&project)?),
            paging.cursor.as_deref(),
            paging.limit,
        )
        .await?,
    ))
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

/// The mean of each score from each source, with its sample size and 95% confidence interval. Up to 5000 rows.
#[utoipa::path(get, path = "/api/v1/scores/summary", params(SelectionParams, ScoreFilter, SummaryParams), responses((status = OK, body = Items<ScoreSummary>)))]
async fn summarise_scores(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(selection): QueryParams<SelectionParams>,
    QueryParams(filter): QueryParams<ScoreFilter>,
    QueryParams(params): QueryParams<SummaryParams>,
) -> ApiResult<Json<Items<ScoreSummary>>> {
    Ok(items(
        score_summaries(&state.reader, &filter.query(selection.selection(&project)?), params.group_by)
            .await?,
    ))
}
