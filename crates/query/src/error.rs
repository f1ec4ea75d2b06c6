use spanledger_model::FilterError;
use spanledger_store::StoreError;

pub type Result<T, E = QueryError> = std::result::Result<T, E>;

/// Except for `Store` and `Internal`, the message is for the user, and names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    BadFilter(#[from] FilterError),
    /// A dashboard's file has a mistake.
    #[error("{0}")]
    BadDashboard(String),
    /// The server is not set up for it.
    #[error("{0}")]
    Off(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Internal(String),
}

impl QueryError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::NotFound(message.into())
    }
}

impl From<spanledger_cpu::TaskFailed> for QueryError {
    fn from(error: spanledger_cpu::TaskFailed) -> Self {
        Self::Internal(error.to_string())
    }
}
