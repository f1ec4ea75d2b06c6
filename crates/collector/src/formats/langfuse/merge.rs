//! Applies events to the spans that earlier events made, with the same result in any order and for any repeat.
//!
//! A span notes which event set each field, so no event needs to be kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spanledger_model::{RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};

use super::{LangfuseUpdate, USAGE_KEY, root_id};
use crate::formats::values::text;

const SCOPE: &str = "langfuse ingestion";
/// The rank of each field's event.
pub(crate) const FIELD_ORDER_KEY: &str = "langfuse.ingestion.field_order";
/// The time of the earliest event, for a span that states none.
const FIRST_TIME_KEY: &str = "langfuse.ingestion.timestamp";
const UNFINISHED_KEY: &str = "langfuse.observation.unfinished";
const TAGS_KEY: &str = "langfuse.trace.tags";
pub(super) const START_KEY: &str = "langfuse.observation.start_time";
pub(super) const END_KEY: &str = "langfuse.observation.end_time";
/// These two are no attributes.
pub(super) const NAME_FIELD: &str = "name";
pub(super) const PARENT_FIELD: &str = "parent";

/// The start and the end of each span.
pub type SpanTimes = BTreeMap<(TraceId, SpanId), (Timestamp, Timestamp)>;

#[derive(Default)]
struct Merged {
    /// Each with its rank.
    fields: BTreeMap<String, (i64, Value)>,
    tags: BTreeSet<String>,
    first_time: Option<Timestamp>,
}

/// `stored` has the spans that the updates name, and the roots of their traces. `times` has all spans of those traces.
/// An update with no trace is left out.
pub fn merge_langfuse_updates(
    stored: Vec<RawSpan>,
    mut times: SpanTimes,
    updates: Vec<LangfuseUpdate>,
) -> Vec<RawSpan> {
    let mut spans: BTreeMap<(TraceId, SpanId), Merged> = BTreeMap::new();
    for span in stored.into_iter().filter(|span| span.source.scope_name == SCOPE) {
        spans.insert((span.trace_id, span.span_id), Merged::of(span));
    }
    for update in updates {
        if let Some(trace_id) = update.trace_id {
            spans.entry((trace_id, update.span_id)).or_default().apply(update);
        }
    }
    let source = Arc::new(RawSource { scope_name: SCOPE.to_owned(), ..RawSource::default() });
    let mut spans: Vec<RawSpan> =
        spans.into_iter().map(|(ids, merged)| merged.into_span(ids, &source)).collect();
    times.extend(spans.iter().map(|span| ((span.trace_id, span.span_id), (span.start, span.end))));
    // A trace lasts as long as its observations. Its own time may be that of a queue, long after them.
    for root in spans.iter_mut().filter(|span| span.parent_span_id.is_none()) {
        let of_trace = times.range((root.trace_id, SpanId([0; 8]))..=(root.trace_id, SpanId([u8::MAX; 8])));
        let others = of_trace.filter(|((_, span_id), _)| *span_id != root.span_id).map(|(_, times)| *times);
        if let Some((start, end)) = others.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))) {
            (root.start, root.end) = (start, end);
        }
    }
    spans
}

impl Merged {
    fn of(span: RawSpan) -> Self {
        let mut values: BTreeMap<String, Value> = span.attributes.into_iter().collect();
        values.insert(NAME_FIELD.to_owned(), text(span.name));
        values.extend(span.parent_span_id.map(|parent| (PARENT_FIELD.to_owned(), text(parent.to_string()))));
        let mut merged = Self::default();
        if let Some(Value::Int(time)) = values.get(FIRST_TIME_KEY) {
            merged.first_time = Some(Timestamp(*time));
        }
        if let Some(Value::Array(tags)) = values.get(TAGS_KEY) {
            merged.tags.extend(tags.iter().filter_map(Value::as_str).map(str::to_owned));
        }
        let Some(Value::Map(ranks)) = values.remove(FIELD_ORDER_KEY) else { return merged };
        for (key, rank) in ranks {
            let rank = if let Value::Int(rank) = rank { rank } else { 0 };
            merged.fields.extend(values.remove(&key).map(|value| (key, (rank, value))));
        }
        merged
    }

