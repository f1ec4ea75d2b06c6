//! Reads the ledger of a trace or a session. Each read is bounded in time, so it takes no longer in a large store.

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use spanledger_model::{
    Call, CallRef, Event, Finding, Money, Project, Segment, Timestamp, Trace, TraceId, TraceLedger,
};

use crate::area::read_project;
use crate::codec::blob;
use crate::codec::{paged, segment_parts};
use crate::connection::Database;
use crate::spans::{span_id_of, span_number};
use crate::sql::Sql;
use crate::{Bounds, Contents, Result, TimeRange, bounds, compute};

/// The prompts of a long session are large: together they grow with the square of its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompts {
    /// With each call's prompt and attributes.
    Load,
    /// With the prompts alone.
    WithoutAttributes,
    Skip,
}

#[derive(clickhouse::Row, Deserialize)]
struct DetailRow {
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

#[derive(clickhouse::Row, Deserialize)]
struct TraceRow {
    trace_id: [u8; 16],
    start: i64,
    end: i64,
    received_at: i64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

#[derive(clickhouse::Row, Deserialize)]
struct CallRow {
    project: String,
    trace_id: [u8; 16],
    row_id: u64,
    start: i64,
    end: i64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
    attribute_keys: Vec<String>,
    attribute_values: Vec<String>,
    #[serde(with = "serde_bytes")]
    prompt: Vec<u8>,
    segments: Vec<SegmentRow>,
    #[serde(with = "serde_bytes")]
    segment_parts: Vec<u8>,
}

/// The items of [`SEGMENTS`].
type SegmentRow = (String, String, String, u64, u64, u64, i64);

const SEGMENTS: &str = "arrayZip(CAST(segment_kinds AS Array(String)), segment_labels, CAST(segment_mcp_servers AS Array(String)),
    segment_tokens, segment_cache_read_tokens, segment_cache_write_tokens, segment_costs) AS segments, segment_parts";

const IN_ORDER: &str = "ORDER BY start, trace_id, row_id";

/// Settled traces with their calls, events and findings.
#[derive(Clone)]
pub struct Ledgers {
    pub(crate) database: Database,
    pub(crate) bounds: Bounds,
    pub(crate) contents: Contents,
}

impl Ledgers {
    pub async fn trace(
        &self,
        project: &Project,
        trace_id: TraceId,
        prompts: Prompts,
    ) -> Result<Option<TraceLedger>> {
        Ok(self.traces(project, &[trace_id], prompts).await?.pop())
    }

    /// In order of start. A trace that is not there is left out.
    pub async fn traces(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        prompts: Prompts,
    ) -> Result<Vec<TraceLedger>> {
        let Some(starts) = self.bounds.of_traces(project, trace_ids).await? else { return Ok(Vec::new()) };
        self.ledgers_within(project, trace_ids, starts, prompts).await
    }

    /// The session's traces in order of start; none if there is no such session. See `Trace::session_key`.
    pub async fn session(
        &self,
        project: &Project,
        session_key: &str,
        prompts: Prompts,
    ) -> Result<Vec<TraceLedger>> {
        let mut keys = vec![bounds::session_key(project, session_key)];
        keys.extend(session_key.parse().map(|trace_id| bounds::trace_key(project, trace_id)));
        let Some(starts) = self.bounds.of_keys(keys).await? else { return Ok(Vec::new()) };
        let sql = Sql::new("SELECT DISTINCT trace_id FROM traces FINAL WHERE")
            .append(starts.of_project(project))
            .then("AND session_key = ?")
            .bind(session_key);
        let trace_ids = self.database.fetch_trace_ids(sql).await?;
        self.ledgers_within(project, &trace_ids, starts, prompts).await
    }

    /// These calls with their prompts, in order of start.
    pub async fn calls(&self, project: &Project, references: &[CallRef]) -> Result<Vec<Call>> {
        if references.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Sql::new("project = ? AND start IN ? AND row_id IN ? AND")
            .bind(project)
            .bind_all(references.iter().map(|call| call.start))
            .bind_all(references.iter().map(|call| span_number(call.id)))
            .append(Sql::trace_in(references.iter().map(|call| &call.trace_id)));
        self.read_calls(project, keys, IN_ORDER, Prompts::Load).await
    }

    /// The stored calls, with their prompts, and the findings of these traces that start within `starts`.
    pub async fn calls_and_findings(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        starts: TimeRange,
    ) -> Result<(Vec<Call>, Vec<Finding>)> {
        let keys = starts.of_project(project).then("AND").append(Sql::trace_in(trace_ids));
        tokio::try_join!(
            self.read_calls(project, keys.clone(), IN_ORDER, Prompts::WithoutAttributes),
            self.read_findings(keys)
        )
    }

    async fn read_findings(&self, keys: Sql) -> Result<Vec<Finding>> {
        let complete = |row: &DetailRow, finding| Finding {
            trace_id: TraceId(row.trace_id),
            start: Timestamp(row.start),
            ..finding
        };
        self.read_details("findings", keys, complete).await
    }

