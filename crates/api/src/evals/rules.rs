use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use spanledger_evals::{Rule, RulePreview, RuleStatus};
use spanledger_query::SelectionParams;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_rules))
        .routes(routes!(rule, put_rule, delete_rule))
        .routes(routes!(preview_rule))
        .routes(routes!(backfill, cancel_backfill))
}

/// The rules, each with what it has done today.
#[utoipa::path(get, path = "/api/v1/evals/rules", responses((status = OK, body = Items<RuleStatus>)))]
async fn list_rules(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<Items<RuleStatus>>> {
    Ok(items(state.evals.rules(&project).await?))
}

/// One rule.
#[utoipa::path(get, path = "/api/v1/evals/rules/{name}", responses((status = OK, body = RuleStatus)))]
async fn rule(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<RuleStatus>> {
    Ok(Json(state.evals.rule(&project, &name).await?))
}

/// Makes or replaces a rule. A new one grades what becomes complete from now on.
#[utoipa::path(put, path = "/api/v1/evals/rules/{name}", request_body = Rule, responses((status = OK, body = RuleStatus)))]
async fn put_rule(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(rule): JsonBody<Rule>,
) -> ApiResult<Json<RuleStatus>> {
    Ok(Json(state.evals.put_rule(&project, Rule { name, ..rule }).await?))
}

/// Deletes a rule. Its scores stay.
#[utoipa::path(delete, path = "/api/v1/evals/rules/{name}", responses((status = NO_CONTENT)))]
async fn delete_rule(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_rule(&project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PreviewParams {
    /// How many targets to grade: 10 if left out, and up to 100.
    limit: Option<usize>,
}

/// Tries a rule on past traffic, and stores no score. The rule's filter takes the place of `q`.
#[utoipa::path(post, path = "/api/v1/evals/preview", params(SelectionParams, PreviewParams), request_body = Rule, responses((status = OK, body = RulePreview)))]
async fn preview_rule(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(selection): QueryParams<SelectionParams>,
    QueryParams(params): QueryParams<PreviewParams>,
    JsonBody(rule): JsonBody<Rule>,
) -> ApiResult<Json<RulePreview>> {
    Ok(Json(state.evals.preview_rule(&project, &rule, selection.times()?, params.limit.unwrap_or(10)).await?))
}

/// Has a rule grade its sample of past traffic, in the background. The rule's filter takes the place of `q`.
#[utoipa::path(post, path = "/api/v1/evals/rules/{name}/backfill", params(SelectionParams), responses((status = OK, body = RuleStatus)))]
async fn backfill(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(selection): QueryParams<SelectionParams>,
) -> ApiResult<Json<RuleStatus>> {
    let (from, to) = selection.times()?;
    Ok(Json(state.evals.backfill(&project, &name, from, to).await?))
}

/// Stops a backfill.
#[utoipa::path(delete, path = "/api/v1/evals/rules/{name}/backfill", responses((status = NO_CONTENT)))]
async fn cancel_backfill(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.cancel_backfill(&project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
