//! OpenLIT.

use std::ops::Range;

use spanledger_model::{Role, SpanKind};

use super::Dialect;
use super::genai::kind_of_operation;
use super::reading::{Reading, fill};
use super::shared::{AttributeIndex, Inclusion, label, role_named};

const GUARD_EVENT: &str = "guard.evaluation";

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn is_own_span(reading: &Reading) -> bool {
    reading.scope().contains("openlit") || reading.attributes.str("telemetry.sdk.name") == Some("openlit")
}

/// A guard writes its event on whichever span is current.
fn recognises(reading: &Reading) -> bool {
    is_own_span(reading) || reading.raw.events.iter().any(|event| event.name == GUARD_EVENT)
}

/// A failed request may have no attributes at all, only a name such as `chat gpt-4o`.
fn kind(reading: &Reading) -> Option<SpanKind> {
    let (operation, _) = reading.raw.name.split_once(' ')?;
    let is_bare =
        reading.scope().contains("instrumentation") && !reading.attributes.has("gen_ai.operation.name");
    kind_of_operation(operation).filter(|_| is_bare && is_own_span(reading))
}

fn read(reading: &mut Reading) {
    for event in reading.raw.events.iter().filter(|event| event.name == GUARD_EVENT) {
        let fields = AttributeIndex::new(&event.attributes);
        reading.add_guardrail(
            fields.label(&["guard.name"]),
            fields.label(&["guard.action"]),
            fields.str("guard.explanation"),
        );
    }
    if !reading.is_model() || !is_own_span(reading) {
        return;
    }
    let attributes = &reading.attributes;
    let named_model = reading.raw.name.split_once(' ').and_then(|(_, model)| label(model));
    fill(&mut reading.facts.request_model, attributes.label(&["gen_ai.request.model"]).or(named_model));
    // It passes on the provider's own counts, unless it got them from a framework.
    let library = match reading.scope().split_once("instrumentation") {
        Some((_, library)) => library,
        None => {
            attributes.str("gen_ai.provider.name").or(attributes.str("gen_ai.system")).unwrap_or_default()
        }
    };
    if library.contains("anthropic") || library.contains("bedrock") {
        reading.counts.cache_is = Inclusion::OutsideTotal;
    }
    if ["google_ai_studio", "vertex", "gemini"].iter().any(|name| library.contains(name)) {
        reading.counts.reasoning_is = Inclusion::Outside;
    }
    // Without a stream, its time to the first token is the time to the whole answer.
    reading.facts.streamed = attributes.flag(&["gen_ai.request.stream", "gen_ai.request.is_stream"]);
    let seconds = attributes
        .number(&["gen_ai.server.time_to_first_token"])
        .filter(|_| reading.facts.streamed == Some(true));
    reading.first_token_after(seconds.map(|seconds| seconds * 1000.0));
    if let Some(dialogue) = reading.attributes.str("gen_ai.prompt") {
        let turns = turns_of(dialogue).into_iter();
        reading.prompt.messages = turns.map(|(role, text)| reading.texts.plain(text, role)).collect();
    }
}

/// In older versions, a prompt is one text in which each message begins a line with `role: `.
fn turns_of(dialogue: &str) -> Vec<(Role, &str)> {
    let (mut turns, mut position) = (Vec::<(Role, Range<usize>)>::new(), 0);
    for line in dialogue.split('\n') {
        let end = position + line.len();
        let speaker = line.split_once(": ").filter(|(name, _)| !name.contains(char::is_uppercase));
        match (speaker.and_then(|(name, text)| Some((role_named(name)?, text))), turns.last_mut()) {
            (Some((role, text)), _) => turns.push((role, end - text.len()..end)),
            (None, Some((_, turn))) => turn.end = end,
            (None, None) => break,
        }
        position = end + 1;
    }
    turns.into_iter().map(|(role, turn)| (role, &dialogue[turn])).collect()
}
