//! Langfuse's traces and observations as JSON. Each becomes the span that Langfuse's SDK would have sent for it.

mod events;
mod export;
mod merge;
#[cfg(test)]
mod tests;

pub use events::LangfuseUpdate;
pub(super) use export::read;
pub(crate) use merge::FIELD_ORDER_KEY;
pub use merge::{SpanTimes, merge_langfuse_updates};
use spanledger_model::{SpanId, TraceId};

use super::values::text;
use crate::dialects::{Json, Object};

const USAGE: &[&str] = &["usageDetails", "usage_details", "usage"];
const USAGE_KEY: &str = "langfuse.observation.usage_details";

/// Our attribute, and the keys that may hold its value.
type Mapping = [(&'static str, &'static [&'static str])];

const OF_OBSERVATION: &Mapping = &[
    ("langfuse.observation.type", &["type"]),
    ("langfuse.observation.input", &["input"]),
    ("langfuse.observation.output", &["output"]),
    ("langfuse.observation.metadata", &["metadata"]),
    ("langfuse.observation.level", &["level"]),
    ("langfuse.observation.status_message", &["statusMessage", "status_message"]),
    ("langfuse.observation.model.name", &["model", "providedModelName", "provided_model_name"]),
    ("langfuse.observation.model.parameters", &["modelParameters", "model_parameters"]),
    ("langfuse.observation.cost_details", &["costDetails", "cost_details"]),
    ("langfuse.observation.completion_start_time", &["completionStartTime", "completion_start_time"]),
    ("langfuse.observation.prompt.name", &["promptName", "prompt_name"]),
    ("langfuse.observation.prompt.version", &["promptVersion", "prompt_version"]),
    ("langfuse.trace.name", &["traceName", "trace_name"]),
];
const OF_TRACE: &Mapping = &[
    ("langfuse.trace.name", &["name"]),
    ("langfuse.trace.input", &["input"]),
    ("langfuse.trace.output", &["output"]),
    ("langfuse.trace.metadata", &["metadata"]),
];
const OF_EITHER: &Mapping = &[
    ("langfuse.session.id", &["sessionId", "session_id"]),
    ("langfuse.user.id", &["userId", "user_id"]),
    ("langfuse.environment", &["environment"]),
    ("langfuse.release", &["release"]),
    ("langfuse.trace.tags", &["tags", "traceTags"]),
];

fn trace_id(id: Option<Json>) -> Option<TraceId> {
    Some(id?.text()).filter(|id| !id.is_empty()).map(|id| TraceId::from_any(&id))
}

fn span_id(id: Option<Json>) -> Option<SpanId> {
    Some(id?.text()).filter(|id| !id.is_empty()).map(|id| SpanId::from_any(&id))
}

/// Of the span that stands for the trace itself.
fn root_id(trace_id: TraceId) -> SpanId {
    SpanId::from_any(&format!("trace {trace_id}"))
}

/// Langfuse writes zeros where it has no counts, and older versions may count characters or seconds.
fn usage(observation: &Object) -> Option<String> {
    let has_tokens = |usage: &String| {
        let usage = Json::container(usage).map(Json::object).unwrap_or_default();
        usage.string(&["unit"]).is_none_or(|unit| unit == "TOKENS")
            && usage.members().iter().any(|(_, count)| count.number() > Some(0.0))
    };
    USAGE.iter().filter_map(|key| Some(observation.get(key)?.text().into_owned())).find(has_tokens)
}

fn mapped<'a>(
    row: &'a Object,
    mapping: &'a Mapping,
) -> impl Iterator<Item = (String, spanledger_model::Value)> + 'a {
    let found = mapping.iter().filter_map(|(attribute, keys)| Some((attribute, row.any(keys)?.text())));
    let filled = found.filter(|(_, value)| !matches!(&**value, "" | "{}" | "[]"));
    filled.map(|(attribute, value)| ((*attribute).to_owned(), text(value)))
}
