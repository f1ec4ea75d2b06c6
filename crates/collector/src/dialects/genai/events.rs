//! GenAI events. The same ones come as span events and as log records.

use std::borrow::Cow;

use spanledger_model::{ReportedScore, Role, SpanKind};

use crate::dialects::reading::{Reading, fill, message};
use crate::dialects::shared::{
    AttributeIndex, BlockList, Json, MessageWriter, TextReader, finish_reason, is_hit, role_named,
};

pub(crate) const DETAILS: &str = "gen_ai.client.inference.operation.details";
pub(crate) const EVALUATION: &str = "gen_ai.evaluation.result";
pub(crate) const FINDING: &str = "gen_ai.security.finding";
pub(crate) const CHOICE: &str = "gen_ai.choice";

/// The role of an event that holds one message of a prompt.
pub(crate) fn role_of(event_name: &str) -> Option<Role> {
    role_named(event_name.strip_prefix("gen_ai.")?.strip_suffix(".message")?)
}

pub(super) fn read(reading: &mut Reading) {
    let mut messages = BlockList::default();
    for event in reading.raw.events.iter().filter(|event| event.name.starts_with("gen_ai.")) {
        let fields = AttributeIndex::new(&event.attributes);
        match event.name.as_str() {
            EVALUATION => read_score(reading, &fields),
            FINDING => read_finding(reading, &fields),
            CHOICE => read_choice(reading, &fields),
            DETAILS | "gen_ai.content.prompt" | "gen_ai.content.completion" => read_details(reading, &fields),
            name => match role_of(name) {
                Some(role) if reading.is_model() => messages.append(message_in(reading.texts, &fields, role)),
                Some(Role::Tool) if reading.span.kind == SpanKind::Tool => {
                    reading.read_input(fields.text(&["content"]))
                }
                Some(Role::User) if reading.span.kind == SpanKind::Agent => {
                    let earlier = reading.span.input.take();
                    reading.read_input(fields.text(&["content"]));
                    fill(&mut reading.span.input, earlier);
                }
                _ => {}
            },
        }
    }
    if reading.prompt.messages.is_empty() {
        reading.prompt.messages = messages;
    }
    reading.first_token_event(&["gen_ai.content.completion.chunk", "llm.content.completion.chunk"]);
}

pub(crate) fn read_details(reading: &mut Reading, fields: &AttributeIndex) {
    if reading.span.kind == SpanKind::Model {
        if let Some(system) =
            fields.text(&["gen_ai.system_instructions"]).filter(|_| reading.prompt.system.is_empty())
        {
            reading.prompt.system = reading.texts.instructions(&system);
        }
        if let Some(tools) =
            fields.text(&["gen_ai.tool.definitions"]).filter(|_| reading.prompt.tools.is_empty())
        {
            reading.prompt.tools = reading.texts.tool_definitions(&tools);
        }
    }
    reading.read_input(fields.text(&["gen_ai.input.messages", "gen_ai.prompt"]));
    reading.read_output(fields.text(&["gen_ai.output.messages", "gen_ai.completion"]));
}

/// The fields are the event's attributes or the record's body. Some libraries put them all in one JSON text.
pub(crate) fn message_in(texts: &mut TextReader, fields: &AttributeIndex, role: Role) -> BlockList {
    if let Some(whole) = fields.str("gen_ai.event.content").and_then(Json::container) {
        return texts.one_message(whole, role);
    }
    let role = fields.str("role").and_then(role_named).unwrap_or(role);
    let mut writer =
        MessageWriter::new(texts, role).answering(fields.str("id").or(fields.str("tool_call_id")), None);
    if let Some(content) = fields.text(&["content"]) {
        writer.text_or_parts(&content);
    }
    if let Some(calls) = fields.text(&["tool_calls"]).as_deref().and_then(Json::container) {
        writer.tool_calls(calls);
    }
    writer.finish()
}

pub(crate) fn read_choice(reading: &mut Reading, fields: &AttributeIndex) {
    let whole = fields.text(&["gen_ai.event.content"]);
    let Some(reply): Option<Cow<str>> = fields.text(&["message", "content"]).or(whole) else { return };
    if !reading.is_model() {
        return reading.read_output(Some(reply).filter(|_| reading.span.kind != SpanKind::Other));
    }
    fill(&mut reading.facts.finish_reason, fields.str("finish_reason").and_then(finish_reason));
    read_reply(reading, &reply);
}

/// A choice, its message, a list of parts or plain text.
pub(crate) fn read_reply(reading: &mut Reading, reply: &str) {
    let is_message = |json: &Json| {
        json.is_object()
            && (json.raw() == "{}"
                || json.object().any(&["role", "content", "tool_calls", "message"]).is_some())
    };
    reading.reply_with(|texts| match Json::container(reply).filter(is_message) {
        Some(message) => texts.one_message(message, Role::Assistant),
        None => texts.messages_or_text(reply, Role::Assistant),
    });
}

pub(crate) fn read_score(reading: &mut Reading, fields: &AttributeIndex) {
    let Some(name) = fields.label(&["gen_ai.evaluation.name"]) else { return };
    let value_key = ["gen_ai.evaluation.score.value"];
    let source = ["spanledger.score.source"];
    reading.span.scores.push(ReportedScore {
        name,
        value: fields.number(&value_key).or_else(|| fields.flag(&value_key).map(f64::from)),
        label: fields.label(&["gen_ai.evaluation.score.label"]),
        explanation: fields.str("gen_ai.evaluation.explanation").map(message),
        source: fields.label(&source).or_else(|| reading.attributes.label(&source)),
        target: None,
        response_id: fields.label(&["gen_ai.response.id"]),
    });
}

/// A finding flags something, unless it or its span gives a verdict that lets it pass.
pub(crate) fn read_finding(reading: &mut Reading, fields: &AttributeIndex) {
    let reason = ["gen_ai.security.verdict.reason", "gen_ai.security.risk.category"]
        .iter()
        .find_map(|key| fields.str(key));
    let verdict = fields.label(&["gen_ai.security.verdict.type", "gen_ai.security.action.type"]);
    let verdict = verdict.filter(|verdict| is_hit(verdict).is_some()).or_else(|| Some("warn".to_owned()));
    if reading.span.kind == SpanKind::Guardrail {
        fill(&mut reading.guardrail.verdict, verdict);
        return fill(&mut reading.guardrail.reason, reason.map(message));
    }
    let name_keys =
        ["gen_ai.security.guardrail.name", "gen_ai.security.policy.name", "gen_ai.security.risk.category"];
    reading.add_guardrail(fields.label(&name_keys), verdict, reason);
}
