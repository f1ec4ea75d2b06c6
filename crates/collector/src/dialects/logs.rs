//! Log records: those that add to a span, those that stand for one, and the rest, which are not kept.

use spanledger_model::{Coverage, Origin, SpanId, SpanKind, TraceId, Value};

use super::coding_agents::{self, CodingAgent};
use super::genai::events::{self, CHOICE, DETAILS, EVALUATION, FINDING};
use super::reading::Reading;
use super::shared::{AttributeIndex, Json};

/// Where a log record belongs.
pub(crate) enum LogPlacement {
    /// With the span that it points at.
    Pointed,
    /// With the span that it points at, as one message of several.
    Message,
    /// In a trace that all records with this key share. The turn's prompt is its root, if the agent names turns.
    Conversation { key: String, has_root: bool },
    /// In a trace of its own.
    Alone,
}

/// `None` for a record that is not about an LLM, or that says nothing without the span that it fails to name.
pub(crate) fn read_log(reading: &mut Reading) -> Option<LogPlacement> {
    let raw = reading.raw;
    let in_trace = raw.trace_id != TraceId::default();
    let time = if raw.start.0 > 0 { raw.start } else { raw.end };
    (reading.span.start, reading.span.end) = (time, time);
    reading.span.parent_span_id = Some(raw.span_id).filter(|id| in_trace && *id != SpanId::default());
    if let Some((agent, event)) = coding_agents::event_of(reading) {
        return coding_agents::read_event(reading, agent, event);
    }
    let name = reading
        .attributes
        .str("event.name")
        .filter(|_| !raw.name.starts_with("gen_ai."))
        .unwrap_or(&raw.name);
    reading.span.name = super::reading::message(name);
    reading.span.origin = Origin::LogDetail;
    let body = match &raw.log_body {
        Some(Value::Map(fields)) => Some(AttributeIndex::new(fields)),
        _ => None,
    };
    let own = AttributeIndex::new(&raw.attributes);
    match name {
        DETAILS => return read_details(reading, body.as_ref(), in_trace),
        EVALUATION => {
            events::read_score(
                reading,
                body.as_ref().filter(|body| body.has_family("gen_ai")).unwrap_or(&own),
            );
            let names_response = reading.span.scores.first()?.response_id.is_some();
            return if in_trace {
                Some(LogPlacement::Pointed)
            } else {
                names_response.then_some(LogPlacement::Alone)
            };
        }
        _ if !in_trace => return None,
        FINDING => events::read_finding(reading, &own),
        _ => return read_message(reading, name, body.as_ref().unwrap_or(&own)),
    }
    Some(LogPlacement::Pointed)
}

/// Such records count as a scope of their own, so that they pair with the spans that their library writes too.
pub(super) fn stand_for_span(reading: &mut Reading, family: &str) {
    reading.span.origin = Origin::LogEvent;
    reading.span.scope = format!("{} ({family})", reading.span.scope).trim_start().to_owned();
}

fn read_details(
    reading: &mut Reading,
    body: Option<&AttributeIndex>,
    in_trace: bool,
) -> Option<LogPlacement> {
    reading.span.kind = SpanKind::Model;
    super::read(reading);
    if let Some(body) = body {
        events::read_details(reading, body);
    }
    // Gemini CLI's own event has the same request, with the thoughts that this one leaves out.
    let gemini_cli = CodingAgent::GeminiCli.name();
    reading.has_no_bill = reading.scope() == gemini_cli || reading.is_from_service(gemini_cli);
    if in_trace {
        return Some(LogPlacement::Pointed);
    }
    stand_for_span(reading, "GenAI events");
    reading.facts.coverage = Coverage::Part;
    (reading.counts.input.is_some() && !reading.has_no_bill).then_some(LogPlacement::Alone)
}

/// The body is a map, JSON text or, with content capture off, empty.
fn read_message(reading: &mut Reading, name: &str, fields: &AttributeIndex) -> Option<LogPlacement> {
    let role = events::role_of(name);
    if role.is_none() && name != CHOICE {
        return None;
    }
    reading.span.kind = SpanKind::Model;
    let text = reading.raw.log_body.as_ref().and_then(Value::as_str).filter(|text| *text != name);
    match (role, text.map(|text| (text, Json::container(text).filter(|json| json.is_object())))) {
        (Some(role), Some((_, Some(message)))) => {
            reading.prompt.messages = reading.texts.one_message(message, role)
        }
        (Some(role), Some((words, None))) => reading.prompt.messages = reading.texts.plain(words, role),
        (Some(role), None) => reading.prompt.messages = events::message_in(reading.texts, fields, role),
        (None, Some((text, _))) => events::read_reply(reading, text),
        (None, None) => events::read_choice(reading, fields),
    }
    Some(LogPlacement::Message)
}
