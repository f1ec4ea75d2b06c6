//! The parts of one message, in the formats of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Vercel and the GenAI
//! conventions. A part's own keys tell its format, because libraries mix them within one message.

use std::borrow::Cow;

use spanledger_model::{Block, BlockKind, MediaReference, Role};

use super::json::Object;
use super::{BlockList, Json, TextReader, added_by_agent, is_placeholder, label};

/// Real formats nest three or four levels. Anything deeper is kept as JSON text.
const MAX_DEPTH: u8 = 8;
const CALL_ID_KEYS: &[&str] =
    &["call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id", "ref", "origin.id"];
const TOOL_NAME_KEYS: &[&str] =
    &["name", "toolName", "tool_name", "function.name", "custom.name", "origin.tool_name"];
const BREAKPOINT_KEYS: &[&str] = &[
    "cache_control",
    "cachePoint",
    "prompt_cache_breakpoint",
    "providerOptions.anthropic.cacheControl",
    "providerOptions.anthropic.cache_control",
    "providerOptions.bedrock.cachePoint",
    "providerOptions.openrouter.cacheControl",
    "providerMetadata.anthropic.cacheControl",
    "experimental_providerMetadata.anthropic.cacheControl",
];

/// Builds the blocks of one message.
pub(crate) struct MessageWriter<'w, 't> {
    texts: &'w mut TextReader<'t>,
    transcript: BlockList,
    /// What plain text becomes here: within a tool result, a part of that result.
    text_as: Block,
    depth: u8,
}

impl<'w, 't> MessageWriter<'w, 't> {
    pub fn new(texts: &'w mut TextReader<'t>, role: Role) -> Self {
        let kind = if role == Role::Tool { BlockKind::ToolResult } else { BlockKind::Text };
        Self {
            texts,
            transcript: BlockList::default(),
            text_as: Block { role, kind, ..Block::default() },
            depth: 0,
        }
    }

    /// Names the call that a tool message answers.
    pub fn answering(mut self, call_id: Option<&str>, name: Option<&str>) -> Self {
        if self.text_as.role == Role::Tool {
            (self.text_as.call_id, self.text_as.name) = (call_id.and_then(label), name.and_then(label));
        }
        self
    }

    /// Puts the message's text into the segment that it names.
    pub fn within_segment(mut self, segment: Option<Json>) -> Self {
        if let Some(segment) = segment.map(Json::object).filter(|_| self.text_as.kind == BlockKind::Text) {
            self.text_as.segment = segment.string(&["kind"]).and_then(|kind| kind.parse().ok());
            self.text_as.name = segment.string(&["label"]).and_then(|name| label(&name));
        }
        self
    }

    pub fn finish(self) -> BlockList {
        self.transcript
    }

    fn push(&mut self, mut block: Block, text: &str) {
        let is_medium = block.kind == BlockKind::Media;
        let reference = if is_medium { self.texts.add_medium(text) } else { self.texts.add(text) };
        let continues_message = !self.transcript.is_empty();
        let may_be_added =
            block.kind == BlockKind::Text && block.role != Role::Assistant && block.segment.is_none();
        if let Some((kind, name)) = may_be_added.then(|| added_by_agent(text)).flatten() {
            (block.segment, block.name) = (Some(kind), label(name));
        }
        self.transcript.blocks.push(Block {
            text: reference,
            continues_message,
            cut: is_placeholder(text),
            ..block
        });
    }

    fn block(&self, kind: BlockKind) -> Block {
        Block { role: self.text_as.role, kind, ..Block::default() }
    }

