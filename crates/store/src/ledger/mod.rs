//! The four ledger tables: reading them by trace or session, and what settling needs of them.

mod attempts;
mod neighbours;
pub(crate) mod read;
mod rows;
mod write;

pub(crate) use neighbours::DuplicateKeys;
pub use neighbours::{Neighbours, SessionTrace};
pub use read::{Ledgers, Prompts};
pub use write::{Settlement, Settling, StoredRows};
