//! The routes of scores, rules, reviews, datasets, runs, experiments, the prompt registry and alerts.

mod alerts;
mod datasets;
mod experiments;
pub(crate) mod registry;
mod review;
mod rules;
mod runs;
mod scores;

use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Serialize;
use spanledger_evals::EvalError;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;

use crate::access::Caller;
use crate::download::download;
use crate::{ApiError, ApiResult, AppState};

/// Of a dataset's file, a trial's output or an edited prompt.
pub const MAX_UPLOAD_BYTES: usize = 128 << 20;

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    let large = datasets::routes().merge(runs::routes()).merge(review::routes()).merge(registry::routes());
    large
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .merge(scores::routes())
        .merge(experiments::routes())
        .merge(rules::routes())
        .merge(alerts::routes())
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Items<T> {
    pub items: Vec<T>,
}

pub(crate) fn items<T>(items: Vec<T>) -> axum::Json<Items<T>> {
    axum::Json(Items { items })
}

/// Who signs scores and changes to datasets.
#[derive(Clone, Debug)]
pub struct Person(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Person {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        Ok(Self(Caller::from_request_parts(parts, state).await?.name()))
    }
}

impl From<EvalError> for ApiError {
    fn from(error: EvalError) -> Self {
        match error {
            EvalError::Invalid(message) => Self::bad_request(message),
            EvalError::NotFound(message) => Self::not_found(message),
            EvalError::Upstream(message) => Self::new(StatusCode::BAD_GATEWAY, "endpoint_failed", message),
            EvalError::Conflict(message) => Self::conflict(message),
            EvalError::Query(error) => error.into(),
            EvalError::Store(error) => error.into(),
        }
    }
}
