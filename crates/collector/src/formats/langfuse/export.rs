//! Langfuse's exports: a trace downloaded from its UI or API, and the rows of a batch export in either spelling.

use std::sync::Arc;

use spanledger_model::{Attributes, RawEvent, RawSource, RawSpan, Timestamp};

use super::{
    Mapping, OF_EITHER, OF_OBSERVATION, OF_TRACE, USAGE_KEY, mapped, root_id, span_id, trace_id, usage,
};
use crate::Decoded;
use crate::dialects::{Json, Object};
use crate::formats::values::{self, attributes, text, time};

const SCOPE: &str = "langfuse export";
const TRACE_ID: &[&str] = &["traceId", "trace_id"];
const START: &[&str] = &["startTime", "start_time"];

const OF_SCORE: &Mapping = &[
    ("gen_ai.evaluation.name", &["name"]),
    ("gen_ai.evaluation.score.value", &["value"]),
    ("gen_ai.evaluation.score.label", &["stringValue", "string_value"]),
    ("gen_ai.evaluation.explanation", &["comment"]),
];

pub(crate) fn read(export: &Object) -> Option<Decoded> {
    if is_observation(export) {
        return Some(values::decoded([read_observation(export)]));
    }
    let nested = export.get("trace").map(Json::object);
    let trace = nested.as_ref().unwrap_or(export);
    let listed = export.get("observations").or(trace.get("observations"));
    let observations = listed.into_iter().flat_map(Json::items).map(Json::object).filter(is_observation);
    let mut spans: Vec<Option<RawSpan>> =
        observations.map(|observation| read_observation(&observation)).collect();
    if spans.is_empty() {
        spans.push(is_trace(trace).then(|| span_of_trace(trace))?);
    }
    let mut decoded = values::decoded(spans);
    decoded.spans.sort_by_key(|span| (span.parent_span_id.is_some(), span.start));
    if let Some(root) = decoded.spans.first_mut() {
        root.attributes.extend(mapped(trace, OF_TRACE).chain(mapped(trace, OF_EITHER)));
    }
    for score in export.get("scores").or(trace.get("scores")).into_iter().flat_map(Json::items) {
        add_score(&score.object(), &mut decoded.spans);
    }
    Some(decoded)
}

fn is_observation(row: &Object) -> bool {
    let is_upper_case = |kind: &str| kind.bytes().all(|byte| byte.is_ascii_uppercase());
    [&["id"], TRACE_ID, START].iter().all(|keys| row.any(keys).is_some())
        && row.string(&["type"]).is_some_and(|kind| is_upper_case(&kind))
}

fn is_trace(row: &Object) -> bool {
    row.get("id").is_some()
        && row.get("timestamp").is_some()
        && row.any(&["bookmarked", "htmlPath"]).is_some()
}

fn read_observation(observation: &Object) -> Option<RawSpan> {
    let start = time(observation.any(START))?;
    let mut own: Attributes =
        mapped(observation, OF_OBSERVATION).chain(mapped(observation, OF_EITHER)).collect();
    own.extend(usage(observation).map(|usage| (USAGE_KEY.to_owned(), text(usage))));
    // Of a span that came by OTLP, Langfuse keeps the resource among the metadata.
    let metadata = observation.get("metadata").map(Json::text).unwrap_or_default();
    let resource =
        attributes(Json::container(&metadata).and_then(|metadata| metadata.get("resourceAttributes")));
    Some(RawSpan {
        source: Arc::new(RawSource { resource, scope_name: SCOPE.to_owned(), ..RawSource::default() }),
        trace_id: trace_id(observation.any(TRACE_ID))?,
        span_id: span_id(observation.get("id"))?,
        parent_span_id: span_id(observation.any(&["parentObservationId", "parent_observation_id"])),
        name: observation.string(&["name", "type"]).unwrap_or_default().into(),
        start,
        end: time(observation.any(&["endTime", "end_time"])).unwrap_or(start),
        attributes: own,
        ..RawSpan::default()
    })
}

/// A batch export has traces and observations in separate files, and only the trace names the session.
fn span_of_trace(trace: &Object) -> Option<RawSpan> {
    let (trace_id, start) = (trace_id(trace.get("id"))?, time(trace.get("timestamp"))?);
    Some(RawSpan {
        source: Arc::new(RawSource { scope_name: SCOPE.to_owned(), ..RawSource::default() }),
        trace_id,
        span_id: root_id(trace_id),
        name: trace.string(&["name"]).unwrap_or("trace".into()).into(),
        start,
        end: start,
        ..RawSpan::default()
    })
}

/// A score that names no observation goes on the first span, which is the root.
fn add_score(score: &Object, spans: &mut [RawSpan]) {
    let target = span_id(score.any(&["observationId", "observation_id"]));
    if let Some(span) = spans.iter_mut().find(|span| target.is_none_or(|id| id == span.span_id)) {
        let time: Timestamp = time(score.get("timestamp")).unwrap_or(span.end);
        let attributes: Attributes = mapped(score, OF_SCORE).collect();
        span.events.extend((!attributes.is_empty()).then(|| RawEvent {
            time,
            name: "gen_ai.evaluation.result".to_owned(),
            attributes,
        }));
    }
}
