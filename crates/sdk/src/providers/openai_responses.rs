use serde_json::Value;

use super::openai_chat::{content, system_role, tool};
use super::prompt::{Message, Prompt};
use super::{Reply, first_of, items, one_or_many, parts, text};
use crate::Usage;

pub(super) fn prompt(request: &Value) -> Prompt {
    Prompt {
        tools: items(&request["tools"]).iter().map(tool).collect(),
        system: content(&request["instructions"]).collect(),
        messages: one_or_many(&request["input"]).iter().map(message).collect(),
    }
}

/// Each item of a request or a response is one message.
fn message(item: &Value) -> Message {
    if item.is_string() {
        return Message::new("user", vec![parts::text(item)]);
    }
    let part = match text(&item["type"]) {
        "" | "message" => {
            return Message::new(system_role(text(&item["role"])), content(&item["content"]).collect());
        }
        "reasoning" => {
            let texts = items(&item["summary"]).iter().chain(items(&item["content"]));
            return Message::new("assistant", texts.map(|part| parts::reasoning(&part["text"])).collect());
        }
        kind if kind.ends_with("_call_output") => {
            return Message::new("tool", vec![parts::tool_result(&item["call_id"], &item["output"])]);
        }
        "function_call" | "custom_tool_call" => {
            parts::tool_call(&item["call_id"], &item["name"], first_of(item, &["arguments", "input"]))
        }
        "compaction" => parts::typed("compaction", &[("id", &item["id"])]),
        kind if kind.ends_with("_call") => {
            let name = item.get("name").unwrap_or(&item["type"]);
            parts::typed(
                "server_tool_call",
                &[("id", &item["id"]), ("name", name), ("server_tool_call", item)],
            )
        }
        _ => parts::unknown(item),
    };
    Message::new("assistant", vec![part])
}

pub(super) fn read(body: &Value, reply: &mut Reply) {
    let index = body["output_index"].as_u64().unwrap_or(0);
    let position = (index, first_of(body, &["content_index", "summary_index"]).as_u64().unwrap_or(0));
    match text(&body["type"]) {
        "" => read_response(body, reply),
        "response.output_item.added" | "response.output_item.done" => read_item(&body["item"], index, reply),
        "response.output_text.delta" | "response.refusal.delta" => {
            reply.append(0, position, "text", &body["delta"])
        }
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            reply.append(0, position, "reasoning", &body["delta"]);
        }
        "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta" => {
            reply.append(0, position, "tool_call", &body["delta"]);
        }
        _ => read_response(&body["response"], reply),
    }
}

fn read_response(response: &Value, reply: &mut Reply) {
    reply.identify(&response["id"], &response["model"]);
    reply.set_service_tier(&response["service_tier"]);
    reply.update_usage(&response["usage"]);
    let output = items(&response["output"]);
    // The last event repeats all that was streamed.
    if !output.is_empty() {
        reply.clear_output();
    }
    for (index, item) in (0..).zip(output) {
        read_item(item, index, reply);
    }
    match text(&response["status"]) {
        "completed" => reply.finish(0, "stop"),
        "incomplete" => reply.finish(0, text(&response["incomplete_details"]["reason"])),
        _ => {}
    }
}

fn read_item(item: &Value, index: u64, reply: &mut Reply) {
    if item["type"] == "function_call" || item["type"] == "custom_tool_call" {
        reply.finish(0, "tool_call");
    }
    if items(&item["content"]).iter().any(|part| part["type"] == "refusal") {
        reply.finish(0, "refusal");
    }
    for (place, part) in (0..).zip(message(item).parts) {
        reply.put(0, (index, place), || part);
    }
}

pub(super) fn usage(raw: &Value) -> Usage {
    let details = &raw["input_tokens_details"];
    Usage {
        input: raw["input_tokens"].as_u64(),
        cache_read: details["cached_tokens"].as_u64(),
        cache_write: details["cache_write_tokens"].as_u64(),
        output: raw["output_tokens"].as_u64(),
        reasoning: raw["output_tokens_details"]["reasoning_tokens"].as_u64(),
    }
}
