//! Makes the roll-ups that are due, and discards those of erased traces.

use std::time::Duration;

use futures_util::future::try_join_all;
use spanledger_model::{Project, Timestamp};

use super::Bucket;
use super::periods::{IS_ROLLED, Period, Width, WriteCounts};
use super::rollup::Rollup;
use crate::area::read_project;
use crate::columns::Columns;
use crate::sql::Sql;
use crate::{Measures, Result, Share, TimeRange};

/// A smaller project, or a quieter minute, is as quick to read without roll-ups.
const MIN_WRITES: u64 = 1000;
const WRITES_PER_BATCH: u64 = 200_000;
/// A day is made of its hours' roll-ups, and takes about this many times less work for each write than they did.
const DAY_DISCOUNT: u64 = 10;
const PERIODS_PER_BATCH: usize = 200;
/// A period waits this long after a write, and longer for each of its rows, so that a steady trickle of late spans cannot
/// keep the engine rolling up.
const QUIET: Duration = Duration::from_secs(5);
const QUIET_FOR_EACH_ROW: Duration = Duration::from_micros(100);
/// The last minutes of an hour are still rolled up for this long after it.
const MINUTES_ARE_ROLLED_FOR: Duration = Duration::from_mins(5);

impl Measures {
    /// Rolls up a batch each of minutes, hours and days. False when none waits. `share` is what this server
    /// settles.
    pub async fn roll_up_some_periods(&self, share: Share) -> Result<bool> {
        let is_due = is_due(Timestamp::now());
        let latest = Sql::new(
            "SELECT period_minutes, toString(project) FROM periods
             WHERE project IN (SELECT project FROM periods WHERE period_minutes = 1440 AND",
        )
        .append(share.condition())
        .then(format!(
            "GROUP BY project HAVING sum(writes) >= {MIN_WRITES}) GROUP BY project, period_minutes, start"
        ))
        .append(is_due.clone())
        .then("ORDER BY period_minutes, start DESC LIMIT 1 BY period_minutes");
        let mut has_rolled = false;
        for (minutes, project) in self.database.fetch_all::<(u16, String)>(latest).await? {
            let (width, project) = (Width::from(minutes), read_project(&project)?);
            let periods = self.next_batch(&project, width, is_due.clone()).await?;
            self.roll_up(&project, width, &periods).await?;
            has_rolled |= !periods.is_empty();
        }
        Ok(has_rolled)
    }

    /// The latest periods that are due, in order.
    async fn next_batch(&self, project: &Project, width: Width, is_due: Sql) -> Result<Vec<Period>> {
        let due = Period::select(project, Sql::new(width.condition())).append(is_due);
        let mut due: Vec<Period> = {
            // No write may be under way that has been counted already.
            let _paused = self.settling.write().await;
            self.database.fetch_all(due.then("ORDER BY start DESC LIMIT ?").bind(PERIODS_PER_BATCH)).await?
        };
        if let Some(starts) = starts_of(&due).filter(|_| width == Width::Day) {
            // A day is made of the roll-ups of its hours.
            let mut unrolled = self.periods(project, starts).await?;
            unrolled.retain(|period| period.width == Width::Hour && !period.is_rolled);
            due.retain(|day| !unrolled.iter().any(|hour| day.starts().overlaps(hour.starts())));
        }
        let (mut periods, mut writes) = (Vec::new(), 0);
        for period in due {
            if writes >= WRITES_PER_BATCH {
                break;
            }
            writes += period.all_writes / if width == Width::Day { DAY_DISCOUNT } else { 1 };
            periods.push(period);
        }
        periods.reverse();
        Ok(periods)
    }

    async fn roll_up(&self, project: &Project, width: Width, periods: &[Period]) -> Result<()> {
        let Some(starts) = starts_of(periods) else { return Ok(()) };
        let mut hours = Vec::new();
        if width == Width::Day {
            hours = self.periods(project, starts).await?;
            hours.retain(|period| period.width == Width::Hour);
        }
        for rollup in Rollup::ALL {
            self.database.execute_without_timeout(rollup.insert(project, width, periods, &hours)).await?;
        }
        let rolled = Columns::new(periods)
            .text("project", |_| project.as_str())
            .number("period_minutes", |_| width as u16)
            .number("start", |period| period.start)
            .number("rolled_version", |period| period.version());
        self.database.insert("periods", &rolled.finish()?).await?;

        // An erasure may have discarded these periods meanwhile, and missed the rows that were on their way.
        let current = self.periods(project, starts).await?;
        let mut outdated: Vec<i64> = periods.iter().map(|period| period.version()).collect();
        outdated.retain(|version| !current.iter().any(|now| now.width == width && now.version() == *version));
        if outdated.is_empty() {
            return Ok(());
        }
        let rows = Sql::new(format!("project = ? AND {} AND version IN ?", width.condition()));
        self.delete_rollups(rows.bind(project).bind_all(outdated)).await
    }

    /// Call it once the rows that started in these ranges are deleted. Their periods are then rolled up again.
    pub(crate) async fn discard_rollups(&self, project: &Project, ranges: &[TimeRange]) -> Result<()> {
        let Some(all) = ranges.iter().copied().reduce(TimeRange::union) else { return Ok(()) };
        let (mut counts, mut hours, mut days) = (WriteCounts::default(), Vec::new(), Vec::new());
        for period in self.periods(project, all).await?.into_iter().filter(|period| period.width < Width::Day)
        {
            let start = Timestamp(period.start);
            let hour = Period { width: Width::Hour, start: Bucket::Hour.start_of(start).0, ..period };
            if ranges.iter().any(|range| range.overlaps(hour.starts())) {
                counts.add(project, start);
                hours.push(hour.start);
                days.push(Bucket::Day.start_of(start));
            }
        }
        let counts = counts.finish()?;
        self.count_writes(&counts).await?;
        let (is_day, hour) = (Width::Day.condition(), Bucket::Hour.sql());
        let rows = Sql::new(format!("project = ? AND if({is_day}, start IN ?, {hour} IN ?)"));
        self.delete_rollups(rows.bind(project).bind_all(days).bind_all(hours)).await?;
        // Again, in case one of them was rolled up just before its rows went.
        self.count_writes(&counts).await
    }

    async fn delete_rollups(&self, rows: Sql) -> Result<()> {
        let deletions =
            Rollup::ALL.map(|rollup| self.database.delete_in_background(rollup.table(), rows.clone()));
        try_join_all(deletions).await.map(drop)
    }
}

/// `HAVING …`: the period has ended, has been quiet, and has no roll-up that holds.
fn is_due(now: Timestamp) -> Sql {
    Sql::new(format!(
        "HAVING NOT ({IS_ROLLED}) AND start + toInt64(period_minutes) * 60000000000 <= ?
         AND max(written_at) + intDiv(toInt64(sum(writes)) * {}, if(period_minutes = 1440, {DAY_DISCOUNT}, 1)) < ?
         AND (period_minutes > 1 OR start >= ? AND sum(writes) >= {MIN_WRITES})",
        QUIET_FOR_EACH_ROW.as_nanos()
    ))
    .bind(now)
    .bind(now - QUIET)
    .bind(Bucket::Hour.start_of(now - MINUTES_ARE_ROLLED_FOR))
}

fn starts_of(periods: &[Period]) -> Option<TimeRange> {
    periods.iter().map(|period| period.starts()).reduce(TimeRange::union)
}
