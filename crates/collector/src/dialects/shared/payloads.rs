//! What went into and came out of spans other than model calls.

use spanledger_model::{Block, BlockKind, Document, Role, SpanKind, TextRef};

use super::messages::{holds_messages, unwrap_message};
use super::parts::is_list_of_parts;
use super::{Json, TextReader, label};
use crate::dialects::Reading;

/// Larger JSON on a step is a framework's state, which repeats the conversation. It stays among the attributes.
const MAX_STATE_BYTES: usize = 4096;

impl Reading<'_, '_> {
    /// Reads a span's input as its kind calls for, unless it is known already.
    pub fn read_input(&mut self, text: Option<impl AsRef<str>>) {
        let Some(text) = text.as_ref().map(AsRef::as_ref).filter(|_| self.span.input.is_none()) else {
            return;
        };
        match self.span.kind {
            SpanKind::Model => self.read_request(text),
            SpanKind::Embedding => self.read_embedded(text),
            SpanKind::Tool => {
                let json = Json::container(text);
                let arguments =
                    json.and_then(|json| call_arguments(json).or_else(|| only_part(json)?.get("arguments")));
                let arguments = arguments.map(Json::text);
                self.span.input = Some(self.texts.add(&arguments.unwrap_or_else(|| Json::unquoted(text))));
            }
            _ => self.span.input = self.texts.gist(text, Role::User),
        }
    }

    /// Reads a span's output as its kind calls for, unless it is known already.
    pub fn read_output(&mut self, text: Option<impl AsRef<str>>) {
        let Some(text) = text.as_ref().map(AsRef::as_ref).filter(|_| self.span.output.is_none()) else {
            return;
        };
        match self.span.kind {
            SpanKind::Model => self.read_response(text),
            SpanKind::Embedding => {
                let body = Json::container(text).map(Json::object).unwrap_or_default();
                self.read_usage_object(body.any(&["usage", "meta.usage"]));
                let model = body.string(&["meta.model"]).and_then(|model| label(&model));
                self.facts.response_model = self.facts.response_model.take().or(model);
            }
            SpanKind::Tool => self.read_tool_result(text),
            SpanKind::Retrieval => {
                self.read_documents(text);
                self.span.output =
                    self.span.documents.is_empty().then(|| self.texts.gist(text, Role::Assistant)).flatten();
            }
            SpanKind::Guardrail => {
                self.read_guardrail_result(text);
                self.span.output = self.texts.gist(text, Role::Assistant);
            }
            _ => self.span.output = self.texts.gist(text, Role::Assistant),
        }
    }

    /// The texts to embed, as the parts of one user message.
    fn read_embedded(&mut self, text: &str) {
        if !self.prompt.messages.is_empty() {
            return;
        }
        let input = Json::container(text)
            .map(|json| json.object().any(&["input", "texts", "query", "text"]).unwrap_or(json));
        self.prompt.messages = match input {
            Some(input) if holds_messages(input) => self.texts.messages(input, Role::User),
            Some(input) if input.first().unwrap_or(input).is_string() => {
                self.texts.content(input, Role::User)
            }
            // A list of token ids says nothing that can be shown.
            Some(input)
                if input.first().is_some_and(|first| first.is_array() || first.number().is_some()) =>
            {
                return;
            }
            _ => self.texts.plain(&Json::unquoted(text), Role::User),
        };
        for block in self.prompt.messages.blocks.iter_mut().skip(1) {
            block.continues_message = true;
        }
    }

    /// Takes the result out of its framework's wrapping, so that it hashes as it does in the next prompt.
    fn read_tool_result(&mut self, text: &str) {
        let unwrapped = Json::container(text).and_then(|json| {
            if let Some(part) = only_part(json) {
                return Some(part);
            }
            let json = only_member(json, &["output"]).filter(|inner| inner.is_object()).unwrap_or(json);
            let (message, role) = unwrap_message(json);
            if role == Some(Role::Tool) {
                self.tool.call_id =
                    self.tool.call_id.take().or_else(|| label(&message.string(&["tool_call_id"])?));
                if message.string(&["status"]).is_some_and(|status| status == "error") {
                    self.fail(&message.get("content").map(Json::text).unwrap_or_default());
                }
                return message.any(&["content", "parts"]);
            }
            let parts = message.any(&["blocks", "content"]).unwrap_or(json);
            if is_list_of_parts(parts)
                && message.any(&["isError", "is_error"]).and_then(Json::flag) == Some(true)
            {
                self.fail("The tool reported an error");
            }
            (is_list_of_parts(parts) || message.get("raw_output").is_some()).then_some(parts)
        });
        let blocks =
            unwrapped.map(|content| self.texts.content(content, Role::Tool).blocks).unwrap_or_default();
        self.span.output = Some(match &blocks[..] {
            [only] if only.kind == BlockKind::ToolResult => only.text,
            _ => self.texts.add(&Json::unquoted(text)),
        });
    }

