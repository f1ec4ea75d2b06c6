//! The four ledger tables: reading them by trace or session, and what settling needs of them.

mod attempts;
mod neighbours;
pub(crate) mod read;
mod rows;
mod write;

pub use neighbours::SessionTrace;
pub(crate) use neighbours::TwinKeys;
pub use read::Prompts;
pub use write::{Settlement, StoredRows};
