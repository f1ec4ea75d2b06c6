//! Whole request and response bodies, which some libraries record as they were.

use foldhash::HashMap;
use spanledger_model::{BlockKind, ContextEdit, Role};

use super::json::Object;
use super::messages::{holds_messages, unwrap_message};
use super::{BlockList, Counts, Json, ProviderUsage, TextReader, finish_reason, label};
use crate::dialects::Reading;

const SYSTEM_KEYS: &[&str] = &[
    "system",
    "instructions",
    "system_instruction",
    "systemInstruction",
    "config.system_instruction",
    "config.systemInstruction",
];
const RESPONSE_KEYS: &[&str] =
    &["usage", "usage_metadata", "usageMetadata", "role", "stop_reason", "object", "choices"];
const TOOL_KEYS: &[&str] = &["tools", "functions", "toolConfig.tools", "config.tools"];

/// The three parts of a prompt, which may each come from another attribute.
#[derive(Default)]
pub(crate) struct PromptParts {
    pub tools: BlockList,
    pub system: BlockList,
    pub messages: BlockList,
}

impl PromptParts {
    /// What is known first stays.
    pub fn fill(&mut self, other: Self) {
        for (own, theirs) in [
            (&mut self.tools, other.tools),
            (&mut self.system, other.system),
            (&mut self.messages, other.messages),
        ] {
            if own.is_empty() {
                *own = theirs;
            }
        }
    }

    /// Tools, system text and messages in one list, with each tool result named after its call.
    pub fn assemble(self) -> BlockList {
        let Self { mut tools, system, mut messages } = self;
        let leading = messages.blocks.iter().take_while(|block| block.role == Role::System);
        let system_bytes: u64 = system.blocks.iter().map(|block| u64::from(block.text.bytes)).sum();
        let leading_bytes: u64 = leading.clone().map(|block| u64::from(block.text.bytes)).sum();
        // Some libraries record the system prompt in both places, at times joined into one text.
        let is_repeated =
            system.blocks.first().is_some_and(|first| leading.take(16).any(|block| block.text == first.text))
                || (leading_bytes > 200 && leading_bytes.abs_diff(system_bytes) <= 8);
        if !is_repeated {
            tools.append(system);
        }
        let mut names: HashMap<&str, &Option<String>> = HashMap::default();
        for block in &mut messages.blocks {
            match (block.kind, &block.call_id) {
                (BlockKind::ToolCall, Some(id)) => drop(names.insert(id, &block.name)),
                (BlockKind::ToolResult, Some(id)) if block.name.is_none() => {
                    block.name = names.get(id.as_str()).and_then(|name| (*name).clone());
                }
                _ => {}
            }
        }
        tools.append(messages);
        tools
    }
}

impl TextReader<'_> {
    /// `None` unless the JSON is a list of messages or a request with one.
    fn request(&mut self, json: Json, body: &Object) -> Option<PromptParts> {
        let is_prompt =
            |value: &Json| holds_messages(*value) || (value.is_string() && body.get("type").is_none());
        let named = ["messages", "contents", "input", "prompt"]
            .iter()
            .find_map(|key| body.get(key).filter(is_prompt));
        let messages = named.or_else(|| holds_messages(json).then_some(json))?;
        let system = body
            .any(SYSTEM_KEYS)
            .map(|system| self.instructions(&system.string().unwrap_or(system.raw().into())));
        let tools = body.any(TOOL_KEYS).map(|tools| self.tool_definitions_in(tools));
        Some(PromptParts {
            tools: tools.unwrap_or_default(),
            system: system.unwrap_or_default(),
            messages: self.messages(messages, Role::User),
        })
    }
}

impl Reading<'_, '_> {
    /// Takes the settings from a request body, and returns its prompt.
    pub fn request_body(&mut self, text: &str) -> Option<PromptParts> {
        let json = Json::container(text)?;
        let mut body = json.object();
        if let Some(arguments) = body.get("kwargs").filter(|_| body.get("args").is_some()) {
            body = arguments.object();
        }
        // DSPy records the `repr` of a whole request as its `prompt` argument.
        let inner = body.string(&["prompt"]);
        let request = inner.as_deref().and_then(Json::container).filter(|inner| inner.class().is_some());
        if let Some(request) = request.filter(|request| request.get("messages").is_some()) {
            return self.request_fields(request, &request.object());
        }
        self.request_fields(json, &body)
    }

    fn request_fields(&mut self, json: Json, body: &Object) -> Option<PromptParts> {
        let config = body.any(&["config", "generationConfig", "inferenceConfig"]);
        self.settings.note_members(config.into_iter().flat_map(Json::members));
        self.settings.note_members(body.members().iter().map(|(key, value)| (key, *value)));
        self.facts.request_model =
            self.facts.request_model.take().or_else(|| label(&body.string(&["model"])?));
        self.texts.request(json, body)
    }

