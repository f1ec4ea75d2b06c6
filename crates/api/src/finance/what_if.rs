use axum::Json;
use axum::extract::State;
use axum::response::Response;
use spanledger_query::SelectionParams;
use spanledger_query::what_if::{self, Changes, Ranking, WhatIf};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::download::Format;
use crate::{ApiResult, AppState, JsonBody, QueryParams, Selected};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(simulate)).routes(routes!(ranking))
}

/// The bill that the selected calls would have had after some changes. It changes nothing.
#[utoipa::path(post, path = "/api/v1/what-if", params(SelectionParams), request_body = Changes, responses((status = OK, body = WhatIf)))]
async fn simulate(
    State(state): State<AppState>,
    Selected(selection): Selected,
    JsonBody(changes): JsonBody<Changes>,
) -> ApiResult<Json<WhatIf>> {
    Ok(Json(what_if::what_if(&state.reader, &selection, &changes).await?))
}

/// For each agent, the changes that would save most.
#[utoipa::path(get, path = "/api/v1/what-if/ranking", params(SelectionParams, Format), responses((status = OK, body = Ranking)))]
async fn ranking(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    Ok(format.answer("savings", what_if::rank(&state.reader, &selection).await?, Ranking::to_csv))
}
