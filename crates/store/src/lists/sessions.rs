//! Sessions have no table: they are traces grouped by `session_key`.
//!
//! A session is selected when one of its traces starts in the selected time, and is then filtered, ranked and added up
//! whole. Its time is the start of its last trace within the selected time.

use spanledger_model::{Project, Timestamp};

use super::paging::{Ranked, Window};
use super::{PageRequest, Sort};
use crate::area::Area;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Lists, Result, Selection, TimeRange, bounds};

/// With more sessions in a window, reading all of the project's time is quicker than looking up their bounds.
pub(super) const MAX_BOUNDED_SESSIONS: usize = 3000;

/// Takes in every trace of every session that may be wanted.
struct Candidates {
    /// `None` when they are too many to look up.
    starts: Option<TimeRange>,
    among: Sql,
}

impl Candidates {
    /// `… AS began FROM … GROUP BY session_key HAVING …`, the end of a select list and what follows it.
    fn last_active_in(self, selection: &Selection, window: Window) -> Sql {
        let starts = self.starts.unwrap_or(TimeRange::ALL);
        let starts = TimeRange { last: starts.last.min(window.as_of), ..starts };
        Sql::new("max(if(start <= ?, start, -1)) AS began FROM traces FINAL WHERE")
            .bind(selection.starts().last)
            .append(starts.of_project(&selection.project))
            .append(self.among)
            .append(
                Sql::new("GROUP BY session_key HAVING began BETWEEN ? AND ? AND")
                    .bind(window.starts.first)
                    .bind(window.starts.last),
            )
            .append(selection.scope(Table::Traces, starts).session_condition(&selection.filter))
    }
}

impl Lists {
    pub(super) async fn rank_sessions(
        &self,
        selection: &Selection,
        request: &PageRequest,
        window: Window,
    ) -> Result<Vec<Ranked>> {
        let Some(candidates) = self.candidates(selection, window.starts).await? else {
            return Ok(Vec::new());
        };
        let within = candidates.starts;
        let rank = match request.sort {
            Sort::Time => "began",
            Sort::Cost => "sum(cost)",
            Sort::Tokens => "toInt64(sum(input_tokens + output_tokens))",
            Sort::Duration => "max(end) - min(start)",
        };
        let sql = Sql::new(format!("SELECT {rank} AS rank, session_key AS id,"))
            .append(candidates.last_active_in(selection, window))
            .append(request.next_rows(&["session_key"], request.limit + 1));
        let rows: Vec<Ranked> = self.database.fetch_all(sql).await?;
        Ok(rows.into_iter().map(|row| Ranked { within, ..row }).collect())
    }

    /// `… AS began FROM …` of all the selected sessions. `None` when there is surely none.
    pub(super) async fn selected_sessions(&self, selection: &Selection) -> Result<Option<Sql>> {
        let window = Window { starts: selection.starts(), as_of: Timestamp::MAX };
        let candidates = self.candidates(selection, window.starts).await?;
        Ok(candidates.map(|candidates| candidates.last_active_in(selection, window)))
    }

    async fn candidates(&self, selection: &Selection, window: TimeRange) -> Result<Option<Candidates>> {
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
        let Some(keys) = keys else {
            let among = match window.first {
                Timestamp::MIN => Sql::default(),
                _ => Sql::new("AND session_key IN (").append(active).then(")"),
            };
            return Ok(Some(Candidates { starts: None, among }));
        };
        let starts = self.session_bounds(project, &keys).await?;
        let among = Sql::new("AND session_key IN ?").bind_all(keys);
        Ok(starts.is_some().then_some(Candidates { starts, among }))
    }

    /// `None` when the query gives too many.
    async fn few_sessions(&self, query: Sql) -> Result<Option<Vec<String>>> {
        let keys: Vec<String> =
            self.database.fetch_all(query.then(format!("LIMIT {}", MAX_BOUNDED_SESSIONS + 1))).await?;
        Ok(Some(keys).filter(|keys| keys.len() <= MAX_BOUNDED_SESSIONS))
    }

    /// Holds the starts of all the traces of these sessions.
    pub(super) async fn session_bounds(
        &self,
        project: &Project,
        session_keys: &[String],
    ) -> Result<Option<TimeRange>> {
        self.bounds.of_keys(bound_keys(project, session_keys)).await
    }

    /// Like [`Self::session_bounds`], without the time between sessions that lie far apart.
    pub(super) async fn session_area(
        &self,
        project: &Project,
        session_keys: &[String],
    ) -> Result<Option<Area>> {
        let bounds = self.bounds.by_key(&bound_keys(project, session_keys)).await?;
        Ok(Area::of(bounds.into_values().map(|starts| (project, starts))))
    }
}

/// A trace with no session id is a session under its own id.
fn bound_keys(project: &Project, session_keys: &[String]) -> Vec<u64> {
    let keys = session_keys.iter().flat_map(|session_key| {
        let of_trace = session_key.parse().map(|trace_id| bounds::trace_key(project, trace_id));
        of_trace.into_iter().chain([bounds::session_key(project, session_key)])
    });
    keys.collect()
}
