use serde_json::Value;

use super::prompt::{Message, Prompt};
use super::{Reply, first_of, items, one_or_many, parts, text};
use crate::Usage;
use crate::usage::sum;

// The order of the parts in a reply.
const REASONING: u64 = 0;
const TEXT: u64 = 1;
const REFUSAL: u64 = 2;
const TOOL_CALLS: u64 = 3;

pub(super) fn prompt(request: &Value) -> Prompt {
    Prompt {
        tools: items(first_of(request, &["tools", "functions"])).iter().map(tool).collect(),
        system: Vec::new(),
        messages: items(&request["messages"]).iter().map(message).collect(),
    }
}

/// Chat nests a function's fields, and Responses does not.
pub(super) fn tool(tool: &Value) -> Value {
    let function = tool.get("function").unwrap_or(tool);
    if tool["type"].as_str().is_some_and(|kind| kind != "function") {
        return parts::built_in_tool(tool);
    }
    parts::with_cache_control(
        parts::function(&function["name"], &function["description"], &function["parameters"]),
        tool,
    )
}

fn message(message: &Value) -> Message {
    let role = text(&message["role"]);
    if role == "tool" || role == "function" {
        return Message::new("tool", vec![parts::tool_result(&message["tool_call_id"], &message["content"])]);
    }
    let reasoning = message.get("reasoning_content").filter(|text| text.is_string()).map(parts::reasoning);
    let calls = one_or_many(first_of(message, &["tool_calls", "function_call"])).iter().map(tool_call);
    Message::new(
        system_role(role),
        reasoning.into_iter().chain(content(&message["content"])).chain(calls).collect(),
    )
}

pub(super) fn system_role(role: &str) -> &str {
    if role == "developer" { "system" } else { role }
}

/// The content of a message in either of OpenAI's APIs.
pub(super) fn content(content: &Value) -> impl Iterator<Item = Value> {
    one_or_many(content)
        .iter()
        .filter(|part| *part != "")
        .map(|part| parts::with_cache_control(content_part(part), part))
}

fn content_part(part: &Value) -> Value {
    if part.is_string() {
        return parts::text(part);
    }
    match text(&part["type"]) {
        "text" | "input_text" | "output_text" => parts::text(&part["text"]),
        "refusal" => parts::text(&part["refusal"]),
        "input_image" if part["file_id"].is_string() => parts::stored_media("image", &part["file_id"]),
        "image_url" | "input_image" => {
            parts::linked_media("image", part["image_url"].get("url").unwrap_or(&part["image_url"]))
        }
        "input_audio" => {
            let audio = &part["input_audio"];
            parts::media("blob", &format!("audio/{}", text(&audio["format"])).into(), &audio["data"])
        }
        "file" | "input_file" => {
            let file = part.get("file").unwrap_or(part);
            match first_of(file, &["file_data", "file_url"]) {
                Value::Null => parts::stored_media("document", &file["file_id"]),
                url => parts::linked_media("document", url),
            }
        }
        _ => parts::unknown(part),
    }
}

/// The arguments stay the text that the model wrote, which need not be valid JSON.
fn tool_call(call: &Value) -> Value {
    let (name, arguments) = name_and_arguments(call);
    parts::tool_call(&call["id"], name, arguments)
}

fn name_and_arguments(call: &Value) -> (&Value, &Value) {
    let function = call.get("function").or(call.get("custom")).unwrap_or(call);
    (&function["name"], first_of(function, &["arguments", "input"]))
}

/// A chunk's `delta` has the shape of a response's `message`.
pub(super) fn read(body: &Value, reply: &mut Reply) {
    reply.identify(&body["id"], &body["model"]);
    reply.set_service_tier(&body["service_tier"]);
    reply.update_usage(
        body.get("usage").filter(|usage| usage.is_object()).unwrap_or(&body["x_groq"]["usage"]),
    );
    for (place, choice) in (0..).zip(items(&body["choices"])) {
        let index = choice["index"].as_u64().unwrap_or(place);
        read_message(first_of(choice, &["message", "delta"]), index, reply);
        reply.finish(index, text(&choice["finish_reason"]));
    }
}

fn read_message(message: &Value, choice: u64, reply: &mut Reply) {
    reply.append(choice, (REASONING, 0), "reasoning", first_of(message, &["reasoning_content", "reasoning"]));
    reply.append(choice, (TEXT, 0), "text", &message["content"]);
    for part in items(&message["content"]) {
        reply.append(choice, (TEXT, 0), "text", &part["text"]);
    }
    if !text(&message["refusal"]).is_empty() {
        reply.append(choice, (REFUSAL, 0), "text", &message["refusal"]);
        reply.finish(choice, "refusal");
    }
    for (place, call) in (0..).zip(one_or_many(first_of(message, &["tool_calls", "function_call"]))) {
        let position = (TOOL_CALLS, call["index"].as_u64().unwrap_or(place));
        let (name, arguments) = name_and_arguments(call);
        if !text(name).is_empty() && reply.part(choice, position).is_none() {
            reply.put(choice, position, || tool_call(call));
        } else {
            reply.append(choice, position, "tool_call", arguments);
        }
    }
}

pub(super) fn usage(raw: &Value) -> Usage {
    let details = &raw["prompt_tokens_details"];
    let (input, output) = (raw["prompt_tokens"].as_u64(), raw["completion_tokens"].as_u64());
    let reasoning = raw["completion_tokens_details"]["reasoning_tokens"].as_u64();
    // Some compatible providers count reasoning beside the completion, which only their total shows.
    let reasoning_is_apart = raw["total_tokens"].as_u64() == sum([input, output, reasoning]);
    Usage {
        input,
        cache_read: details["cached_tokens"].as_u64().or(raw["prompt_cache_hit_tokens"].as_u64()),
        cache_write: details["cache_write_tokens"].as_u64(),
        output: if reasoning_is_apart { sum([output, reasoning]) } else { output },
        reasoning,
    }
}
