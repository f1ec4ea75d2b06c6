//! OpenInference, in Python and JavaScript: OpenAI, Anthropic, Google, LangChain, LlamaIndex, the Agents SDK and others.

use spanledger_model::{Document, ReportedScore, Role, SpanKind};

use super::Dialect;
use super::reading::{Reading, fill};
use super::shared::{
    BlockList, Flat, Inclusion, Json, MessageWriter, PromptParts, TextReader, label, role_named,
};

pub(super) const DIALECT: Dialect = Dialect { recognises, kind, read };

/// Each list of scores, and the word before their fields.
const SCORE_LISTS: [(&str, &str); 6] = [
    ("evaluations.", "evaluation"),
    ("annotations.", "annotation"),
    ("trace.evaluations.", "evaluation"),
    ("trace.annotations.", "annotation"),
    ("session.evaluations.", "evaluation"),
    ("session.annotations.", "annotation"),
];

fn recognises(reading: &Reading) -> bool {
    ["openinference", "llm", "input", "output"].iter().any(|family| reading.attributes.has_family(family))
        || reading.scope().contains("openinference")
        || SCORE_LISTS.iter().any(|(prefix, _)| reading.attributes.under(prefix).next().is_some())
}

fn kind(reading: &Reading) -> Option<SpanKind> {
    let attributes = &reading.attributes;
    // The 128-attribute limit may have taken the kind.
    let Some(kind) = attributes.str("openinference.span.kind") else {
        let is_model = attributes.has_any(&["llm.model_name", "llm.token_count.prompt"])
            || attributes.under("llm.input_messages.").next().is_some();
        return (is_model && !attributes.has("gen_ai.operation.name")).then_some(SpanKind::Model);
    };
    Some(match kind.to_ascii_uppercase().as_str() {
        "LLM" if makes_no_request(reading) => SpanKind::Other,
        "LLM" => SpanKind::Model,
        "EMBEDDING" => SpanKind::Embedding,
        "TOOL" => SpanKind::Tool,
        "RETRIEVER" | "RERANKER" => SpanKind::Retrieval,
        "GUARDRAIL" => SpanKind::Guardrail,
        "AGENT" => SpanKind::Agent,
        "UNKNOWN" => return None,
        _ => SpanKind::Other,
    })
}

/// LlamaIndex gives every method of a model's class the kind `LLM`, its helpers too.
fn makes_no_request(reading: &Reading) -> bool {
    let method = reading.raw.name.rsplit('.').next().unwrap_or_default();
    let is_helper = ["_prepare", "_validate", "_get_", "get_", "_extend", "_parse"]
        .iter()
        .any(|verb| method.starts_with(verb));
    is_helper && reading.raw.name.contains('.') && !reading.attributes.has("llm.token_count.prompt")
}

fn read(reading: &mut Reading) {
    let (attributes, context) = (&reading.attributes, &mut reading.span.context);
    fill(&mut context.agent, attributes.label(&["agent.name"]));
    fill(
        &mut context.prompt_name,
        attributes.label(&["prompt.id"]).filter(|_| attributes.has_family("openinference")),
    );
    fill(&mut context.prompt_version, attributes.label(&["llm.prompt_template.version"]));
    read_bill(reading);
    match reading.span.kind {
        SpanKind::Model => read_model(reading),
        SpanKind::Embedding => read_embedding(reading),
        SpanKind::Retrieval => read_documents(reading),
        SpanKind::Tool => {
            reading.name_tool(&["tool.name"]);
            fill(&mut reading.tool.call_id, reading.attributes.label(&["tool.id", "tool_call.id"]));
        }
        _ => {}
    }
    // Beside the GenAI attributes, these two only repeat them.
    if !(reading.is_model() && reading.attributes.has("gen_ai.input.messages")) {
        reading.read_input(reading.attributes.text(&["input.value", "reranker.query"]));
    }
    if !(reading.is_model() && reading.attributes.has("gen_ai.output.messages")) {
        reading.read_output(reading.attributes.text(&["output.value"]));
    }
    read_model_name(reading);
    read_tripwire(reading);
    read_scores(reading);
}

