//! Data on its way out, and back in: exports, backups and restores. All of it streams.

mod backup;
mod export;

pub use export::{ExportTable, TableFormat};

use crate::connection::Database;
use crate::{ChangeQueue, Spans};

/// Exports, backups and restores.
#[derive(Clone)]
pub struct Transfer {
    pub(crate) database: Database,
    pub(crate) spans: Spans,
    pub(crate) changes: ChangeQueue,
}
