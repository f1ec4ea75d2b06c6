use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use spanledger_model::{Filter, Project};
use spanledger_store::StoredDocument;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::List;
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope};

const COLLECTION: &str = "saved_filters";
const LONGEST_NAME: usize = 100;

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_saved_filters))
        .routes(routes!(put_saved_filter, remove_saved_filter))
}

#[derive(Serialize, ToSchema)]
pub struct SavedFilter {
    pub name: String,
    pub q: String,
    pub list: List,
}

#[derive(Serialize, Deserialize, ToSchema)]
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

/// In order of name.
pub async fn saved_filters(state: &AppState, project: &Project) -> ApiResult<Vec<SavedFilter>> {
    let stored = state.store.documents(COLLECTION, Some(project)).await?;
    let saved =
        |StoredDocument { key, value: FilterToSave { q, list }, .. }| SavedFilter { name: key, q, list };
    Ok(stored.into_iter().map(saved).collect())
}

/// It replaces one of the same name.
pub async fn save_filter(
    state: &AppState,
    project: &Project,
    name: &str,
    list: List,
    q: &str,
) -> ApiResult<SavedFilter> {
    let name = name.trim();
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) {
        return Err(ApiError::bad_request(format!(
            "Give the filter a name of 1 to {LONGEST_NAME} characters."
        )));
    }
    let stored = FilterToSave { q: q.parse::<Filter>()?.into(), list };
    state.store.put_document(COLLECTION, Some(project), name, &stored).await?;
    Ok(SavedFilter { name: name.to_owned(), q: stored.q, list })
}

pub async fn delete_saved_filter(state: &AppState, project: &Project, name: &str) -> ApiResult<()> {
    Ok(state.store.delete_document(COLLECTION, Some(project), name).await?)
}

/// The filters that are saved for everyone in the project.
#[utoipa::path(get, path = "/api/v1/saved-filters", responses((status = OK, body = SavedFilters)))]
async fn list_saved_filters(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<SavedFilters>> {
    Ok(Json(SavedFilters { items: saved_filters(&state, &project).await? }))
}

/// Saves a filter, in place of any with this name.
#[utoipa::path(put, path = "/api/v1/saved-filters/{name}", request_body = FilterToSave, responses((status = OK, body = SavedFilter)))]
async fn put_saved_filter(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(FilterToSave { q, list }): JsonBody<FilterToSave>,
) -> ApiResult<Json<SavedFilter>> {
    save_filter(&state, &project, &name, list, &q).await.map(Json)
}

/// Removes a saved filter, if there is one.
#[utoipa::path(delete, path = "/api/v1/saved-filters/{name}", responses((status = NO_CONTENT)))]
async fn remove_saved_filter(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    delete_saved_filter(&state, &project, &name).await.map(|()| StatusCode::NO_CONTENT)
}
