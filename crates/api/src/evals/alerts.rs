use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use spanledger_evals::{Alert, AlertStatus};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_alerts))
        .routes(routes!(alert, put_alert, delete_alert))
        .routes(routes!(webhooks))
}

/// The alerts, each with its present figure and its latest notifications.
#[utoipa::path(get, path = "/api/v1/alerts", responses((status = OK, body = Items<AlertStatus>)))]
async fn list_alerts(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<Items<AlertStatus>>> {
    Ok(items(state.evals.alerts(&project).await?))
}

/// One alert.
#[utoipa::path(get, path = "/api/v1/alerts/{name}", responses((status = OK, body = AlertStatus)))]
async fn alert(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<AlertStatus>> {
    Ok(Json(state.evals.alert(&project, &name).await?))
}

/// Makes or replaces an alert.
#[utoipa::path(put, path = "/api/v1/alerts/{name}", request_body = Alert, responses((status = OK, body = AlertStatus)))]
async fn put_alert(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(alert): JsonBody<Alert>,
) -> ApiResult<Json<AlertStatus>> {
    Ok(Json(state.evals.put_alert(&project, Alert { name, ..alert }).await?))
}

/// Deletes an alert, with no notification.
#[utoipa::path(delete, path = "/api/v1/alerts/{name}", responses((status = NO_CONTENT)))]
async fn delete_alert(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_alert(&project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The names of the webhooks in the server's configuration.
#[utoipa::path(get, path = "/api/v1/webhooks", responses((status = OK, body = Items<String>)))]
async fn webhooks(State(state): State<AppState>) -> Json<Items<String>> {
    items(state.evals.webhook_names())
}
