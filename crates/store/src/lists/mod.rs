//! Lists of sessions, traces and spans, and what helps to narrow them.
//!
//! A page is found in two steps: its keys from thin columns, and then the details of those rows alone.

mod excerpts;
mod jump;
mod overview;
mod paging;
mod ranking;
mod sessions;
mod spans;
mod suggestions;
mod summaries;

pub use jump::Destination;
pub use overview::{Bar, Facet, FacetValue};
pub use paging::{Cursor, ListPage, PageRequest, Sort};
pub use spans::ListedSpan;
pub use suggestions::ValueSource;
pub use summaries::Summary;

use crate::connection::Database;
use crate::{Bounds, Contents, Ledgers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Sessions,
    Traces,
    Spans,
}

/// Lists of sessions, traces, spans and projects.
#[derive(Clone)]
pub struct Lists {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) contents: Contents,
    pub(crate) ledgers: Ledgers,
}
