//! The minutes, hours and days that are rolled up, and the counts of writes that say whether a roll-up still holds.
//!
//! Settling counts its writes to a period before it makes them, and a roll-up records the count that it saw. A query
//! takes a period from the roll-ups only while the two agree, and from the ledger otherwise. So a roll-up is never
//! stale, and rolling up can wait, fail or be repeated at any point.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow_array::RecordBatch;
use serde::Deserialize;
use spanledger_model::{Project, Timestamp};

use super::Bucket;
use crate::columns::Columns;
use crate::sql::Sql;
use crate::{Measures, Result, TimeRange};

/// Minutes stand in for an hour that has not ended, or still waits to be rolled up.
const MINUTES_ARE_READ_FOR: Duration = Duration::from_hours(2);
/// Longer, so that no write to a minute that is read goes uncounted on a server whose clock is ahead.
const MINUTES_ARE_COUNTED_FOR: Duration = Duration::from_hours(3);
/// Compares with [`Period::version`].
pub(super) const IS_ROLLED: &str = "max(rolled_version) = start + toInt64(sum(writes))";

/// Its number is its minutes, as in the column `period_minutes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "u16")]
pub(super) enum Width {
    Minute = 1,
    Hour = 60,
    Day = 1440,
}

impl From<u16> for Width {
    fn from(minutes: u16) -> Self {
        Self::ALL.into_iter().find(|width| *width as u16 == minutes).unwrap_or(Self::Minute)
    }
}

impl Width {
    pub const ALL: [Self; 3] = [Self::Minute, Self::Hour, Self::Day];

    /// The widest whose periods no bucket cuts.
    pub fn within(bucket: Option<Bucket>) -> Self {
        let fits = |width: &Self| bucket.is_none_or(|bucket| bucket >= width.bucket());
        Self::ALL.into_iter().rfind(fits).unwrap_or(Self::Minute)
    }

    pub fn bucket(self) -> Bucket {
        match self {
            Self::Minute => Bucket::Minute,
            Self::Hour => Bucket::Hour,
            Self::Day => Bucket::Day,
        }
    }

    /// `period_minutes = …`
    pub fn condition(self) -> String {
        format!("period_minutes = {}", self as u16)
    }
}

#[derive(Clone, Copy, Debug, clickhouse::Row, Deserialize)]
pub(super) struct Period {
    pub width: Width,
    pub start: i64,
    pub all_writes: u64,
    pub is_rolled: bool,
}

impl Period {
    /// Of a project's rows that meet the condition. A `HAVING` may follow.
    pub fn select(project: &Project, condition: Sql) -> Sql {
        Sql::new(format!(
            "SELECT period_minutes AS width, start, toUInt64(sum(writes)) AS all_writes, toBool({IS_ROLLED}) AS is_rolled
             FROM periods WHERE project = ? AND"
        ))
        .bind(project)
        .append(condition)
        .then("GROUP BY period_minutes, start")
    }

    pub fn starts(self) -> TimeRange {
        let length = self.width.bucket().length().as_nanos() as i64;
        TimeRange { first: Timestamp(self.start), last: Timestamp(self.start + length - 1) }
    }

    /// It grows with each write, and no two periods of one width share one.
    pub fn version(self) -> i64 {
        self.start + self.all_writes as i64
    }
}

/// How many rows of `calls` and `events` are about to be written, for each project and minute.
#[derive(Default)]
pub(crate) struct WriteCounts<'a>(BTreeMap<(&'a Project, Timestamp), u64>);

impl<'a> WriteCounts<'a> {
    pub fn add(&mut self, project: &'a Project, start: Timestamp) {
        *self.0.entry((project, Bucket::Minute.start_of(start))).or_default() += 1;
    }

    /// The rows to add to `periods`.
    pub fn finish(self) -> Result<RecordBatch> {
        let (now, mut counts) = (Timestamp::now(), BTreeMap::<_, u64>::new());
        for ((project, minute), count) in self.0 {
            for width in Width::ALL {
                if width > Width::Minute || minute >= now - MINUTES_ARE_COUNTED_FOR {
                    *counts.entry((project, width, width.bucket().start_of(minute))).or_default() += count;
                }
            }
        }
        Columns::new(&Vec::from_iter(counts))
            .text("project", |((project, ..), _)| project.as_str())
            .number("period_minutes", |((_, width, _), _)| *width as u16)
            .number("start", |((.., start), _)| start.0)
            .number("writes", |(_, count)| *count)
            .number("written_at", |_| now.0)
            .finish()
    }
}

impl Measures {
    pub(crate) async fn count_writes(&self, counts: &RecordBatch) -> Result<()> {
        self.database.insert("periods", counts).await
    }

    /// The periods with writes on the days of these starts, in order of start.
    pub(super) async fn periods(&self, project: &Project, starts: TimeRange) -> Result<Vec<Period>> {
        let condition = Sql::new("start >= ? AND start < ? AND (period_minutes > 1 OR start >= ?)")
            .bind(Bucket::Day.start_of(starts.first))
            .bind(Bucket::Day.end_of(starts.last))
            .bind(Timestamp::now() - MINUTES_ARE_READ_FOR);
        self.database.fetch_all(Period::select(project, condition).then("ORDER BY start")).await
    }
}
