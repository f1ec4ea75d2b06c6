//! How a ledger maps to the rows and columns of its four tables.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use spanledger_model::{
    BlockKind, Call, Context, Event, EventKind, Finding, Money, Project, Timestamp, Totals, TraceId,
    TraceLedger, Usage,
};

use super::neighbours::DuplicateKeys;
use crate::Result;
use crate::columns::Columns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub start: Timestamp,
    pub trace_id: TraceId,
    pub row_id: u64,
}

/// What the rows of all four tables have, and in `item` what is particular to one.
pub(super) struct Row<'a, Item> {
    pub key: RowKey,
    pub end: Timestamp,
    pub digest: u64,
    pub session_key: &'a str,
    pub context: &'a Context,
    pub detail: Vec<u8>,
    pub item: Item,
}

pub(super) struct CallItem<'a> {
    pub call: &'a Call,
    /// Its own, and the counts of the spans and events up to the next call.
    pub totals: Totals,
    /// The tool calls that `totals` counts.
    pub tool_calls: Vec<&'a Event>,
    pub duplicate_keys: DuplicateKeys,
    pub open_since: Timestamp,
    pub prompt: Vec<u8>,
    pub segment_parts: Vec<u8>,
}

/// The same for every row of one write.
#[derive(Clone, Copy)]
pub(super) struct Stamp<'a> {
    pub project: &'a Project,
    pub version: i64,
}

impl<'a> Stamp<'a> {
    fn keys<T>(self, rows: &'a [T], key: impl Fn(&T) -> RowKey) -> Columns<'a, T> {
        Columns::new(rows)
            .text("project", |_| self.project.as_str())
            .number("start", |row| key(row).start.0)
            .id("trace_id", |row| key(row).trace_id.0)
            .number("row_id", |row| key(row).row_id)
            .number("version", |_| self.version)
    }

    fn common<Item>(self, rows: &'a [Row<'a, Item>]) -> Columns<'a, Row<'a, Item>> {
        self.keys(rows, |row| row.key)
            .number("digest", |row| row.digest)
            .number("end", |row| row.end.0)
            .text("session_key", |row| row.session_key)
            .text_or_empty("user_id", |row| &row.context.user_id)
            .text_or_empty("service", |row| &row.context.service)
            .text_or_empty("release", |row| &row.context.release)
            .text_or_empty("environment", |row| &row.context.environment)
            .bytes("detail", |row| &row.detail)
    }

    pub fn tombstones(self, keys: &'a [RowKey]) -> Result<RecordBatch> {
        self.keys(keys, |key| *key).flag("deleted", |_| true).finish()
    }

    pub fn traces(self, rows: &'a [Row<'a, &'a TraceLedger>]) -> Result<RecordBatch> {
        let of_calls = |value: fn(&'a Call) -> &'a Option<String>| {
            move |row: &'a Row<'a, &'a TraceLedger>| {
                distinct(row.item.calls.iter().filter_map(|call| value(call).as_deref()))
            }
        };
        let names_of = |kind: EventKind| {
            move |row: &'a Row<'a, &'a TraceLedger>| {
                distinct(
                    row.item
                        .events
                        .iter()
                        .filter(|event| event.kind == kind)
                        .map(|event| event.name.as_str()),
                )
            }
        };
        with_totals(self.common(rows), |row| &row.item.trace.totals)
            .text("name", |row| &row.item.trace.name)
            .number("received_at", |row| row.item.trace.received_at.0)
            .number("complete_at", |row| row.item.trace.complete_at().0)
            .number("running_until", |row| row.item.trace.running_until().0)
            .texts("models", of_calls(|call| &call.model))
            .texts("providers", of_calls(|call| &call.provider))
            .texts("agents", of_calls(|call| &call.context.agent))
            .texts("prompt_versions", of_calls(|call| &call.context.prompt_version))
            .texts("tools", names_of(EventKind::ToolCall))
            .texts("guardrails", names_of(EventKind::GuardrailHit))
            .texts("mcp_servers", |row| {
                distinct(row.item.events.iter().filter_map(|event| event.mcp_server.as_deref()))
            })
            .texts("event_kinds", |row| distinct(row.item.events.iter().map(|event| event.kind.into())))
            .texts("finding_kinds", |row| {
                distinct(row.item.findings.iter().map(|finding| finding.kind.into()))
            })
            .texts("cache_outcomes", |row| {
                distinct(row.item.calls.iter().map(|call| call.cache.outcome.into()))
            })
            .texts("notices", |row| {
                distinct(row.item.calls.iter().flat_map(|call| &call.notices).map(<&str>::from))
            })
            .finish()
    }

    pub fn calls(self, rows: &'a [Row<'a, CallItem<'a>>]) -> Result<RecordBatch> {
        let segments = |row: &'a Row<'a, CallItem<'a>>| row.item.call.segments.iter();
        with_totals(self.common(rows), |row| &row.item.totals)
            .text_or_empty("agent", |row| &row.context.agent)
            .text_or_empty("prompt_name", |row| &row.context.prompt_name)
            .text_or_empty("prompt_version", |row| &row.context.prompt_version)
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
            .finish()
    }

    pub fn events(self, rows: &'a [Row<'a, &'a Event>]) -> Result<RecordBatch> {
        self.common(rows)
            .text_or_empty("agent", |row| &row.item.agent)
            .text("kind", |row| row.item.kind.into())
            .number("span_id", |row| row.item.span_ids.first().copied().map_or(0, crate::spans::span_number))
            .text("name", |row| &row.item.name)
            .text_or_empty("message", |row| &row.item.message)
            .text_or_empty("verdict", |row| &row.item.verdict)
            .text_or_empty("mcp_server", |row| &row.item.mcp_server)
            .flag("failed", |row| row.item.failed)
            .number("cost", |row| nanos(row.item.cost))
            .finish()
    }

    pub fn findings(self, rows: &'a [Row<'a, &'a Finding>]) -> Result<RecordBatch> {
        self.common(rows)
            .text_or_empty("agent", |row| &row.item.agent)
            .text("kind", |row| row.item.kind.into())
            .text("subject", |row| &row.item.subject)
            .number("instance", |row| row.item.instance)
            .text_or_empty("tool", |row| &row.item.tool)
            .number("wasted", |row| nanos(row.item.wasted))
            .flag("is_guess", |row| row.item.is_guess)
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