    fn apply(&mut self, update: LangfuseUpdate) {
        self.first_time = Some(self.first_time.map_or(update.time, |time| time.min(update.time)));
        self.tags.extend(update.tags);
        for (key, value) in update.fields {
            let new = (update.rank, value);
            let kept = match self.fields.remove(&key) {
                None => new,
                Some(old) => {
                    let (later, earlier) = if new.0 >= old.0 { (new, old) } else { (old, new) };
                    let whole = (key == USAGE_KEY).then(|| completed_usage(&later.1, &earlier.1)).flatten();
                    (later.0, whole.unwrap_or(later.1))
                }
            };
            self.fields.insert(key, kept);
        }
    }

    fn time(&self, key: &str) -> Option<Timestamp> {
        match self.fields.get(key) {
            Some((_, Value::Int(time))) => Some(Timestamp(*time)),
            _ => None,
        }
    }

    fn into_span(mut self, (trace_id, span_id): (TraceId, SpanId), source: &Arc<RawSource>) -> RawSpan {
        let (root, first_time) = (root_id(trace_id), self.first_time.unwrap_or_default());
        let (stated_start, stated_end) = (self.time(START_KEY), self.time(END_KEY));
        let start = stated_start.or(stated_end).unwrap_or(first_time);
        let ranks = self.fields.iter().map(|(key, (rank, _))| (key.clone(), Value::Int(*rank))).collect();
        let mut take =
            |field| self.fields.remove(field).and_then(|(_, value)| value.as_str().map(str::to_owned));
        let name =
            take(NAME_FIELD).unwrap_or(if span_id == root { "trace" } else { "observation" }.to_owned());
        let parent = take(PARENT_FIELD).and_then(|parent| parent.parse().ok()).unwrap_or(root);

        let mut attributes: Vec<_> = self.fields.into_iter().map(|(key, (_, value))| (key, value)).collect();
        if !self.tags.is_empty() {
            attributes.push((TAGS_KEY.to_owned(), Value::Array(self.tags.into_iter().map(text).collect())));
        }
        if span_id != root && stated_start.and(stated_end).is_none() {
            attributes.push((UNFINISHED_KEY.to_owned(), Value::Bool(true)));
        }
        attributes.push((FIRST_TIME_KEY.to_owned(), Value::Int(first_time.0)));
        attributes.push((FIELD_ORDER_KEY.to_owned(), Value::Map(ranks)));
        RawSpan {
            source: Arc::clone(source),
            trace_id,
            span_id,
            parent_span_id: (span_id != root).then_some(parent),
            name,
            start,
            end: stated_end.unwrap_or(start).max(start),
            attributes,
            ..RawSpan::default()
        }
    }
}

/// A create may count the input, and its update the output alone. `None` where the later counts are whole.
fn completed_usage(later: &Value, earlier: &Value) -> Option<Value> {
    let counts = |usage: &Value| serde_json::from_str::<serde_json::Map<_, _>>(usage.as_str()?).ok();
    let (later, mut whole) = (counts(later)?, counts(earlier)?);
    let counts_side = |words: [&str; 2]| {
        later.iter().any(|(name, count)| words.iter().any(|word| name.starts_with(word)) && count.is_number())
    };
    if counts_side(["input", "prompt"]) && counts_side(["output", "completion"]) {
        return None;
    }
    whole.extend(later.into_iter().filter(|(_, count)| !count.is_null()));
    whole.retain(|name, _| !name.starts_with("total"));
    whole.sort_keys();
    Some(text(serde_json::Value::from(whole).to_string()))
}
