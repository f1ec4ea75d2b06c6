//! How a ledger maps to the rows and columns of its tables.

use std::collections::BTreeSet;
use std::rc::Rc;

use arrow_array::RecordBatch;
use spanledger_model::{
    BlockKind, Call, Context, Event, Finding, MaybeBoxed, Money, Project, Timestamp, Totals, Trace, TraceId,
    Usage,
};

use super::messages::Message;
use super::parts::Facets;
use super::{DuplicateKeys, PriceNames};
use crate::Result;
use crate::columns::Columns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub start: Timestamp,
    pub trace_id: TraceId,
    pub row_id: u64,
}

/// One value for each ledger table.
#[derive(Default)]
pub(super) struct ByTable<T> {
    pub traces: T,
    pub calls: T,
    pub events: T,
    pub findings: T,
}

/// What the rows of all tables have, and in `item` what is particular to one.
pub(super) struct Row<'a, Item> {
    pub project: &'a Project,
    pub key: RowKey,
    pub end: Timestamp,
    pub digest: u64,
    pub session_key: Rc<str>,
    pub detail: Vec<u8>,
    pub item: Item,
}

impl<'a> Row<'a, ()> {
    pub fn with<Item>(self, item: Item) -> Row<'a, Item> {
        let Self { project, key, end, digest, session_key, detail, item: () } = self;
        Row { project, key, end, digest, session_key, detail, item }
    }
}

pub(super) struct TraceItem<'a> {
    pub trace: MaybeBoxed<'a, Trace>,
    pub facets: Facets,
}

pub(super) struct CallItem<'a> {
    pub call: MaybeBoxed<'a, Call>,
    /// Its own, and the counts of the spans and events up to the next call.
    pub totals: Totals,
    /// The tool calls that `totals` counts.
    pub tool_calls: Vec<&'a Event>,
    pub duplicate_keys: DuplicateKeys,
    pub open_since: Timestamp,
    pub prompt: Vec<u8>,
    pub messages: Vec<Message>,
    pub segment_parts: Vec<u8>,
}

pub(super) struct EventItem<'a> {
    pub context: &'a Context,
    pub event: &'a Event,
}

pub(super) struct FindingItem<'a> {
    pub context: &'a Context,
    pub finding: &'a Finding,
    pub span_id: u64,
}

/// The rows to write, and the keys of those to delete.
#[derive(Default)]
pub(super) struct Rows<'a> {
    pub traces: Vec<Row<'a, TraceItem<'a>>>,
    pub calls: Vec<Row<'a, CallItem<'a>>>,
    pub events: Vec<Row<'a, EventItem<'a>>>,
    pub findings: Vec<Row<'a, FindingItem<'a>>>,
    pub gone: ByTable<Vec<(&'a Project, RowKey)>>,
    pub parts: Vec<Row<'a, ()>>,
    pub gone_parts: Vec<(&'a Project, RowKey)>,
}

/// The same for every row of one write.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub version: i64,
}

