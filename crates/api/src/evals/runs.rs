use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use spanledger_evals::{Comparison, NewRun, NewTrial, Run, RunReport};
use spanledger_model::Trial;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_runs, start_run))
        .routes(routes!(run, delete_run))
        .routes(routes!(add_trial))
        .routes(routes!(finish_run))
        .routes(routes!(compare_runs))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RunsParams {
    dataset: Option<String>,
}

/// The runs, newest first.
#[utoipa::path(get, path = "/api/v1/evals/runs", params(RunsParams), responses((status = OK, body = Items<Run>)))]
async fn list_runs(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<RunsParams>,
) -> ApiResult<Json<Items<Run>>> {
    Ok(items(state.evals.runs(&project, params.dataset.as_deref()).await?))
}

/// Starts a run of one version of a dataset.
#[utoipa::path(post, path = "/api/v1/evals/runs", request_body = NewRun, responses((status = OK, body = Run)))]
async fn start_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    JsonBody(run): JsonBody<NewRun>,
) -> ApiResult<Json<Run>> {
    Ok(Json(state.evals.start_run(&project, run).await?))
}

/// A run with its figures, cases and trials.
#[utoipa::path(get, path = "/api/v1/evals/runs/{id}", responses((status = OK, body = RunReport)))]
async fn run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<RunReport>> {
    Ok(Json(state.evals.report(&project, &id).await?))
}

/// Deletes a run and its trials. Their traces stay.
#[utoipa::path(delete, path = "/api/v1/evals/runs/{id}", responses((status = NO_CONTENT)))]
async fn delete_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_run(&project, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Grades and stores a trial. Send it once its trace is settled.
#[utoipa::path(post, path = "/api/v1/evals/runs/{id}/trials", request_body = NewTrial, responses((status = OK, body = Trial)))]
async fn add_trial(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
    JsonBody(trial): JsonBody<NewTrial>,
) -> ApiResult<Json<Trial>> {
    Ok(Json(state.evals.add_trial(&project, &id, trial).await?))
}

/// Closes a run, which can then serve as a baseline.
#[utoipa::path(post, path = "/api/v1/evals/runs/{id}/finish", responses((status = OK, body = RunReport)))]
async fn finish_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<RunReport>> {
    Ok(Json(state.evals.finish_run(&project, &id).await?))
}

/// A run against another, case by case.
#[utoipa::path(get, path = "/api/v1/evals/runs/{id}/compare/{baseline_id}", responses((status = OK, body = Comparison)))]
async fn compare_runs(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((id, baseline_id)): PathParams<(String, String)>,
) -> ApiResult<Json<Comparison>> {
    Ok(Json(state.evals.compare_runs(&project, &id, &baseline_id).await?))
}
