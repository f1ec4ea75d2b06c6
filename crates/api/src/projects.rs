use axum::Json;
use axum::extract::State;
use serde::Serialize;
use spanledger_model::{Project, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::Caller;
use crate::{ApiResult, AppState};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(projects))
}

#[derive(Serialize, ToSchema)]
pub struct ProjectSummary {
    pub name: Project,
    pub last_trace_time: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
struct ProjectList {
    items: Vec<ProjectSummary>,
}

pub async fn list_projects(state: &AppState) -> ApiResult<Vec<ProjectSummary>> {
    let stored = state.store.projects().await?.into_iter();
    let mut projects: Vec<_> =
        stored.map(|(name, latest)| ProjectSummary { name, last_trace_time: Some(latest) }).collect();
    if projects.iter().all(|project| project.name != Project::default()) {
        projects.insert(0, ProjectSummary { name: Project::default(), last_trace_time: None });
    }
    Ok(projects)
}

/// The projects that have traces, and `default`. A key sees only its own.
#[utoipa::path(get, path = "/api/v1/projects", responses((status = OK, body = ProjectList)))]
async fn projects(State(state): State<AppState>, caller: Caller) -> ApiResult<Json<ProjectList>> {
    let mut items = list_projects(&state).await?;
    items.retain(|project| caller.project().is_none_or(|own| *own == project.name));
    Ok(Json(ProjectList { items }))
}
