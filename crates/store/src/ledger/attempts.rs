//! Finds the other attempts of a request, where a library makes each attempt a trace of its own.

use std::time::Duration;

use foldhash::HashSet;
use serde::Deserialize;
use spanledger_model::{Event, EventKind, Project, Timestamp, TraceLedger};

use crate::area::Area;
use crate::sql::Sql;
use crate::{Neighbours, RelatedTrace, Result, TimeRange, TraceKey};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Beyond these, a failed attempt may stay listed as an error and not as a retry. No cost depends on it.
const MAX_FAILURES: usize = 64;
const CALLS_PER_FAILURE: usize = 16;

#[derive(clickhouse::Row, Deserialize)]
struct AttemptRow {
    project: String,
    trace_id: [u8; 16],
    start: i64,
}

/// The failed requests that are a whole trace.
fn lone_failures(ledgers: &[TraceLedger]) -> Vec<&Event> {
    let unbilled = ledgers
        .iter()
        .filter(|ledger| ledger.calls.is_empty() && ledger.trace.has_root && ledger.part.is_none());
    let is_whole_trace = |event: &&Event| event.kind == EventKind::Error && event.agent_span_id.is_none();
    let failures = unbilled.flat_map(|ledger| {
        ledger.events.iter().filter(is_whole_trace).filter(|event| event.start == ledger.trace.start)
    });
    failures.take(MAX_FAILURES).collect()
}

fn around(start: Timestamp, end: Timestamp) -> TimeRange {
    TimeRange { first: start, last: end }.widened(MAX_RETRY_DELAY, MAX_RETRY_DELAY)
}

impl Neighbours {
    /// The traces with a failed request shortly before or after these, and the calls nearest to these traces' own
    /// failures. Which of them belong together is for the ledger to say.
    pub async fn attempt_traces(&self, projects: &[(&Project, &[TraceLedger])]) -> Result<Vec<RelatedTrace>> {
        let (mut times, mut models, mut rows) = (Vec::new(), HashSet::default(), Vec::new());
        for (project, ledgers) in projects {
            for call in ledgers.iter().flat_map(|ledger| &ledger.calls) {
                times.push((*project, around(call.start, call.end)));
                models.extend([&call.model, &call.facts.request_model].into_iter().flatten());
            }
            let failures = lone_failures(ledgers);
            times.extend(failures.iter().map(|event| (*project, around(event.start, event.end))));
            models.extend(failures.iter().map(|event| &event.name));
            rows.extend(self.calls_after(project, &failures).await?);
        }
        if let Some(area) = Area::of(times) {
            let sql = Sql::new("SELECT project, trace_id, start FROM events FINAL WHERE")
                .append(area.condition())
                .then(format!(
                    "AND kind = 'error' AND name IN ? ORDER BY start DESC LIMIT {MAX_FAILURES} BY project"
                ))
                .bind_all(models);
            rows.extend(self.database.fetch_all(sql).await?);
        }
        let related = |row: AttemptRow| {
            Ok(RelatedTrace {
                key: TraceKey::read(&row.project, row.trace_id)?,
                starts: TimeRange::at(Timestamp(row.start)),
            })
        };
        rows.into_iter().map(related).collect()
    }

    async fn calls_after(&self, project: &Project, failures: &[&Event]) -> Result<Vec<AttemptRow>> {
        let Some(area) = Area::of(failures.iter().map(|event| (project, around(event.start, event.end))))
        else {
            return Ok(Vec::new());
        };
        let sql = Sql::new("SELECT project, trace_id, start FROM calls WHERE")
            .append(area.condition())
            .then("AND arrayExists(failed -> end >= failed, CAST(? AS Array(Int64)))")
            .bind_all(failures.iter().map(|event| event.start))
            .then("ORDER BY arrayMin(failed -> abs(start - failed), CAST(? AS Array(Int64)))")
            .bind_all(failures.iter().map(|event| event.start))
            .then(format!("LIMIT {}", failures.len() * CALLS_PER_FAILURE));
        self.database.fetch_all(sql).await
    }
}
