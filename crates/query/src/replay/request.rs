//! A call as the body of a request to a provider. Its numbers are [marked](long_numbers) until it is written.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use spanledger_cpu::compute;
use spanledger_model::{Block, BlockKind, Call, Project, Role, SpanId, TraceId, long_numbers};
use spanledger_store::Texts;
use utoipa::ToSchema;

use super::call::locate_call;
use super::load_call;
use super::request_settings::unwrapped;
use crate::{QueryError, Reader, Result};

/// Anthropic requires a limit, and not every library records it.
const DEFAULT_MAX_TOKENS: u64 = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RequestFormat {
    /// Chat Completions
    Openai,
    /// OpenAI's Responses
    Responses,
    /// Messages
    Anthropic,
}

impl RequestFormat {
    pub fn of(call: &Call) -> Self {
        let settings = json_object(call.facts.settings.as_deref().unwrap_or_default());
        let shows_responses = call.facts.response_id.as_deref().is_some_and(|id| id.starts_with("resp_"))
            || ["reasoning", "text"].iter().any(|name| settings.get(*name).is_some_and(Value::is_object));
        match Self::for_model(call.model.as_deref()) {
            Self::Openai if shows_responses => Self::Responses,
            format => format,
        }
    }

    /// Whether the settings of one can be translated for the other.
    pub fn has_provider_of(self, other: Self) -> bool {
        (self == Self::Anthropic) == (other == Self::Anthropic)
    }

    pub fn for_model(model: Option<&str>) -> Self {
        let is_claude = model.is_some_and(|model| model.contains("claude"));
        if is_claude { Self::Anthropic } else { Self::Openai }
    }
}

/// A block with its text.
type Piece<'a> = (&'a Block, &'a str);

/// A request in no provider's format.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub model: Option<String>,
    pub max_output_tokens: Option<u64>,
    /// Sent as they are.
    pub settings: Map<String, Value>,
    /// Tool definitions and the parts of messages, each with its text.
    pub parts: Vec<(Block, String)>,
    pub is_embedding: bool,
}

impl Draft {
    fn of(call: &Call, texts: &Texts) -> Result<Self> {
        let part = |block: &Block| {
            let text =
                texts.get(&block.text.hash).map(|text| &**text).or((block.text.bytes == 0).then_some(""));
            Some((block.clone(), text?.to_owned()))
        };
        // Reasoning is valid only with a signature, which telemetry lacks.
        let parts: Option<Vec<_>> =
            call.prompt.iter().filter(|block| block.kind != BlockKind::Reasoning).map(part).collect();
        let parts = parts.filter(|parts| !parts.is_empty()).ok_or_else(|| {
            QueryError::not_found(
                "The prompt of this call was not captured or is no longer kept, so no request can be made of it.",
            )
        })?;
        Ok(Self {
            model: call.facts.request_model.clone().or(call.model.clone()),
            max_output_tokens: call.facts.max_output_tokens,
            settings: json_object(call.facts.settings.as_deref().unwrap_or_default()),
            parts,
            is_embedding: call.is_embedding,
        })
    }

    /// The other settings have shapes of their provider's own.
    pub fn keep_common_settings(&mut self) {
        self.settings.retain(|name, _| matches!(name.as_str(), "temperature" | "top_p"));
    }

    pub fn body(&self, format: RequestFormat) -> Value {
        let mut body = Map::new();
        body.insert("model".into(), json!(self.model));
        let pieces = self.parts.iter().map(|(block, text)| (block, text.as_str()));
        if self.is_embedding {
            body.insert("input".into(), pieces.map(|(_, text)| text).collect());
            return body.into();
        }
        let (tools, messages): (Vec<Piece>, Vec<Piece>) =
            pieces.partition(|(block, _)| block.kind == BlockKind::ToolDefinition);
        let mut settings = self.settings.clone();
        format.translate(&mut settings);
        body.extend(settings);
        let (tools, messages) = (tool_list(&tools, format), without_server_tool_calls(&tools, messages));
        if tools.is_empty() {
            body.retain(|name, _| !matches!(name.as_str(), "tool_choice" | "parallel_tool_calls"));
        }
        body.insert("tools".into(), tools.into());
        match format {
            RequestFormat::Openai => add_openai(&mut body, self, &messages),
            RequestFormat::Responses => add_responses(&mut body, self, &messages),
            RequestFormat::Anthropic => add_anthropic(&mut body, self, &messages),
        }
        body.retain(|name, value| {
            !value.is_null() && (name == "messages" || value.as_array().is_none_or(|list| !list.is_empty()))
        });
        body.into()
    }
}

fn json_object(text: &str) -> Map<String, Value> {
    serde_json::from_str(&long_numbers::mark_all(text)).unwrap_or_default()
}

