//! The events of Langfuse's `/ingestion` route, each of which creates or changes a trace or an observation.

use spanledger_model::{Attributes, SpanId, Timestamp, TraceId, Value};

use super::merge::{END_KEY, NAME_FIELD, PARENT_FIELD, START_KEY};
use super::{OF_EITHER, OF_OBSERVATION, OF_TRACE, USAGE_KEY, mapped, root_id, span_id, trace_id, usage};
use crate::dialects::{Json, Object};
use crate::formats::values::{text, time};

const TYPE_KEY: &str = "langfuse.observation.type";
const COST_KEY: &str = "langfuse.observation.cost_details";
const OBSERVATION_TYPES: [&str; 11] = [
    "observation",
    "span",
    "generation",
    "event",
    "agent",
    "tool",
    "chain",
    "retriever",
    "evaluator",
    "embedding",
    "guardrail",
];
/// Above any time in microseconds.
const UPDATE_RANK: i64 = 1 << 53;

/// What one event says about one span.
#[derive(Clone, Debug)]
pub struct LangfuseUpdate {
    /// `None` where an update leaves it to be looked up.
    pub trace_id: Option<TraceId>,
    pub span_id: SpanId,
    pub(super) time: Timestamp,
    /// Of two values for a field, that of the higher rank stays. An SDK may date a create after its update.
    pub(super) rank: i64,
    pub(super) fields: Attributes,
    pub(super) tags: Vec<String>,
}

impl LangfuseUpdate {
    /// `event` is valid JSON. The error is for its sender.
    pub fn read(event: &str) -> Result<Self, String> {
        let event = Json::container(event).map(Json::object).unwrap_or_default();
        let kind = event.string(&["type"]).unwrap_or_default();
        let body =
            event.get("body").filter(|body| body.is_object()).ok_or("An event needs a `body`.")?.object();
        let sent_at = instant(&event, "timestamp")?.unwrap_or_else(Timestamp::now);
        // Langfuse makes an id up. That of the event keeps a second copy of the event harmless.
        let id = body.get("id");
        match kind.split_once('-') {
            Some(("trace", "create")) => Self::of_trace(&body, id.or(event.get("id")), sent_at),
            Some((kind, action @ ("create" | "update"))) if OBSERVATION_TYPES.contains(&kind) => {
                let is_update = action == "update";
                let id = id.or(event.get("id").filter(|_| !is_update));
                Self::of_observation(&body, id, kind, is_update, sent_at)
            }
            _ => Err(format!(
                "`{}` is no type of event that Spanledger knows.",
                crate::dialects::message(&kind)
            )),
        }
    }

    /// The id of the span that stands for a trace.
    pub fn root_of(trace_id: TraceId) -> SpanId {
        root_id(trace_id)
    }

    fn of_trace(body: &Object, id: Option<Json>, sent_at: Timestamp) -> Result<Self, String> {
        let trace_id = trace_id(id).ok_or("A trace needs an `id`.")?;
        let mut fields = common_fields(body, "langfuse.trace.metadata");
        fields.extend(mapped(body, OF_TRACE).filter(|(key, _)| !key.ends_with(".metadata")));
        let own_id = id.map(Json::text).filter(|id| *id != trace_id.to_string());
        fields.extend(own_id.map(|id| ("langfuse.trace.id".to_owned(), text(id))));
        let tags = body.get("tags").into_iter().flat_map(Json::items);
        Ok(Self {
            trace_id: Some(trace_id),
            span_id: root_id(trace_id),
            time: instant(body, "timestamp")?.unwrap_or(sent_at),
            rank: sent_at.0 / 1000,
            fields,
            tags: tags.map(|tag| tag.text().into_owned()).collect(),
        })
    }

    fn of_observation(
        body: &Object,
        id: Option<Json>,
        kind: &str,
        is_update: bool,
        sent_at: Timestamp,
    ) -> Result<Self, String> {
        let mut fields = common_fields(body, "langfuse.observation.metadata");
        fields.extend(mapped(body, OF_OBSERVATION).filter(|(key, _)| !key.ends_with(".metadata")));
        // Any observation is a span, and SDKs end a generation with a `span-update` too.
        if kind != "observation" && !(kind == "span" && is_update) {
            fields.push((TYPE_KEY.to_owned(), text(kind)));
        }
        fields.extend(usage(body).map(|usage| (USAGE_KEY.to_owned(), text(usage))));
        if !fields.iter().any(|(key, _)| key == COST_KEY) {
            fields.extend(costs_within_usage(body).map(|costs| (COST_KEY.to_owned(), text(costs))));
        }
        for (key, name) in [(START_KEY, "startTime"), (END_KEY, "endTime")] {
            fields.extend(instant(body, name)?.map(|time| (key.to_owned(), Value::Int(time.0))));
        }
        let parent = span_id(body.get("parentObservationId"));
        fields.extend(parent.map(|parent| (PARENT_FIELD.to_owned(), text(parent.to_string()))));
        Ok(Self {
            // Langfuse gives an observation with no trace a trace of its own.
            trace_id: trace_id(body.get("traceId")).or(trace_id(id).filter(|_| !is_update)),
            span_id: span_id(id).ok_or("An observation needs an `id`.")?,
            time: sent_at,
            rank: sent_at.0 / 1000 + if is_update { UPDATE_RANK } else { 0 },
            fields,
            tags: Vec::new(),
        })
    }
}

/// Metadata has a field for each key, so that an update adds to it.
fn common_fields(body: &Object, metadata_key: &str) -> Attributes {
    let mut fields: Attributes = mapped(body, OF_EITHER).filter(|(key, _)| !key.ends_with(".tags")).collect();
    fields.extend(body.string(&["name"]).map(|name| (NAME_FIELD.to_owned(), text(name))));
    fields.extend(body.string(&["version"]).map(|version| ("langfuse.version".to_owned(), text(version))));
    match body.get("metadata") {
        Some(metadata) if metadata.is_object() => {
            fields.extend(
                metadata.members().map(|(key, value)| (format!("{metadata_key}.{key}"), text(value.text()))),
            );
        }
        other => fields.extend(other.map(|metadata| (metadata_key.to_owned(), text(metadata.text())))),
    }
    fields
}

fn costs_within_usage(body: &Object) -> Option<String> {
    let mut costs = serde_json::Map::new();
    for (name, key) in
        [("input", "usage.inputCost"), ("output", "usage.outputCost"), ("total", "usage.totalCost")]
    {
        let cost = body.get(key).and_then(Json::number).filter(|cost| *cost > 0.0);
        costs.extend(cost.map(|cost| (name.to_owned(), cost.into())));
    }
    (!costs.is_empty()).then(|| serde_json::Value::from(costs).to_string())
}

fn instant(object: &Object, name: &str) -> Result<Option<Timestamp>, String> {
    let refusal = || format!("`{name}` is not a time. Write it as `2026-03-01T09:30:00Z`.");
    object.get(name).map(|written| time(Some(written)).ok_or_else(refusal)).transpose()
}