fn read_bill(reading: &mut Reading) {
    reading.read_counts("llm.token_count.");
    reading.read_cost(reading.attributes.number(&["llm.cost.total"]));
    reading.read_provider(&["llm.provider", "llm.system"]);
    // Agno passes on the provider's own input count.
    let leaves_cache_out = matches!(reading.facts.provider.as_deref(), Some("anthropic" | "aws.bedrock"))
        || reading.attributes.str("llm.model_name").is_some_and(|model| model.contains("claude"));
    if leaves_cache_out && reading.scope().ends_with(".agno") {
        reading.counts.cache_is = Inclusion::Outside;
    }
    let (attributes, facts) = (&reading.attributes, &mut reading.facts);
    fill(&mut facts.request_model, attributes.label(&["llm.request.model_name"]));
    fill(&mut facts.response_model, attributes.label(&["llm.response.model_name"]));
}

/// This is the name that answered where the library saw one, and else the name that was asked for.
fn read_model_name(reading: &mut Reading) {
    let model = reading.attributes.label(&["llm.model_name", "embedding.model_name"]);
    let facts = &mut reading.facts;
    match reading.counts.input.is_some()
        && model != facts.request_model
        && !reading.attributes.has("gen_ai.response.model")
    {
        true => fill(&mut facts.response_model, model),
        false => fill(&mut facts.request_model, model),
    }
}

fn read_model(reading: &mut Reading) {
    reading.read_finish_reason(&["llm.finish_reason"]);
    reading.first_token_event(&["First Token Stream Event"]);
    if reading.raw.name.contains("stream") {
        fill(&mut reading.facts.streamed, Some(true));
    }
    if let Some(parameters) = reading.attributes.str("llm.invocation_parameters").and_then(Json::container) {
        reading.settings.note_members(parameters.members());
        fill(
            &mut reading.facts.request_model,
            parameters.get("model").and_then(|model| label(&model.string()?)),
        );
    }
    let messages = Flat::list(&reading.attributes, "llm.output_messages.");
    reading.reply_with(|texts| messages.iter().map(|flat| message(texts, flat, Role::Assistant)).collect());
    if reading.prompt.messages.is_empty() {
        let prompt = prompt(reading);
        reading.prompt.fill(prompt);
    }
    // LangChain.js leaves the tool calls out of the flattened reply.
    if reading.scope().contains("langchain") {
        let flattened = std::mem::take(&mut reading.span.reply);
        reading.read_output(reading.attributes.text(&["output.value"]));
        if reading.span.reply.len() < flattened.len() {
            reading.span.reply = flattened;
        }
    }
}

/// The flattened messages, or the request in `input.value` where that shows more: cache breakpoints, LangChain's tool
/// calls, or the messages that the attribute limit dropped.
fn prompt(reading: &mut Reading) -> PromptParts {
    let messages = Flat::list(&reading.attributes, "llm.input_messages.");
    let tools = Flat::list(&reading.attributes, "llm.tools.");
    let schemas = tools.iter().filter_map(|tool| tool.text(&["tool.json_schema"]));
    let mut flattened = PromptParts {
        tools: schemas.map(|schema| reading.texts.tool_definitions(&schema)).collect(),
        messages: messages.iter().map(|flat| message(reading.texts, flat, Role::User)).collect(),
        ..PromptParts::default()
    };
    if flattened.messages.is_empty() {
        let prompts = Flat::list(&reading.attributes, "llm.prompts.");
        let prompts = prompts.iter().filter_map(|flat| flat.text(&["prompt.text", ""]));
        flattened.messages = prompts.map(|text| reading.texts.plain(&text, Role::User)).collect();
    }
    let model = reading.attributes.str("llm.model_name").unwrap_or_default();
    let may_show_more = model.contains("claude")
        || reading.scope().contains("langchain")
        || reading.raw.dropped_attributes > 0
        || (flattened.messages.is_empty() && !reading.attributes.has("gen_ai.input.messages"));
    let request = reading.attributes.str("input.value").filter(|_| may_show_more);
    let Some(mut request) = request.and_then(|request| reading.request_body(request)) else {
        return flattened;
    };
    let is_cut = request.messages.blocks.last().is_some_and(|block| block.cut);
    let shown = request.system.blocks.len() + request.messages.blocks.len();
    if shown < flattened.messages.blocks.len() || (is_cut && !flattened.messages.is_empty()) {
        return flattened;
    }
    reading.facts.shows_cache_breakpoints = !is_cut;
    request.fill(flattened);
    request
}