/// A built-in tool is left out for any API but its own.
fn tool_list(tools: &[Piece], format: RequestFormat) -> Vec<Value> {
    let mut list = Vec::new();
    for piece in tools {
        let mut tool = unwrapped(json_object(piece.1));
        match (RequestFormat::of_built_in_tool(&tool), format) {
            (Some(api), _) => list.extend((api == format).then(|| tool.into())),
            (None, RequestFormat::Anthropic) => list.push(anthropic_block(piece)),
            (None, RequestFormat::Openai) => list.push(json!({"type": "function", "function": tool})),
            (None, RequestFormat::Responses) => {
                // Chat Completions is not strict unless asked, and this API is.
                tool.entry("strict").or_insert(false.into());
                tool.insert("type".into(), "function".into());
                list.push(tool.into());
            }
        }
    }
    list
}

/// What the provider ran itself has no result in the prompt, and would be refused as a function call without one.
fn without_server_tool_calls<'a>(tools: &[Piece], mut messages: Vec<Piece<'a>>) -> Vec<Piece<'a>> {
    if tools.iter().any(|(_, text)| RequestFormat::of_built_in_tool(&json_object(text)).is_some()) {
        let results = messages.iter().filter(|(block, _)| block.kind == BlockKind::ToolResult);
        let answered: Vec<_> = results.map(|(block, _)| block.call_id.clone()).collect();
        messages.retain(|(block, _)| block.kind != BlockKind::ToolCall || answered.contains(&block.call_id));
    }
    messages
}

fn add_responses(body: &mut Map<String, Value>, draft: &Draft, pieces: &[Piece]) {
    body.insert("max_output_tokens".into(), json!(draft.max_output_tokens));
    let item = |(block, text): &Piece| {
        let role = if block.role == Role::Tool { Role::User } else { block.role };
        match block.kind {
            BlockKind::ToolCall => {
                json!({"type": "function_call", "call_id": block.call_id, "name": block.name, "arguments": text})
            }
            BlockKind::ToolResult => {
                json!({"type": "function_call_output", "call_id": block.call_id, "output": text})
            }
            BlockKind::Media if is_image(block, text) => {
                json!({"role": role, "content": [{"type": "input_image", "image_url": text, "detail": "auto"}]})
            }
            BlockKind::Media => {
                json!({"role": role, "content": [{"type": "input_file", "filename": "file", "file_data": text}]})
            }
            _ => json!({"role": role, "content": text}),
        }
    };
    body.insert("input".into(), pieces.iter().map(item).collect());
}

fn add_openai(body: &mut Map<String, Value>, draft: &Draft, pieces: &[Piece]) {
    body.insert("max_completion_tokens".into(), json!(draft.max_output_tokens));
    let is_result = |block: &Block| block.kind == BlockKind::ToolResult;
    let messages = pieces
        .chunk_by(|(first, _), (next, _)| next.continues_message && !is_result(first) && !is_result(next));
    body.insert("messages".into(), messages.map(openai_message).collect());
}

fn openai_message(pieces: &[Piece]) -> Value {
    let (first, text) = pieces[0];
    if first.kind == BlockKind::ToolResult {
        return json!({"role": "tool", "tool_call_id": first.call_id, "content": text});
    }
    let (calls, content): (Vec<Piece>, Vec<Piece>) =
        pieces.iter().partition(|(block, _)| block.kind == BlockKind::ToolCall);
    let part = |(block, text): &Piece| match block.kind {
        BlockKind::Media if is_image(block, text) => json!({"type": "image_url", "image_url": {"url": text}}),
        BlockKind::Media => json!({"type": "file", "file": {"filename": "file", "file_data": text}}),
        _ => json!({"type": "text", "text": text}),
    };
    let content = match content[..] {
        [] => Value::Null,
        [(block, text)] if block.kind != BlockKind::Media => text.into(),
        _ => content.iter().map(part).collect(),
    };
    let role = if first.role == Role::Tool { Role::User } else { first.role };
    let mut message = json!({"role": role, "content": content});
    if !calls.is_empty() {
        let call = |(block, text): &Piece| json!({"id": block.call_id, "type": "function", "function": {"name": block.name, "arguments": text}});
        message["tool_calls"] = calls.iter().map(call).collect();
    }
    message
}

fn is_image(block: &Block, address: &str) -> bool {
    let media_type = address.strip_prefix("data:").or(block.name.as_deref());
    media_type.is_none_or(|media_type| media_type.starts_with("image"))
}

fn add_anthropic(body: &mut Map<String, Value>, draft: &Draft, pieces: &[Piece]) {
    body.insert("max_tokens".into(), draft.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS).into());
    let (system, conversation): (Vec<Piece>, Vec<Piece>) =
        pieces.iter().partition(|(block, _)| block.role == Role::System);
    body.insert("system".into(), system.iter().map(anthropic_block).collect());
    let role = |(block, _): &Piece| if block.role == Role::Assistant { "assistant" } else { "user" };
    let messages = conversation.chunk_by(|first, next| role(first) == role(next));
    let message = |pieces: &[Piece]| json!({"role": role(&pieces[0]), "content": Value::from_iter(pieces.iter().map(anthropic_block))});
    body.insert("messages".into(), messages.map(message).collect());
}

