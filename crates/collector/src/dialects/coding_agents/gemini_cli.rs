//! Gemini CLI's spans use the GenAI attributes, but not always for what they mean.

use spanledger_model::{Role, SpanKind};

use super::{CodingAgent, fields};
use crate::dialects::reading::{Reading, fill};
use crate::dialects::shared::{Json, MessageWriter};

pub(super) fn kind(reading: &Reading) -> Option<SpanKind> {
    (reading.raw.name == "schedule_tool_calls").then_some(SpanKind::Other)
}

pub(super) fn read_span(reading: &mut Reading) {
    fields::read_identity(reading, CodingAgent::GeminiCli);
    match reading.span.kind {
        SpanKind::Model => {
            reading.facts.provider = Some(CodingAgent::GeminiCli.provider().to_owned());
            if let Some(system) = reading.attributes.str("gen_ai.system_instructions") {
                reading.prompt.system = reading.texts.instructions(&Json::unquoted(system));
            }
        }
        SpanKind::Tool => read_tool(reading),
        _ => {}
    }
}

/// The messages of a tool's span are the scheduler's request and its state.
fn read_tool(reading: &mut Reading) {
    let json = |key| reading.attributes.str(key).and_then(Json::container);
    let (request, state) = (json("gen_ai.input.messages"), json("gen_ai.output.messages"));
    reading.read_input(request.and_then(|request| request.get("args")).map(Json::text));
    let response = state.and_then(|state| state.get("response.responseParts")?.first());
    let response = response.and_then(|part| part.get("functionResponse.response"));
    reading.read_output(response.map(|response| response.get("output").unwrap_or(response).text()));
    if let Some(error) = response.and_then(|response| response.get("error")) {
        reading.fail(&error.text());
    }
}

pub(super) fn correct_span(reading: &mut Reading) {
    // `gen_ai.prompt.name` is the id of the turn.
    reading.span.context.prompt_name = None;
    let output = reading.attributes.str("gen_ai.output.messages").and_then(Json::container);
    match reading.span.kind {
        SpanKind::Other => (reading.span.input, reading.span.output) = (None, None),
        SpanKind::Tool if output.is_some_and(|state| state.get("response.responseParts").is_none()) => {
            reading.span.output = None;
        }
        _ => {}
    }
}

pub(super) fn read_request(reading: &mut Reading) {
    if let Some(messages) = reading.attributes.str("request_text") {
        reading.read_request(messages);
    }
}

/// `response_text` is a response, the chunks of a stream, or in early versions the reply's words.
pub(super) fn read_response(reading: &mut Reading) {
    let Some(text) = reading.attributes.str("response_text") else { return };
    let Some(json) = Json::container(text) else {
        return reading.reply_with(|texts| texts.plain(text, Role::Assistant));
    };
    let chunks = json.items().chain(json.is_object().then_some(json));
    let parts = chunks.filter_map(|chunk| chunk.get("candidates")?.first()?.get("content.parts"));
    let (mut thoughts, mut words, mut others) = (String::new(), String::new(), Vec::new());
    for part in parts.flat_map(Json::items) {
        match part.get("text") {
            Some(text) if part.get("thought").and_then(Json::flag) == Some(true) => thoughts += &text.text(),
            Some(text) => words += &text.text(),
            None => others.push(part),
        }
    }
    reading.reply_with(|texts| {
        let mut writer = MessageWriter::new(texts, Role::Assistant);
        writer.reasoning(&thoughts);
        writer.text(&words);
        for part in others {
            writer.content(part);
        }
        writer.finish()
    });
    fill(&mut reading.facts.streamed, Some(json.is_array()));
}
