use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use spanledger_evals::{Estimate, NewScore};
use spanledger_model::{Score, ScoreId, ScoreSource, Timestamp, TraceId};
use spanledger_store::{ScoreCursor, ScoreGroup, ScoreGrouping, ScoreOutcome, ScoreQuery, Selection};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, Person, items};
use crate::{
    ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams, SelectionParams,
};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_scores, add_score))
        .routes(routes!(delete_score))
        .routes(routes!(summarise_scores))
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ScoreFilter {
    pub name: Option<String>,
    pub source: Option<ScoreSource>,
    pub rule: Option<String>,
    pub trace_id: Option<TraceId>,
    /// The scores of the session, and of its traces and calls.
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub prompt_version: Option<String>,
    pub release: Option<String>,
    pub label: Option<String>,
    #[param(inline)]
    pub outcome: Option<ScoreOutcome>,
}

impl ScoreFilter {
    pub fn query(self, selection: Selection) -> ScoreQuery {
        let Self { name, source, rule, trace_id, session_id, model, prompt_version, release, label, outcome } =
            self;
        let (sources, trace_ids) = (Vec::from_iter(source), trace_id.map(|id| vec![id]));
        ScoreQuery {
            selection,
            name,
            sources,
            rule,
            trace_ids,
            session_id,
            model,
            prompt_version,
            release,
            label,
            outcome,
            ..ScoreQuery::default()
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// Up to 1000.
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ScoreList {
    pub items: Vec<Score>,
    pub next_cursor: Option<String>,
}

pub async fn scores(
    state: &AppState,
    query: &ScoreQuery,
    cursor: Option<&str>,
    limit: Option<usize>,
) -> ApiResult<ScoreList> {
    let read = |cursor: &str| {
        let (start, id) = cursor.split_once('.')?;
        Some(ScoreCursor { start: Timestamp(start.parse().ok()?), id: id.parse().ok()? })
    };
    let refusal = || ApiError::bad_request("`cursor` is not one of ours. Pass `next_cursor` as it came.");
    let after = cursor.map(|cursor| read(cursor).ok_or_else(refusal)).transpose()?;
    let limit = limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE);
    let mut items = state.store.scores(query, after, limit + 1).await?;
    let last = items.get(limit - 1).filter(|_| items.len() > limit);
    let next_cursor = last.map(|score| format!("{}.{}", score.target.start_time.0, score.id));
    items.truncate(limit);
    Ok(ScoreList { items, next_cursor })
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
        scores(&state, &filter.query(selection.selection(&project)?), paging.cursor.as_deref(), paging.limit)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SummaryBy {
    Hour,
    Day,
    Model,
    PromptVersion,
    Release,
    Label,
}

impl SummaryBy {
    pub fn grouping(self) -> ScoreGrouping {
        match self {
            Self::Hour => ScoreGrouping::Time(Duration::from_secs(3600)),
            Self::Day => ScoreGrouping::Time(Duration::from_secs(86_400)),
            Self::Model => ScoreGrouping::Model,
            Self::PromptVersion => ScoreGrouping::PromptVersion,
            Self::Release => ScoreGrouping::Release,
            Self::Label => ScoreGrouping::Label,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SummaryParams {
    #[param(inline)]
    group_by: Option<SummaryBy>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ScoreSummary {
    pub name: String,
    pub source: ScoreSource,
    /// For an hour or a day, its start in UTC.
    pub key: Option<String>,
    pub scores: u64,
    /// They count in no mean.
    pub errors: u64,
    /// Every value is 0 or 1, so the mean is a pass rate.
    pub binary: bool,
    /// Some of them were made up for the demo.
    pub synthetic: bool,
    pub estimate: Estimate,
}

pub async fn score_summaries(
    state: &AppState,
    query: &ScoreQuery,
    by: Option<SummaryBy>,
) -> ApiResult<Vec<ScoreSummary>> {
    let grouping = by.map_or(ScoreGrouping::Nothing, SummaryBy::grouping);
    let summarise = |group: ScoreGroup| ScoreSummary {
        key: match grouping {
            ScoreGrouping::Time(_) => {
                group.key.parse().ok().map(|nanoseconds| Timestamp(nanoseconds).to_string())
            }
            _ => Some(group.key).filter(|key| !key.is_empty()),
        },
        name: group.name,
        source: group.source,
        scores: group.scores,
        errors: group.errors,
        binary: group.moments.is_binary,
        synthetic: group.synthetic,
        estimate: Estimate::of_moments(group.moments),
    };
    Ok(state.store.score_groups(query, grouping).await?.into_iter().map(summarise).collect())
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
    Ok(items(score_summaries(&state, &filter.query(selection.selection(&project)?), params.group_by).await?))
}
