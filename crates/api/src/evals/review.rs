use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use spanledger_evals::{Calibration, EndpointSummary, ReviewPool, ReviewQueue, TargetRef, Transcript};
use spanledger_model::ScoreTarget;
use spanledger_query::SelectionParams;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, items};
use crate::{ApiResult, AppState, PathParams, ProjectScope, QueryParams, Selected};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(transcript))
        .routes(routes!(review_queue))
        .routes(routes!(calibration))
        .routes(routes!(endpoints))
}

#[derive(Serialize, ToSchema)]
struct TargetTranscript {
    target: ScoreTarget,
    transcript: Transcript,
}

/// A call, trace or session as graders and reviewers read it.
#[utoipa::path(get, path = "/api/v1/evals/transcript", params(TargetRef), responses((status = OK, body = TargetTranscript)))]
async fn transcript(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(reference): QueryParams<TargetRef>,
) -> ApiResult<Json<TargetTranscript>> {
    let (target, transcript) = state.evals.transcript(&project, &reference).await?;
    Ok(Json(TargetTranscript { target, transcript }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct QueueParams {
    #[serde(default)]
    #[param(inline)]
    pool: ReviewPool,
    /// Only what this rule graded.
    rule: Option<String>,
    /// How many to skip.
    #[serde(default)]
    skip: usize,
}

/// The next thing that no person has scored under this name.
#[utoipa::path(get, path = "/api/v1/evals/review/{name}", params(SelectionParams, QueueParams), responses((status = OK, body = ReviewQueue)))]
async fn review_queue(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
    QueryParams(params): QueryParams<QueueParams>,
) -> ApiResult<Json<ReviewQueue>> {
    Ok(Json(state.evals.review_queue(selection, &name, params.rule, params.pool, params.skip).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RuleParams {
    /// Where several rules give scores of this name.
    rule: Option<String>,
}

/// How well a grader agrees with people's scores of the same name.
#[utoipa::path(get, path = "/api/v1/evals/calibration/{name}", params(SelectionParams, RuleParams), responses((status = OK, body = Calibration)))]
async fn calibration(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
    QueryParams(RuleParams { rule }): QueryParams<RuleParams>,
) -> ApiResult<Json<Calibration>> {
    Ok(Json(state.evals.calibration(selection, &name, rule).await?))
}

/// The model endpoints in the server's configuration, without their addresses and keys.
#[utoipa::path(get, path = "/api/v1/evals/endpoints", responses((status = OK, body = Items<EndpointSummary>)))]
async fn endpoints(State(state): State<AppState>) -> Json<Items<EndpointSummary>> {
    items(state.evals.endpoints())
}
