use serde_json::Value;

use super::prompt::{Message, Prompt};
use super::{Reply, first_of, items, one_or_many, parts, text};
use crate::Usage;
use crate::usage::sum;

pub(super) fn prompt(request: &Value) -> Prompt {
    let message = |message: &Value| Message::new(text(&message["role"]), blocks(&message["content"]));
    let mut messages: Vec<Message> = items(&request["messages"]).iter().map(message).collect();
    // A `cache_control` on the request itself puts a breakpoint on the last block.
    if let Some(last) = messages.last_mut().and_then(|message| message.parts.last_mut()) {
        *last = parts::with_cache_control(last.take(), request);
    }
    Prompt {
        tools: items(&request["tools"]).iter().map(tool).collect(),
        system: blocks(&request["system"]),
        messages,
    }
}

fn tool(tool: &Value) -> Value {
    if tool["input_schema"].is_null() {
        return parts::built_in_tool(tool);
    }
    parts::with_cache_control(
        parts::function(&tool["name"], &tool["description"], &tool["input_schema"]),
        tool,
    )
}

fn blocks(content: &Value) -> Vec<Value> {
    one_or_many(content).iter().map(|source| parts::with_cache_control(block(source), source)).collect()
}

fn block(block: &Value) -> Value {
    if block.is_string() {
        return parts::text(block);
    }
    match text(&block["type"]) {
        "text" => parts::text(&block["text"]),
        "thinking" => parts::reasoning(&block["thinking"]),
        "redacted_thinking" => parts::reasoning(&"".into()),
        "tool_use" => parts::tool_call(&block["id"], &block["name"], &block["input"]),
        "tool_result" => parts::tool_result(&block["tool_use_id"], &block["content"]),
        "server_tool_use" | "mcp_tool_use" => {
            let fields =
                [("id", &block["id"]), ("name", &block["name"]), ("server_tool_call", &block["input"])];
            parts::typed("server_tool_call", &fields)
        }
        kind if kind.ends_with("_tool_result") => {
            let fields = [("id", &block["tool_use_id"]), ("server_tool_call_response", &block["content"])];
            parts::typed("server_tool_call_response", &fields)
        }
        "compaction" => parts::typed("compaction", &[("content", &block["content"])]),
        modality @ ("image" | "document") => {
            let source = &block["source"];
            match text(&source["type"]) {
                "base64" => parts::media("blob", &source["media_type"], &source["data"]),
                "url" => parts::linked_media(modality, &source["url"]),
                "file" => parts::stored_media(modality, &source["file_id"]),
                "text" => parts::text(&source["data"]),
                _ => parts::unknown(block),
            }
        }
        _ => parts::unknown(block),
    }
}

pub(super) fn read(body: &Value, reply: &mut Reply) {
    let position = (body["index"].as_u64().unwrap_or(0), 0);
    reply.note_context_edits(body);
    match text(&body["type"]) {
        "message_start" => read_message(&body["message"], reply),
        "content_block_start" => reply.put(0, position, || block(&body["content_block"])),
        "content_block_delta" => {
            let delta = first_of(&body["delta"], &["text", "thinking", "partial_json", "content"]);
            reply.append(0, position, "text", delta);
        }
        "content_block_stop" => reply.parse_arguments(0, position),
        "message_delta" => {
            reply.update_usage(&body["usage"]);
            reply.finish(0, text(&body["delta"]["stop_reason"]));
        }
        _ => read_message(body, reply),
    }
}

fn read_message(message: &Value, reply: &mut Reply) {
    reply.identify(&message["id"], &message["model"]);
    reply.update_usage(&message["usage"]);
    for (index, source) in (0..).zip(items(&message["content"])) {
        reply.put(0, (index, 0), || block(source));
    }
    reply.finish(0, text(&message["stop_reason"]));
}

/// Anthropic's input leaves out the cache, and its top-level counts leave out a compaction, which is billed too.
pub(super) fn usage(raw: &Value) -> Usage {
    let billed = match items(&raw["iterations"]) {
        [] => std::slice::from_ref(raw),
        iterations => iterations,
    };
    let count = |key: &str| sum(billed.iter().map(|iteration| iteration[key].as_u64()));
    let (cache_read, cache_write) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    Usage {
        input: sum([count("input_tokens"), cache_read, cache_write]),
        cache_read,
        cache_write,
        output: count("output_tokens"),
        reasoning: raw["output_tokens_details"]["thinking_tokens"].as_u64(),
    }
}
