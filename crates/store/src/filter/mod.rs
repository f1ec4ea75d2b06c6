//! Turns a filter into a SQL condition on any table that names traces.
//!
//! A term about something that the table's row has applies to that row. Any other applies to the row's trace, all of
//! it, even where the trace reaches beyond the selected time. Conditions name columns bare, so a query that uses one
//! must not give an alias the name of a column.

mod columns;
mod patterns;
mod scope;
mod search;

pub(crate) use scope::FilterScope;
use spanledger_model::{Filter, Project, Timestamp};

use crate::TimeRange;
use crate::sql::Sql;

/// The rows of a project that start in a stretch of time and match a filter.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub project: Project,
    /// Included.
    pub from: Option<Timestamp>,
    /// Not included.
    pub to: Option<Timestamp>,
    pub filter: Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Traces,
    Calls,
    Events,
    Findings,
    Spans,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Calls => "calls",
            Self::Events => "events",
            Self::Findings => "findings",
            Self::Spans => "spans",
        }
    }
}

impl Selection {
    /// The starts that it takes in.
    pub fn starts(&self) -> TimeRange {
        let last = self.to.map_or(Timestamp::MAX, |to| Timestamp(to.0 - 1));
        TimeRange { first: self.from.unwrap_or(Timestamp::MIN), last }
    }

    /// What follows `FROM table FINAL WHERE`: the project, the time and the filter.
    pub(crate) fn condition(&self, table: Table) -> Sql {
        self.scope(table, self.starts()).condition(&self.filter)
    }

    pub(crate) fn scope(&self, table: Table, starts: TimeRange) -> FilterScope<'_> {
        FilterScope { project: &self.project, table, starts, newest: Timestamp::now() }
    }
}
