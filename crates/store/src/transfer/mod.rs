//! Data on its way out, and back in: exports, backups and restores. All of it streams.

mod backup;
mod export;

pub use export::{ExportTable, TableFormat};
