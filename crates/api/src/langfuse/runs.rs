//! Dataset runs, which older SDKs build by linking one trace at a time.

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spanledger_evals::{Run, dataset_id};
use spanledger_model::{Project, SpanId, Timestamp, TraceId};
use spanledger_store::RunItem;

use super::paging::{PageParams, Paging};
use super::{dataset_items, project_id};
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/public/dataset-run-items", post(link))
        .route("/api/public/datasets/{dataset}/runs", get(list))
        .route("/api/public/datasets/{dataset}/runs/{name}", get(show).delete(delete))
}

/// As the newer SDKs work it out by themselves, so that a name is one run whichever SDK adds to it.
fn run_id(project: &Project, dataset_id: &str, run_name: &str) -> String {
    let parts = json!(["langfuse-experiment-v1", project_id(project), dataset_id, run_name]);
    const_hex::encode(&Sha256::digest(parts.to_string())[..8])
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewRunItem {
    run_name: String,
    dataset_item_id: String,
    trace_id: Option<String>,
    observation_id: Option<String>,
    dataset_version: Option<Timestamp>,
}

async fn link(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    JsonBody(new): JsonBody<NewRunItem>,
) -> ApiResult<Json<Value>> {
    let trace_id = new.trace_id.ok_or_else(|| ApiError::bad_request("A run item needs its `traceId`."))?;
    let record = dataset_items::find(&state, &project, &new.dataset_item_id).await?;
    let (dataset_id, now) = (dataset_id(&project, &record.dataset), Timestamp::now());
    let item = RunItem {
        run_id: run_id(&project, &dataset_id, &new.run_name),
        run_name: Some(new.run_name),
        dataset_id: Some(dataset_id),
        dataset_as_of: new.dataset_version,
        item_id: record.case.id,
        trace_id: TraceId::from_any(&trace_id),
        span_id: new.observation_id.map(|id| SpanId::from_any(&id)),
        start: now,
        received_at: now,
        is_linked: true,
    };
    let answer = written_item(&item);
    state.evals.link_run_item(&project, item).await?;
    Ok(Json(answer))
}

fn written_item(item: &RunItem) -> Value {
    json!({
        "id": format!("{}:{}:{}", item.run_id, item.trace_id, item.item_id),
        "datasetRunId": item.run_id,
        "datasetRunName": item.run_name,
        "datasetItemId": item.item_id,
        "traceId": item.trace_id,
        "observationId": item.span_id,
        "createdAt": item.start,
        "updatedAt": item.start,
    })
}

fn written(project: &Project, run: &Run) -> Value {
    json!({
        "id": run.id,
        "name": run.name,
        "description": null,
        "metadata": null,
        "datasetId": dataset_id(project, &run.dataset),
        "datasetName": run.dataset,
        "createdAt": run.created_at,
        "updatedAt": run.created_at,
    })
}

async fn experiments(state: &AppState, project: &Project, dataset: &str) -> ApiResult<Vec<Run>> {
    state.evals.dataset_record(project, dataset).await?;
    let runs = state.evals.runs(project, Some(dataset)).await?;
    Ok(runs.into_iter().filter(|run| run.is_experiment).collect())
}

async fn find(state: &AppState, project: &Project, dataset: &str, name: &str) -> ApiResult<Run> {
    let found = experiments(state, project, dataset).await?.into_iter().find(|run| run.name == name);
    found.ok_or_else(|| ApiError::not_found(format!("The dataset `{dataset}` has no run `{name}`.")))
}

async fn list(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(dataset): PathParams<String>,
    QueryParams(params): QueryParams<PageParams>,
) -> ApiResult<Json<Value>> {
    let paging = Paging::new(params.page, params.limit)?;
    Ok(paging.answer_from(experiments(&state, &project, &dataset).await?, |run| written(&project, &run)))
}

async fn show(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((dataset, name)): PathParams<(String, String)>,
) -> ApiResult<Json<Value>> {
    let run = find(&state, &project, &dataset, &name).await?;
    let mut answer = written(&project, &run);
    answer["datasetRunItems"] =
        state.evals.run_items(&project, &run.id).await?.iter().map(written_item).collect();
    Ok(Json(answer))
}

async fn delete(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((dataset, name)): PathParams<(String, String)>,
) -> ApiResult<Json<Value>> {
    state.evals.delete_run(&project, &find(&state, &project, &dataset, &name).await?.id).await?;
    Ok(Json(json!({"message": "The run is deleted. Its traces stay."})))
}
