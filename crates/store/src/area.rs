//! Conditions that let one query serve many projects, and many stretches of time.

use std::collections::BTreeSet;
use std::time::Duration;

use spanledger_model::{Project, TraceId};

use crate::sql::Sql;
use crate::{Result, StoreError, TimeRange};

/// Each range adds to the time that planning takes.
const MAX_RANGES: usize = 16;
const MIN_GAP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceKey {
    pub project: Project,
    pub trace_id: TraceId,
}

impl TraceKey {
    pub fn new(project: &Project, trace_id: TraceId) -> Self {
        Self { project: project.clone(), trace_id }
    }

    pub(crate) fn read(project: &str, trace_id: [u8; 16]) -> Result<Self> {
        Ok(Self { project: read_project(project)?, trace_id: TraceId(trace_id) })
    }

    /// Exactly these traces.
    pub(crate) fn condition<'a>(keys: impl IntoIterator<Item = &'a Self>) -> Sql {
        let keys: Vec<&Self> = keys.into_iter().collect();
        let ids = Sql::trace_in(keys.iter().map(|key| &key.trace_id));
        match keys.first() {
            Some(first) if keys.iter().all(|key| key.project == first.project) => {
                Sql::new("project = ? AND").bind(&first.project).append(ids)
            }
            _ => ids
                .then("AND concat(lower(hex(trace_id)), project) IN (SELECT arrayJoin(splitByChar(char(10), ?)))")
                .bind(keys.iter().map(|key| format!("{}{}\n", key.trace_id, key.project)).collect::<String>()),
        }
    }
}

pub(crate) fn read_project(name: &str) -> Result<Project> {
    name.parse().map_err(|_| StoreError::Corrupt("a row names no project".into()))
}

/// Holds every given range of every given project, and may hold more.
pub(crate) struct Area {
    pub projects: Vec<Project>,
    ranges: Vec<TimeRange>,
}

impl Area {
    /// `None` where there is no range.
    pub fn of<'a>(parts: impl IntoIterator<Item = (&'a Project, TimeRange)>) -> Option<Self> {
        let (projects, ranges): (BTreeSet<&Project>, Vec<TimeRange>) = parts.into_iter().unzip();
        (!ranges.is_empty())
            .then(|| Self { projects: projects.into_iter().cloned().collect(), ranges: joined(ranges) })
    }

    /// On the columns `project` and `start`.
    pub fn condition(&self) -> Sql {
        Sql::project_in(&self.projects).then("AND").append(self.has_time("start"))
    }

    /// The column lies in one of the ranges.
    pub fn has_time(&self, column: &str) -> Sql {
        let range = |range: &TimeRange| {
            Sql::new(format!("{column} BETWEEN ? AND ?")).bind(range.first).bind(range.last)
        };
        Sql::new("(").append(Sql::join(self.ranges.iter().map(range), "OR")).then(")")
    }
}

/// Keeps only the widest gaps open.
fn joined(mut ranges: Vec<TimeRange>) -> Vec<TimeRange> {
    ranges.sort_unstable_by_key(|range| range.first);
    let apart = close_gaps(ranges, MIN_GAP);
    let mut gaps: Vec<Duration> = apart.windows(2).map(|pair| pair[1].first.since(pair[0].last)).collect();
    gaps.sort_unstable_by_key(|gap| std::cmp::Reverse(*gap));
    match gaps.get(MAX_RANGES - 1) {
        Some(gap) => close_gaps(apart, *gap),
        None => apart,
    }
}

fn close_gaps(sorted: Vec<TimeRange>, up_to: Duration) -> Vec<TimeRange> {
    let mut joined: Vec<TimeRange> = Vec::new();
    for range in sorted {
        match joined.last_mut() {
            Some(earlier) if range.first.since(earlier.last) <= up_to => *earlier = earlier.union(range),
            _ => joined.push(range),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use spanledger_model::Timestamp;

    use super::*;

    #[test]
    fn an_old_span_does_not_widen_the_range_of_new_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        let hour = 3_600_000_000_000;
        let mut ranges: Vec<_> =
            (0..100).map(|_| TimeRange::at(Timestamp(1000 * hour + random.i64(0..10 * hour)))).collect();
        ranges.push(TimeRange::at(Timestamp(hour)));
        let found = joined(ranges.clone());
        assert!(found.len() <= MAX_RANGES && found[0] == TimeRange::at(Timestamp(hour)));
        assert!(ranges.iter().all(|range| found.iter().any(|wide| wide.union(*range) == *wide)));
    }
}
