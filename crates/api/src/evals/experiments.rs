use axum::Json;
use axum::extract::State;
use spanledger_evals::{EvalError, Experiment, NewExperiment};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(start_experiment))
        .routes(routes!(experiment))
        .routes(routes!(stop_experiment))
}

/// Runs a dataset against two prompt versions or models, in the background.
#[utoipa::path(post, path = "/api/v1/evals/experiments", request_body = NewExperiment, responses((status = OK, body = Experiment)))]
async fn start_experiment(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    JsonBody(NewExperiment { variants, plan }): JsonBody<NewExperiment>,
) -> ApiResult<Json<Experiment>> {
    let [baseline, other] =
        variants.map(|variant| state.evals.candidate(&state.registry, &project, &variant));
    match state.evals.start_experiment(&project, plan, [baseline?, other?]).await {
        Err(EvalError::Conflict(cause)) => {
            Err(ApiError::conflict(format!("{cause} To run it anyway, set `allow_unpriced`.")))
        }
        outcome => Ok(Json(outcome?)),
    }
}

/// An experiment's progress, and the ids of its two runs.
#[utoipa::path(get, path = "/api/v1/evals/experiments/{id}", responses((status = OK, body = Experiment)))]
async fn experiment(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Experiment>> {
    Ok(Json(state.evals.experiment(&project, &id).await?))
}

/// Stops an experiment once the calls that are under way have ended.
#[utoipa::path(post, path = "/api/v1/evals/experiments/{id}/stop", responses((status = OK, body = Experiment)))]
async fn stop_experiment(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Experiment>> {
    Ok(Json(state.evals.stop_experiment(&project, &id).await?))
}
