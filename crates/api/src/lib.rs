//! The JSON API, the MCP server, keys and accounts.
//!
//! The types in [`wire`] are the public contract, and stay apart from the stored ones.

pub mod access;
pub mod dashboards;
mod erasure;
mod error;
mod evals;
mod export;
mod extract;
pub mod findings;
pub mod lists;
mod mcp;
pub mod notices;
mod projects;
pub mod prompts;
pub mod replay;
mod selection;
mod sessions;
mod status;
mod traces;
pub mod usage;
pub mod wire;

use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get};
pub use erasure::erase;
pub use error::{ApiError, ApiResult};
pub use evals::{
    LARGEST_UPLOAD, Person, ScoreFilter, ScoreList, ScoreSummary, SummaryBy, score_summaries, scores,
};
pub use extract::{FormBody, JsonBody, PathParams, ProjectScope, QueryParams, Selected};
pub use projects::{ProjectSummary, list_projects};
pub use selection::SelectionParams;
use spanledger_evals::Evals;
use spanledger_ledger::Ledger;
use spanledger_store::Store;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

/// What every API handler and page is given.
#[derive(Clone)]
pub struct AppState {
    pub store: Store,
    pub ledger: Arc<Ledger>,
    pub access: access::Access,
    /// Writes lines of OTLP/JSON. The wire format is the collector's to know.
    pub encode_otlp: fn(Vec<spanledger_model::RawSpan>) -> Vec<u8>,
    /// The folder of the user's own dashboard files.
    pub dashboards_dir: Option<Arc<std::path::Path>>,
    pub evals: Evals,
}

#[derive(OpenApi)]
#[openapi(info(
    title = "Spanledger",
    description = "An unknown value is null, and a total adds the known values."
))]
struct Description;

pub fn router(state: AppState) -> Router {
    let (routes, description) = OpenApiRouter::with_openapi(Description::openapi())
        .merge(access::routes())
        .merge(dashboards::routes())
        .merge(erasure::routes())
        .merge(evals::routes())
        .merge(export::routes())
        .merge(projects::routes())
        .merge(lists::routes())
        .merge(findings::routes())
        .merge(notices::routes())
        .merge(prompts::routes())
        .merge(replay::routes())
        .merge(sessions::routes())
        .merge(status::routes())
        .merge(traces::routes())
        .merge(usage::routes())
        .split_for_parts();
    routes
        .route("/mcp", any(mcp::serve))
        .route("/api/v1/openapi.json", get(async move || axum::Json(description)))
        .route(
            "/api/{*unknown}",
            any(async || ApiError::not_found("There is no such route. See /api/v1/openapi.json.")),
        )
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(axum::middleware::from_fn_with_state(state.access.clone(), access::require_credentials))
        .with_state(state)
}
