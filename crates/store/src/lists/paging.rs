//! Keyset paging. A list in order of time is read in windows that widen until the page is full, because
//! `FINAL … LIMIT` reads all of its range.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};

use super::List;
use super::sessions::MAX_BOUNDED_SESSIONS;
use crate::filter::{FilterScope, Table};
use crate::sql::Sql;
use crate::{Lists, Result, Selection, TimeRange};

const FIRST_WINDOW_TRACES_PER_ROW: usize = 6;
const DAY: Duration = Duration::from_secs(86_400);
const WIDENING: usize = 16;
/// Beyond this, finding the edge of a window costs as much as reading on to the end.
const WIDEST_WINDOW_TRACES: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    #[default]
    Time,
    Cost,
    Tokens,
    Duration,
}

/// The last row of the page before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    sort: Sort,
    ascending: bool,
    value: i64,
    id: String,
    /// The newest trace when the first page was read. Later ones do not move a session between pages.
    as_of: i64,
}

impl Cursor {
    pub fn is_for(&self, sort: Sort, ascending: bool) -> bool {
        (self.sort, self.ascending) == (sort, ascending)
    }
}

#[derive(Clone, Debug)]
pub struct PageRequest {
    pub sort: Sort,
    pub ascending: bool,
    pub limit: usize,
    pub after: Option<Cursor>,
}

#[derive(Debug)]
pub struct ListPage<Row> {
    pub rows: Vec<Row>,
    pub next: Option<Cursor>,
}

/// The starts that one query reads.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub starts: TimeRange,
    /// No trace started later when the first page was read.
    pub as_of: Timestamp,
}

impl Window {
    pub fn scope(self, selection: &Selection, table: Table) -> FilterScope<'_> {
        FilterScope { newest: self.as_of, ..selection.scope(table, self.starts) }
    }
}

/// A row's place in a list.
#[derive(Debug, clickhouse::Row, Deserialize)]
pub(super) struct Ranked {
    pub rank: i64,
    pub id: String,
    pub began: i64,
    /// Of a session: holds the starts of all its traces, where ranking has looked that up.
    #[serde(skip)]
    pub within: Option<TimeRange>,
}

impl PageRequest {
    fn direction(&self) -> &'static str {
        if self.ascending { "ASC" } else { "DESC" }
    }

    /// Ends a condition in a query that selects a [`Ranked`]. `ties` are columns that sort as its `id` does.
    pub(super) fn next_rows(&self, ties: &[&str], rows: usize) -> Sql {
        let beyond = if self.ascending { ">" } else { "<" };
        let after = self.after.as_ref().map(|cursor| {
            Sql::new(format!("AND (rank {beyond} ? OR (rank = ? AND id {beyond} ?))"))
                .bind(cursor.value)
                .bind(cursor.value)
                .bind(&cursor.id)
        });
        let order: Vec<String> =
            ["rank"].iter().chain(ties).map(|key| format!("{key} {}", self.direction())).collect();
        after.unwrap_or_default().then(format!("ORDER BY {} LIMIT {rows}", order.join(", ")))
    }

    /// The part of `starts` that the cursor has not passed.
    fn remaining(&self, starts: TimeRange) -> TimeRange {
        match self.after.as_ref().filter(|_| self.sort == Sort::Time).map(|cursor| Timestamp(cursor.value)) {
            None => starts,
            Some(time) if self.ascending => TimeRange { first: starts.first.max(time), ..starts },
            Some(time) => TimeRange { last: starts.last.min(time), ..starts },
        }
    }

    /// The window up to `edge`, and what lies beyond it.
    fn split(&self, starts: TimeRange, edge: Timestamp) -> (TimeRange, TimeRange) {
        if self.ascending {
            return (
                TimeRange { last: edge, ..starts },
                TimeRange { first: Timestamp(edge.0 + 1), ..starts },
            );
        }
        (TimeRange { first: edge, ..starts }, TimeRange { last: Timestamp(edge.0 - 1), ..starts })
    }
}