    /// An empty tool result is kept, since it answers a call.
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() || self.text_as.kind == BlockKind::ToolResult {
            self.push(self.text_as.clone(), text);
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.push(self.block(BlockKind::Reasoning), text);
        }
    }

    pub fn medium(&mut self, address: &str, mime_type: Option<&str>) {
        let stated = address.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next());
        let stated = stated.or(MediaReference::parse(address).map(|reference| reference.content_type));
        self.push(
            Block { name: stated.or(mime_type).and_then(label), ..self.block(BlockKind::Media) },
            address,
        );
    }

    /// Libraries list a call both among the parts and beside them, and a streamed part may lack its arguments.
    pub fn tool_call(&mut self, call_id: Option<&str>, name: Option<&str>, arguments: &str) {
        let (call_id, name) = (call_id.and_then(label), name.and_then(label));
        let mut recent = self.transcript.blocks.iter_mut().rev().take(256);
        match recent
            .find(|block| block.kind == BlockKind::ToolCall && call_id.is_some() && block.call_id == call_id)
        {
            Some(known) if known.text.bytes <= 2 => known.text = self.texts.add(arguments),
            Some(_) => {}
            None => {
                let block = Block { role: Role::Assistant, call_id, name, ..self.block(BlockKind::ToolCall) };
                self.push(block, arguments);
            }
        }
    }

    /// Text that may be a list of parts in JSON, as older libraries write it.
    pub fn text_or_parts(&mut self, text: &str) {
        match Json::container(text).filter(|list| is_list_of_parts(*list)) {
            Some(parts) => self.content(parts),
            None => self.text(text),
        }
    }

    /// A string, one part or a list of parts.
    pub fn content(&mut self, content: Json) {
        self.depth += 1;
        let is_data =
            self.text_as.kind == BlockKind::ToolResult && content.is_array() && !is_list_of_parts(content);
        if is_data || self.depth > MAX_DEPTH || !(content.is_array() || content.is_object()) {
            self.text(&content.text());
        } else if content.is_array() {
            for part in content.items() {
                self.content(part);
            }
        } else {
            let part = content.object();
            if !self.part(&part) {
                self.text(&content.text());
            }
            self.breakpoint_of(&part);
        }
        if content.is_cut {
            self.transcript.mark_cut();
        }
        self.depth -= 1;
    }

    pub(super) fn breakpoint_of(&mut self, owner: &Object) {
        if let Some(control) = owner.any(BREAKPOINT_KEYS) {
            self.transcript.mark_breakpoint(control.raw());
        }
    }

    /// Returns whether the format is known.
    pub(super) fn part(&mut self, part: &Object) -> bool {
        let Some(kind) = part.string(&["type", "block_type"]) else { return self.keyed_part(part) };
        match category(&kind) {
            Some(PartKind::Text) => self.contents(part.any(&["content", "text", "value", "refusal"])),
            Some(PartKind::Json) => {
                if let Some(json) = part.any(&["value", "json"]) {
                    self.text(&json.text());
                }
            }
            Some(PartKind::Reasoning) => {
                let words =
                    part.any(&["thinking", "text", "reasoning", "content", "summary", "reasoning_content"]);
                self.within(self.block(BlockKind::Reasoning), words);
            }
            Some(PartKind::Compaction) => {
                self.push(self.block(BlockKind::Compaction), &text_of(part.get("content")))
            }
            Some(PartKind::ToolCall) => self.tool_call_in(part),
            Some(PartKind::ToolResult) => self.tool_result_in(part),
            Some(PartKind::Medium) => return self.medium_in(part),
            // The Vercel AI SDK's markers, which no provider is sent.
            None if kind == "custom" || kind == "step-start" => {
                return self.text_as.kind != BlockKind::ToolResult;
            }
            None => return false,
        }
        true
    }

    /// Gemini, Bedrock, Haystack and Genkit name a part by its only key.
    fn keyed_part(&mut self, part: &Object) -> bool {
        if let Some(call) =
            part.any(&["functionCall", "function_call", "toolUse", "tool_call", "toolRequest"])
        {
            self.tool_call_in(&call.object());
        } else if let Some(result) = part.any(&[
            "functionResponse",
            "function_response",
            "toolResult",
            "tool_call_result",
            "toolResponse",
        ]) {
            self.tool_result_in(&result.object());
        } else if let Some(medium) =
            part.any(&["inlineData", "inline_data", "fileData", "file_data", "media"])
        {
            return self.medium_in(&medium.object());
        } else if let Some(reasoning) = part.get("reasoningContent") {
            self.reasoning(&text_of(reasoning.get("reasoningText.text")));
        } else if part.get("thought").and_then(Json::flag) == Some(true) {
            self.reasoning(&text_of(part.get("text")));
        } else {
            return self.part_of_one_key(part);
        }
        true
    }

    /// A tool's own result may have such a key among others, and is no part then.
    fn part_of_one_key(&mut self, part: &Object) -> bool {
        let in_result = self.text_as.kind == BlockKind::ToolResult;
        let Some((key, value)) = part.members().iter().find(|(key, _)| KEYED_PARTS.contains(&key.as_ref()))
        else {
            return false;
        };
        match key.as_ref() {
            _ if in_result && part.members().len() > 1 => return false,
            "text" | "json" => self.text(&value.text()),
            "result" | "output" | "content" if value.is_string() => self.text(&value.text()),
            "image" | "document" | "video" => return self.medium_in(&value.object()),
            "guardContent" => self.text(&text_of(value.get("text.text"))),
            "cachePoint" => {}
            _ => return false,
        }
        true
    }

    fn contents(&mut self, content: Option<Json>) {
        if let Some(content) = content {
            self.content(content);
        }
    }

    fn within(&mut self, text_as: Block, content: Option<Json>) {
        let outer = std::mem::replace(&mut self.text_as, text_as);
        self.contents(content);
        self.text_as = outer;
    }

    pub fn tool_calls(&mut self, list: Json) {
        for call in list.items() {
            self.tool_call_in(&call.object());
        }
    }

    pub(super) fn tool_call_in(&mut self, call: &Object) {
        let keys = [
            "arguments",
            "input",
            "args",
            "function.arguments",
            "custom.input",
            "server_tool_call",
            "action",
        ];
        let name = call
            .string(TOOL_NAME_KEYS)
            .or_else(|| call.string(&["type"]).filter(|kind| kind.ends_with("search_call")));
        self.tool_call(call.string(CALL_ID_KEYS).as_deref(), name.as_deref(), &text_of(call.any(&keys)));
    }

    fn tool_result_in(&mut self, result: &Object) {
        let text = |keys| result.string(keys).and_then(|text| label(&text));
        let (call_id, name) = (text(CALL_ID_KEYS), text(TOOL_NAME_KEYS));
        let text_as = Block { role: Role::Tool, call_id, name, ..self.block(BlockKind::ToolResult) };
        self.within(
            text_as,
            result.any(&["response", "result", "output", "content", "server_tool_call_response"]),
        );
    }

    fn medium_in(&mut self, part: &Object) -> bool {
        if part.string(&["source.type"]).is_some_and(|kind| kind == "text" || kind == "content") {
            self.contents(part.any(&["source.data", "source.content"]));
            return true;
        }
        let mime_type = part.string(MIME_TYPE_KEYS).or_else(|| match part.string(&["input_audio.format"]) {
            Some(format) => Some(format!("audio/{format}").into()),
            None => part.string(&["format"]).map(|format| format!("image/{format}").into()),
        });
        if let Some(address) = part.string(ADDRESS_KEYS) {
            self.medium(&address, mime_type.as_deref());
        } else if let Some(data) = part.string(DATA_KEYS) {
            match ["data:", "http://", "https://"].iter().any(|scheme| data.starts_with(scheme))
                || is_placeholder(&data)
                || MediaReference::parse(&data).is_some()
            {
                true => self.medium(&data, mime_type.as_deref()),
                false => {
                    let mime_type = mime_type.as_deref().unwrap_or("application/octet-stream");
                    self.medium(&format!("data:{mime_type};base64,{data}"), None);
                }
            }
        } else if self.text_as.kind == BlockKind::ToolResult && mime_type.is_none() {
            return false;
        } else {
            self.medium("", mime_type.as_deref());
            self.transcript.mark_cut();
        }
        true
    }
}

