use spanledger_cpu::TaskFailed;
use spanledger_store::{FailureCause, StoreError};

pub type Result<T, E = SettleError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum SettleError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the ledger failed: {0}")]
    Panic(#[from] TaskFailed),
    #[error("{0}")]
    TooLarge(String),
}

impl SettleError {
    pub(crate) fn is_lease_lost(&self) -> bool {
        matches!(self, Self::Store(StoreError::LeaseLost))
    }

    pub(crate) fn cause(&self) -> FailureCause {
        match self {
            Self::Store(StoreError::Corrupt(_)) => FailureCause::Unreadable,
            Self::Store(StoreError::OutOfMemory(_)) | Self::TooLarge(_) => FailureCause::TooLarge,
            Self::Store(_) => FailureCause::Database,
            Self::Panic(_) => FailureCause::Panic,
        }
    }
}
