use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{AccountChange, AccountInfo, Caller, CreatedKey, KeyInfo, NewAccount, NewKey};
use crate::{ApiResult, AppState, JsonBody, PathParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_keys, create_key))
        .routes(routes!(revoke_key))
        .routes(routes!(list_accounts, create_account))
        .routes(routes!(change_account, delete_account))
}

#[derive(Serialize, ToSchema)]
struct KeyList {
    items: Vec<KeyInfo>,
}

#[derive(Serialize, ToSchema)]
struct AccountList {
    items: Vec<AccountInfo>,
}

/// The keys of the projects that the caller is an admin of.
#[utoipa::path(get, path = "/api/v1/keys", responses((status = OK, body = KeyList)))]
async fn list_keys(State(state): State<AppState>, caller: Caller) -> ApiResult<Json<KeyList>> {
    Ok(Json(KeyList { items: state.access.keys(&caller).await? }))
}

/// Makes a key. From the first one on, every request needs credentials.
#[utoipa::path(post, path = "/api/v1/keys", request_body = NewKey, responses((status = CREATED, body = CreatedKey)))]
async fn create_key(
    State(state): State<AppState>,
    caller: Caller,
    JsonBody(new): JsonBody<NewKey>,
) -> ApiResult<(StatusCode, Json<CreatedKey>)> {
    Ok((StatusCode::CREATED, Json(state.access.create_key(&caller, new).await?)))
}

/// Revokes a key.
#[utoipa::path(delete, path = "/api/v1/keys/{key_id}", responses((status = OK, body = KeyInfo)))]
async fn revoke_key(
    State(state): State<AppState>,
    caller: Caller,
    PathParams(key_id): PathParams<String>,
) -> ApiResult<Json<KeyInfo>> {
    Ok(Json(state.access.revoke_key(&caller, &key_id).await?))
}

/// All accounts.
#[utoipa::path(get, path = "/api/v1/accounts", responses((status = OK, body = AccountList)))]
async fn list_accounts(State(state): State<AppState>) -> ApiResult<Json<AccountList>> {
    Ok(Json(AccountList { items: state.access.accounts().await? }))
}

/// Makes an account. The first must be an admin.
#[utoipa::path(post, path = "/api/v1/accounts", request_body = NewAccount, responses((status = CREATED, body = AccountInfo)))]
async fn create_account(
    State(state): State<AppState>,
    caller: Caller,
    JsonBody(new): JsonBody<NewAccount>,
) -> ApiResult<(StatusCode, Json<AccountInfo>)> {
    Ok((StatusCode::CREATED, Json(state.access.create_account(&caller, new).await?)))
}

/// Changes an account's roles or password.
#[utoipa::path(patch, path = "/api/v1/accounts/{name}", request_body = AccountChange, responses((status = OK, body = AccountInfo)))]
async fn change_account(
    State(state): State<AppState>,
    caller: Caller,
    PathParams(name): PathParams<String>,
    JsonBody(change): JsonBody<AccountChange>,
) -> ApiResult<Json<AccountInfo>> {
    Ok(Json(state.access.change_account(&caller, &name, change).await?))
}

/// Deletes an account.
#[utoipa::path(delete, path = "/api/v1/accounts/{name}", responses((status = NO_CONTENT)))]
async fn delete_account(
    State(state): State<AppState>,
    caller: Caller,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.access.delete_account(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}
