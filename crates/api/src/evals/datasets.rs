use std::collections::HashSet;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use spanledger_evals::{
    CaseEdit, DatasetChange, DatasetDetail, DatasetSettings, FileFormat, ImportOptions, Merge, read_cases,
    write_cases,
};
use spanledger_model::Case;
use spanledger_query::SelectionParams;
use spanledger_query::scores::ScoreFilter;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Items, MAX_UPLOAD_BYTES, Person, download, items};
use crate::extract::ExactJsonBody;
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams, Selected};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_datasets))
        .routes(routes!(dataset, put_dataset, delete_dataset))
        .routes(routes!(cases, change_cases))
        .routes(routes!(add_traces))
        .routes(routes!(add_scored))
        .routes(routes!(revert_dataset))
        .routes(routes!(import_cases))
        .routes(routes!(export_cases))
}

/// The datasets, with their versions.
#[utoipa::path(get, path = "/api/v1/datasets", responses((status = OK, body = Items<DatasetDetail>)))]
async fn list_datasets(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<Items<DatasetDetail>>> {
    Ok(items(state.evals.datasets(&project).await?))
}

/// One dataset, with its versions.
#[utoipa::path(get, path = "/api/v1/datasets/{name}", responses((status = OK, body = DatasetDetail)))]
async fn dataset(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<DatasetDetail>> {
    Ok(Json(state.evals.dataset(&project, &name).await?))
}

/// Makes a dataset, or sets its description and graders.
#[utoipa::path(put, path = "/api/v1/datasets/{name}", request_body = DatasetSettings, responses((status = OK, body = DatasetDetail)))]
async fn put_dataset(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(settings): JsonBody<DatasetSettings>,
) -> ApiResult<Json<DatasetDetail>> {
    Ok(Json(state.evals.put_dataset(&project, DatasetSettings { name, ..settings }).await?))
}

/// Deletes a dataset with all its versions and runs.
#[utoipa::path(delete, path = "/api/v1/datasets/{name}", responses((status = NO_CONTENT)))]
async fn delete_dataset(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_dataset(&project, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct VersionParams {
    /// The latest, if left out.
    version: Option<u32>,
}

/// All the cases of a version.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/cases", params(VersionParams), responses((status = OK, body = Items<Case>)))]
async fn cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(params): QueryParams<VersionParams>,
) -> ApiResult<Json<Items<Case>>> {
    Ok(items(state.evals.cases(&project, &name, params.version).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct CaseEdits {
    cases: Vec<CaseEdit>,
    /// Ids.
    remove: HashSet<String>,
}

/// Adds, changes and removes cases, as one new version. A dataset that does not exist is made.
#[utoipa::path(post, path = "/api/v1/datasets/{name}/cases", request_body = CaseEdits, responses((status = OK, body = DatasetChange)))]
async fn change_cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    ExactJsonBody(CaseEdits { cases, remove }): ExactJsonBody<CaseEdits>,
) -> ApiResult<Json<DatasetChange>> {
    Ok(Json(state.evals.change_cases(&project, &name, &person, cases, Merge::Edit { remove }).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TracesParams {
    /// 100 if left out, and up to 1000.
    limit: Option<usize>,
}

impl TracesParams {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(100)
    }
}

/// Adds the questions of the latest traces that match a filter.
#[utoipa::path(post, path = "/api/v1/datasets/{name}/traces", params(SelectionParams, TracesParams), responses((status = OK, body = DatasetChange)))]
async fn add_traces(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    QueryParams(params): QueryParams<TracesParams>,
) -> ApiResult<Json<DatasetChange>> {
    Ok(Json(state.evals.add_traces(selection, &name, &person, params.limit()).await?))
}

/// Adds the questions of what the latest matching scores are about, such as `name=correctness&outcome=fail`.
#[utoipa::path(post, path = "/api/v1/datasets/{dataset}/scored", params(SelectionParams, ScoreFilter, TracesParams), responses((status = OK, body = DatasetChange)))]
async fn add_scored(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(dataset): PathParams<String>,
    Person(person): Person,
    QueryParams(filter): QueryParams<ScoreFilter>,
    QueryParams(params): QueryParams<TracesParams>,
) -> ApiResult<Json<DatasetChange>> {
    Ok(Json(state.evals.add_scored(&filter.query(selection), &dataset, &person, params.limit()).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Revert {
    version: u32,
}

/// Makes a new version with the cases of an earlier one.
#[utoipa::path(post, path = "/api/v1/datasets/{name}/revert", request_body = Revert, responses((status = OK, body = DatasetChange)))]
async fn revert_dataset(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    JsonBody(Revert { version }): JsonBody<Revert>,
) -> ApiResult<Json<DatasetChange>> {
    Ok(Json(state.evals.revert_dataset(&project, &name, &person, version).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ReplaceParams {
    /// Removes the cases that are not in the file, and lets a blank cell clear its field.
    #[serde(default)]
    replace: bool,
}

/// Takes the cases of a CSV or JSON Lines file, which is the body, as one new version.
#[utoipa::path(post, path = "/api/v1/datasets/{name}/import", params(ImportOptions, ReplaceParams), request_body(content = String, content_type = "text/plain"), responses((status = OK, body = DatasetChange)))]
async fn import_cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    Person(person): Person,
    QueryParams(options): QueryParams<ImportOptions>,
    QueryParams(params): QueryParams<ReplaceParams>,
    body: Result<Bytes, BytesRejection>,
) -> ApiResult<Json<DatasetChange>> {
    let body = body.map_err(|refusal| {
        let message =
            format!("The file did not arrive whole. It may have up to {} MiB.", MAX_UPLOAD_BYTES >> 20);
        ApiError::new(refusal.status(), "bad_request", message)
    })?;
    let options =
        ImportOptions { metadata_keys: state.evals.metadata_keys(&project, &name).await?, ..options };
    let read = spanledger_cpu::compute(move || read_cases(&body, &options));
    let (cases, warnings) = read.await??;
    let how = if params.replace { Merge::Replace } else { Merge::Import };
    let mut change = state.evals.change_cases(&project, &name, &person, cases, how).await?;
    change.warnings.splice(0..0, warnings);
    Ok(Json(change))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FormatParams {
    #[serde(default)]
    #[param(inline)]
    format: FileFormat,
}

/// A version as a file that imports to the same cases.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/export", params(VersionParams, FormatParams), responses((status = OK, body = String)))]
async fn export_cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(VersionParams { version }): QueryParams<VersionParams>,
    QueryParams(FormatParams { format }): QueryParams<FormatParams>,
) -> ApiResult<Response> {
    let cases = state.evals.cases(&project, &name, version).await?;
    let file = spanledger_cpu::compute(move || write_cases(&cases, format)).await?;
    Ok(download(&name, format, file))
}