fn message(texts: &mut TextReader, flat: &Flat, default_role: Role) -> BlockList {
    let call_id = flat.text(&["message.tool_call_id"]);
    let role = flat.text(&["message.role"]).and_then(|name| role_named(&name)).unwrap_or(default_role);
    let role = if call_id.is_some() && role == Role::User { Role::Tool } else { role };
    let mut writer = MessageWriter::new(texts, role)
        .answering(call_id.as_deref(), flat.text(&["message.name"]).as_deref());
    let mut parts_hold_text = false;
    let (parts, calls) = (flat.sublist("message.contents."), flat.sublist("message.tool_calls."));
    for part in &parts {
        let is_reasoning = part
            .text(&["message_content.type"])
            .is_some_and(|kind| kind == "reasoning" || kind == "thinking");
        match part.text(&["message_content.text"]) {
            Some(text) if is_reasoning => writer.reasoning(&text),
            Some(text) => {
                writer.text(&text);
                parts_hold_text = true;
            }
            None => {}
        }
        if let Some(address) = part.text(&[
            "message_content.image.image.url",
            "message_content.image.url",
            "message_content.audio.audio.url",
        ]) {
            writer.medium(&address, None);
        }
    }
    if let Some(content) = flat.text(&["message.content"]).filter(|_| !parts_hold_text) {
        writer.text(&content);
    }
    for call in if calls.is_empty() { &parts } else { &calls } {
        let (id, name) = (call.text(&["tool_call.id"]), call.text(&["tool_call.function.name"]));
        if id.is_some() || name.is_some() {
            writer.tool_call(
                id.as_deref(),
                name.as_deref(),
                &call.text(&["tool_call.function.arguments"]).unwrap_or_default(),
            );
        }
    }
    if let Some(name) = flat.text(&["message.function_call_name"]) {
        writer.tool_call(
            None,
            Some(&name),
            &flat.text(&["message.function_call_arguments_json"]).unwrap_or_default(),
        );
    }
    writer.finish()
}

fn read_embedding(reading: &mut Reading) {
    let mut writer = MessageWriter::new(reading.texts, Role::User);
    for embedding in Flat::list(&reading.attributes, "embedding.embeddings.") {
        writer.text(&embedding.text(&["embedding.text"]).unwrap_or_default());
    }
    reading.prompt.fill(PromptParts { messages: writer.finish(), ..PromptParts::default() });
}

fn read_documents(reading: &mut Reading) {
    for prefix in ["retrieval.documents.", "reranker.output_documents."] {
        for flat in Flat::list(&reading.attributes, prefix) {
            let metadata = flat.text(&["document.metadata"]);
            let source =
                || Json::container(metadata.as_deref()?)?.object().string(&["id", "source", "doc_uri"]);
            reading.span.documents.push(Document {
                id: flat.text(&["document.id"]).or_else(source).and_then(|id| label(&id)),
                score: flat.number("document.score"),
                text: flat.text(&["document.content"]).map(|text| reading.texts.add(&text)),
            });
        }
    }
}

fn read_scores(reading: &mut Reading) {
    for (prefix, word) in SCORE_LISTS {
        for flat in Flat::list(&reading.attributes, prefix) {
            let text = |field: &str| flat.text(&[&format!("{word}.{field}")]);
            let Some(name) = text("name").and_then(|name| label(&name)) else { continue };
            let source = text("annotator_kind").and_then(|kind| match &*kind {
                "HUMAN" => Some("human"),
                "LLM" => Some("judge"),
                "CODE" => Some("code"),
                _ => None,
            });
            reading.span.scores.push(ReportedScore {
                name,
                value: flat.number(&format!("{word}.score")),
                label: text("label").and_then(|text| label(&text)),
                explanation: text("explanation").as_deref().map(super::reading::message),
                source: source.map(str::to_owned),
                target: prefix.split('.').next().and_then(|level| level.parse().ok()),
                response_id: None,
            });
        }
    }
}

/// The Agents SDK shows a tripped guardrail only as an error on the span above it.
fn read_tripwire(reading: &mut Reading) {
    if reading.span.kind == SpanKind::Guardrail {
        let triggered = reading.attributes.flag(&["guardrail.triggered", "triggered"]);
        return fill(
            &mut reading.guardrail.verdict,
            triggered.map(|hit| if hit { "deny" } else { "allow" }.to_owned()),
        );
    }
    if let Some((_, details)) = reading.raw.status_message.split_once("Guardrail tripwire triggered") {
        let details = details.find('{').and_then(|start| Json::container(&details[start..]));
        let name = details.and_then(|details| label(&details.get("guardrail")?.text()));
        reading.add_guardrail(name, Some("deny".to_owned()), Some("Tripwire triggered"));
    }
}
