//! A `/` in a prompt's name is written `%2F` in these paths.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use spanledger_evals::{NewVersion, PromptDetail, RegisteredPrompt, RegisteredVersion, WantedVersion};
use spanledger_query::SelectionParams;
use spanledger_query::prompts::Forecast;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, Person, items};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_prompts, add_version))
        .routes(routes!(prompt, delete_prompt))
        .routes(routes!(fetch_prompt))
        .routes(routes!(move_label, remove_label))
        .routes(routes!(forecast))
}

/// A misspelt parameter is refused, since without it another version would be fetched, or all be deleted.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VersionParams {
    version: Option<u32>,
    label: Option<String>,
    #[serde(rename = "project")]
    _project: Option<serde::de::IgnoredAny>,
}

impl VersionParams {
    pub fn wanted(self) -> WantedVersion {
        WantedVersion { version: self.version, label: self.label }
    }
}

/// The prompts in the registry, in order of name.
#[utoipa::path(get, path = "/api/v1/prompt-registry", responses((status = OK, body = Items<RegisteredPrompt>)))]
async fn list_prompts(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> Json<Items<RegisteredPrompt>> {
    items(state.registry.list(&project))
}

/// Adds a version, and makes the prompt if need be. The status is 200 where the version was there already.
#[utoipa::path(post, path = "/api/v1/prompt-registry", request_body = NewVersion, responses((status = CREATED, body = RegisteredVersion), (status = OK, body = RegisteredVersion)))]
async fn add_version(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    JsonBody(new): JsonBody<NewVersion>,
) -> ApiResult<(StatusCode, Json<RegisteredVersion>)> {
    let (version, is_new) = state.registry.add_version(&project, &person, new).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(version)))
}

/// A prompt with all its versions, and who moved its labels.
#[utoipa::path(get, path = "/api/v1/prompt-registry/{name}", responses((status = OK, body = PromptDetail)))]
async fn prompt(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<PromptDetail>> {
    Ok(Json(state.registry.detail(&project, &name)?))
}

/// Deletes one version, or with neither `version` nor `label`, all of them.
#[utoipa::path(delete, path = "/api/v1/prompt-registry/{name}", params(WantedVersion), responses((status = NO_CONTENT)))]
async fn delete_prompt(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    QueryParams(params): QueryParams<VersionParams>,
) -> ApiResult<StatusCode> {
    state.registry.delete(&project, &person, &name, &params.wanted()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// One version, from memory. With neither `version` nor `label`, that with the label `production`.
#[utoipa::path(get, path = "/api/v1/prompt-registry/{name}/fetch", params(WantedVersion), responses((status = OK, body = RegisteredVersion)))]
async fn fetch_prompt(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(params): QueryParams<VersionParams>,
) -> ApiResult<Json<RegisteredVersion>> {
    Ok(Json(state.registry.fetch(&project, &name, &params.wanted())?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LabelTarget {
    version: u32,
}

/// Puts a label on a version, and takes it off any other.
#[utoipa::path(put, path = "/api/v1/prompt-registry/{name}/labels/{label}", request_body = LabelTarget, responses((status = OK, body = RegisteredVersion)))]
async fn move_label(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((name, label)): PathParams<(String, String)>,
    Person(person): Person,
    JsonBody(LabelTarget { version }): JsonBody<LabelTarget>,
) -> ApiResult<Json<RegisteredVersion>> {
    Ok(Json(state.registry.move_labels(&project, &person, &name, &[label], version).await?))
}

/// Removes a label.
#[utoipa::path(delete, path = "/api/v1/prompt-registry/{name}/labels/{label}", responses((status = NO_CONTENT)))]
async fn remove_label(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((name, label)): PathParams<(String, String)>,
    Person(person): Person,
) -> ApiResult<StatusCode> {
    state.registry.remove_label(&project, &person, &name, &label).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What the prompt's calls would have cost with this version. With no time given, those of the last seven days.
#[utoipa::path(get, path = "/api/v1/prompt-registry/{name}/forecast", params(WantedVersion, SelectionParams), responses((status = OK, body = Forecast)))]
async fn forecast(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<WantedVersion>,
    QueryParams(mut period): QueryParams<SelectionParams>,
) -> ApiResult<Json<Forecast>> {
    period.range.get_or_insert_with(|| "7d".to_owned());
    Ok(Json(state.registry.forecast(&state.reader, &period.selection(&project)?, &name, &wanted).await?))
}
