//! The part of Langfuse's API that its SDKs use, as a layer over our own features.
//!
//! The names and shapes are Langfuse's. A body may have fields that we don't know, since its clients gain new ones. A
//! filter that we don't know is refused, since ignoring it would give a wrong list.

mod dataset_items;
mod datasets;
mod ingestion;
mod item_fields;
mod media;
mod paging;
mod prompts;
mod refusals;
mod runs;
mod score_lists;
mod scores;
mod signed;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{any, delete, get};
use axum::{Json, Router};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use prompts::template_of;
pub(crate) use refusals::report_refusals;
use serde_json::{Value, json};
use spanledger_model::{Project, TraceId};
use spanledger_store::ErasureTarget;

use crate::{ApiResult, AppState, PathParams, Person, ProjectScope};

const PREFIX: &str = "/api/public/";
/// Langfuse's clients send up to 3.5 MB.
const MAX_BODY_BYTES: usize = 16 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Default)]
pub(crate) struct Shared {
    refusals: refusals::Recent,
    signing_key: tokio::sync::OnceCell<[u8; 32]>,
    large_bodies: ingestion::Turns,
}

pub(crate) fn routes() -> Router<AppState> {
    let health = async || Json(json!({"status": "OK", "version": env!("CARGO_PKG_VERSION")}));
    Router::new()
        .route("/api/public/health", get(health))
        .route("/api/public/projects", get(projects))
        .route("/api/public/traces/{id}", delete(erase_trace))
        .merge(dataset_items::routes())
        .merge(datasets::routes())
        .merge(ingestion::routes())
        .merge(media::routes())
        .merge(prompts::routes())
        .merge(runs::routes())
        .merge(score_lists::routes())
        .merge(scores::routes())
        .route("/api/public/{*unknown}", any(refusals::not_served))
        .method_not_allowed_fallback(refusals::not_served)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// Clients put it into the addresses of pages as it is.
fn project_id(project: &Project) -> String {
    utf8_percent_encode(project.as_str(), RESERVED).to_string()
}

async fn projects(ProjectScope(project): ProjectScope) -> Json<Value> {
    let organization = json!({"id": "spanledger", "name": "Spanledger"});
    Json(
        json!({"data": [{"id": project_id(&project), "name": project, "organization": organization, "metadata": {}}]}),
    )
}

async fn erase_trace(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    by: Person,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Value>> {
    crate::erase(&state, &by, project, ErasureTarget::Trace(TraceId::from_any(&id)), crate::Until::Hidden)
        .await?;
    Ok(Json(json!({"message": "The trace is erased."})))
}