impl<'a> Stamp {
    fn keys<T>(self, rows: &'a [T], key: impl Fn(&'a T) -> (&'a Project, RowKey)) -> Columns<'a, T> {
        Columns::new(rows)
            .text("project", |row| key(row).0.as_str())
            .number("start", |row| key(row).1.start.0)
            .id("trace_id", |row| key(row).1.trace_id.0)
            .number("row_id", |row| key(row).1.row_id)
            .number("version", |_| self.version)
    }

    fn with_detail<Item>(self, rows: &'a [Row<'a, Item>]) -> Columns<'a, Row<'a, Item>> {
        self.keys(rows, |row| (row.project, row.key))
            .number("digest", |row| row.digest)
            .bytes("detail", |row| &row.detail)
    }

    fn common<Item>(
        self,
        rows: &'a [Row<'a, Item>],
        context: impl Fn(&'a Item) -> &'a Context,
    ) -> Columns<'a, Row<'a, Item>> {
        self.with_detail(rows)
            .number("end", |row| row.end.0)
            .text("session_key", |row| &row.session_key)
            .text_or_empty("user_id", |row| &context(&row.item).user_id)
            .text_or_empty("service", |row| &context(&row.item).service)
            .text_or_empty("release", |row| &context(&row.item).release)
            .text_or_empty("environment", |row| &context(&row.item).environment)
            .text("traffic", |row| context(&row.item).traffic.into())
    }

    pub fn tombstones(self, keys: &'a [(&'a Project, RowKey)]) -> Result<RecordBatch> {
        self.keys(keys, |key| *key).flag("deleted", |_| true).finish()
    }

    pub fn parts(self, rows: &'a [Row<'a, ()>]) -> Result<RecordBatch> {
        self.with_detail(rows).finish()
    }

    pub fn families(self, calls: &[Row<'_, CallItem<'_>>]) -> Result<RecordBatch> {
        let entries: Vec<_> = calls
            .iter()
            .flat_map(|row| row.item.call.family_keys.iter().map(move |family| (*family, row)))
            .collect();
        self.keys(&entries, |(_, row)| (row.project, row.key))
            .number("family", |(family, _)| *family)
            .number("open_since", |(_, row)| row.item.open_since.0)
            .finish()
    }

    pub fn traces(self, rows: &'a [Row<'a, TraceItem<'a>>]) -> Result<RecordBatch> {
        with_totals(self.common(rows, |item| &item.trace.context), |row| &row.item.trace.totals)
            .text("name", |row| &row.item.trace.name)
            .number("received_at", |row| row.item.trace.received_at.0)
            .number("complete_at", |row| row.item.trace.complete_at().0)
            .number("running_until", |row| row.item.trace.running_until().0)
            .texts("models", |row| &row.item.facets.models)
            .texts("providers", |row| &row.item.facets.providers)
            .texts("agents", |row| &row.item.facets.agents)
            .texts("prompt_versions", |row| &row.item.facets.prompt_versions)
            .texts("tools", |row| &row.item.facets.tools)
            .texts("guardrails", |row| &row.item.facets.guardrails)
            .texts("mcp_servers", |row| &row.item.facets.mcp_servers)
            .texts("event_kinds", |row| &row.item.facets.event_kinds)
            .texts("finding_kinds", |row| &row.item.facets.finding_kinds)
            .texts("cache_outcomes", |row| &row.item.facets.cache_outcomes)
            .texts("notices", |row| &row.item.facets.notices)
            .texts("tags", |row| &row.item.trace.labels.tags)
            .texts("documents", |row| &row.item.trace.labels.documents)
            .texts("metadata", |row| {
                row.item.trace.labels.metadata.iter().map(|(key, value)| format!("{key}\n{value}"))
            })
            .texts("libraries", |row| row.item.trace.libraries.iter().map(|library| &library.name))
            .numbers("library_signals", |row| row.item.trace.libraries.iter().map(|library| library.signals))
            .texts("library_unread_keys", |row| {
                let libraries = row.item.trace.libraries.iter();
                libraries
                    .map(|library| Vec::from_iter(library.unread_keys.iter().map(String::as_str)).join("\n"))
            })
            .finish()
    }

    pub fn calls(self, rows: &'a [Row<'a, CallItem<'a>>]) -> Result<RecordBatch> {
        let segments = |row: &'a Row<'a, CallItem<'a>>| row.item.call.segments.iter();
        let question = |row: &'a Row<'a, CallItem<'a>>| row.item.call.question_text();
        with_totals(self.common(rows, |item| &item.call.context), |row| &row.item.totals)
            .text_owned("price_names", |row| PriceNames::stored_form(&row.item.call))
            .text_or_empty("agent", |row| &row.item.call.context.agent)
            .text_or_empty("prompt_name", |row| &row.item.call.context.prompt_name)
            .text_or_empty("prompt_version", |row| &row.item.call.context.prompt_version)
            .text_or_empty("provider", |row| &row.item.call.provider)
            .text_or_empty("model", |row| &row.item.call.model)
            .number("unknown_counts", |row| unknown_counts(row.item.call.usage))
            .flag("failed", |row| row.item.call.failed)
            .number("time_to_first_token_ms", |row| {
                row.item.call.facts.time_to_first_token_ms.unwrap_or(0.0) as f32
            })
            .text("cache_outcome", |row| row.item.call.cache.outcome.into())
            .number("cache_lost_tokens", |row| row.item.call.cache.lost_tokens.unwrap_or(0))
            .number("cache_lost", |row| nanos(row.item.call.cache.lost))
            .texts("notices", |row| row.item.call.notices.iter().map(<&str>::from))
            .texts("segment_kinds", |row| segments(row).map(|segment| <&str>::from(segment.kind)))
            .texts("segment_labels", |row| {
                segments(row).map(|segment| segment.label.as_deref().unwrap_or(""))
            })
            .texts("segment_mcp_servers", |row| {
                segments(row).map(|segment| segment.mcp_server.as_deref().unwrap_or(""))
            })
            .numbers("segment_tokens", |row| segments(row).map(|segment| segment.tokens))
            .numbers("segment_cache_read_tokens", |row| {
                segments(row).map(|segment| segment.cache_read_tokens)
            })
            .numbers("segment_cache_write_tokens", |row| {
                segments(row).map(|segment| segment.cache_write_tokens)
            })
            .numbers("segment_costs", |row| segments(row).map(|segment| nanos(segment.cost)))
            .texts("avoidable_findings", |row| {
                row.item.call.avoidable_shares.iter().map(|share| share.kind.key(&share.subject))
            })
            .numbers("avoidable_costs", |row| row.item.call.avoidable_shares.iter().map(|share| share.cost.0))
            .bytes("segment_parts", |row| &row.item.segment_parts)
            .texts("called_tools", |row| row.item.tool_calls.iter().map(|event| event.name.as_str()))
            .texts("called_mcp_servers", |row| {
                row.item.tool_calls.iter().map(|event| event.mcp_server.as_deref().unwrap_or(""))
            })
            .texts("requested_tools", |row| {
                let requests = row.item.call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall);
                distinct(requests.filter_map(|block| block.name.as_deref()))
            })
            .attributes(|row| &row.item.call.attributes)
            .number("response_key", |row| row.item.duplicate_keys.response)
            .number("usage_key", |row| row.item.duplicate_keys.usage)
            .number("scope_key", |row| row.item.duplicate_keys.scopes)
            .numbers("family_keys", |row| row.item.call.family_keys.iter().copied())
            .number("open_since", |row| row.item.open_since.0)
            .id("quoted_trace", |row| {
                let compared = row.item.call.cache.compared_with.map(|other| other.trace_id);
                compared.filter(|other| *other != row.key.trace_id).unwrap_or_default().0
            })
            .bytes("prompt", |row| &row.item.prompt)
            .ids("message_hashes", |row| row.item.messages.iter().map(|message| message.hash.0))
            .texts("message_labels", |row| row.item.messages.iter().map(|message| &message.label))
            .id("question_hash", |row| question(row).map(|excerpt| excerpt.text.hash.0).unwrap_or_default())
            .number("question_offset", |row| question(row).map_or(0, |excerpt| excerpt.range().start as u32))
            .number("question_length", |row| question(row).map_or(0, |excerpt| excerpt.range().len() as u32))
            .number("answer_position", |row| {
                let answer = row.item.call.answer().map(|text| text.hash);
                let position = row.item.messages.iter().rposition(|message| Some(message.hash) == answer);
                position.map_or(0, |index| index as u32 + 1)
            })
            .number("web_searches", |row| row.item.call.facts.billing.web_searches.unwrap_or(0))
            .finish()
    }

    pub fn events(self, rows: &'a [Row<'a, EventItem<'a>>]) -> Result<RecordBatch> {
        self.common(rows, |item| item.context)
            .text_or_empty("agent", |row| &row.item.event.agent)
            .text("kind", |row| row.item.event.kind.into())
            .number("span_id", |row| {
                row.item.event.span_ids.first().copied().map_or(0, crate::spans::span_number)
            })
            .text("name", |row| &row.item.event.name)
            .text_or_empty("message", |row| &row.item.event.message)
            .text_or_empty("verdict", |row| &row.item.event.verdict)
            .text_or_empty("mcp_server", |row| &row.item.event.mcp_server)
            .flag("failed", |row| row.item.event.failed)
            .number("cost", |row| nanos(row.item.event.cost))
            .finish()
    }

    pub fn findings(self, rows: &'a [Row<'a, FindingItem<'a>>]) -> Result<RecordBatch> {
        self.common(rows, |item| item.context)
            .text_or_empty("agent", |row| &row.item.finding.agent)
            .text("kind", |row| row.item.finding.kind.into())
            .text("subject", |row| &row.item.finding.subject)
            .number("instance", |row| row.item.finding.instance)
            .text_or_empty("tool", |row| &row.item.finding.tool)
            .number("wasted", |row| nanos(row.item.finding.wasted))
            .flag("is_guess", |row| row.item.finding.is_guess)
            .number("span_id", |row| row.item.span_id)
            .finish()
    }
}

