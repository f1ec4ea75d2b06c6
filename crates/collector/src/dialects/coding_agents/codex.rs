//! Codex traces its own functions, some 400 for a turn. Two of them are part of the story, and the rest are internal.

use spanledger_model::{Origin, SpanKind};

use super::{CodingAgent, fields};
use crate::dialects::reading::{Reading, fill};
use crate::dialects::shared::Counts;

/// The names of its front ends, which it uses as the scope.
const SCOPES: &[&str] = &[
    "codex_exec",
    "codex_cli_rs",
    "codex_tui",
    "codex-tui",
    "codex_vscode",
    "codex_sdk_ts",
    "codex_app_server",
    "codex-app-server",
    "codex_mcp_server",
    "Codex Desktop",
];

pub(super) fn wrote(reading: &Reading) -> bool {
    SCOPES.contains(&reading.scope())
        || reading.attributes.str("target").is_some_and(|target| target.starts_with("codex_core::"))
}

pub(super) fn kind(reading: &Reading) -> SpanKind {
    match reading.raw.name.as_str() {
        "session_task.turn" => SpanKind::Agent,
        _ if reading.attributes.has("gen_ai.usage.input_tokens") => SpanKind::Model,
        _ => SpanKind::Other,
    }
}

pub(super) fn read_span(reading: &mut Reading) {
    // Its parent is an internal span.
    reading.span.parent_span_id = None;
    match reading.span.kind {
        SpanKind::Agent => {
            fields::read(reading, CodingAgent::Codex);
            // Other spans have the number of a thread of the process under this key.
            let thread = reading.attributes.str("thread.id").filter(|id| id.contains('-'));
            fill(&mut reading.span.context.session_id, thread.map(str::to_owned));
        }
        SpanKind::Model => {
            fields::read_identity(reading, CodingAgent::Codex);
            reading.facts.provider = Some(CodingAgent::Codex.provider().to_owned());
            // The span covers the stream's last event alone.
            reading.facts.is_untimed = true;
            let reasoning = reading.attributes.number(&["codex.usage.reasoning_output_tokens"]);
            reading.counts.reasoning = reasoning.and_then(Counts::valid);
        }
        _ => reading.span.origin = Origin::LogDetail,
    }
}
