//! The attributes that users filter and group by: short, scalar, and neither content, counts nor ids of single calls.

use std::sync::LazyLock;

use foldhash::HashSet;
use spanledger_model::{Attributes, Value};

use super::shared::{Json, is_placeholder, scalar_text};

const MAX_KEY_BYTES: usize = 200;
const MAX_VALUE_BYTES: usize = 256;
const MAX_LABELS: usize = 256;

/// The lists below apply to keys under these names and to keys with no dot. An app's own keys are all labels.
const LIBRARY_FAMILIES: &[&str] = &[
    "llm",
    "gen_ai",
    "ai",
    "input",
    "output",
    "embedding",
    "retrieval",
    "reranker",
    "tool",
    "tool_call",
    "anthropic",
    "langfuse",
    "langsmith",
    "litellm",
    "logfire",
    "mastra",
    "mlflow",
    "traceloop",
    "pydantic_ai",
    "spanledger",
    "function",
    "metadata",
    "event",
    "error",
    "exception",
    "process",
    "http",
    "jsonrpc",
    "haystack",
    "braintrust",
];
/// A key that ends in one of these words holds content, or a value that never repeats.
const SKIPPED_LAST_WORDS: &[&str] = &[
    "args",
    "arguments",
    "completion",
    "content",
    "definitions",
    "description",
    "documents",
    "explanation",
    "input",
    "instructions",
    "json_schema",
    "kwargs",
    "messages",
    "metadata",
    "mime_type",
    "msg",
    "output",
    "parameters",
    "prompt",
    "reason",
    "result",
    "return",
    "stacktrace",
    "stack_trace",
    "system_instructions",
    "text",
    "timestamp",
    "tokens",
    "toolCalls",
    "value",
    "values",
    "final_result",
    "tool_arguments",
    "tool_response",
    "all_messages",
    "invocation_parameters",
    "providerMetadata",
    "usage_details",
    "cost_details",
    "status_message",
    "message",
    "start_time",
    "end_time",
    "completion_start_time",
    "call_id",
    "request_id",
    "runId",
    "checkpoint_ns",
    "langgraph_checkpoint_ns",
    "lc_tool_call_id",
    "tool_use_id",
    "tool_input",
    "tool_parameters",
    "function_args",
    "user_prompt",
    "request_text",
    "response_text",
    "prompt_text",
    "response",
    "body",
    "request_data",
    "response_data",
    "events",
    "genkit:input",
    "genkit:output",
];
const SKIPPED_PREFIXES: &[&str] = &[
    "gen_ai.usage.",
    "gen_ai.aggregated_usage.",
    "gen_ai.cost.",
    "gen_ai.client.",
    "gen_ai.server.time",
    "llm.token_count.",
    "llm.usage.",
    "llm.cost.",
    "llm.prompt_template.",
    "ai.usage.",
    "ai.prompt",
    "ai.response.ms",
    "ai.response.avg",
    "ai.response.object",
    "ai.response.reasoning",
    "ai.embedding",
    "anthropic.usage.",
    "langfuse.experiment.item.expected_output",
    "langfuse.experiment.item.root_observation_id",
    "logfire.",
    "mlflow.span",
    "mlflow.chat.",
    "mlflow.traceRequestId",
    "process.command",
    "process.pid",
    "http.request.header.",
    "http.response.header.",
    "ai.request.headers.",
    "spanledger.context_edits",
    "spanledger.request.settings",
    "spanledger.segments",
    "spanledger.starts_turn",
    "spanledger.usage.",
    "reranker.query",
    "gen_ai.response.time_",
    "gen_ai.tool.call.",
    "gen_ai.agent.call.",
];
/// These libraries write a string with its quotes.
const WRITE_JSON_STRINGS: [&str; 2] = ["langfuse.", "mlflow."];

const SKIPPED_ENDINGS: &[&str] =
    &["response.id", "request.id", "toolCall.id", "_tokens", "_token_count", "tool.id"];

/// Adds the labels among `attributes` to those that are there, which win. The result is sorted by key.
pub(crate) fn add_labels(labels: &mut Vec<(String, String)>, attributes: &Attributes) {
    labels.retain(|(key, value)| is_label_key(key) && is_label_value(value));
    for (key, value) in attributes.iter().rev() {
        let is_long = value.as_str().is_some_and(|text| text.len() > MAX_VALUE_BYTES);
        if is_long || !is_label_key(key) {
            continue;
        }
        let text = match value {
            Value::Array(tags) if key.ends_with("tags") => {
                Some(tags.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",").into())
            }
            Value::String(text) if WRITE_JSON_STRINGS.iter().any(|family| key.starts_with(family)) => {
                Some(Json::unquoted(text))
            }
            scalar => scalar_text(scalar),
        };
        labels.extend(text.filter(|text| is_label_value(text)).map(|text| (key.clone(), text.into_owned())));
    }
    labels.truncate(MAX_LABELS);
    sort_labels(labels);
}

/// Of a key that repeats, the first value stays.
pub(crate) fn sort_labels(labels: &mut Vec<(String, String)>) {
    labels.sort_by(|(first, _), (second, _)| first.cmp(second));
    labels.dedup_by(|(second, _), (first, _)| first == second);
}

fn is_label_key(key: &str) -> bool {
    let (Some((family, _)), Some((_, last_word))) = (key.split_once('.'), key.rsplit_once('.')) else {
        return is_library_label(key, key);
    };
    key.len() <= MAX_KEY_BYTES && (!LIBRARY_FAMILIES.contains(&family) || is_library_label(key, last_word))
}

fn is_library_label(key: &str, last_word: &str) -> bool {
    static LAST_WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| SKIPPED_LAST_WORDS.iter().copied().collect());
    let is_indexed = key.as_bytes().windows(2).any(|pair| pair[0] == b'.' && pair[1].is_ascii_digit());
    !is_indexed
        && key.len() <= MAX_KEY_BYTES
        && !LAST_WORDS.contains(last_word)
        && !SKIPPED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        && (!SKIPPED_ENDINGS.iter().any(|ending| key.ends_with(ending)) || key.ends_with("max_tokens"))
}

pub(super) fn is_label_value(text: &str) -> bool {
    let is_json =
        text.starts_with('{') || ["[{", "[\"", "[]", "[[", "['"].iter().any(|start| text.starts_with(start));
    !text.is_empty() && text.len() <= MAX_VALUE_BYTES && !is_json && !is_placeholder(text)
}