fn anthropic_block((block, text): &Piece) -> Value {
    let mut value = match block.kind {
        BlockKind::ToolDefinition => {
            let mut tool = json_object(text);
            let schema = tool.shift_remove("parameters").unwrap_or_else(|| json!({"type": "object"}));
            tool.insert("input_schema".into(), schema);
            tool.into()
        }
        BlockKind::ToolCall => {
            json!({"type": "tool_use", "id": block.call_id, "name": block.name, "input": json_object(text)})
        }
        BlockKind::ToolResult => {
            json!({"type": "tool_result", "tool_use_id": block.call_id, "content": text})
        }
        BlockKind::Compaction => json!({"type": "compaction", "content": text}),
        BlockKind::Media => {
            let source = match text.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
                Some((media_type, data)) => json!({"type": "base64", "media_type": media_type, "data": data}),
                None => json!({"type": "url", "url": text}),
            };
            json!({"type": if is_image(block, text) { "image" } else { "document" }, "source": source})
        }
        BlockKind::Text | BlockKind::Reasoning => json!({"type": "text", "text": text}),
    };
    if block.cache_breakpoint {
        value["cache_control"] = json!({"type": "ephemeral"});
    }
    value
}

/// A call, and what would make it again.
pub async fn load_draft(reader: &Reader, project: &Project, ids: (TraceId, SpanId)) -> Result<(Call, Draft)> {
    let (_, reference) = locate_call(reader, project, ids).await?;
    let call = load_call(reader, project, reference).await?;
    let hashes: Vec<_> = call.prompt.iter().map(|block| block.text.hash).collect();
    let texts = reader.store.contents.texts(project, hashes).await?;
    let mut draft = Draft::of(&call, &texts)?;
    super::media::inline_media(reader, project, &mut draft).await?;
    Ok((call, draft))
}

/// The JSON that would make this call again. Without a format, it takes that of the call.
pub async fn request_body(
    reader: &Reader,
    project: &Project,
    ids: (TraceId, SpanId),
    format: Option<RequestFormat>,
) -> Result<String> {
    let (call, mut draft) = load_draft(reader, project, ids).await?;
    let format = format.unwrap_or(RequestFormat::of(&call));
    if !format.has_provider_of(RequestFormat::of(&call)) {
        draft.keep_common_settings();
    }
    format.translate(&mut draft.settings);
    draft.settings.retain(|name, _| format.has_setting(name));
    Ok(compute(move || long_numbers::unmark(&format!("{:#}\n", draft.body(format))).into_owned()).await?)
}

#[cfg(test)]
mod tests {
    use spanledger_model::{ContentHash, Project, TextRef};

    use super::*;

    fn request(format: RequestFormat) -> Value {
        let mut texts = Texts::default();
        let mut block = |role, kind, text: &str| {
            let hash = ContentHash::of(&Project::default(), text.as_bytes());
            texts.insert(hash, text.into());
            let text = TextRef { hash, bytes: text.len() as u32, tokens: 1 };
            Block {
                role,
                kind,
                text,
                name: Some("ls".into()),
                call_id: Some("c1".into()),
                ..Block::default()
            }
        };
        let prompt = vec![
            block(Role::System, BlockKind::ToolDefinition, r#"{"name":"ls","parameters":{"type":"object"}}"#),
            Block { cache_breakpoint: true, ..block(Role::System, BlockKind::Text, "Be brief.") },
            block(Role::User, BlockKind::Text, "List"),
            block(Role::Assistant, BlockKind::Text, "Sure"),
            Block {
                continues_message: true,
                ..block(Role::Assistant, BlockKind::ToolCall, r#"{"path":"."}"#)
            },
            block(Role::Tool, BlockKind::ToolResult, "a.txt"),
        ];
        Draft::of(&Call { prompt, model: Some("m".into()), ..Call::default() }, &texts).unwrap().body(format)
    }

    #[test]
    fn a_tool_round_trip_in_openais_shape() {
        let call = json!({"id": "c1", "type": "function", "function": {"name": "ls", "arguments": r#"{"path":"."}"#}});
        let expected = json!({
            "model": "m",
            "tools": [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "List"},
                {"role": "assistant", "content": "Sure", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
            ],
        });
        assert_eq!(request(RequestFormat::Openai), expected);
    }

    #[test]
    fn a_tool_round_trip_in_the_responses_shape() {
        let expected = json!({
            "model": "m",
            "tools": [{"type": "function", "name": "ls", "parameters": {"type": "object"}, "strict": false}],
            "input": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "List"},
                {"role": "assistant", "content": "Sure"},
                {"type": "function_call", "call_id": "c1", "name": "ls", "arguments": r#"{"path":"."}"#},
                {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
            ],
        });
        assert_eq!(request(RequestFormat::Responses), expected);
    }

    #[test]
    fn a_tool_round_trip_in_anthropics_shape() {
        let call = json!({"type": "tool_use", "id": "c1", "name": "ls", "input": {"path": "."}});
        let expected = json!({
            "model": "m",
            "max_tokens": 4096,
            "tools": [{"name": "ls", "input_schema": {"type": "object"}}],
            "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "List"}]},
                {"role": "assistant", "content": [{"type": "text", "text": "Sure"}, call]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "a.txt"}]},
            ],
        });
        assert_eq!(request(RequestFormat::Anthropic), expected);
    }
}
