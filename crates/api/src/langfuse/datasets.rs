use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use spanledger_evals::{DatasetProperties, DatasetRecord};
use spanledger_model::Project;

use super::paging::{PageParams, Paging};
use super::project_id;
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/public/datasets", axum::routing::post(create))
        .route("/api/public/v2/datasets", get(list).post(create))
        .route("/api/public/v2/datasets/{*name}", get(show))
}

fn written(project: &Project, dataset: DatasetRecord) -> Value {
    json!({
        "id": dataset.id,
        "name": dataset.name,
        "description": Some(dataset.description).filter(|text| !text.is_empty()),
        "metadata": dataset.properties.metadata,
        "inputSchema": dataset.properties.input_schema,
        "expectedOutputSchema": dataset.properties.expected_schema,
        "projectId": project_id(project),
        "createdAt": dataset.created_at,
        "updatedAt": dataset.created_at,
    })
}

async fn list(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<PageParams>,
) -> ApiResult<Json<Value>> {
    let paging = Paging::new(params.page, params.limit)?;
    Ok(paging.answer_from(state.evals.dataset_records(&project).await?, |dataset| written(&project, dataset)))
}

async fn show(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<Value>> {
    Ok(Json(written(&project, state.evals.dataset_record(&project, &name).await?)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewDataset {
    name: String,
    description: Option<String>,
    metadata: Option<Value>,
    input_schema: Option<Value>,
    expected_output_schema: Option<Value>,
}

async fn create(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    JsonBody(new): JsonBody<NewDataset>,
) -> ApiResult<Json<Value>> {
    let NewDataset { name, description, metadata, input_schema, expected_output_schema: expected_schema } =
        new;
    let properties = DatasetProperties { metadata, input_schema, expected_schema };
    Ok(Json(written(&project, state.evals.describe_dataset(&project, &name, description, properties).await?)))
}
