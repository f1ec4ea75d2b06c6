//! Extractors whose refusals are API errors.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use spanledger_model::{Project, long_numbers};
use spanledger_query::SelectionParams;
use spanledger_store::Selection;

use crate::{ApiError, ApiResult, AppState};

/// The project that the guard checked the request against. Every handler that touches a project's data takes it from here.
#[derive(Clone)]
pub struct ProjectScope(pub Project);

impl<S: Send + Sync> FromRequestParts<S> for ProjectScope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(crate::access::unauthenticated)
    }
}

/// The project, with the filter and the time of [`SelectionParams`].
pub struct Selected(pub Selection);

impl FromRequestParts<AppState> for Selected {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> ApiResult<Self> {
        let ProjectScope(project) = ProjectScope::from_request_parts(parts, state).await?;
        let QueryParams::<SelectionParams>(parameters) =
            QueryParams::from_request_parts(parts, state).await?;
        Ok(Self(parameters.selection(&project)?))
    }
}

/// `` `project`: … `` in place of `Failed to deserialize form body: project: …`.
fn in_plain_words(place: &str, refusal: &str) -> String {
    let cause = refusal.split_once(": ").map_or(refusal, |(_, cause)| cause).trim_end_matches('.');
    match cause.split_once(": ").filter(|(name, _)| !name.contains(' ')) {
        Some((name, cause)) => format!("`{name}` in the {place} cannot be used: {cause}."),
        None => format!("The {place} cannot be used: {cause}."),
    }
}

pub struct QueryParams<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|refusal| ApiError::bad_request(in_plain_words("address", &refusal.body_text())))?;
        Ok(Self(query.0))
    }
}

pub struct PathParams<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for PathParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|refusal| ApiError::bad_request(refusal.body_text()))?.0))
    }
}

pub struct JsonBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let body = axum::Json::from_request(request, state).await;
        Ok(Self(
            body.map_err(|refusal| ApiError::new(refusal.status(), "bad_request", refusal.body_text()))?.0,
        ))
    }
}

/// A JSON body whose long numbers are [marked](long_numbers).
pub struct ExactJsonBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for ExactJsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let JsonBody::<Box<RawValue>>(raw) = JsonBody::from_request(request, state).await?;
        let body = axum::Json::from_bytes(long_numbers::mark(raw.get()).as_bytes());
        Ok(Self(
            body.map_err(|refusal| ApiError::new(refusal.status(), "bad_request", refusal.body_text()))?.0,
        ))
    }
}

pub struct FormBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for FormBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let body = axum::Form::from_request(request, state).await;
        let explained = |refusal: axum::extract::rejection::FormRejection| {
            ApiError::new(refusal.status(), "bad_request", in_plain_words("form", &refusal.body_text()))
        };
        Ok(Self(body.map_err(explained)?.0))
    }
}
