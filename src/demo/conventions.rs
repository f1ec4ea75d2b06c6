//! The shapes of OpenTelemetry's GenAI conventions, which the demo's apps are instrumented with.

use std::sync::Arc;

use base64::Engine;
use serde_json::{Value as Json, json};
use spanledger_ledger::count_tokens;
use spanledger_model::{Attributes, RawEvent, RawSource, RawSpan, Timestamp, Value};

use super::script::{App, Release, Tool};

const MESSAGE_OVERHEAD_TOKENS: u32 = 4;
/// One tile at OpenAI.
const IMAGE_TOKENS: u32 = 255;

pub fn texts<const COUNT: usize>(pairs: [(&str, &str); COUNT]) -> Attributes {
    pairs.map(|(key, text)| (key.into(), Value::String(text.into()))).into()
}

pub fn source(app: &App, release: &Release) -> Arc<RawSource> {
    let mut resource = texts([
        ("service.name", &app.service),
        ("service.version", &release.version),
        ("deployment.environment.name", "synthetic"),
    ]);
    resource.push(("spanledger.synthetic".into(), Value::Bool(true)));
    Arc::new(RawSource { resource, scope_name: "spanledger-demo".into(), ..RawSource::default() })
}

pub fn fail(span: &mut RawSpan, error_type: &str, message: &str) {
    (span.status_code, span.status_message) = (2, message.into());
    span.attributes.extend(texts([("error.type", error_type)]));
}

pub fn feedback(time: Timestamp, is_good: bool) -> RawEvent {
    let mut attributes =
        texts([("gen_ai.evaluation.name", "user_feedback"), ("spanledger.score.source", "user")]);
    attributes.push(("gen_ai.evaluation.score.value".into(), Value::Double(u8::from(is_good).into())));
    RawEvent { time, name: "gen_ai.evaluation.result".into(), attributes }
}

pub fn tool_definition(name: &str, tool: &Tool) -> Json {
    let properties =
        tool.parameters.iter().map(|(name, text)| (name, json!({"type": "string", "description": text})));
    let required: Vec<&String> = tool.parameters.keys().collect();
    let parameters =
        json!({"type": "object", "properties": Json::from_iter(properties), "required": required});
    json!({"type": "function", "name": name, "description": tool.description, "parameters": parameters})
}

pub fn with_breakpoint(mut part: Json) -> Json {
    part["cache_control"] = json!({"type": "ephemeral"});
    part
}

/// A part of a message, and its size.
pub struct Part(pub Json, pub u32);

impl Part {
    pub fn text(text: &str) -> Self {
        Self(json!({"type": "text", "content": text}), count_tokens(text))
    }

    pub fn image() -> Self {
        let content = base64::prelude::BASE64_STANDARD.encode(include_bytes!("scripts/cracked-mug.png"));
        Self(
            json!({"type": "blob", "modality": "image", "mime_type": "image/png", "content": content}),
            IMAGE_TOKENS,
        )
    }

    pub fn tool_call(id: &str, name: &str, arguments: &str) -> Self {
        let tokens = count_tokens(name) + count_tokens(arguments);
        let arguments = serde_json::from_str::<Json>(arguments).unwrap_or_else(|_| arguments.into());
        Self(json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments}), tokens)
    }

    pub fn tool_result(id: &str, result: &str) -> Self {
        Self(json!({"type": "tool_call_response", "id": id, "response": result}), count_tokens(result))
    }
}

pub struct Message {
    pub role: &'static str,
    pub parts: Vec<Json>,
    /// Kept, since every later call sends it again.
    pub json: String,
    pub tokens: u32,
}

impl Message {
    pub fn new(role: &'static str, parts: impl IntoIterator<Item = Part>) -> Self {
        let (parts, tokens): (Vec<Json>, Vec<u32>) =
            parts.into_iter().map(|Part(json, tokens)| (json, tokens)).unzip();
        let json = json!({"role": role, "parts": parts}).to_string();
        Self { role, parts, json, tokens: MESSAGE_OVERHEAD_TOKENS + tokens.iter().sum::<u32>() }
    }

    pub fn json_with_breakpoint(&self) -> String {
        let mut parts = self.parts.clone();
        let last = parts.pop().map(with_breakpoint);
        parts.extend(last);
        json!({"role": self.role, "parts": parts}).to_string()
    }

    pub fn json_as_output(&self, finish_reason: &str) -> String {
        json!([{"role": self.role, "parts": self.parts, "finish_reason": finish_reason}]).to_string()
    }
}
