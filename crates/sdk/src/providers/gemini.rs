//! Gemini takes a request's fields in camel case or in snake case.

use serde_json::Value;

use super::prompt::{Message, Prompt};
use super::{Reply, first_of, items, one_or_many, parts, text};
use crate::Usage;
use crate::usage::sum;

pub(super) fn settings(request: &Value) -> &Value {
    first_of(request, &["generationConfig", "generation_config"])
}

pub(super) fn prompt(request: &Value) -> Prompt {
    let message = |content: &Value| {
        let role = text(&content["role"]);
        Message::new(if role == "model" { "assistant" } else { role }, content_parts(content))
    };
    Prompt {
        tools: one_or_many(&request["tools"]).iter().flat_map(tools).collect(),
        system: content_parts(first_of(request, &["systemInstruction", "system_instruction"])),
        messages: one_or_many(&request["contents"]).iter().map(message).collect(),
    }
}

fn tools(tool: &Value) -> Vec<Value> {
    let function = |function: &Value| {
        let parameters =
            first_of(function, &["parameters", "parametersJsonSchema", "parameters_json_schema"]);
        parts::function(&function["name"], &function["description"], parameters)
    };
    let definitions = |(key, value): (&String, &Value)| match key.as_str() {
        "functionDeclarations" | "function_declarations" => items(value).iter().map(function).collect(),
        built_in => vec![parts::typed(built_in, &[("name", &built_in.into())])],
    };
    tool.as_object().into_iter().flatten().flat_map(definitions).collect()
}

fn content_parts(content: &Value) -> Vec<Value> {
    one_or_many(if content.is_string() { content } else { &content["parts"] }).iter().map(part).collect()
}

fn part(part: &Value) -> Value {
    let field = |names: &[&str]| Some(first_of(part, names)).filter(|value| !value.is_null());
    if part.is_string() {
        return parts::text(part);
    }
    if let Some(content) = field(&["text"]) {
        return parts::typed(text_kind(part), &[("content", content)]);
    }
    if let Some(call) = field(&["functionCall", "function_call"]) {
        return parts::tool_call(&call["id"], &call["name"], &call["args"]);
    }
    if let Some(result) = field(&["functionResponse", "function_response"]) {
        // Gemini may give no id, so the name is what pairs the result with its call.
        let fields = [("id", &result["id"]), ("name", &result["name"]), ("response", &result["response"])];
        return parts::typed("tool_call_response", &fields);
    }
    if let Some(blob) = field(&["inlineData", "inline_data"]) {
        return parts::media("blob", first_of(blob, &["mimeType", "mime_type"]), &blob["data"]);
    }
    if let Some(file) = field(&["fileData", "file_data"]) {
        return parts::media(
            "uri",
            first_of(file, &["mimeType", "mime_type"]),
            first_of(file, &["fileUri", "file_uri"]),
        );
    }
    parts::unknown(part)
}

fn text_kind(part: &Value) -> &'static str {
    if part["thought"] == true { "reasoning" } else { "text" }
}

/// A chunk has the shape of a whole response, and goes on with the text of the one before.
pub(super) fn read(body: &Value, reply: &mut Reply) {
    reply.identify(&body["responseId"], &body["modelVersion"]);
    reply.update_usage(&body["usageMetadata"]);
    if body["promptFeedback"]["blockReason"].is_string() {
        reply.finish(0, "content_filter");
    }
    for (place, candidate) in (0..).zip(items(&body["candidates"])) {
        let choice = candidate["index"].as_u64().unwrap_or(place);
        for source in items(&candidate["content"]["parts"]) {
            if source["text"].is_string() {
                let kind = text_kind(source);
                reply.append(choice, reply.next_position(choice, Some(kind)), kind, &source["text"]);
            } else {
                reply.put(choice, reply.next_position(choice, None), || part(source));
            }
            if source["functionCall"].is_object() {
                reply.finish(choice, "tool_call");
            }
        }
        reply.finish(choice, text(&candidate["finishReason"]));
    }
}

/// Thoughts and the prompts of built-in tools are billed but counted apart, and a count of zero is left out.
pub(super) fn usage(raw: &Value) -> Usage {
    let count = |key: &str| raw[key].as_u64();
    let input = sum([count("promptTokenCount"), count("toolUsePromptTokenCount")]);
    let zero = input.map(|_| 0);
    Usage {
        input,
        cache_read: count("cachedContentTokenCount").or(zero),
        cache_write: None,
        output: sum([count("candidatesTokenCount"), count("thoughtsTokenCount")]).or(zero),
        reasoning: count("thoughtsTokenCount"),
    }
}
