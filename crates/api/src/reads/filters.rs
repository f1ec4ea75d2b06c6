//! Help with writing filters, and saved ones.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use spanledger_model::filter::{FieldInfo, field_table};
use spanledger_query::lists::{
    self, Completion, List, SavedFilter, delete_saved_filter, save_filter, saved_filters,
};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(fields))
        .routes(routes!(complete))
        .routes(routes!(list_saved_filters))
        .routes(routes!(put_saved_filter, remove_saved_filter))
}

#[derive(Serialize, ToSchema)]
struct Fields {
    items: Vec<FieldInfo>,
}

/// The fields of the filter language.
#[utoipa::path(get, path = "/api/v1/filter/fields", responses((status = OK, body = Fields)))]
async fn fields() -> Json<Fields> {
    Json(Fields { items: field_table() })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Typed {
    /// A filter, which need not be valid.
    #[serde(default)]
    q: String,
    /// How many characters lie before the caret; all of them unless given.
    caret: Option<usize>,
}

/// Checks a filter, and suggests how to go on from the caret.
#[utoipa::path(get, path = "/api/v1/filter/completion", params(Typed), responses((status = OK, body = Completion)))]
async fn complete(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(Typed { q, caret }): QueryParams<Typed>,
) -> ApiResult<Json<Completion>> {
    Ok(Json(lists::complete(&state.reader, &project, &q, caret).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FilterToSave {
    q: String,
    #[serde(default)]
    list: List,
}

#[derive(Serialize, ToSchema)]
struct SavedFilters {
    items: Vec<SavedFilter>,
}

/// The filters that are saved for everyone in the project.
#[utoipa::path(get, path = "/api/v1/saved-filters", responses((status = OK, body = SavedFilters)))]
async fn list_saved_filters(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<SavedFilters>> {
    Ok(Json(SavedFilters { items: saved_filters(&state.reader, &project).await? }))
}

/// Saves a filter, in place of any with this name.
#[utoipa::path(put, path = "/api/v1/saved-filters/{name}", request_body = FilterToSave, responses((status = OK, body = SavedFilter)))]
async fn put_saved_filter(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(FilterToSave { q, list }): JsonBody<FilterToSave>,
) -> ApiResult<Json<SavedFilter>> {
    Ok(Json(save_filter(&state.reader, &project, &name, list, &q).await?))
}

/// Removes a saved filter, if there is one.
#[utoipa::path(delete, path = "/api/v1/saved-filters/{name}", responses((status = NO_CONTENT)))]
async fn remove_saved_filter(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    delete_saved_filter(&state.reader, &project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