const KEYED_PARTS: &[&str] = &[
    "text",
    "json",
    "result",
    "output",
    "content",
    "image",
    "document",
    "video",
    "guardContent",
    "cachePoint",
];
const MIME_TYPE_KEYS: &[&str] = &["mime_type", "mimeType", "mediaType", "media_type", "source.media_type"];
const ADDRESS_KEYS: &[&str] = &[
    "image_url.url",
    "image_url",
    "url",
    "uri",
    "source.url",
    "file_url",
    "fileUri",
    "file_uri",
    "file_id",
    "file.file_id",
    "source.file_id",
    "source.s3Location.uri",
];
const DATA_KEYS: &[&str] = &[
    "source.data",
    "source.bytes",
    "data",
    "content",
    "image",
    "base64",
    "file_data",
    "file.file_data",
    "input_audio.data",
    "result",
];

enum PartKind {
    Text,
    Json,
    Reasoning,
    Compaction,
    ToolCall,
    ToolResult,
    Medium,
}

fn category(kind: &str) -> Option<PartKind> {
    Some(match kind {
        "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text" | "refusal"
        | "error-text" | "content" | "text-plain" => PartKind::Text,
        "json" | "error-json" => PartKind::Json,
        "reasoning" | "thinking" | "redacted_thinking" | "redacted-reasoning" | "reasoning_content" => {
            PartKind::Reasoning
        }
        "compaction" => PartKind::Compaction,
        "image"
        | "image_url"
        | "image-url"
        | "input_image"
        | "input_file"
        | "input_audio"
        | "file"
        | "document"
        | "audio"
        | "video"
        | "blob"
        | "uri"
        | "media"
        | "binary"
        | "image-data"
        | "file-data"
        | "audio-url"
        | "document-url"
        | "video-url"
        | "image_generation_call" => PartKind::Medium,
        "tool-call" | "function" | "tool_call_chunk" => PartKind::ToolCall,
        "tool-result" => PartKind::ToolResult,
        _ if ["tool_result", "_call_output", "tool_call_response"].iter().any(|end| kind.ends_with(end)) => {
            PartKind::ToolResult
        }
        _ if kind.ends_with("tool_use") || kind.ends_with("_call") => PartKind::ToolCall,
        _ => return None,
    })
}

/// Tells a list of parts from a list that is the content itself, such as a tool's rows.
pub(super) fn is_list_of_parts(list: Json) -> bool {
    list.first().is_some_and(|first| {
        let part = first.object();
        match part.string(&["type"]) {
            Some(kind) if matches!(kind.as_ref(), "file" | "document" | "function" | "content") => {
                part.any(&["source", "file", "data", "file_id"]).is_some()
            }
            Some(kind) => category(&kind).is_some(),
            None => matches!(part.members(), [(key, _)]
                if ["text", "json", "image", "document", "toolUse", "toolResult", "tool_call_result", "toolResponse", "reasoningContent"].contains(&key.as_ref())),
        }
    })
}

fn text_of(value: Option<Json<'_>>) -> Cow<'_, str> {
    value.map(Json::text).unwrap_or_default()
}
