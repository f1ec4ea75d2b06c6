//! Values, times and ids as other tools write them.

use spanledger_model::{Attributes, ContentHash, Project, RawSpan, SpanId, Timestamp, TraceId, Value};

use crate::Decoded;
use crate::dialects::Json;

pub(super) const STATUS_OK: i32 = 1;
pub(super) const STATUS_ERROR: i32 = 2;
/// A value that is nested deeper stays JSON text.
const MAX_DEPTH: usize = 16;
/// The largest number that is taken as seconds. Each finer unit has a thousand times the room.
const MAX_EPOCH_SECONDS: f64 = 1e11;

pub(super) fn text(text: impl Into<String>) -> Value {
    Value::String(text.into())
}

pub(super) fn value(json: Json) -> Value {
    value_within(json, MAX_DEPTH)
}

fn value_within(json: Json, depth: usize) -> Value {
    if depth > 0 && json.is_array() {
        return Value::Array(json.items().map(|item| value_within(item, depth - 1)).collect());
    }
    if depth > 0 && json.is_object() {
        return Value::Map(
            json.members().map(|(key, inner)| (key.into(), value_within(inner, depth - 1))).collect(),
        );
    }
    let number =
        || json.raw().parse().map(Value::Int).or_else(|_| json.raw().parse().map(Value::Double)).ok();
    json.flag().map(Value::Bool).or_else(number).unwrap_or_else(|| text(json.text()))
}

pub(super) fn attributes(object: Option<Json>) -> Attributes {
    object.into_iter().flat_map(Json::members).map(|(key, inner)| (key.into(), value(inner))).collect()
}

/// RFC 3339, a time in UTC without a zone, or a number since the epoch in any unit from seconds to nanoseconds.
pub(super) fn time(json: Option<Json>) -> Option<Timestamp> {
    let written = json?.text();
    let Ok(number) = written.parse::<f64>() else {
        return written.parse().or_else(|_| format!("{written}Z").parse()).ok();
    };
    let units = [1_000_000_000, 1_000_000, 1000, 1];
    let unit: i128 = units.into_iter().find(|unit| number * (*unit as f64) < MAX_EPOCH_SECONDS * 1e9)?;
    let nanoseconds =
        written.parse::<i128>().map_or((number * unit as f64) as i128, |whole| whole.saturating_mul(unit));
    (nanoseconds > 0).then(|| Timestamp::clamped(nanoseconds))
}

/// The same for the same key in every release, since importing a file again must change nothing.
pub(super) fn derived_id<const LENGTH: usize>(key: &str) -> [u8; LENGTH] {
    let hash = ContentHash::of(&Project::default(), key.as_bytes());
    std::array::from_fn(|index| hash.0[index])
}

/// Hexadecimal digits, perhaps with `0x`, dashes or without leading zeros. Any other id is hashed. Zero is none.
fn id<const LENGTH: usize>(json: Option<Json>) -> Option<[u8; LENGTH]> {
    let written = json?.text();
    let digits = written.trim_start_matches("0x").replace('-', "");
    let id = const_hex::decode_to_array(format!("{digits:0>width$}", width = 2 * LENGTH));
    Some(id.unwrap_or_else(|_| derived_id(&written))).filter(|id| *id != [0; LENGTH])
}

pub(super) fn trace_id(json: Option<Json>) -> Option<TraceId> {
    id(json).map(TraceId)
}

pub(super) fn span_id(json: Option<Json>) -> Option<SpanId> {
    id(json).map(SpanId)
}

/// `SpanKind.CLIENT`, `SPAN_KIND_CLIENT` or `client`.
pub(super) fn span_kind(name: &str) -> i32 {
    let kinds = ["unspecified", "internal", "server", "client", "producer", "consumer"];
    let name = name.to_ascii_lowercase();
    kinds.iter().position(|kind| name.ends_with(kind)).unwrap_or(0) as i32
}

/// `None` is a span that lacks what every span needs.
pub(super) fn decoded(spans: impl IntoIterator<Item = Option<RawSpan>>) -> Decoded {
    let mut decoded = Decoded::default();
    for span in spans {
        let Some(span) = span else {
            decoded.rejected += 1;
            decoded.warn("a span needs a trace id, a span id and a start time");
            continue;
        };
        decoded.spans.push(RawSpan { end: span.end.max(span.start), ..span });
    }
    decoded
}
