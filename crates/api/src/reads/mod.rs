//! The routes that answer from `spanledger-query`. A handler takes the request apart, and does nothing else.

mod dashboards;
mod filters;
mod lists;
mod prompts;
mod sessions;
pub(crate) mod texts;
mod traces;

use utoipa_axum::router::OpenApiRouter;

use crate::AppState;

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .merge(dashboards::routes())
        .merge(filters::routes())
        .merge(lists::routes())
        .merge(prompts::routes())
        .merge(sessions::routes())
        .merge(texts::routes())
        .merge(traces::routes())
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    /// Counted from one.
    page: Option<usize>,
}
