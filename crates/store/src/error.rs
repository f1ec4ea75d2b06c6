pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// ClickHouse's names for failures that pass by themselves.
const TRANSIENT_CODES: [&str; 10] = [
    "MEMORY_LIMIT_EXCEEDED",
    "NOT_ENOUGH_SPACE",
    "No space left on device",
    "TOO_MANY_PARTS",
    "TOO_MANY_SIMULTANEOUS_QUERIES",
    "TIMEOUT_EXCEEDED",
    "QUERY_WAS_CANCELLED",
    "TABLE_IS_READ_ONLY",
    "ALL_CONNECTION_TRIES_FAILED",
    "NETWORK_ERROR",
];

/// The messages are for the log: they may quote SQL.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Worth trying again.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The operator must change something. The message says what.
    #[error("{0}")]
    Incompatible(String),
    #[error("stored data cannot be read: {0}")]
    Corrupt(String),
    #[error("a database operation failed: {0}")]
    Internal(String),
}

impl From<clickhouse::error::Error> for StoreError {
    fn from(error: clickhouse::error::Error) -> Self {
        use clickhouse::error::Error::{BadResponse, Network, TimedOut};
        let message = error.to_string();
        match error {
            // Only the innermost error says whether the address, the port or the certificate is at fault.
            Network(cause) => {
                let causes =
                    std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source());
                Self::Unavailable(causes.last().map_or(message, ToString::to_string))
            }
            TimedOut => Self::Unavailable(message),
            BadResponse(_) if TRANSIENT_CODES.iter().any(|code| message.contains(code)) => {
                Self::Unavailable(message)
            }
            _ => Self::Internal(message),
        }
    }
}

impl From<rmp_serde::decode::Error> for StoreError {
    fn from(error: rmp_serde::decode::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

impl From<rmp_serde::encode::Error> for StoreError {
    fn from(error: rmp_serde::encode::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
