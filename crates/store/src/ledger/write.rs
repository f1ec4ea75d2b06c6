//! Writes the settlements of a pass, of all its projects at once.

use std::sync::Arc;

use arrow_array::RecordBatch;
use foldhash::HashMap;
use spanledger_model::{Timestamp, TraceId};

use super::Settlement;
use super::rows::{ByTable, Rows, Stamp};
use crate::connection::Database;
use crate::fresh::FreshSpans;
use crate::measure::WriteCounts;
use crate::{Bounds, Measures, Result, TimeRange, bounds, compute};

/// What to write to one table.
struct TableChange {
    rows: RecordBatch,
    tombstones: RecordBatch,
}

struct Writes {
    bounds: Vec<(u64, TimeRange)>,
    counted: RecordBatch,
    families: RecordBatch,
    tables: ByTable<TableChange>,
    parts: TableChange,
}

/// Replaces ledger rows.
#[derive(Clone)]
pub struct Settling {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) measures: Measures,
    pub(crate) fresh: Arc<FreshSpans>,
}

impl Settling {
    pub async fn write(&self, settlements: Vec<Settlement>) -> Result<()> {
        let (writes, settlements) = compute(move || Ok((Writes::of(&settlements)?, settlements))).await?;
        // Freeing them takes a tenth of a pass, which the writes need not wait for.
        drop(spanledger_cpu::compute(move || drop(settlements)));
        let _settling = self.measures.settling.read().await;
        // First, so that a pass that is cut short leaves no row that the next one cannot find.
        tokio::try_join!(
            self.bounds.widen(&writes.bounds),
            self.measures.count_writes(&writes.counted),
            self.database.insert("family_calls", &writes.families),
        )?;
        tokio::try_join!(
            self.write_table("traces", &writes.tables.traces),
            self.write_table("calls", &writes.tables.calls),
            self.write_table("events", &writes.tables.events),
            self.write_table("findings", &writes.tables.findings),
        )?;
        // Last, since a stored part counts as settled.
        self.write_table("trace_parts", &writes.parts).await
    }

    async fn write_table(&self, table: &str, change: &TableChange) -> Result<()> {
        self.database.insert(table, &change.tombstones).await?;
        self.database.insert(table, &change.rows).await
    }
}

impl Writes {
    fn of(settlements: &[Settlement]) -> Result<Self> {
        let (mut rows, mut version) = (Rows::default(), Timestamp::now().0);
        for settlement in settlements {
            settlement.add_rows(&mut rows)?;
            let floors = settlement.divided.iter().map(|divided| divided.settled_after.0);
            version = floors
                .chain([settlement.stored.newest_version])
                .fold(version, |version, floor| version.max(floor + 1));
        }
        let mut counts = WriteCounts::default();
        let calls = rows.calls.iter().map(|row| (row.project, row.key));
        let events = rows.events.iter().map(|row| (row.project, row.key));
        for (project, key) in
            calls.chain(events).chain(rows.gone.calls.iter().chain(&rows.gone.events).copied())
        {
            counts.add(project, key.start);
        }
        let stamp = Stamp { version };
        let change = |rows, gone| {
            Ok::<_, crate::StoreError>(TableChange { rows, tombstones: stamp.tombstones(gone)? })
        };
        Ok(Self {
            bounds: settlements.iter().flat_map(bounds_of).collect(),
            counted: counts.finish()?,
            families: stamp.families(&rows.calls)?,
            tables: ByTable {
                traces: change(stamp.traces(&rows.traces)?, &rows.gone.traces)?,
                calls: change(stamp.calls(&rows.calls)?, &rows.gone.calls)?,
                events: change(stamp.events(&rows.events)?, &rows.gone.events)?,
                findings: change(stamp.findings(&rows.findings)?, &rows.gone.findings)?,
            },
            parts: change(stamp.parts(&rows.parts)?, &rows.gone_parts)?,
        })
    }
}

fn bounds_of(settlement: &Settlement) -> Vec<(u64, TimeRange)> {
    let mut of_traces: HashMap<TraceId, TimeRange> =
        settlement.divided.iter().map(|divided| (divided.trace_id, divided.starts)).collect();
    let span_starts = settlement.spans.spans.iter().map(|span| (span.trace_id, span.start));
    let row_starts = settlement.ledgers.iter().flat_map(|ledger| {
        let starts = ledger
            .events
            .iter()
            .map(|event| event.start)
            .chain(ledger.findings.iter().map(|finding| finding.start));
        starts.chain([ledger.trace.start]).map(|start| (ledger.trace.trace_id, start))
    });
    for (trace_id, start) in span_starts.chain(row_starts) {
        let range = of_traces.entry(trace_id).or_insert(TimeRange::at(start));
        *range = range.union(TimeRange::at(start));
    }
    let project = &settlement.project;
    let of_sessions = settlement.ledgers.iter().filter_map(|ledger| {
        let session_id = ledger.trace.context.session_id.as_ref()?;
        Some((bounds::session_key(project, session_id), *of_traces.get(&ledger.trace.trace_id)?))
    });
    of_traces
        .iter()
        .map(|(trace_id, range)| (bounds::trace_key(project, *trace_id), *range))
        .chain(of_sessions)
        .chain(
            settlement
                .divided
                .iter()
                .map(|divided| (bounds::divided_key(project, divided.trace_id), divided.starts)),
        )
        .collect()
}
