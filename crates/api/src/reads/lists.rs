//! Lists of projects, sessions, traces and spans.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use spanledger_query::lists::{
    Facets, Histogram, Jump, List, Listed, PageParams, SessionRow, SpanRow, TraceRow, facets, histogram,
    jump, sessions, spans, traces,
};
use spanledger_query::{ProjectSummary, SelectionParams};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::Caller;
use crate::{ApiError, ApiResult, AppState, ProjectScope, QueryParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(projects))
        .routes(routes!(lookup))
        .routes(routes!(get_histogram))
        .routes(routes!(get_facets))
        .routes(routes!(list_sessions))
        .routes(routes!(list_traces))
        .routes(routes!(list_spans))
}

#[derive(Serialize, ToSchema)]
struct ProjectList {
    items: Vec<ProjectSummary>,
}

/// The projects that have traces, and `default`. A key sees only its own.
#[utoipa::path(get, path = "/api/v1/projects", responses((status = OK, body = ProjectList)))]
async fn projects(State(state): State<AppState>, caller: Caller) -> ApiResult<Json<ProjectList>> {
    let items = caller.projects(&state).await?;
    Ok(Json(ProjectList { items }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sought {
    /// The id of a trace, a session, a provider's response or a user.
    id: String,
}

/// Finds what an id names.
#[utoipa::path(get, path = "/api/v1/lookup", params(Sought), responses((status = OK, body = Jump)))]
async fn lookup(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(Sought { id }): QueryParams<Sought>,
) -> ApiResult<Json<Jump>> {
    let missing = || {
        format!(
            "No trace, session, response or user in project `{project}` has this id. Check it and `project`."
        )
    };
    jump(&state.reader, &project, &id).await?.map(Json).ok_or_else(|| ApiError::not_found(missing()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListParam {
    #[serde(default)]
    #[param(inline)]
    list: List,
}

/// The rows of a list, counted by time.
#[utoipa::path(get, path = "/api/v1/histogram", params(ListParam, SelectionParams), responses((status = OK, body = Histogram)))]
async fn get_histogram(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(ListParam { list }): QueryParams<ListParam>,
    QueryParams(wanted): QueryParams<SelectionParams>,
) -> ApiResult<Json<Histogram>> {
    Ok(Json(histogram(&state.reader, list, &wanted.selection(&project)?).await?))
}

/// The rows of a list, counted by model, tool, service and the like.
#[utoipa::path(get, path = "/api/v1/facets", params(ListParam, SelectionParams), responses((status = OK, body = Facets)))]
async fn get_facets(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(ListParam { list }): QueryParams<ListParam>,
    QueryParams(wanted): QueryParams<SelectionParams>,
) -> ApiResult<Json<Facets>> {
    let selection = wanted.selection(&project)?;
    let counted = histogram(&state.reader, list, &selection).await?;
    Ok(Json(facets(&state.reader, list, &selection, &counted).await?))
}

/// The sessions with a trace in the stretch of time, the latest first. The filter and the totals take each whole.
#[utoipa::path(get, path = "/api/v1/sessions", params(SelectionParams, PageParams), responses((status = OK, body = Listed<SessionRow>)))]
async fn list_sessions(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(paging): QueryParams<PageParams>,
) -> ApiResult<Json<Listed<SessionRow>>> {
    Ok(Json(sessions(&state.reader, &wanted.selection(&project)?, &paging).await?))
}

/// Traces, the newest first.
#[utoipa::path(get, path = "/api/v1/traces", params(SelectionParams, PageParams), responses((status = OK, body = Listed<TraceRow>)))]
async fn list_traces(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(paging): QueryParams<PageParams>,
) -> ApiResult<Json<Listed<TraceRow>>> {
    Ok(Json(traces(&state.reader, &wanted.selection(&project)?, &paging).await?))
}

/// Spans, the newest first. Sorted by cost or tokens, it lists the first span of each call.
#[utoipa::path(get, path = "/api/v1/spans", params(SelectionParams, PageParams), responses((status = OK, body = Listed<SpanRow>)))]
async fn list_spans(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(wanted): QueryParams<SelectionParams>,
    QueryParams(paging): QueryParams<PageParams>,
) -> ApiResult<Json<Listed<SpanRow>>> {
    Ok(Json(spans(&state.reader, &wanted.selection(&project)?, &paging).await?))
}
