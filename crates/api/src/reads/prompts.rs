//! The prompt versions seen in traffic.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use spanledger_query::SelectionParams;
use spanledger_query::prompts::{ComparedVersions, PromptComparison, PromptVersions, compare, list};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiResult, AppState, QueryParams, Selected};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(versions)).routes(routes!(comparison))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListParameters {
    /// 200 unless given, and at most 10,000.
    limit: Option<usize>,
}

/// Prompt versions, with the cost, latency and cache hit rate of each.
#[utoipa::path(get, path = "/api/v1/prompts", params(SelectionParams, ListParameters), responses((status = OK, body = PromptVersions)))]
async fn versions(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(parameters): QueryParams<ListParameters>,
) -> ApiResult<Json<PromptVersions>> {
    Ok(Json(list(&state.reader, &selection, parameters.limit).await?))
}

/// Two prompt versions side by side, with the difference of their texts.
#[utoipa::path(get, path = "/api/v1/prompts/compare", params(SelectionParams, ComparedVersions), responses((status = OK, body = PromptComparison)))]
async fn comparison(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(versions): QueryParams<ComparedVersions>,
) -> ApiResult<Json<PromptComparison>> {
    Ok(Json(compare(&state.reader, &selection, &versions).await?))
}
