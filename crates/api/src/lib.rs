//! The JSON API, the MCP server, the Langfuse API, keys and accounts.
//!
//! A handler takes a request apart and calls `spanledger-query`, `spanledger-evals` or `spanledger-finance`.

pub mod access;
pub mod audit;
mod download;
mod erasure;
mod error;
mod evals;
mod export;
mod extract;
mod finance;
mod langfuse;
mod mcp;
mod reads;
mod status;

use axum::Router;
use axum::routing::{any, get};
pub use download::download;
pub use erasure::{CaseChoice, Until, erase, erase_cases, finish_interrupted_erasures};
pub use error::{ApiError, ApiResult};
pub use evals::{MAX_UPLOAD_BYTES, Person};
pub use extract::{FormBody, JsonBody, PathParams, ProjectScope, QueryParams, Selected};
pub use langfuse::template_of as langfuse_template;
use spanledger_collector::Collector;
use spanledger_evals::{Evals, Registry};
use spanledger_finance::Finance;
use spanledger_query::Reader;
pub use spanledger_store::ErasureTarget;
use spanledger_store::Store;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

/// What every API handler and page is given.
#[derive(Clone)]
pub struct AppState {
    pub reader: Reader,
    pub access: access::Access,
    pub evals: Evals,
    pub registry: Registry,
    pub finance: Finance,
    /// The rest is private, so that no page can reach it.
    store: Store,
    collector: Collector,
    langfuse: std::sync::Arc<langfuse::Shared>,
}

impl AppState {
    pub fn new(
        store: Store,
        reader: Reader,
        access: access::Access,
        evals: Evals,
        registry: Registry,
        finance: Finance,
        collector: Collector,
    ) -> Self {
        Self { reader, access, evals, registry, finance, store, collector, langfuse: Default::default() }
    }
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
        .merge(audit::routes())
        .merge(erasure::routes())
        .merge(evals::routes())
        .merge(export::routes())
        .merge(finance::routes())
        .merge(reads::routes())
        .merge(status::routes())
        .split_for_parts();
    routes
        .merge(langfuse::routes())
        .route("/mcp", any(mcp::serve))
        .route("/api/v1/openapi.json", get(async move || axum::Json(description)))
        .route(
            "/api/{*unknown}",
            any(async || ApiError::not_found("There is no such route. See /api/v1/openapi.json.")),
        )
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(axum::middleware::from_fn_with_state(state.access.clone(), access::require_credentials))
        .layer(axum::middleware::from_fn_with_state(state.clone(), langfuse::report_refusals))
        .with_state(state)
}