impl Lists {
    pub(super) async fn ranked_page(
        &self,
        list: List,
        selection: &Selection,
        request: &PageRequest,
    ) -> Result<ListPage<Ranked>> {
        let project = &selection.project;
        let as_of = match &request.after {
            Some(cursor) => Timestamp(cursor.as_of),
            None if list == List::Sessions || !selection.filter.searches().is_empty() => {
                self.nth_trace_start(project, TimeRange::ALL, "DESC", 0).await?.unwrap_or(Timestamp::MIN)
            }
            None => Timestamp::MAX,
        };
        // A window with more sessions than can be looked up costs as much as all the rest.
        let widest = if list == List::Sessions { MAX_BOUNDED_SESSIONS * 2 } else { WIDEST_WINDOW_TRACES };
        let mut starts = selection.starts();
        if list == List::Sessions {
            starts.last = starts.last.min(as_of);
        }
        let mut remaining = Some(request.remaining(starts));
        let (mut rows, mut traces) = (Vec::new(), FIRST_WINDOW_TRACES_PER_ROW * request.limit.max(50));
        while let Some(starts) =
            remaining.filter(|starts| starts.first <= starts.last && rows.len() <= request.limit)
        {
            let edge = match request.sort == Sort::Time && traces <= widest {
                true => self.nth_trace_start(project, starts, request.direction(), traces).await?,
                false => None,
            };
            let split = edge.map(|edge| request.split(starts, edge));
            let window = Window { starts: split.map_or(starts, |(window, _)| window), as_of };
            rows.extend(match list {
                List::Sessions => self.rank_sessions(selection, request, window).await?,
                List::Traces => self.rank_traces(selection, request, window).await?,
                List::Spans => self.rank_spans(selection, request, window).await?,
            });
            // A word that the first window lacks is rare, and the index finds it as quickly in all the rest.
            let is_rare_word = rows.is_empty() && !selection.filter.searches().is_empty();
            traces = if is_rare_word { widest + 1 } else { traces * WIDENING };
            remaining = split.map(|(_, beyond)| beyond);
        }
        let has_more = rows.len() > request.limit;
        rows.truncate(request.limit);
        let next = rows.last().filter(|_| has_more).map(|last: &Ranked| Cursor {
            sort: request.sort,
            ascending: request.ascending,
            value: last.rank,
            id: last.id.clone(),
            as_of: as_of.0,
        });
        Ok(ListPage { rows, next })
    }

    /// Replaced rows count too, so it is about the nth.
    pub(super) async fn nth_trace_start(
        &self,
        project: &Project,
        starts: TimeRange,
        direction: &str,
        nth: usize,
    ) -> Result<Option<Timestamp>> {
        let among = async |starts: TimeRange| {
            let sql = Sql::new("SELECT start FROM traces WHERE")
                .append(starts.of_project(project))
                .then(format!("ORDER BY start {direction} LIMIT 1 OFFSET {nth}"));
            Ok(self.database.fetch_all::<i64>(sql).await?.pop().map(Timestamp))
        };
        // Every part in the range is opened, and in a busy store the answer lies in its last day.
        let last_day = TimeRange { first: starts.last.min(Timestamp::now()) - DAY, ..starts };
        if direction == "DESC"
            && last_day.first > starts.first
            && let Some(start) = among(last_day).await?
        {
            return Ok(Some(start));
        }
        among(starts).await
    }

    /// From the start of a project's first trace to the start of its last. `None` when it has none.
    pub async fn extent(&self, project: &Project) -> Result<Option<TimeRange>> {
        let end = |direction| self.nth_trace_start(project, TimeRange::ALL, direction, 0);
        let (first, last) = tokio::try_join!(end("ASC"), end("DESC"))?;
        Ok(first.zip(last).map(|(first, last)| TimeRange { first, last }))
    }
}
