use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use spanledger_model::FilterError;
use spanledger_query::QueryError;
use spanledger_store::StoreError;
use utoipa::ToSchema;

pub type ApiResult<T> = Result<T, ApiError>;

/// The message names the cause and the fix, and never holds internal error text.
#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    pub(crate) fn wrong_method() -> Self {
        let message = "This route does not take that method. See the Allow header.";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
    }

    /// Logs the cause, and tells the client only where to look.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal",
            "The request failed. The server's log has the cause.",
        )
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        if !matches!(error, StoreError::Unavailable(_) | StoreError::OutOfMemory(_)) {
            return Self::internal(error);
        }
        tracing::warn!(%error, "a request was turned away");
        let message = "The database is unavailable or overloaded. Try again in a moment; if it lasts, see the server's log.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Invalid(message) => Self::bad_request(message),
            QueryError::NotFound(message) => Self::not_found(message),
            QueryError::BadFilter(error) => error.into(),
            QueryError::BadDashboard(message) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "bad_dashboard", message)
            }
            QueryError::Off(message) => Self::new(StatusCode::FORBIDDEN, "turned_off", message),
            QueryError::Store(error) => error.into(),
            QueryError::Internal(cause) => Self::internal(cause),
        }
    }
}

impl From<FilterError> for ApiError {
    fn from(error: FilterError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_filter", format!("The filter has a mistake {error}"))
    }
}

impl From<spanledger_cpu::TaskFailed> for ApiError {
    fn from(error: spanledger_cpu::TaskFailed) -> Self {
        Self::internal(error)
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorBody {
    error: ApiError,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after =
            (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "2")]);
        // The extension lets the UI draw the error as a page.
        (self.status, retry_after, axum::Extension(self.clone()), Json(ErrorBody { error: self }))
            .into_response()
    }
}
