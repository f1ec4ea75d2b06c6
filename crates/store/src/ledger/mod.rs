//! The ledger tables: reading them by trace or session, and what settling needs of them.

mod attempts;
mod duplicates;
mod families;
mod history;
mod lone_tools;
mod messages;
mod neighbours;
mod parts;
pub(crate) mod read;
mod rows;
mod sample;
mod settlement;
mod stored;
mod write;

pub(crate) use duplicates::DuplicateKeys;
pub use history::{History, PriceNames, Resettling, Rework};
pub use neighbours::{Neighbours, RelatedTrace, SessionKey, SessionTrace};
pub use parts::StoredPart;
pub use read::{Ledgers, Prompts};
pub use sample::{CallCount, SampledCall};
pub use settlement::{DividedTrace, Settlement};
pub use stored::{RowsOf, StoredRows};
pub use write::Settling;
