//! An item is a case, and an archived item is a case that was removed.
//!
//! Clients take an item's id to be unique in its project. Where two of our datasets have a case of the same id, its
//! item's id begins with that of the dataset.

use std::collections::{HashMap, HashSet};

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use spanledger_evals::dataset_id;
use spanledger_model::{Project, Timestamp};
use spanledger_store::{CaseChange, CaseRecord};

use super::item_fields::{NewItem, media_references, written};
use super::paging::Paging;
use super::signed::Origin;
use crate::extract::ExactJsonBody;
use crate::{ApiError, ApiResult, AppState, PathParams, Person, ProjectScope, QueryParams};

pub(super) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/public/dataset-items", get(list).post(create))
        .route("/api/public/dataset-items/{*id}", get(show).delete(delete))
}

fn long_id(project: &Project, record: &CaseRecord) -> String {
    format!("{}:{}", dataset_id(project, &record.dataset), record.case.id)
}

pub(super) async fn find(state: &AppState, project: &Project, id: &str) -> ApiResult<CaseRecord> {
    let ids: Vec<String> =
        [id].into_iter().chain(id.split_once(':').map(|(_, own)| own)).map(str::to_owned).collect();
    let mut records = state.store.datasets.records_with_ids(project, &ids).await?;
    records.retain(|record| record.case.id == id || long_id(project, record) == id);
    if records.iter().any(|record| !record.is_removed) {
        records.retain(|record| !record.is_removed);
    }
    if records.len() > 1 {
        let message = format!(
            "Several datasets have an item `{id}`. Fetch the dataset again, and use the id that it gives."
        );
        return Err(ApiError::conflict(message));
    }
    records.pop().ok_or_else(|| no_item(project, id))
}

fn no_item(project: &Project, id: &str) -> ApiError {
    ApiError::not_found(format!("Project `{project}` has no dataset item `{id}`."))
}

async fn items(
    state: &AppState,
    project: &Project,
    origin: &Origin,
    records: &[CaseRecord],
) -> ApiResult<Vec<Value>> {
    let ids: Vec<String> = records.iter().map(|record| record.case.id.clone()).collect();
    let namesakes = state.store.datasets.records_with_ids(project, &ids).await?;
    let mut items = Vec::new();
    for record in records {
        let is_namesake = |other: &CaseRecord| {
            other.case.id == record.case.id && other.dataset != record.dataset && !other.is_removed
        };
        let id =
            if namesakes.iter().any(is_namesake) { long_id(project, record) } else { record.case.id.clone() };
        let mut item = written(project, &id, record);
        item["mediaReferences"] = media_references(state, project, origin, &item).await?.into();
        items.push(item);
    }
    Ok(items)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ListParams {
    dataset_name: String,
    version: Option<Timestamp>,
    page: Option<u32>,
    limit: Option<u32>,
    #[serde(rename = "project")]
    _project: Option<IgnoredAny>,
}

async fn list(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    origin: Origin,
    QueryParams(params): QueryParams<ListParams>,
) -> ApiResult<Json<Value>> {
    let (paging, as_of) = (Paging::new(params.page, params.limit)?, params.version.unwrap_or(Timestamp::MAX));
    let (name, datasets) =
        (state.evals.dataset_record(&project, &params.dataset_name).await?.name, &state.store.datasets);
    let (records, total) = tokio::try_join!(
        datasets.record_page(&project, &name, as_of, paging.rows()),
        datasets.count_cases(&project, &name, as_of)
    )?;
    Ok(paging.answer(items(&state, &project, &origin, &records).await?, total))
}

async fn show(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    origin: Origin,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Value>> {
    let record = Some(find(&state, &project, &id).await?).filter(|record| !record.is_removed);
    let record = record.ok_or_else(|| no_item(&project, &id))?;
    Ok(Json(items(&state, &project, &origin, &[record]).await?.remove(0)))
}

async fn delete(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Value>> {
    let _lock = state.evals.lock_datasets(&project).await?;
    let record = find(&state, &project, &id).await?;
    if !record.is_removed {
        let dataset = state.evals.dataset_record(&project, &record.dataset).await?;
        state.evals.apply_changes(&project, &dataset, &person, &[CaseChange::Remove(record.case.id)]).await?;
    }
    Ok(Json(json!({"message": "The item is removed. Earlier versions of its dataset still hold it."})))
}

/// Langfuse takes one item. A list of items of one dataset is our addition, and makes one version.
async fn create(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    origin: Origin,
    ExactJsonBody(body): ExactJsonBody<Value>,
) -> ApiResult<Json<Value>> {
    let is_list = body.is_array();
    let new: Vec<NewItem> = serde_json::from_value(if is_list { body } else { json!([body]) })
        .map_err(|error| ApiError::bad_request(format!("An item cannot be read: {error}.")))?;
    let records = upsert(&state, &project, &person, new).await?;
    let mut items = items(&state, &project, &origin, &records).await?;
    Ok(Json(if is_list { items.into() } else { items.remove(0) }))
}

async fn upsert(
    state: &AppState,
    project: &Project,
    person: &str,
    new: Vec<NewItem>,
) -> ApiResult<Vec<CaseRecord>> {
    let Some(name) = new.first().map(|item| item.dataset_name.clone()) else { return Ok(Vec::new()) };
    let _lock = state.evals.lock_datasets(project).await?;
    let dataset = state.evals.dataset_record(project, &name).await?;
    let (mut ids, mut seen) = (Vec::new(), HashSet::new());
    for item in &new {
        let id = item.id.clone().map_or_else(crate::access::random_hex::<16>, Ok)?;
        let id = id.strip_prefix(&format!("{}:", dataset.id)).unwrap_or(&id).to_owned();
        if item.dataset_name != name || !seen.insert(id.clone()) {
            return Err(ApiError::bad_request(
                "The items of a list must have one `datasetName`, and different ids.",
            ));
        }
        ids.push(id);
    }
    let of_dataset = async || {
        let records = state.store.datasets.records_with_ids(project, &ids).await?.into_iter();
        let records =
            records.filter(|record| record.dataset == name).map(|record| (record.case.id.clone(), record));
        ApiResult::Ok(HashMap::<String, CaseRecord>::from_iter(records))
    };
    let (mut known, mut changes, mut removals) = (of_dataset().await?, Vec::new(), Vec::new());
    for (id, item) in ids.iter().zip(new) {
        let earlier = known.remove(id);
        let (is_archived, case) = (item.is_archived(), item.applied_to(id, earlier.as_ref()));
        let is_live = earlier.as_ref().is_some_and(|earlier| !earlier.is_removed);
        let is_same = earlier.is_some_and(|earlier| earlier.case == case);
        match (is_live, is_same) {
            (true, true) => {}
            (false, true) if is_archived => continue,
            (true, false) => changes.push(CaseChange::Replace(case)),
            (false, _) => changes.push(CaseChange::Add(case)),
        }
        removals.extend(is_archived.then(|| CaseChange::Remove(id.clone())));
    }
    // In two steps, so that an archived item is kept in an earlier version.
    for changes in [changes, removals].into_iter().filter(|changes| !changes.is_empty()) {
        state.evals.apply_changes(project, &dataset, person, &changes).await?;
    }
    let mut stored = of_dataset().await?;
    ids.iter().map(|id| stored.remove(id).ok_or_else(|| no_item(project, id))).collect()
}
