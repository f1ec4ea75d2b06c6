use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use spanledger_evals::{Budget, BudgetStatus};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::download::Format;
use crate::evals::Items;
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(list_budgets)).routes(routes!(budget, put_budget, delete_budget))
}

/// The budgets, each with this month's spend and forecast.
#[utoipa::path(get, path = "/api/v1/budgets", params(Format), responses((status = OK, body = Items<BudgetStatus>)))]
async fn list_budgets(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    let budgets = Items { items: state.evals.budgets(&project).await? };
    Ok(format.answer("budgets", budgets, |budgets| BudgetStatus::to_csv(&budgets.items)))
}

/// One budget.
#[utoipa::path(get, path = "/api/v1/budgets/{name}", params(Format), responses((status = OK, body = BudgetStatus)))]
async fn budget(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    let status = state.evals.budget(&project, &name).await?;
    Ok(format.answer("budget", status, |status| BudgetStatus::to_csv(std::slice::from_ref(status))))
}

/// Makes or replaces a budget.
#[utoipa::path(put, path = "/api/v1/budgets/{name}", request_body = Budget, responses((status = OK, body = BudgetStatus)))]
async fn put_budget(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    caller: crate::access::Caller,
    JsonBody(budget): JsonBody<Budget>,
) -> ApiResult<Json<BudgetStatus>> {
    state.access.check_budget(&caller, &budget)?;
    Ok(Json(state.evals.put_budget(&project, Budget { name, ..budget }).await?))
}

/// Deletes a budget, with no notification.
#[utoipa::path(delete, path = "/api/v1/budgets/{name}", responses((status = NO_CONTENT)))]
async fn delete_budget(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_budget(&project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
