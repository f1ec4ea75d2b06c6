//! Why a request was not stored, and the status that makes an exporter do the right thing about it.

use std::fmt::Display;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use tonic::Code;

use crate::{CollectorConfig, DecodeError, Denied, MAX_DAYS_PER_REQUEST, Unavailable};

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum ExportError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("{0}")]
    TooLarge(String),
    #[error(
        "the request's spans start on {0} different days, and the limit is {MAX_DAYS_PER_REQUEST}; send them in order of time, \
         in smaller batches"
    )]
    TooManyDays(usize),
    #[error("the request's body arrived too slowly")]
    TooSlow,
    #[error("a valid API key is needed: set OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20<key>")]
    Unauthenticated,
    #[error("this API key may not send telemetry; use an ingest key")]
    Forbidden,
    #[error("the server is busy; send the request again")]
    Busy,
    #[error("the server cannot store data at the moment; send the request again")]
    Unavailable(#[from] Unavailable),
    /// The same request would fail again, so it must not be retried.
    #[error("the server failed on this request; its log has the cause")]
    Panicked,
}

impl ExportError {
    pub fn too_large(config: &CollectorConfig) -> Self {
        Self::TooLarge(format!(
            "the request is over the limit of {} MiB, counted after decompression; send smaller batches \
             (OTEL_BSP_MAX_EXPORT_BATCH_SIZE)",
            config.max_request_mib
        ))
    }

    pub fn statuses(&self) -> (StatusCode, Code) {
        match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::Unsupported(_) => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::TooLarge(_) | Self::TooManyDays(_) => {
                (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted)
            }
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::Forbidden => (StatusCode::FORBIDDEN, Code::PermissionDenied),
            Self::Busy | Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
            Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal),
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        matches!(self, Self::Busy | Self::Unavailable(_)).then_some(Duration::from_secs(1))
    }

    /// The counters have every refusal, so the log needs only a sample: one warning a second.
    pub fn log(&self) {
        static LAST_WARNING_SECOND: AtomicI64 = AtomicI64::new(0);
        let second = jiff::Timestamp::now().as_second();
        let reason: &dyn Display = if let Self::Unavailable(cause) = self { cause } else { self };
        let will_be_retried = self.retry_after().is_some();
        if LAST_WARNING_SECOND.swap(second, Ordering::Relaxed) == second {
            tracing::debug!(%reason, will_be_retried, "refused an export");
        } else {
            tracing::warn!(%reason, will_be_retried, "refused an export");
        }
    }
}

impl From<DecodeError> for ExportError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Malformed { .. } => Self::Invalid(error.to_string()),
            DecodeError::TooManyValues { .. } => Self::TooLarge(error.to_string()),
            DecodeError::NoMemory => Self::Busy,
        }
    }
}

impl From<Denied> for ExportError {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Unauthenticated => Self::Unauthenticated,
            Denied::Forbidden => Self::Forbidden,
            Denied::Unavailable(reason) => reason.into(),
        }
    }
}

impl From<spanledger_cpu::TaskFailed> for ExportError {
    fn from(error: spanledger_cpu::TaskFailed) -> Self {
        if error.is_panic() {
            Self::Panicked
        } else {
            Unavailable("the server is shutting down".into()).into()
        }
    }
}
