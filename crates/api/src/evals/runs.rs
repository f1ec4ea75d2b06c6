use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use spanledger_evals::{
    Baseline, Comparison, ComparisonTable, FileFormat, FinishRun, GraderInput, NewRun, NewTrial, Run,
    RunReport,
};
use spanledger_model::Trial;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, download, items};
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_runs, start_run))
        .routes(routes!(run, delete_run))
        .routes(routes!(add_trial))
        .routes(routes!(mark_trial))
        .routes(routes!(grader_input))
        .routes(routes!(finish_run))
        .routes(routes!(pin_run, unpin_run))
        .routes(routes!(baseline))
        .routes(routes!(compare_runs))
        .routes(routes!(export_comparison))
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

/// Marks a trial's trace as eval traffic. Send it as soon as the app has answered, if the trial is graded later.
#[utoipa::path(post, path = "/api/v1/evals/runs/{id}/traces", request_body = NewTrial, responses((status = NO_CONTENT)))]
async fn mark_trial(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
    JsonBody(trial): JsonBody<NewTrial>,
) -> ApiResult<StatusCode> {
    state.evals.mark_trial(&project, &id, &trial).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What a grader of the type `command` reads for a trial. It stores nothing.
#[utoipa::path(post, path = "/api/v1/evals/runs/{id}/grader-input", request_body = NewTrial, responses((status = OK, body = GraderInput)))]
async fn grader_input(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
    JsonBody(trial): JsonBody<NewTrial>,
) -> ApiResult<Json<GraderInput>> {
    Ok(Json(state.evals.grader_input(&project, &id, &trial).await?))
}

/// Closes a run, and checks it against the thresholds in the body, if there is one. The result is in `run.gate`.
#[utoipa::path(post, path = "/api/v1/evals/runs/{id}/finish", request_body = Option<FinishRun>, responses((status = OK, body = RunReport)))]
async fn finish_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
    body: Bytes,
) -> ApiResult<Json<RunReport>> {
    let finish: Option<FinishRun> = serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
        .map_err(|error| ApiError::bad_request(format!("The body cannot be used: {error}.")))?;
    Ok(Json(state.evals.finish_run(&project, &id, finish.unwrap_or_default()).await?))
}

/// Makes a run the baseline for its name, whatever comes later.
#[utoipa::path(put, path = "/api/v1/evals/runs/{id}/pin", responses((status = OK, body = Run)))]
async fn pin_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Run>> {
    Ok(Json(state.evals.pin_run(&project, &id, true).await?))
}

/// Lets the latest run that passed be the baseline again.
#[utoipa::path(delete, path = "/api/v1/evals/runs/{id}/pin", responses((status = OK, body = Run)))]
async fn unpin_run(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Run>> {
    Ok(Json(state.evals.pin_run(&project, &id, false).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct BaselineParams {
    dataset: String,
    /// A run's id, its name or `latest`.
    run: String,
}

/// The run that a name stands for, and why.
#[utoipa::path(get, path = "/api/v1/evals/baseline", params(BaselineParams), responses((status = OK, body = Baseline)))]
async fn baseline(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<BaselineParams>,
) -> ApiResult<Json<Baseline>> {
    Ok(Json(state.evals.baseline(&project, &params.dataset, &params.run).await?))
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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TableParams {
    #[serde(default)]
    #[param(inline)]
    table: ComparisonTable,
}

/// A comparison as CSV.
#[utoipa::path(get, path = "/api/v1/evals/runs/{id}/compare/{baseline_id}/export", params(TableParams), responses((status = OK, body = String)))]
async fn export_comparison(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((id, baseline_id)): PathParams<(String, String)>,
    QueryParams(TableParams { table }): QueryParams<TableParams>,
) -> ApiResult<Response> {
    let comparison = state.evals.compare_runs(&project, &id, &baseline_id).await?;
    let stem = format!("{id}-{}", if table == ComparisonTable::Cases { "cases" } else { "summary" });
    Ok(download(&stem, FileFormat::Csv, spanledger_cpu::compute(move || comparison.to_csv(table)).await?))
}
