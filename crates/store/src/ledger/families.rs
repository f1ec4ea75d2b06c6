//! Finds the calls of other sessions that share a prompt family with the ones being settled.
//!
//! A call is compared only with the last few of its family. So a search looks at a few seconds first, and further
//! only for the families that were quiet then.

use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{Call, CallRef, Project, Timestamp, TraceId};

use crate::area::{Area, read_project};
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Neighbours, RelatedTrace, Result, TimeRange, TraceKey};

const SEARCH_WIDTHS: [Duration; 3] =
    [Duration::from_secs(10), Duration::from_secs(300), Call::FAMILY_HORIZON];
/// The index may still list a call that has since been merged with its duplicate.
const ENTRIES_PER_CALL: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Earlier,
    Later,
}

#[derive(clickhouse::Row, Deserialize)]
struct EntryRow {
    project: String,
    family: u64,
    start: i64,
    trace_id: [u8; 16],
    row_id: u64,
    open: i64,
}

/// For each family of each project, when some of its calls start, in order.
type Families = HashMap<(Project, u64), Vec<Timestamp>>;

fn families_of(calls: &[(&Project, &Call)]) -> Families {
    by_family(
        calls.iter().flat_map(|(project, call)| {
            call.family_keys.iter().map(|family| (*project, *family, call.start))
        }),
    )
}

fn by_family<'a>(starts: impl Iterator<Item = (&'a Project, u64, Timestamp)>) -> Families {
    let mut families = Families::default();
    for (project, family, start) in starts {
        families.entry((project.clone(), family)).or_default().push(start);
    }
    for starts in families.values_mut() {
        starts.sort_unstable();
    }
    families
}

impl Neighbours {
    /// For each of these calls and each of its families, at least the `count` calls of that family before it, outside
    /// the traces in `apart_from`.
    pub async fn latest_of_families(
        &self,
        calls: &[(&Project, &Call)],
        apart_from: &[TraceKey],
        count: usize,
    ) -> Result<Vec<(Project, CallRef)>> {
        let entries = self.nearest(&families_of(calls), Direction::Earlier, apart_from, count).await?;
        let reference = |row: EntryRow| CallRef {
            start: Timestamp(row.start),
            trace_id: TraceId(row.trace_id),
            id: span_id_of(row.row_id),
        };
        let mut references: Vec<_> =
            entries.into_iter().map(|(project, row)| (project, reference(row))).collect();
        references.sort_unstable();
        references.dedup();
        Ok(references)
    }

    /// The traces that begin a session within `count` calls after one of these, and could reuse its prompt better than
    /// the one that they were compared with.
    pub async fn later_first_calls(
        &self,
        calls: &[(&Project, &Call)],
        apart_from: &[TraceKey],
        count: usize,
    ) -> Result<Vec<RelatedTrace>> {
        let families = families_of(calls);
        let mut related = Vec::new();
        for (project, row) in self.nearest(&families, Direction::Later, apart_from, count).await? {
            let starts = &families[&(project.clone(), row.family)];
            let closer = starts.get(starts.partition_point(|start| start.0 <= row.open));
            if closer.is_some_and(|start| start.0 < row.start) {
                let key = TraceKey { project, trace_id: TraceId(row.trace_id) };
                related.push(RelatedTrace { key, starts: TimeRange::at(Timestamp(row.start)) });
            }
        }
        Ok(related)
    }

    async fn nearest(
        &self,
        families: &Families,
        direction: Direction,
        apart_from: &[TraceKey],
        count: usize,
    ) -> Result<Vec<(Project, EntryRow)>> {
        let count = count * ENTRIES_PER_CALL;
        let (mut found, mut lacking) = (Vec::new(), families.clone());
        for width in SEARCH_WIDTHS {
            let entries = self.entries(&lacking, direction, width, apart_from, count).await?;
            let (others, now) = (
                by_family(entries.iter().map(|(project, row)| (project, row.family, Timestamp(row.start)))),
                Timestamp::now(),
            );
            for (family, starts) in &mut lacking {
                let others = others.get(family).map_or(&[][..], Vec::as_slice);
                starts.retain(|start| {
                    let window = window(*start, direction, width);
                    let within = others.partition_point(|other| *other <= window.last)
                        - others.partition_point(|other| *other < window.first);
                    within < count && (direction == Direction::Earlier || window.last <= now)
                });
            }
            lacking.retain(|_, starts| !starts.is_empty());
            found.extend(entries);
        }
        Ok(found)
    }

    /// Up to `count` entries of each family beside each of its starts.
    async fn entries(
        &self,
        families: &Families,
        direction: Direction,
        width: Duration,
        apart_from: &[TraceKey],
        count: usize,
    ) -> Result<Vec<(Project, EntryRow)>> {
        let starts = || {
            families
                .iter()
                .flat_map(|((project, _), starts)| starts.iter().map(move |start| (project, *start)))
        };
        let Some(area) =
            Area::of(starts().map(|(project, start)| (project, window(start, direction, width))))
        else {
            return Ok(Vec::new());
        };
        let order = if direction == Direction::Earlier { "DESC" } else { "ASC" };
        let sql = Sql::new("SELECT project, family, start, trace_id, row_id, argMax(open_since, version) AS open FROM family_calls WHERE")
            .append(area.condition())
            .then("AND")
            .append(Sql::number_in("family", families.keys().map(|(_, family)| family)))
            .then("AND NOT (")
            .append(TraceKey::condition(apart_from))
            .then(format!(
                ") GROUP BY project, family, start, trace_id, row_id ORDER BY start {order}, trace_id {order}, row_id {order}
                 LIMIT {count} BY project, family, roundDown(start, CAST(splitByWhitespace(?) AS Array(Int64)))"
            ))
            .bind(starts().map(|(_, start)| format!("{} ", start.0)).chain(["0".to_owned()]).collect::<String>());
        let mut entries = Vec::new();
        for row in self.database.fetch_all::<EntryRow>(sql).await? {
            let family = (read_project(&row.project)?, row.family);
            if families.contains_key(&family) {
                entries.push((family.0, row));
            }
        }
        Ok(entries)
    }
}

fn window(start: Timestamp, direction: Direction, width: Duration) -> TimeRange {
    match direction {
        Direction::Earlier => TimeRange::at(start).widened(width, Duration::ZERO),
        Direction::Later => TimeRange::at(start).widened(Duration::ZERO, width),
    }
}
