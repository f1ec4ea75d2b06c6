//! Finds the other attempts of a request, where a library makes each attempt a trace of its own.

use std::time::Duration;

use foldhash::HashSet;
use serde::Deserialize;
use spanledger_model::{Event, EventKind, Project, TraceId, TraceLedger};

use crate::sql::Sql;
use crate::{Neighbours, Result, TimeRange};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Beyond these, a failed attempt may stay listed as an error and not as a retry. No cost depends on it.
const MAX_FAILURES: usize = 64;
const CALLS_PER_FAILURE: usize = 16;

#[derive(clickhouse::Row, Deserialize)]
struct TraceRow {
    trace_id: [u8; 16],
}

impl Neighbours {
    /// The traces with a failed request shortly before or after these, and the calls nearest to these traces' own
    /// failures. Which of them belong together is for the ledger to say.
    pub async fn attempt_traces(
        &self,
        project: &Project,
        ledgers: &[TraceLedger],
    ) -> Result<HashSet<TraceId>> {
        let unbilled = ledgers.iter().filter(|ledger| ledger.calls.is_empty() && ledger.trace.has_root);
        let is_whole_trace = |event: &&Event| event.kind == EventKind::Error && event.agent_span_id.is_none();
        let failures = unbilled.flat_map(|ledger| {
            ledger.events.iter().filter(is_whole_trace).filter(|event| event.start == ledger.trace.start)
        });
        let failures: Vec<&Event> = failures.take(MAX_FAILURES).collect();
        let calls = || ledgers.iter().flat_map(|ledger| &ledger.calls);
        let times = calls().flat_map(|call| [call.start, call.end]);
        let Some(times) =
            TimeRange::around(times.chain(failures.iter().flat_map(|event| [event.start, event.end])))
        else {
            return Ok(HashSet::default());
        };
        let starts = TimeRange { first: times.first - MAX_RETRY_DELAY, last: times.last + MAX_RETRY_DELAY };
        let models = calls().flat_map(|call| [&call.model, &call.facts.request_model]).flatten();
        let models: HashSet<&String> = models.chain(failures.iter().map(|event| &event.name)).collect();

        let sql = Sql::new("SELECT trace_id FROM events FINAL WHERE")
            .append(starts.of_project(project))
            .then(format!("AND kind = 'error' AND name IN ? ORDER BY start DESC LIMIT {MAX_FAILURES}"))
            .bind_all(models);
        let mut rows: Vec<TraceRow> = self.database.fetch_all(sql).await?;
        if !failures.is_empty() {
            let sql = Sql::new("SELECT trace_id FROM calls WHERE")
                .append(starts.of_project(project))
                .then("AND arrayExists(failed -> end >= failed, CAST(? AS Array(Int64)))")
                .bind_all(failures.iter().map(|event| event.start))
                .then("ORDER BY arrayMin(failed -> abs(start - failed), CAST(? AS Array(Int64)))")
                .bind_all(failures.iter().map(|event| event.start))
                .then(format!("LIMIT {}", failures.len() * CALLS_PER_FAILURE));
            rows.extend(self.database.fetch_all::<TraceRow>(sql).await?);
        }
        Ok(rows.into_iter().map(|row| TraceId(row.trace_id)).collect())
    }
}
