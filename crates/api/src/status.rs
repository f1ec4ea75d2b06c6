use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use spanledger_model::Timestamp;
use spanledger_query::settling::{SettlingReport, settling_report};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, ProjectScope};

/// Under steady traffic something always waits, so an answer given at once would always be `false`.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(alive))
        .routes(routes!(ready))
        .routes(routes!(status))
        .routes(routes!(settling))
        .routes(routes!(project))
}

/// Whether the server is alive.
#[utoipa::path(get, path = "/healthz", responses((status = OK)))]
async fn alive() -> &'static str {
    "ok\n"
}

/// Whether the server can store spans.
#[utoipa::path(get, path = "/readyz", responses((status = OK), (status = SERVICE_UNAVAILABLE, body = crate::error::ErrorBody)))]
async fn ready(State(state): State<AppState>) -> ApiResult<&'static str> {
    if state.store.ingest.is_ready().await {
        return Ok("ok\n");
    }
    let message = "The database is unavailable or refuses writes. The server's log has the cause.";
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message))
}

#[derive(Serialize, ToSchema)]
struct Status {
    /// All that was acknowledged before this request shows in every answer, except for the traces that
    /// `/api/v1/settling` lists as set aside.
    settled: bool,
}

/// Whether the ledger is up to date. It waits up to two seconds for that.
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, body = Status)))]
async fn status(State(state): State<AppState>) -> ApiResult<Json<Status>> {
    // First, since history work leaves its last traces in the queue.
    if !state.store.history.rework().await?.is_empty() {
        return Ok(Json(Status { settled: false }));
    }
    let changes = &state.store.changes;
    let settling = async {
        let Some(newest) = changes.newest_waiting(Timestamp(i64::MAX)).await? else { return Ok(()) };
        changes.settled_up_to(newest).await
    };
    let outcome = tokio::time::timeout(SETTLING_TIMEOUT, settling).await;
    Ok(Json(Status { settled: outcome.ok().transpose()?.is_some() }))
}

/// The project's traces that cannot be settled, and how far an update of its history has come.
#[utoipa::path(get, path = "/api/v1/settling", responses((status = OK, body = SettlingReport)))]
async fn settling(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<SettlingReport>> {
    Ok(Json(settling_report(&state.reader, &project).await?))
}

#[derive(Serialize, ToSchema)]
struct CurrentProject {
    name: String,
}

/// The project that this request is for. With a key, it is the key's.
#[utoipa::path(get, path = "/api/v1/project", responses((status = OK, body = CurrentProject)))]
async fn project(ProjectScope(project): ProjectScope) -> Json<CurrentProject> {
    Json(CurrentProject { name: project.to_string() })
}
