//! Sessions have no table: they are traces grouped by `session_key`.
//!
//! A session is selected when one of its traces starts in the selected time, and is then filtered, ranked and added up
//! whole. Its time is the start of its last trace within the selected time.

use spanledger_model::{Project, Timestamp};

use super::paging::Ranked;
use super::{PageRequest, Sort};
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Result, Selection, Store, TimeRange, bounds};

/// With more sessions in a window, reading all of the project's time is quicker than looking up their bounds.
const MOST_BOUNDED_SESSIONS: usize = 3000;

impl Store {
    pub(super) async fn rank_sessions(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: TimeRange,
        as_of: Timestamp,
    ) -> Result<Vec<Ranked>> {
        let Some(sessions) = self.sessions_last_active_in(selection, window, as_of).await? else {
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
            .append(request.next_rows(&["session_key"]));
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
        let active =
            Sql::new("SELECT DISTINCT session_key FROM traces WHERE").append(window.of_project(project));
        let some_active = active.clone().then(format!("LIMIT {}", MOST_BOUNDED_SESSIONS + 1));
        let keys: Vec<String> = self.database.fetch_all(some_active).await?;
        let (starts, among) = if keys.len() <= MOST_BOUNDED_SESSIONS {
            let Some(starts) = self.session_bounds(project, &keys).await? else { return Ok(None) };
            (starts, Sql::new("AND session_key IN ?").bind_all(keys))
        } else if window.first == Timestamp::MIN {
            (TimeRange::ALL, Sql::default())
        } else {
            (TimeRange::ALL, Sql::new("AND session_key IN (").append(active).then(")"))
        };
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
