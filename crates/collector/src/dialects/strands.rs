//! Strands Agents. The messages are in span events, in Bedrock's format.

use spanledger_model::SpanKind;

use super::Dialect;
use super::reading::Reading;

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

fn recognises(reading: &Reading) -> bool {
    let names_strands = |key: &&str| reading.attributes.str(key) == Some("strands-agents");
    reading.scope().starts_with("strands")
        || ["gen_ai.system", "gen_ai.provider.name"].iter().any(names_strands)
}

/// Early versions name no operation, and put the model on the agent's span too.
fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    match reading.raw.name.as_str() {
        _ if attributes.has("gen_ai.operation.name") => None,
        "Model invoke" | "chat" => Some(SpanKind::Model),
        name if name.starts_with("Tool: ") => Some(SpanKind::Tool),
        _ => attributes.has("gen_ai.agent.name").then_some(SpanKind::Agent),
    }
}

fn read(reading: &mut Reading) {
    // An agent's span holds the totals of its whole life, earlier turns included.
    reading.has_no_bill = !reading.is_model();
    // The tools are listed once, on the agent, and the ledger lends them to its calls.
    if reading.span.kind == SpanKind::Agent {
        reading.read_tool_definitions(&["gen_ai.tool.definitions"]);
    }
    // Milliseconds, where the convention has seconds.
    reading.first_token_after(reading.attributes.number(&["gen_ai.server.time_to_first_token"]));
    if reading.attributes.str("gen_ai.tool.status") == Some("error") {
        reading.fail("The tool reported an error");
    }
}
