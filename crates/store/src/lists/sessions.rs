//! Sessions have no table: they are traces grouped by `session_key`.
//!
//! A session is selected when one of its traces starts in the selected time, and is then filtered, ranked and added up
//! whole. Its time is the start of its last trace within the selected time.

use spanledger_model::{Project, Timestamp};

use super::paging::{Ranked, Window};
use super::{PageRequest, Sort};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Selection, Store, TimeRange, bounds};

/// With more sessions in a window, reading all of the project's time is quicker than looking up their bounds.
pub(super) const MOST_BOUNDED_SESSIONS: usize = 3000;

impl Store {
    pub(super) async fn rank_sessions(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: Window,
    ) -> Result<Vec<Ranked>> {
        let Some(sessions) = self.sessions_last_active_in(selection, window.starts, window.as_of).await?
        else {
            return Ok(Vec::new());
        };
        let rank = match request.sort {
            Sort::Time => "began",
            Sort::Cost => "sum(cost)",
            Sort::Tokens => "toInt64(sum(input_tokens + output_tokens))",
            Sort::Duration => "max(end) - min(start)",
        };
        let sql = Sql::new(format!("SELECT {rank} AS rank, session_key AS id,"))
            .append(sessions)
            .append(request.next_rows(&["session_key"], request.limit + 1));
        self.database.fetch_all(sql).await
    }

    /// `… AS began FROM … GROUP BY session_key HAVING …`, the end of a select list and what follows it.
    pub(super) async fn sessions_last_active_in(
        &self,
        selection: &Selection,
        window: TimeRange,
        as_of: Timestamp,
    ) -> Result<Option<Sql>> {
        let project = &selection.project;
        let Some((starts, among)) = self.candidates(selection, window).await? else { return Ok(None) };
        let starts = TimeRange { last: starts.last.min(as_of), ..starts };
        let sql = Sql::new("max(if(start <= ?, start, -1)) AS began FROM traces FINAL WHERE")
            .bind(selection.starts().last)
            .append(starts.of_project(project))
            .append(among)
            .append(
                Sql::new("GROUP BY session_key HAVING began BETWEEN ? AND ? AND")
                    .bind(window.first)
                    .bind(window.last),
            )
            .append(selection.scope(Table::Traces, starts).session_condition(&selection.filter));
        Ok(Some(sql))
    }

    /// A stretch of time and a condition that take in every trace of every session that may be wanted.
    async fn candidates(&self, selection: &Selection, window: TimeRange) -> Result<Option<(TimeRange, Sql)>> {
        let project = &selection.project;
        let active =
            Sql::new("SELECT DISTINCT session_key FROM traces WHERE").append(window.of_project(project));
        let mut keys = self.few_sessions(active.clone()).await?;
        if keys.is_none()
            && let Some(needed) =
                selection.scope(Table::Traces, TimeRange::ALL).needed_by_sessions(&selection.filter)
        {
            keys = self
                .few_sessions(Sql::new("SELECT DISTINCT session_key FROM traces WHERE").append(needed))
                .await?;
        }
        Ok(match keys {
            Some(keys) => (self.session_bounds(project, &keys).await?)
                .map(|starts| (starts, Sql::new("AND session_key IN ?").bind_all(keys))),
            None if window.first == Timestamp::MIN => Some((TimeRange::ALL, Sql::default())),
            None => Some((TimeRange::ALL, Sql::new("AND session_key IN (").append(active).then(")"))),
        })
    }

    /// `None` when the query gives too many.
    async fn few_sessions(&self, query: Sql) -> Result<Option<Vec<String>>> {
        let keys: Vec<String> =
            self.database.fetch_all(query.then(format!("LIMIT {}", MOST_BOUNDED_SESSIONS + 1))).await?;
        Ok(Some(keys).filter(|keys| keys.len() <= MOST_BOUNDED_SESSIONS))
    }

    /// Holds the starts of all the traces of these sessions.
    pub(super) async fn session_bounds(
        &self,
        project: &Project,
        session_keys: &[String],
    ) -> Result<Option<TimeRange>> {
        let keys = session_keys.iter().flat_map(|session_key| {
            let of_trace = session_key.parse().map(|trace_id| bounds::trace_key(project, trace_id));
            of_trace.into_iter().chain([bounds::session_key(project, session_key)])
        });
        self.bounds(keys.collect()).await
    }
}
