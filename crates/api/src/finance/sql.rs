use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use spanledger_query::sql::{SqlResult, run_sql};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::download::Format;
use crate::{ApiResult, AppState, JsonBody, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(sql))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SqlRequest {
    /// In ClickHouse's SQL, over the views `spans`, `traces`, `sessions`, `calls`, `segments`, `messages`, `findings` and `scores`.
    query: String,
}

/// Runs one query that reads this project.
#[utoipa::path(post, path = "/api/v1/sql", params(Format), request_body = SqlRequest, responses((status = OK, body = SqlResult)))]
async fn sql(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(format): QueryParams<Format>,
    JsonBody(request): JsonBody<SqlRequest>,
) -> ApiResult<Response> {
    Ok(format.answer("query", run_sql(&state.reader, &project, &request.query).await?, SqlResult::to_csv))
}
