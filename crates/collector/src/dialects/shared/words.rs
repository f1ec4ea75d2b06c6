//! The short values that libraries spell in many ways.

use super::Json;

/// A longer name or id is cut.
const MAX_LABEL_BYTES: usize = 512;

const API_NAMES: [&str; 7] =
    [".chat", ".messages", ".responses", ".completion", ".embedding", ".embeddings", ".image"];

/// At most `max_bytes`, ending on a character boundary.
pub(crate) fn shorten(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A name or an id, unless the library wrote a placeholder for one. As an id, a placeholder would merge all sessions.
pub(crate) fn label(text: &str) -> Option<String> {
    let is_absent = matches!(text.trim(), "" | "None" | "null" | "undefined") || is_placeholder(text);
    (!is_absent).then(|| shorten(text, MAX_LABEL_BYTES).to_owned())
}

/// What a library writes in place of a value that it hides.
pub(crate) fn is_placeholder(text: &str) -> bool {
    const PLACEHOLDERS: [&str; 5] =
        ["__REDACTED__", "[REDACTED]", "<REDACTED>", "redacted-by-litellm", "<elided>"];
    PLACEHOLDERS.contains(&text) || text.starts_with("[Scrubbed due to ")
}

/// `inputTokenDetails.cacheRead` becomes `input_token_details_cache_read`.
pub(crate) fn snake_case(name: &str) -> String {
    let mut snake = String::with_capacity(name.len() + 4);
    let mut after_lower_case = false;
    for character in name.chars() {
        if character.is_ascii_uppercase() && after_lower_case {
            snake.push('_');
        }
        after_lower_case = character.is_ascii_lowercase();
        snake.push(if matches!(character, '.' | '-' | ' ') { '_' } else { character.to_ascii_lowercase() });
    }
    snake
}

/// One name for each provider. A framework that puts its own name there gives none.
pub(crate) fn provider_name(name: &str) -> Option<String> {
    let name = label(name)?.to_lowercase();
    let has = |word: &str| name.contains(word);
    let known = match name.split('.').next().unwrap_or_default() {
        "langchain" | "langgraph" | "strands-agents" | "llamaindex" | "llama_index" | "crewai" | "_other"
        | "unknown" => {
            return None;
        }
        _ if ["gcp.vertex.agent", "microsoft.agent_framework", "spring_ai"].contains(&name.as_str()) => {
            return None;
        }
        _ if has("bedrock") || name == "aws" => "aws.bedrock",
        _ if has("vertex") => "google.vertex",
        "az" | "azure" | "azure-openai" | "azure_openai" | "azure_ai" => "azure",
        "gcp" | "gemini" | "google" | "google-gla" | "google_genai" | "google-genai" => "google",
        "mistral_ai" | "mistralai" => "mistral",
        "x_ai" | "x-ai" => "xai",
        // The Vercel AI SDK adds the API: `openai.chat`.
        first_word if API_NAMES.iter().any(|api| name.ends_with(api)) => first_word,
        _ => &name,
    };
    label(known)
}

pub(crate) fn finish_reason(reason: &str) -> Option<String> {
    let known = match snake_case(reason.strip_prefix("FinishReason.").unwrap_or(reason)).as_str() {
        "stop" | "end_turn" | "stop_sequence" | "completed" | "complete" => "stop",
        "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => "length",
        "tool_call" | "tool_calls" | "tool_use" | "function_call" => "tool_call",
        "content_filter"
        | "content_filtered"
        | "safety"
        | "recitation"
        | "blocklist"
        | "prohibited_content"
        | "spii"
        | "guardrail_intervened" => "content_filter",
        "refusal" => "refusal",
        _ => reason,
    };
    label(known)
}

/// Whether a guardrail's verdict means that it blocked, changed or flagged something. `None` for any other word.
pub(crate) fn is_hit(verdict: &str) -> Option<bool> {
    match snake_case(shorten(verdict.trim(), 40)).as_str() {
        "allow" | "allowed" | "approve" | "approved" | "pass" | "passed" | "ok" | "safe" | "success"
        | "none" | "audit" | "not_run" | "no" => Some(false),
        "deny"
        | "denied"
        | "block"
        | "blocked"
        | "modify"
        | "modified"
        | "warn"
        | "warning"
        | "redact"
        | "redacted"
        | "mask"
        | "masked"
        | "fail"
        | "failed"
        | "flag"
        | "flagged"
        | "reject"
        | "rejected"
        | "unsafe"
        | "triggered"
        | "tripped"
        | "intervened"
        | "guardrail_intervened"
        | "escalate"
        | "yes" => Some(true),
        _ => None,
    }
}

/// The verdict in a guardrail's result, which may be a word or an object.
pub(crate) fn verdict_in(result: &str) -> Option<String> {
    let Some(object) = Json::container(result) else {
        let word = Json::unquoted(result);
        return is_hit(&word).map(|_| word.trim().to_lowercase());
    };
    object.members().find_map(|(key, value)| {
        let verdict = |hit: bool, word: &str| if hit { word } else { "allow" }.to_owned();
        match snake_case(&key).trim_start_matches("is_") {
            "blocked" | "block" | "denied" | "triggered" | "tripwire_triggered" | "tripwire" => {
                value.flag().map(|hit| verdict(hit, "deny"))
            }
            "flagged" | "detected" => value.flag().map(|hit| verdict(hit, "warn")),
            "passed" | "pass" | "allowed" | "valid" | "safe" | "validation_passed" => {
                value.flag().map(|passed| verdict(!passed, "deny"))
            }
            "verdict" | "action" | "decision" | "result" | "outcome" | "status" => {
                value.string().filter(|word| is_hit(word).is_some()).map(|word| word.to_lowercase())
            }
            _ => None,
        }
    })
}
