//! Which hours have a roll-up that holds.
//!
//! Settling counts its writes to an hour before it makes them, and a roll-up records the count that it saw. A query
//! takes an hour from the roll-ups only while the two are equal, and from the calls otherwise. So a roll-up is never
//! stale, and rolling up can wait, fail or be repeated at any point.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{Project, Timestamp};

use super::{Bucket, rollup};
use crate::Share;
use crate::columns::Columns;
use crate::sql::Sql;
use crate::{Measures, Result, Selection, StoreError, TimeRange};

/// A smaller project is as quick to read without roll-ups.
const MIN_WRITES: u64 = 1000;
const WRITES_PER_BATCH: u64 = 100_000;
const HOURS_PER_BATCH: usize = 200;
/// An hour waits this long after a write, and a second more for each thousand rows, so that a steady trickle of late
/// spans cannot keep the engine rolling up.
const QUIET: Duration = Duration::from_secs(5);
/// A call costs several times more to add to the roll-ups than to read by itself.
const ROLLED_FOR_EACH_UNROLLED: u64 = 5;

#[derive(Clone, Copy, clickhouse::Row, Deserialize)]
pub(super) struct Hour {
    pub start: i64,
    pub all_writes: u64,
    is_rolled: bool,
}

impl Hour {
    fn starts(self) -> TimeRange {
        TimeRange {
            first: Timestamp(self.start),
            last: Timestamp(self.start + Bucket::Hour.length().as_nanos() as i64 - 1),
        }
    }
}

/// How the time of a selection is read.
pub(super) struct Coverage {
    pub rolled: Vec<Hour>,
    pub unrolled: Vec<TimeRange>,
}

const SELECT_HOURS: &str = "SELECT start, toUInt64(sum(writes)) AS all_writes, toBool(max(rolled_writes) = all_writes) AS is_rolled FROM hours WHERE";

impl Measures {
    /// `writes` counts, by project and hour, the rows of `calls` that are about to be written.
    pub(crate) async fn count_writes(&self, writes: &BTreeMap<(Project, Timestamp), u64>) -> Result<()> {
        let (writes, now) = (Vec::from_iter(writes), Timestamp::now());
        let columns = Columns::new(&writes)
            .text("project", |((project, _), _)| project.as_str())
            .number("start", |((_, hour), _)| hour.0)
            .number("writes", |(_, count)| **count)
            .number("written_at", |_| now.0);
        self.database.insert("hours", &columns.finish()?).await
    }

    /// The hours of these rows of `calls`, each as one write. Counting them makes their roll-ups stale.
    pub(crate) async fn hours_of_calls(
        &self,
        project: &Project,
        rows: Sql,
    ) -> Result<BTreeMap<(Project, Timestamp), u64>> {
        let sql = Sql::new("SELECT DISTINCT toInt64(start - start % ?) FROM calls WHERE")
            .bind(Bucket::Hour.length().as_nanos() as i64);
        let hours: Vec<i64> = self.database.fetch_all(sql.append(rows)).await?;
        Ok(hours.into_iter().map(|hour| ((project.clone(), Timestamp(hour)), 1)).collect())
    }

    /// Rolls up one batch of hours that have ended, the latest first. False when none waits. `share` is what this
    /// server settles.
    pub async fn roll_up_some_hours(&self, share: Share) -> Result<bool> {
        let now = Timestamp::now();
        let waiting = Sql::new(
            "HAVING max(rolled_writes) != sum(writes) AND start < ? AND max(written_at) + toInt64(sum(writes)) * 1000000 < ?",
        )
        .bind(Bucket::Hour.start_of(now))
        .bind(now - QUIET);
        let of_any_project =
            Sql::new("SELECT toString(project) FROM hours WHERE project IN (SELECT project FROM hours WHERE")
                .append(share.condition())
                .then("GROUP BY project HAVING sum(writes) >= ?) GROUP BY project, start")
                .bind(MIN_WRITES)
                .append(waiting.clone())
                .then("ORDER BY start DESC LIMIT 1");
        let Some(project) = self.database.fetch_all::<String>(of_any_project).await?.pop() else {
            return Ok(false);
        };
        let project: Project =
            project.parse().map_err(|_| StoreError::Corrupt("an hour names no project".into()))?;

        let of_project =
            Sql::new(SELECT_HOURS).then("project = ? GROUP BY start").bind(&project).append(waiting);
        let waiting_hours: Vec<Hour> = {
            // No write may be under way that has been counted already.
            let _paused = self.settling.write().await;
            self.database
                .fetch_all(of_project.then("ORDER BY start DESC LIMIT ?").bind(HOURS_PER_BATCH))
                .await?
        };
        let (mut hours, mut writes) = (Vec::new(), 0);
        for hour in waiting_hours {
            if writes >= WRITES_PER_BATCH {
                break;
            }
            writes += hour.all_writes;
            hours.push(hour);
        }
        hours.reverse();
        let ranges = joined(hours.iter().map(|hour| hour.starts()));
        self.database.execute_without_timeout(rollup::insert(&project, &hours, &ranges)).await?;
        let rolled = Columns::new(&hours)
            .text("project", |_| project.as_str())
            .number("start", |hour| hour.start)
            .number("rolled_writes", |hour| hour.all_writes);
        self.database.insert("hours", &rolled.finish()?).await.map(|()| true)
    }

    /// `None` where too little is rolled up to be of use.
    pub(super) async fn coverage(&self, selection: &Selection) -> Result<Option<Coverage>> {
        let asked = selection.starts();
        let touched = TimeRange { first: Bucket::Hour.start_of(asked.first), ..asked };
        let sql = Sql::new(SELECT_HOURS)
            .append(touched.of_project(&selection.project))
            .then("GROUP BY start ORDER BY start");
        let hours: Vec<Hour> = self.database.fetch_all(sql).await?;
        let (rolled, unrolled): (Vec<Hour>, Vec<Hour>) =
            hours.iter().partition(|hour| hour.is_rolled && asked.union(hour.starts()) == asked);
        let writes = |hours: &[Hour]| hours.iter().map(|hour| hour.all_writes).sum::<u64>();
        let is_of_use = writes(&rolled) > writes(&unrolled) * ROLLED_FOR_EACH_UNROLLED;
        Ok(is_of_use
            .then(|| Coverage { rolled, unrolled: joined(unrolled.iter().map(|hour| hour.starts())) }))
    }
}

/// Makes one range of those that follow each other. They come in order.
fn joined(ranges: impl Iterator<Item = TimeRange>) -> Vec<TimeRange> {
    let mut joined: Vec<TimeRange> = Vec::new();
    for range in ranges {
        match joined.last_mut().filter(|earlier| earlier.last.0 + 1 == range.first.0) {
            Some(earlier) => earlier.last = range.last,
            None => joined.push(range),
        }
    }
    joined
}
