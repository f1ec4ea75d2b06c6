//! Finding things: lists of sessions, traces and spans, their histograms and facets, and help with filters.

mod completion;
mod jump;
mod overview;
mod paging;
mod rows;
mod saved;

pub use completion::{Completion, complete};
pub use jump::{Jump, jump};
pub use overview::{Facet, FacetValue, Facets, Histogram, HistogramBar, extent, facets, histogram};
pub use paging::{Listed, Order, PageParams, Sort};
pub use rows::{SessionRow, SpanRow, Summary, TraceRow, sessions, spans, traces};
pub use saved::{SavedFilter, delete_saved_filter, save_filter, saved_filters};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum List {
    #[default]
    Sessions,
    Traces,
    Spans,
}

impl From<List> for spanledger_store::List {
    fn from(list: List) -> Self {
        match list {
            List::Sessions => Self::Sessions,
            List::Traces => Self::Traces,
            List::Spans => Self::Spans,
        }
    }
}
