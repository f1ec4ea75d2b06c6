use spanledger_store::StoreError;

pub type Result<T, E = EvalError> = std::result::Result<T, E>;

/// But for `Store`, the message is for the user, and names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Query(#[from] spanledger_query::QueryError),
    /// A model endpoint or a webhook failed.
    #[error("{0}")]
    Upstream(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Returns [`EvalError::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::EvalError::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;

const MAX_NAME_LENGTH: usize = 200;

/// Names of rules, datasets, alerts and scores stand in URLs and filters.
pub fn is_name(name: &str) -> bool {
    let is_printable = !name.contains(char::is_control) && name.trim() == name;
    is_printable && !matches!(name, "" | "." | "..") && name.chars().count() <= MAX_NAME_LENGTH
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    require!(
        is_name(name),
        "The name of {what} needs 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end. It cannot be just one or two dots."
    );
    Ok(())
}

impl From<spanledger_cpu::TaskFailed> for EvalError {
    fn from(error: spanledger_cpu::TaskFailed) -> Self {
        Self::Store(error.into())
    }
}
