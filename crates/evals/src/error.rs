use spanledger_store::StoreError;

pub type Result<T, E = EvalError> = std::result::Result<T, E>;

/// But for `Store`, the message is for the user, and names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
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

const LONGEST_NAME: usize = 200;

/// Names of rules, datasets, alerts and scores stand in URLs and filters.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let is_printable = !name.contains(char::is_control) && name.trim() == name;
    require!(
        is_printable && !matches!(name, "" | "." | "..") && name.chars().count() <= LONGEST_NAME,
        "The name of {what} needs 1 to {LONGEST_NAME} printable characters, with no space at either end."
    );
    Ok(())
}

/// Keeps CPU work off the async threads.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Internal(error.to_string()))?)
}