fn with_totals<'a, T>(columns: Columns<'a, T>, totals: impl Fn(&'a T) -> &'a Totals) -> Columns<'a, T> {
    columns
        .number("spans", |row| totals(row).spans)
        .number("model_calls", |row| totals(row).model_calls)
        .number("tool_calls", |row| totals(row).tool_calls)
        .number("retries", |row| totals(row).retries)
        .number("guardrail_hits", |row| totals(row).guardrail_hits)
        .number("errors", |row| totals(row).errors)
        .number("input_tokens", |row| totals(row).input_tokens)
        .number("cache_read_tokens", |row| totals(row).cache_read_tokens)
        .number("cache_write_tokens", |row| totals(row).cache_write_tokens)
        .number("output_tokens", |row| totals(row).output_tokens)
        .number("reasoning_tokens", |row| totals(row).reasoning_tokens)
        .number("cache_reported_tokens", |row| totals(row).cache_reported_tokens)
        .number("cost", |row| totals(row).cost.0)
        .number("avoidable", |row| totals(row).avoidable.0)
        .number("unpriced_calls", |row| totals(row).unpriced_calls)
        .number("calls_without_usage", |row| totals(row).calls_without_usage)
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    values.collect()
}

fn nanos(money: Option<Money>) -> i64 {
    money.unwrap_or_default().0
}

fn unknown_counts(usage: Usage) -> u8 {
    let counts = [
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
        usage.reasoning_tokens,
    ];
    (0..).zip(counts).map(|(bit, count)| u8::from(count.is_none()) << bit).sum()
}
