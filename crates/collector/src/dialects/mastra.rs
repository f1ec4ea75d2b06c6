//! Mastra's OpenTelemetry exporter.
//!
//! Its model spans put placeholders for tool calls and results. The whole prompt is on the processor span before them
//! and the reply on the step around them, so those spans keep them for the ledger to borrow.

use spanledger_model::{Role, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::Json;

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("mastra"), kind, read };

fn kind(reading: &Reading) -> Option<SpanKind> {
    match reading.attributes.str("mastra.span.type")? {
        "agent_run" => Some(SpanKind::Agent),
        "model_inference" => Some(SpanKind::Model),
        "tool_call" | "mcp_tool_call" | "provider_tool_call" => Some(SpanKind::Tool),
        "model_step" | "model_chunk" | "processor_run" => Some(SpanKind::Other),
        _ => None,
    }
}

fn read(reading: &mut Reading) {
    reading.read_metadata("mastra.metadata.");
    let span_type = reading.attributes.str("mastra.span.type").unwrap_or_default();
    let [input, output] =
        ["input", "output"].map(|side| reading.attributes.str(&format!("mastra.{span_type}.{side}")));
    match span_type {
        "processor_run" => {
            if let Some(prompt) =
                input.and_then(|input| Json::container(input)?.get("prompt")).filter(|list| list.is_array())
            {
                reading.prompt.messages = reading.texts.messages(prompt, Role::User);
            }
        }
        "model_step" => {
            let reply = output.and_then(Json::container);
            reading.reply_with(|texts| {
                reply.map(|reply| texts.one_message(reply, Role::Assistant)).unwrap_or_default()
            });
        }
        "model_chunk" => {}
        _ if reading.is_model() => read_model(reading),
        _ => {
            reading.read_input(input);
            let words = output
                .and_then(|output| Json::container(output)?.get("text"))
                .filter(|_| span_type == "agent_run");
            reading.read_output(words.map(Json::raw).or(output));
        }
    }
    if span_type == "mcp_tool_call" {
        let server = reading.attributes.label(&["mastra.mcp_tool_call.server_name", "server.address"]);
        fill(&mut reading.tool.mcp_server, server);
    }
}

fn read_model(reading: &mut Reading) {
    let first_token = reading.attributes.str("mastra.completion_start_time");
    reading.first_token_at(first_token.and_then(|time| time.parse().ok()));
    let messages = reading.attributes.str("gen_ai.input.messages").unwrap_or_default();
    reading.content_is_cut = messages.contains("[tool-result: ") || messages.contains("\"[tool: ");
}
