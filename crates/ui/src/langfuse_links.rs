//! The addresses of Langfuse's pages that its SDKs print, each of which leads to our page for the same thing.

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::get;
use spanledger_api::access::Permission;
use spanledger_api::{ApiError, ApiResult, AppState, PathParams};
use spanledger_model::{Project, TraceId};
use spanledger_query::project_of_trace;

use crate::{Link, Page};

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/trace/{*id}", get(trace_of_any_project))
        .route("/project/{project}/traces/{*id}", get(trace))
        .route("/project/{project}/datasets/{dataset}/runs/{id}", get(dataset_run))
        .route("/project/{project}/experiments/results", get(experiment))
}

fn within(project: &Project, target: Link) -> Redirect {
    Redirect::to(
        &target.with_some("project", Some(project).filter(|project| **project != Project::default())).href(),
    )
}

async fn trace(page: Page, PathParams((project, id)): PathParams<(Project, String)>) -> Redirect {
    within(&project, page.trace(TraceId::from_any(&id)))
}

async fn trace_of_any_project(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
) -> ApiResult<Redirect> {
    let trace_id = TraceId::from_any(&id);
    let (caller, mut readable) = (page.caller()?, page.caller()?.projects(&state).await?);
    readable.retain(|project| caller.may_in(&project.name, Permission::Read));
    let project = project_of_trace(&state.reader, readable, trace_id).await?;
    let missing = || {
        ApiError::not_found(
            "No project of yours has this trace. If the app has just sent it, reload in a moment.",
        )
    };
    Ok(within(&project.ok_or_else(missing)?, page.trace(trace_id)))
}

async fn dataset_run(
    page: Page,
    PathParams((project, _, id)): PathParams<(Project, String, String)>,
) -> Redirect {
    within(&project, page.link("/evals/runs").segment(id))
}

async fn experiment(page: Page, PathParams(project): PathParams<Project>) -> Redirect {
    let runs = page.link("/evals/runs");
    within(&project, page.parameter("baseline").map_or(runs.clone(), |id| runs.segment(id)))
}
