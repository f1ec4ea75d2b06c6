//! When a project's telemetry begins and ends.

use spanledger_model::{Project, Timestamp};

use super::Bucket;
use crate::sql::Sql;
use crate::{Measures, Result, TimeRange};

impl Measures {
    /// From the start of the project's first call or trace to that of its last. `None` for an empty project.
    pub async fn activity(&self, project: &Project) -> Result<Option<TimeRange>> {
        match &self.kept {
            Some(kept) => kept.activity.get_or_read(project, self.read_activity(project)).await,
            None => self.read_activity(project).await,
        }
    }

    async fn read_activity(&self, project: &Project) -> Result<Option<TimeRange>> {
        // Every part in a range is opened, so the first and the last hour with writes are tried first.
        let hours =
            Sql::new("SELECT arrayJoin([min(start), max(start)]) FROM periods WHERE project = ? AND period_minutes = 60").bind(project);
        let hours: Vec<i64> = self.database.fetch_all(hours).await?;
        let hours = TimeRange::around(hours.into_iter().map(Timestamp)).unwrap_or(TimeRange::ALL);
        let early = TimeRange { last: Bucket::Hour.end_of(hours.first), ..TimeRange::ALL };
        let late = TimeRange { first: hours.last, ..TimeRange::ALL };
        let mut starts = self.outer_starts(project, early, late).await?;
        if starts.iter().all(|(is_first, _)| *is_first) || starts.iter().all(|(is_first, _)| !is_first) {
            starts = self.outer_starts(project, TimeRange::ALL, TimeRange::ALL).await?;
        }
        Ok(TimeRange::around(starts.into_iter().map(|(_, start)| Timestamp(start))))
    }

    /// The start of the first trace in `early`, marked true, and those of the last call and event in `late`.
    async fn outer_starts(
        &self,
        project: &Project,
        early: TimeRange,
        late: TimeRange,
    ) -> Result<Vec<(bool, i64)>> {
        // Without FINAL, each end is one step down the index. A row that has moved can only widen the answer.
        let ends = [("traces", true), ("calls", false), ("events", false)].map(|(table, is_first)| {
            let (starts, order) = if is_first { (early, "ASC") } else { (late, "DESC") };
            Sql::new(format!("(SELECT {is_first}, start FROM {table} WHERE"))
                .append(starts.of_project(project))
                .then(format!("ORDER BY project {order}, start {order} LIMIT 1)"))
        });
        self.database.fetch_all(Sql::join(ends, "UNION ALL")).await
    }
}
