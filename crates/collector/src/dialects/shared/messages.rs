//! Lists of messages. As with parts, each message's keys tell its format.

use spanledger_model::Role;

use super::json::Object;
use super::parts::is_list_of_parts;
use super::texts::ReadAs;
use super::{BlockList, Json, MessageWriter, SEGMENT_KEY, TextReader};

pub(crate) fn role_named(name: &str) -> Option<Role> {
    let name = name.strip_prefix("MessageRole.").unwrap_or(name);
    let name = name.trim_end_matches("Chunk").trim_end_matches("Message");
    let roles = [
        (Role::User, &["user", "human"][..]),
        (Role::Assistant, &["assistant", "ai", "model", "chatbot"]),
        (Role::System, &["system", "developer"]),
        (Role::Tool, &["tool", "function"]),
    ];
    roles
        .iter()
        .find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        .map(|(role, _)| *role)
}

/// The message within LangChain's wrappers or a choice, and its role if it states one.
pub(super) fn unwrap_message(json: Json<'_>) -> (Object<'_>, Option<Role>) {
    let mut message = json.object();
    if let Some(inner) = message.get("message").filter(|inner| inner.is_object()) {
        message = inner.object();
    }
    let stated = |message: &Object| {
        ["role", "type", "_role"].iter().find_map(|key| role_named(&message.string(&[key])?))
    };
    if let Some(fields) =
        message.any(&["kwargs", "lc_kwargs"]).filter(|_| message.any(&["lc", "lc_kwargs"]).is_some())
    {
        let class = message.get("id").and_then(|path| path.items().last()?.string());
        let fields = fields.object();
        let role = class.and_then(|class| role_named(&class)).or_else(|| stated(&fields));
        return (fields, role);
    }
    let role =
        stated(&message).or_else(|| role_named(json.class().filter(|class| class.contains("Message"))?));
    match message.get("data").filter(|data| role.is_some() && data.is_object()) {
        Some(fields) => (fields.object(), role),
        None => (message, role),
    }
}

/// Whether a value is a message or a list of them, and not just any JSON.
pub(crate) fn holds_messages(json: Json) -> bool {
    let is_message = |json: Json| {
        let (message, role) = unwrap_message(json);
        let is_item =
            message.string(&["type"]).is_some_and(|kind| kind == "reasoning" || kind.contains("_call"));
        role.is_some() || is_item || message.get("parts").is_some()
    };
    let is_pair =
        |json: Json| json.first().and_then(Json::string).is_some_and(|role| role_named(&role).is_some());
    match json.first() {
        Some(first) if first.is_array() => is_pair(first) || first.first().is_some_and(is_message),
        first => is_message(first.unwrap_or(json)),
    }
}

impl TextReader<'_> {
    /// A list of messages or one of them. Those that name no role get `role`.
    pub fn messages(&mut self, json: Json, role: Role) -> BlockList {
        if !json.is_array() {
            return self.one_message(json, role);
        }
        if is_list_of_parts(json) && !holds_messages(json) {
            return self.content(json, role);
        }
        let mut transcript = BlockList::default();
        for item in json.items() {
            // LangChain sends a batch of prompts, which holds one.
            match item.is_array() && item.first().is_some_and(Json::is_object) {
                true => {
                    for message in item.items() {
                        transcript.append(self.one_message(message, role));
                    }
                }
                false => transcript.append(self.one_message(item, role)),
            }
        }
        if json.is_cut {
            transcript.mark_cut();
        }
        transcript
    }

    /// Messages in JSON, or else plain text as one message.
    pub fn messages_or_text(&mut self, text: &str, role: Role) -> BlockList {
        let is_messages =
            |json: &Json| json.raw() == "[]" || holds_messages(*json) || is_list_of_parts(*json);
        match Json::container(text).filter(is_messages) {
            Some(json) => self.messages(json, role),
            None => self.plain(text, role),
        }
    }

    /// As [`Self::messages_or_text`], for an attribute that is meant to hold messages, so that any list is taken for them.
    pub fn listed_messages(&mut self, text: &str, role: Role) -> BlockList {
        match Json::container(text)
            .filter(|json| json.raw().trim_start_matches(['[', ' ', '\n']).starts_with('{'))
        {
            Some(json) if json.is_array() => self.messages(json, role),
            _ => self.messages_or_text(text, role),
        }
    }

    pub fn plain(&mut self, text: &str, role: Role) -> BlockList {
        let mut writer = MessageWriter::new(self, role);
        writer.text(text);
        writer.finish()
    }

    /// A string or parts, as one message.
    pub fn content(&mut self, content: Json, role: Role) -> BlockList {
        let mut writer = MessageWriter::new(self, role);
        writer.content(content);
        writer.finish()
    }

    /// A system prompt as plain text, or as parts, strings or messages in JSON.
    pub fn instructions(&mut self, text: &str) -> BlockList {
        self.once(ReadAs::Instructions, text, |texts| {
            let is_strings = |json: &Json| !json.is_cut && json.first().is_some_and(Json::is_string);
            let mut transcript = match Json::container(text).filter(is_strings) {
                Some(strings) => texts.content(strings, Role::System),
                None => texts.messages_or_text(text, Role::System),
            };
            for block in &mut transcript.blocks {
                block.role = Role::System;
            }
            transcript
        })
    }

    pub fn one_message(&mut self, json: Json, role: Role) -> BlockList {
        match role {
            Role::User => self.once(ReadAs::Message, json.raw(), |texts| texts.new_message(json, role)),
            _ => self.new_message(json, role),
        }
    }

    fn new_message(&mut self, json: Json, default_role: Role) -> BlockList {
        if !json.is_object() {
            let mut pair = json.items();
            let role = pair.next().and_then(|role| role_named(&role.string()?));
            let (role, content) = role.zip(pair.next()).unwrap_or((default_role, json));
            return self.content(content, role);
        }
        let (message, role) = unwrap_message(json);
        if role.is_none() && message.get("type").is_some() {
            // An item of the Responses API is a part on its own.
            let mut writer = MessageWriter::new(self, Role::Assistant);
            if message.string(&["type"]).is_some_and(|kind| !kind.ends_with("text")) && writer.part(&message)
            {
                return writer.finish();
            }
        }
        let call_id = message.string(&["tool_call_id", "toolCallId", "additional_kwargs.tool_call_id", "id"]);
        let writer =
            MessageWriter::new(self, role.unwrap_or(default_role)).within_segment(message.get(SEGMENT_KEY));
        let mut writer = writer.answering(call_id.as_deref(), message.string(&["name"]).as_deref());
        write_message(&mut writer, &message);
        writer.finish()
    }
}

fn write_message(writer: &mut MessageWriter, message: &Object) {
    if let Some(reasoning) =
        message.string(&["reasoning_content", "reasoning", "additional_kwargs.reasoning_content"])
    {
        writer.reasoning(&reasoning);
    }
    if let Some(content) = message.any(&["parts", "content", "blocks", "text", "_content"]) {
        writer.content(content);
    }
    if let Some(refusal) = message.string(&["refusal"]) {
        writer.text(&refusal);
    }
    let lists = ["tool_calls", "toolCalls", "additional_kwargs.tool_calls"].map(|key| message.get(key));
    if let Some(calls) = lists.into_iter().flatten().find(|list| list.first().is_some()) {
        writer.tool_calls(calls);
    } else if let Some(call) = message.get("function_call") {
        writer.tool_call_in(&call.object());
    }
    writer.breakpoint_of(message);
}
