use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use spanledger_finance::{ListedPrice, PriceEntry};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::evals::{Items, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, Person};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(list_prices, put_price)).routes(routes!(delete_price))
}

/// Your own prices, aliases and discounts. They apply to all projects.
#[utoipa::path(get, path = "/api/v1/prices", responses((status = OK, body = Items<ListedPrice>)))]
async fn list_prices(State(state): State<AppState>) -> ApiResult<Json<Items<ListedPrice>>> {
    Ok(items(state.finance.prices().await?))
}

/// Adds or replaces an entry, whose `type` is `price`, `alias` or `discount`. Past calls are then priced again.
#[utoipa::path(post, path = "/api/v1/prices", request_body = Object, responses((status = OK, body = ListedPrice)))]
async fn put_price(
    State(state): State<AppState>,
    Person(author): Person,
    JsonBody(entry): JsonBody<PriceEntry>,
) -> ApiResult<Json<ListedPrice>> {
    Ok(Json(state.finance.put_price(&author, entry).await?))
}

/// Deletes an entry. Past calls are then priced again.
#[utoipa::path(delete, path = "/api/v1/prices/{id}", responses((status = NO_CONTENT)))]
async fn delete_price(
    State(state): State<AppState>,
    Person(author): Person,
    PathParams(id): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.finance.delete_price(&author, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
