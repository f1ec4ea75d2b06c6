//! What each part of a large trace adds to the trace's row, so that the row can be made without reading the other parts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spanledger_model::{
    Call, EventKind, LibraryReport, Notice, Position, Timestamp, Trace, TraceId, TraceLabels, TraceLedger,
};

use crate::codec::blob;
use crate::spans::span_id_of;
use crate::sql::Sql;
use crate::{Result, Settling, TraceKey, compute};

/// What a trace's calls, events and findings hold, for filters.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Facets {
    pub models: BTreeSet<String>,
    pub providers: BTreeSet<String>,
    pub agents: BTreeSet<String>,
    pub prompt_versions: BTreeSet<String>,
    pub tools: BTreeSet<String>,
    pub guardrails: BTreeSet<String>,
    pub mcp_servers: BTreeSet<String>,
    pub event_kinds: BTreeSet<String>,
    pub finding_kinds: BTreeSet<String>,
    pub cache_outcomes: BTreeSet<String>,
    pub notices: BTreeSet<String>,
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    values.collect::<BTreeSet<&str>>().into_iter().map(str::to_owned).collect()
}

impl Facets {
    pub fn of(ledger: &TraceLedger) -> Self {
        let of_calls = |value: fn(&Call) -> &Option<String>| {
            distinct(ledger.calls.iter().filter_map(|call| value(call).as_deref()))
        };
        let names_of = |kind| {
            distinct(ledger.events.iter().filter(|event| event.kind == kind).map(|event| event.name.as_str()))
        };
        Self {
            models: of_calls(|call| &call.model),
            providers: of_calls(|call| &call.provider),
            agents: of_calls(|call| &call.context.agent),
            prompt_versions: of_calls(|call| &call.context.prompt_version),
            tools: names_of(EventKind::ToolCall),
            guardrails: names_of(EventKind::GuardrailHit),
            mcp_servers: distinct(ledger.events.iter().filter_map(|event| event.mcp_server.as_deref())),
            event_kinds: distinct(ledger.events.iter().map(|event| event.kind.into())),
            finding_kinds: distinct(ledger.findings.iter().map(|finding| finding.kind.into())),
            cache_outcomes: distinct(ledger.calls.iter().map(|call| call.cache.outcome.into())),
            notices: distinct(
                (ledger.calls.iter().flat_map(|call| &call.notices))
                    .chain(ledger.trace.has_unread_calls().then_some(&Notice::UnreadModelCall))
                    .map(<&str>::from),
            ),
        }
    }

    fn extend(&mut self, other: Self) {
        self.models.extend(other.models);
        self.providers.extend(other.providers);
        self.agents.extend(other.agents);
        self.prompt_versions.extend(other.prompt_versions);
        self.tools.extend(other.tools);
        self.guardrails.extend(other.guardrails);
        self.mcp_servers.extend(other.mcp_servers);
        self.event_kinds.extend(other.event_kinds);
        self.finding_kinds.extend(other.finding_kinds);
        self.cache_outcomes.extend(other.cache_outcomes);
        self.notices.extend(other.notices);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PartSummary {
    trace: Trace,
    // A `Trace` leaves its times to columns.
    start: i64,
    end: i64,
    received_at: i64,
    facets: Facets,
}

impl PartSummary {
    pub fn of(ledger: &TraceLedger) -> Self {
        let trace = ledger.trace.clone();
        Self {
            start: trace.start.0,
            end: trace.end.0,
            received_at: trace.received_at.0,
            trace,
            facets: Facets::of(ledger),
        }
    }

    /// `parts` are in order. `newest` is of one that was just settled, and names the trace as its spans do now.
    pub fn join(newest: &Trace, parts: Vec<Self>) -> (Trace, Facets) {
        let mut with_calls = parts.iter().filter(|part| part.trace.totals.model_calls > 0);
        let (first, last) = (with_calls.clone().next(), with_calls.next_back());
        let linked: BTreeSet<TraceId> =
            parts.iter().flat_map(|part| &part.trace.linked_traces).copied().collect();
        let mut trace = Trace {
            start: Timestamp(parts.iter().map(|part| part.start).min().unwrap_or_default()),
            end: Timestamp(parts.iter().map(|part| part.end).max().unwrap_or_default()),
            received_at: Timestamp(parts.iter().map(|part| part.received_at).max().unwrap_or_default()),
            question: first.map_or(newest.question, |part| part.trace.question),
            question_bytes: first.map_or(newest.question_bytes, |part| part.trace.question_bytes),
            answer: last.map_or(newest.answer, |part| part.trace.answer),
            totals: parts.iter().map(|part| part.trace.totals).sum(),
            linked_traces: linked.into_iter().collect(),
            labels: TraceLabels::default(),
            turns: parts.iter().flat_map(|part| part.trace.turns.iter().cloned()).collect(),
            ..newest.clone()
        };
        trace.turns.sort_by_key(|turn| turn.start);
        let mut facets = Facets::default();
        let mut libraries: BTreeMap<String, LibraryReport> = BTreeMap::new();
        for part in parts {
            facets.extend(part.facets);
            trace.labels.extend(part.trace.labels);
            for library in part.trace.libraries {
                let all = libraries.entry(library.name.clone()).or_insert_with(|| library.clone());
                all.signals |= library.signals;
                all.unread_span = all.unread_span.or(library.unread_span);
                all.unread_keys.extend(library.unread_keys);
            }
        }
        trace.libraries = libraries.into_values().collect();
        (trace, facets)
    }
}

#[derive(Clone, Debug)]
pub struct StoredPart {
    pub first: Position,
    pub digest: u64,
    pub settled_at: Timestamp,
    pub(super) summary: PartSummary,
}

impl StoredPart {
    pub fn linked_traces(&self) -> &[TraceId] {
        &self.summary.trace.linked_traces
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct PartRow {
    start: i64,
    row_id: u64,
    version: i64,
    digest: u64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

impl Settling {
    /// In no order.
    pub async fn stored_parts(&self, trace: &TraceKey) -> Result<Vec<StoredPart>> {
        let sql = Sql::new("SELECT start, row_id, version, digest, detail FROM trace_parts FINAL WHERE");
        let rows: Vec<PartRow> = self.database.fetch_all(sql.append(TraceKey::condition([trace]))).await?;
        let read = |row: PartRow| {
            let first = Position { start: Timestamp(row.start), span_id: span_id_of(row.row_id) };
            Ok(StoredPart {
                first,
                digest: row.digest,
                settled_at: Timestamp(row.version),
                summary: blob::unpack(&row.detail)?,
            })
        };
        compute(move || rows.into_iter().map(read).collect()).await
    }
}
