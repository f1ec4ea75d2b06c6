//! Deleting a user, a session or a trace.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use spanledger_model::{Project, TraceId};
use spanledger_store::ErasureTarget;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(erase_user))
        .routes(routes!(erase_session))
        .routes(routes!(erase_trace))
}

#[derive(Serialize, ToSchema)]
struct Erased {
    erased_traces: usize,
}

/// Erases a user's traces, their scores and the content that no other trace uses.
#[utoipa::path(delete, path = "/api/v1/users/{user_id}", responses((status = OK, body = Erased)))]
async fn erase_user(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(user_id): PathParams<String>,
) -> ApiResult<Json<Erased>> {
    Ok(Json(Erased { erased_traces: erase(&state, project, ErasureTarget::User(user_id)).await? }))
}

/// Erases a session's traces, their scores and the content that no other trace uses.
#[utoipa::path(delete, path = "/api/v1/sessions/{session_id}", responses((status = OK, body = Erased)))]
async fn erase_session(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
) -> ApiResult<Json<Erased>> {
    Ok(Json(Erased { erased_traces: erase(&state, project, ErasureTarget::Session(session_id)).await? }))
}

/// Erases a trace, its scores and the content that no other trace uses.
#[utoipa::path(delete, path = "/api/v1/traces/{trace_id}", responses((status = OK, body = Erased)))]
async fn erase_trace(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(trace_id): PathParams<TraceId>,
) -> ApiResult<Json<Erased>> {
    Ok(Json(Erased { erased_traces: erase(&state, project, ErasureTarget::Trace(trace_id)).await? }))
}

/// Returns the number of traces that went.
pub async fn erase(state: &AppState, project: Project, target: ErasureTarget) -> ApiResult<usize> {
    let store = state.store.clone();
    // A task of its own goes on when the client stops waiting.
    let erasure = tokio::spawn(async move { store.removal.erase(&project, target).await });
    match erasure.await.map_err(ApiError::internal)?? {
        0 => Err(ApiError::not_found(
            "This project has no trace with that id, session or user. Nothing was erased.",
        )),
        erased_traces => Ok(erased_traces),
    }
}