    pub fn read_documents(&mut self, text: &str) {
        let Some(json) = Json::container(text).filter(|_| self.span.documents.is_empty()) else { return };
        for item in json.object().any(&["documents", "output", "results"]).unwrap_or(json).items() {
            let fields = item.get("kwargs").unwrap_or(item).object();
            let content =
                fields.string(&["page_content", "pageContent", "content", "text", "document.content"]);
            let document = Document {
                id: fields
                    .any(&["id", "metadata.id", "metadata.source", "metadata.doc_uri"])
                    .and_then(|id| label(&id.text())),
                score: fields.any(&["score", "metadata.score"]).and_then(Json::number),
                text: content.or_else(|| item.string()).map(|content| self.texts.add(&content)),
            };
            if document != Document::default() {
                self.span.documents.push(document);
            }
        }
    }
}

impl TextReader<'_> {
    /// What a reader wants of a step's input or output: the last words of `role`, a lone argument, or the value.
    fn gist(&mut self, text: &str, role: Role) -> Option<TextRef> {
        let is_json = |json: &Json| {
            json.members().next().is_some()
                || json.first().is_some_and(|first| first.is_object() || first.is_string())
        };
        let Some(json) = Json::container(text).filter(is_json) else {
            return Some(Json::unquoted(text)).filter(|text| !text.is_empty()).map(|text| self.add(&text));
        };
        let json = call_arguments(json).unwrap_or(json);
        let body = json.object();
        let conversation = body.get("messages").unwrap_or(json);
        if let Some(words) =
            holds_messages(conversation).then(|| self.last_words(conversation, role)).flatten()
        {
            return Some(words);
        }
        let lone = only_member(json, &["input", "output", "query", "question", "prompt", "text", "answer"]);
        let named: &[&str] =
            if role == Role::User { &["question", "input_args.question"] } else { &["answer"] };
        match lone.or(body.any(named)).filter(|value| value.is_string()).unwrap_or(json) {
            words if words.is_string() => Some(self.add(&words.text())),
            state if state.raw().len() > MAX_STATE_BYTES => None,
            _ if is_list_of_parts(json) => last_text(&self.content(json, role).blocks, role),
            state if state.raw().contains("\\u") => Some(self.add(&state.compact())),
            state => Some(self.add(state.raw())),
        }
    }

    /// Reads from the end, so that the texts of a long history are not counted again.
    fn last_words(&mut self, conversation: Json, role: Role) -> Option<TextRef> {
        let messages: Vec<Json> =
            conversation.items().chain(conversation.is_object().then_some(conversation)).collect();
        let mut own = messages
            .into_iter()
            .rev()
            .filter(|message| unwrap_message(*message).1.is_none_or(|stated| stated == role));
        own.by_ref().take(4).find_map(|message| last_text(&self.one_message(message, role).blocks, role))
    }
}

fn last_text(blocks: &[Block], role: Role) -> Option<TextRef> {
    blocks.iter().rfind(|block| block.role == role && block.kind == BlockKind::Text).map(|block| block.text)
}

/// Strands records a tool's call and its result each as a list of one message with one part.
fn only_part(json: Json<'_>) -> Option<Json<'_>> {
    let part = json.first()?.get("parts")?.first()?;
    part.get("type")?.text().starts_with("tool_call").then_some(part)
}

fn only_member<'a>(json: Json<'a>, keys: &[&str]) -> Option<Json<'a>> {
    let mut members = json.members();
    let (key, value) = members.next()?;
    (keys.contains(&key.as_ref()) && members.next().is_none()).then_some(value)
}

/// Decorators record a call as `args` and `kwargs`. Where just one of them holds something, that is the input.
fn call_arguments(json: Json<'_>) -> Option<Json<'_>> {
    if json.members().any(|(key, _)| key != "args" && key != "kwargs") {
        return None;
    }
    let named = json.get("kwargs")?;
    let mut positional = json.get("args").into_iter().flat_map(Json::items);
    match (positional.next(), positional.next()) {
        (None, _) => Some(named),
        (Some(only), None) if named.members().next().is_none() => Some(only),
        _ => None,
    }
}