    async fn ledgers_within(
        &self,
        project: &Project,
        trace_ids: &[TraceId],
        starts: TimeRange,
        prompts: Prompts,
    ) -> Result<Vec<TraceLedger>> {
        if trace_ids.is_empty() {
            return Ok(Vec::new());
        }
        let keys = starts.of_project(project).then("AND").append(Sql::trace_in(trace_ids));
        let (traces, calls, events, findings) = tokio::try_join!(
            self.read_traces(Sql::new("PREWHERE").append(keys.clone()).then(IN_ORDER)),
            self.read_calls(project, keys.clone(), IN_ORDER, prompts),
            self.read_details("events", keys.clone(), |row, event| Event {
                trace_id: TraceId(row.trace_id),
                start: Timestamp(row.start),
                end: Timestamp(row.end),
                ..event
            }),
            self.read_findings(keys.clone()),
        )?;
        let mut ledgers: HashMap<TraceId, TraceLedger> = traces
            .into_iter()
            .map(|trace| (trace.trace_id, TraceLedger { trace, ..TraceLedger::default() }))
            .collect();
        for call in calls {
            ledgers.entry(call.trace_id).and_modify(|ledger| ledger.calls.push(call));
        }
        for event in events {
            ledgers.entry(event.trace_id).and_modify(|ledger| ledger.events.push(event));
        }
        for finding in findings {
            ledgers.entry(finding.trace_id).and_modify(|ledger| ledger.findings.push(finding));
        }
        let mut ledgers: Vec<TraceLedger> = ledgers.into_values().collect();
        ledgers.sort_by_key(|ledger| (ledger.trace.start, ledger.trace.trace_id));
        Ok(ledgers)
    }

    /// `clauses` follow `FROM traces FINAL`.
    pub(crate) async fn read_traces(&self, clauses: Sql) -> Result<Vec<Trace>> {
        let sql =
            Sql::new("SELECT trace_id, start, end, received_at, detail FROM traces FINAL").append(clauses);
        let read = |row: TraceRow| {
            Ok(Trace {
                trace_id: TraceId(row.trace_id),
                start: Timestamp(row.start),
                end: Timestamp(row.end),
                received_at: Timestamp(row.received_at),
                ..blob::unpack(&row.detail)?
            })
        };
        self.database.fetch_all(sql).await?.into_iter().map(read).collect()
    }

    pub(crate) async fn read_calls(
        &self,
        project: &Project,
        keys: Sql,
        order: &str,
        prompts: Prompts,
    ) -> Result<Vec<Call>> {
        let calls = self.read_calls_of(std::slice::from_ref(project), keys, order, prompts).await?;
        Ok(calls.into_iter().map(|(_, call)| call).collect())
    }

    /// `keys` may name only columns of the table's key: it applies before a row's versions are merged.
    pub(crate) async fn read_calls_of(
        &self,
        projects: &[Project],
        keys: Sql,
        order: &str,
        prompts: Prompts,
    ) -> Result<Vec<(Project, Call)>> {
        let large_columns = match prompts {
            Prompts::Load => "attribute_keys, attribute_values, prompt",
            Prompts::WithoutAttributes => {
                "emptyArrayString() AS attribute_keys, emptyArrayString() AS attribute_values, prompt"
            }
            Prompts::Skip => {
                "emptyArrayString() AS attribute_keys, emptyArrayString() AS attribute_values, '' AS prompt"
            }
        };
        let sql = Sql::new(format!(
            "SELECT project, trace_id, row_id, start, end, detail, {large_columns}, {SEGMENTS} FROM calls FINAL PREWHERE"
        ))
        .append(keys)
        .then("WHERE model_calls = 1")
        .then(order);
        let rows: Vec<CallRow> = self.database.fetch_all(sql).await?;
        let pages = self
            .contents
            .pages(projects, rows.iter().flat_map(|row| paged::page_hashes(&row.prompt)).collect())
            .await?;
        let read = move |row: CallRow| {
            let call: Call = blob::unpack(&row.detail)?;
            let call = Call {
                segments: read_segments(row.segments, &row.segment_parts, call.cost.is_some())?,
                trace_id: TraceId(row.trace_id),
                id: span_id_of(row.row_id),
                start: Timestamp(row.start),
                end: Timestamp(row.end),
                attributes: row.attribute_keys.into_iter().zip(row.attribute_values).collect(),
                prompt: pages.prompt(&row.prompt)?,
                ..call
            };
            Ok((read_project(&row.project)?, call))
        };
        compute(move || rows.into_iter().map(read).collect()).await
    }

    async fn read_details<T: DeserializeOwned>(
        &self,
        table: &str,
        keys: Sql,
        complete: fn(&DetailRow, T) -> T,
    ) -> Result<Vec<T>> {
        let sql = Sql::new(format!("SELECT trace_id, start, end, detail FROM {table} FINAL PREWHERE"));
        let rows: Vec<DetailRow> = self.database.fetch_all(sql.append(keys).then(IN_ORDER)).await?;
        rows.iter().map(|row| Ok(complete(row, blob::unpack(&row.detail)?))).collect()
    }
}

fn read_segments(rows: Vec<SegmentRow>, parts: &[u8], is_priced: bool) -> Result<Vec<Segment>> {
    let named = |name: String| Some(name).filter(|name| !name.is_empty());
    let read = |((kind, label, mcp_server, tokens, cache_read_tokens, cache_write_tokens, cost), parts): (
        SegmentRow,
        _,
    )| Segment {
        kind: kind.parse().unwrap_or_default(),
        label: named(label),
        mcp_server: named(mcp_server),
        tokens,
        cache_read_tokens,
        cache_write_tokens,
        cost: is_priced.then_some(Money(cost)),
        parts,
    };
    Ok(rows.into_iter().zip(segment_parts::read(parts)?).map(read).collect())
}

#[derive(clickhouse::Row, Deserialize)]
pub(crate) struct TraceIdRow {
    pub trace_id: [u8; 16],
}

impl Database {
    /// For a query that selects `trace_id` alone.
    pub async fn fetch_trace_ids(&self, sql: Sql) -> Result<Vec<TraceId>> {
        Ok(self.fetch_all::<TraceIdRow>(sql).await?.into_iter().map(|row| TraceId(row.trace_id)).collect())
    }
}