    /// Takes the prompt from a request body, or else takes the text as the user's message.
    pub fn read_request(&mut self, text: &str) {
        if !self.prompt.messages.is_empty() {
            return;
        }
        match self.request_body(text) {
            Some(prompt) => self.prompt.fill(prompt),
            None => self.prompt.messages = self.texts.plain(&Json::unquoted(text), Role::User),
        }
    }

    /// Fills the gaps from a response body, a LangChain result, a message or plain text.
    pub fn read_response(&mut self, text: &str) {
        let unquoted = Json::unquoted(text);
        // A `repr` may stand in a JSON string. Any other string is the reply itself.
        let is_repr = |json: &Json| json.class().is_some() && json.object().any(RESPONSE_KEYS).is_some();
        let Some(json) = Json::container(text).or_else(|| Json::container(&unquoted).filter(is_repr)) else {
            return self.reply_with(|texts| texts.plain(&unquoted, Role::Assistant));
        };
        let body = json.object();
        let choice = body.any(&["generations", "choices", "candidates", "replies"]).and_then(Json::first);
        let choice = choice.map(|choice| choice.first().unwrap_or(choice));
        let is_response = choice.is_some() || body.any(RESPONSE_KEYS).is_some();
        if is_response {
            self.read_response_facts(&body);
        }
        let message = match choice {
            Some(choice) => choice.get("content").filter(|content| content.is_object()).or(Some(choice)),
            None => ["output", "content"]
                .iter()
                .find_map(|key| {
                    body.get(key)
                        .filter(|inner| holds_messages(*inner) && (*key == "output" || !holds_messages(json)))
                })
                .or(Some(json).filter(|json| holds_messages(*json))),
        };
        if let Some(message) = message.filter(|message| message.is_object()) {
            let (fields, _) = unwrap_message(message);
            self.read_usage_object(fields.get("usage_metadata"));
            for details in [
                fields.any(&["response_metadata", "meta", "_meta"]),
                choice,
                choice.and_then(|choice| choice.get("generation_info")),
            ] {
                self.read_response_facts(&details.map(Json::object).unwrap_or_default());
            }
        }
        let beside = body
            .any(&["llm_output", "llmOutput", "meta", "raw"])
            .filter(|_| is_response || message.is_some());
        self.read_response_facts(
            &beside.map(|facts| facts.first().unwrap_or(facts).object()).unwrap_or_default(),
        );
        match message {
            Some(message) => self.reply_with(|texts| texts.messages(message, Role::Assistant)),
            None if is_response => {
                let words = body.string(&["text", "output_text"]).unwrap_or_default();
                self.reply_with(|texts| texts.plain(&words, Role::Assistant));
            }
            None => self.reply_with(|texts| texts.messages_or_text(text, Role::Assistant)),
        }
    }

    fn read_response_facts(&mut self, body: &Object) {
        let text = |keys: &[&str]| body.string(keys).and_then(|text| label(&text));
        self.read_usage_object(body.any(&[
            "usage",
            "token_usage",
            "usageMetadata",
            "usage_metadata",
            "tokenUsage",
        ]));
        let facts = &mut self.facts;
        facts.response_id = facts.response_id.take().or_else(|| text(&["id", "responseId", "response_id"]));
        facts.response_model = facts
            .response_model
            .take()
            .or_else(|| text(&["model", "model_name", "modelVersion", "model_version"]));
        facts.billing.service_tier = facts.billing.service_tier.take().or_else(|| text(&["service_tier"]));
        let reason = text(&[
            "incomplete_details.reason",
            "finish_reason",
            "stop_reason",
            "finishReason",
            "stopReason",
        ]);
        facts.finish_reason = facts.finish_reason.take().or_else(|| finish_reason(&reason?));
        self.read_context_edits(body.get("context_management.applied_edits"));
        let searches = body.get("output").into_iter().flat_map(Json::items);
        let searches = searches
            .filter(|item| item.get("type").is_some_and(|kind| kind.text() == "web_search_call"))
            .count();
        if searches > 0 {
            self.counts.web_searches.get_or_insert(searches as u64);
        }
    }

    pub fn read_usage_object(&mut self, usage: Option<Json>) {
        let text = usage.map(|usage| usage.string().unwrap_or(usage.raw().into()));
        let object = text.as_deref().and_then(Json::container).filter(|usage| usage.is_object());
        self.provider_usage.extend(object.map(ProviderUsage::read));
    }

    /// Anthropic's list of what it cleared from the context.
    pub fn read_context_edits(&mut self, edits: Option<Json>) {
        let sum = |keys: &[&str]| {
            let edits = edits.into_iter().flat_map(Json::items).take(100);
            edits
                .filter_map(|edit| Counts::valid(edit.object().any(keys)?.number()?))
                .reduce(|sum, count| sum + count)
        };
        if let Some(cleared) = sum(&["cleared_input_tokens", "clearedInputTokens"]) {
            let edit: &mut ContextEdit = self.facts.context_edit.get_or_insert_default();
            edit.cleared_tokens = Some(cleared);
            edit.cleared_tool_uses = sum(&["cleared_tool_uses", "clearedToolUses"]);
        }
    }
}
