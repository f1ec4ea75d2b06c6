pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The number of a ClickHouse exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ErrorCode(u16);

impl ErrorCode {
    pub const UNKNOWN_TABLE: Self = Self(60);
    const CANNOT_WRITE_TO_FILE_DESCRIPTOR: Self = Self(75);
    const CANNOT_OPEN_FILE: Self = Self(76);
    const CANNOT_FSYNC: Self = Self(94);
    pub const TIMEOUT_EXCEEDED: Self = Self(159);
    pub const TOO_SLOW: Self = Self(160);
    pub const READONLY: Self = Self(164);
    const TOO_MANY_SIMULTANEOUS_QUERIES: Self = Self(202);
    pub const NETWORK_ERROR: Self = Self(210);
    pub const MEMORY_LIMIT_EXCEEDED: Self = Self(241);
    const TABLE_IS_READ_ONLY: Self = Self(242);
    const NOT_ENOUGH_SPACE: Self = Self(243);
    const TOO_MANY_PARTS: Self = Self(252);
    const ALL_CONNECTION_TRIES_FAILED: Self = Self(279);
    const QUERY_WAS_CANCELLED: Self = Self(394);
    const FUNCTION_THROW_IF_VALUE_IS_NON_ZERO: Self = Self(395);
    pub const TOO_MANY_ROWS_OR_BYTES: Self = Self(396);
    pub const ACCESS_DENIED: Self = Self(497);
    /// How the file system's errors are reported, such as a full disk when a folder cannot be made.
    pub const STD_EXCEPTION: Self = Self(1001);

    /// An exception begins `Code: 241.` The rest can quote users' text, so it decides nothing.
    pub fn of(exception: &str) -> Option<Self> {
        let (_, rest) = exception.split_once("Code: ")?;
        rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok().map(Self)
    }

    fn is_transient(self) -> bool {
        matches!(
            self,
            Self::CANNOT_WRITE_TO_FILE_DESCRIPTOR
                | Self::CANNOT_OPEN_FILE
                | Self::CANNOT_FSYNC
                | Self::TIMEOUT_EXCEEDED
                | Self::TOO_MANY_SIMULTANEOUS_QUERIES
                | Self::NETWORK_ERROR
                | Self::TABLE_IS_READ_ONLY
                | Self::NOT_ENOUGH_SPACE
                | Self::TOO_MANY_PARTS
                | Self::ALL_CONNECTION_TRIES_FAILED
                | Self::QUERY_WAS_CANCELLED
                | Self::STD_EXCEPTION
        )
    }
}

/// The messages are for the log: they may quote SQL.
#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StoreError {
    /// Worth trying again.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// It may pass when less else is running.
    #[error("the database ran out of memory: {0}")]
    OutOfMemory(String),
    #[error("another server has taken over this work")]
    LeaseLost,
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
            BadResponse(exception) => match ErrorCode::of(&exception) {
                Some(ErrorCode::MEMORY_LIMIT_EXCEEDED) => Self::OutOfMemory(message),
                // Only a fenced insert throws.
                Some(ErrorCode::FUNCTION_THROW_IF_VALUE_IS_NON_ZERO) => Self::LeaseLost,
                Some(code) if code.is_transient() => Self::Unavailable(message),
                _ => Self::Internal(message),
            },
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

impl From<spanledger_cpu::TaskFailed> for StoreError {
    fn from(error: spanledger_cpu::TaskFailed) -> Self {
        Self::Internal(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_is_judged_by_its_code_and_not_by_the_text_that_it_quotes() {
        let error =
            |exception: &str| StoreError::from(clickhouse::error::Error::BadResponse(exception.into()));
        assert!(matches!(error("Code: 252. DB::Exception: Too many parts"), StoreError::Unavailable(_)));
        let quoting = "Code: 427. DB::Exception: Cannot compile 'Code: 252. (TOO_MANY_PARTS'";
        assert!(matches!(error(quoting), StoreError::Internal(_)));
    }
}
