//! Gemini CLI's session files: a log of changes to a list of messages, or in older versions the whole list.
//!
//! A call is a message with tokens. It stays a call when a rewind or a compression takes the message out again.

use foldhash::HashSet;
use spanledger_model::Timestamp;

use super::conversation::{Conversation, Request, TurnOpening};
use super::messages::{
    Message, message, parts, reasoning_part, text_of, text_of_part, tool_call_part, tool_result, typed_text,
};
use super::{AgentReader, Surroundings, TranscriptSpan};
use crate::dialects::{CodingAgent, Json, Object};
use crate::formats::values::time;

/// What the user was shown, and no model was sent.
const NOTICE_TYPES: &[&str] = &["info", "error", "warning"];
const ENDED_STATUSES: &[&str] = &["success", "error", "cancelled"];

pub(super) fn wrote(line: &Object) -> bool {
    line.get("sessionId").is_some() && line.get("projectHash").is_some()
}

/// One message of the file, as the model is sent it.
#[derive(Default)]
struct Entry {
    id: String,
    said: Option<Message>,
    /// By the id of the tool call.
    results: Vec<(String, Option<Message>)>,
}

pub(super) struct GeminiCli {
    conversation: Conversation,
    parent_folder: String,
    own_id: String,
    entries: Vec<Entry>,
    /// The messages and tool calls that have been read once, whether or not they are still in the list.
    seen: HashSet<String>,
    request: Option<Request>,
}

impl GeminiCli {
    pub fn new(surroundings: Surroundings) -> Self {
        let mut conversation = Conversation::new(CodingAgent::GeminiCli, &surroundings.file_stem);
        conversation.folder = surroundings.working_folder;
        let (parent_folder, own_id) = (surroundings.parent_folder, surroundings.file_stem);
        Self {
            conversation,
            parent_folder,
            own_id,
            entries: Vec::new(),
            seen: HashSet::default(),
            request: None,
        }
    }

    fn read_header(&mut self, header: &Object, spans: &mut Vec<TranscriptSpan>) {
        if let Some(session_id) =
            header.string(&["sessionId"]).filter(|_| header.get("projectHash").is_some())
        {
            self.own_id = session_id.into();
            self.conversation.advance(time(header.get("startTime")).filter(|_| self.seen.is_empty()));
            let is_sub_agent = header.string(&["kind"]).is_some_and(|kind| kind == "subagent");
            self.conversation.sub_agent = is_sub_agent.then(|| "sub-agent".to_owned());
            let names_parent = is_sub_agent && self.parent_folder.len() == self.own_id.len();
            self.conversation.session_id.clone_from(if names_parent {
                &self.parent_folder
            } else {
                &self.own_id
            });
        }
        if let Some(messages) = header.get("messages") {
            self.entries.clear();
            for message in messages.items() {
                self.read_message(&message.object(), spans);
            }
        }
    }

    fn read_message(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> bool {
        let Some((id, kind)) = line.string(&["id"]).zip(line.string(&["type"])) else { return false };
        let is_new = self.seen.insert(id.to_string());
        let entry = match &*kind {
            "user" => self.read_user(&id, line, is_new, spans),
            "gemini" => self.read_reply(&id, line, is_new, spans),
            kind => return NOTICE_TYPES.contains(&kind),
        };
        match self.entries.iter_mut().rfind(|known| !is_new && known.id == id) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        true
    }

    fn read_user(&mut self, id: &str, line: &Object, is_new: bool, spans: &mut Vec<TranscriptSpan>) -> Entry {
        let mut entry = Entry { id: id.to_owned(), ..Entry::default() };
        let Some(content) = line.get("content") else { return entry };
        let mut rest = Vec::new();
        for part in parts(content) {
            if !self.replace_result(part) {
                rest.push(part.raw());
            }
        }
        entry.said = (!rest.is_empty()).then(|| message("user", &format!("[{}]", rest.join(","))));
        if !is_new {
            return entry;
        }
        let is_result = parts(content).any(|part| part.get("functionResponse").is_some());
        let typed = typed_text(content).filter(|_| !is_result);
        if typed.is_some() {
            self.finish_request(spans);
        }
        self.conversation.advance(time(line.get("timestamp")));
        if let Some(typed) = typed {
            // The content has the files that the prompt names too.
            let typed = line.get("displayContent").map_or(typed, text_of);
            let key = format!("{} {id}", self.own_id);
            self.conversation
                .begin_turn(TurnOpening { key: &key, parent_key: None, typed: Some(&typed) }, spans);
        } else if self.conversation.folder.is_none() {
            let context = text_of(content);
            let workspace = context.lines().find_map(|line| line.strip_prefix("  - "));
            self.conversation.folder =
                workspace.filter(|_| context.starts_with("<session_context>")).map(Into::into);
        }
        entry
    }

    fn read_reply(
        &mut self,
        id: &str,
        line: &Object,
        is_new: bool,
        spans: &mut Vec<TranscriptSpan>,
    ) -> Entry {
        let key = format!("{} {id}", self.own_id);
        let written = time(line.get("timestamp")).unwrap_or(self.conversation.clock);
        if is_new {
            self.finish_request(spans);
            let messages = self.entries.iter().flat_map(|entry| {
                entry.said.iter().chain(entry.results.iter().flat_map(|(_, result)| result))
            });
            self.conversation.context.messages = messages.cloned().collect();
            self.request = Some(Request { end: written, ..self.conversation.request(&key) });
            self.conversation.clock = written;
        }
        let content = line.get("content").into_iter().flat_map(parts);
        let is_words = |part: &Json| {
            text_of_part(*part).is_some_and(|text| !text.is_empty()) && part.get("thought").is_none()
        };
        let mut said: Vec<String> = content.filter(is_words).map(|part| part.raw().to_owned()).collect();
        let mut entry = Entry { id: id.to_owned(), ..Entry::default() };
        for call in line.get("toolCalls").into_iter().flat_map(Json::items).map(Json::object) {
            let (call_id, name) =
                (call.string(&["id"]).unwrap_or_default(), call.string(&["name"]).unwrap_or_default());
            said.push(tool_call_part(&call_id, &name, call.get("args").map_or("{}", Json::raw)));
            let response = call
                .get("result")
                .into_iter()
                .flat_map(parts)
                .find_map(|part| part.get("functionResponse.response"));
            entry
                .results
                .push((call_id.to_string(), response.map(|response| tool_result(&call_id, response.raw()))));
            self.write_tool(&call, response, written, spans);
        }
        entry.said = (!said.is_empty()).then(|| message("assistant", &format!("[{}]", said.join(","))));
        if let Some(request) = self.request.as_mut().filter(|request| request.key == key) {
            let thoughts = line.get("thoughts").into_iter().flat_map(Json::items);
            let thoughts =
                thoughts.filter_map(|thought| Some(reasoning_part(&thought.get("description")?.text())));
            request.reply = thoughts.chain(said).collect();
            request.note("gen_ai.response.model", line.string(&["model"]));
            note_tokens(request, &line.get("tokens").map(Json::object).unwrap_or_default());
        }
        entry
    }

    fn write_tool(
        &mut self,
        call: &Object,
        response: Option<Json>,
        asked: Timestamp,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        let (call_id, status) =
            (call.string(&["id"]).unwrap_or_default(), call.string(&["status"]).unwrap_or_default());
        if !ENDED_STATUSES.contains(&&*status) || !self.seen.insert(format!("{call_id} {asked}")) {
            return;
        }
        let latest = std::mem::replace(&mut self.conversation.clock, asked);
        let arguments = call.get("args").map(Json::text).unwrap_or_default();
        self.conversation.begin_tool(&call_id, &call.string(&["name"]).unwrap_or_default(), &arguments);
        self.conversation.clock = time(call.get("timestamp")).unwrap_or(asked);
        let output =
            response.map(|response| response.object().any(&["output", "error"]).unwrap_or(response).text());
        self.conversation.end_tool(&call_id, &output.unwrap_or_default(), status == "error", spans);
        self.conversation.clock = self.conversation.clock.max(latest);
    }

    /// Returns whether the part is the result of a call in the list.
    fn replace_result(&mut self, part: Json) -> bool {
        let Some(result) = part.get("functionResponse").map(Json::object) else { return false };
        let Some((call_id, response)) = result.string(&["id"]).zip(result.get("response")) else {
            return false;
        };
        let mut calls = self.entries.iter_mut().rev().flat_map(|entry| &mut entry.results);
        let Some((_, known)) = calls.find(|(id, _)| *id == call_id) else { return false };
        let result = tool_result(&call_id, response.raw());
        // The same text stays the same message, so that the next prompt still continues this one.
        if known.as_ref() != Some(&result) {
            *known = Some(result);
        }
        true
    }

    /// Of what a patch may change, the results and the order bear on later prompts.
    fn read_patch(&mut self, patch: Json) {
        for update in patch.get("updates").into_iter().flat_map(Json::items).chain([patch]) {
            let calls = update.get("toolCalls").into_iter().flat_map(Json::items);
            for content in calls.filter_map(|call| call.get("result")).chain(update.get("content")) {
                for part in parts(content) {
                    self.replace_result(part);
                }
            }
        }
        let ids = |key| -> Vec<String> {
            patch.get(key).into_iter().flat_map(Json::items).map(|id| id.text().into()).collect()
        };
        let (removed, order) = (ids("removeIds"), ids("orderIds"));
        self.entries.retain(|entry| !removed.contains(&entry.id));
        self.entries.sort_by_cached_key(|entry| order.iter().position(|id| *id == entry.id));
    }

    fn finish_request(&mut self, spans: &mut Vec<TranscriptSpan>) {
        self.write_request(spans);
        self.request = None;
    }

    /// A message without tokens is a summary, or the second half of a reply that was counted.
    fn write_request(&mut self, spans: &mut Vec<TranscriptSpan>) {
        if let Some(request) =
            self.request.as_ref().filter(|request| request.facts.contains_key("gen_ai.usage.input_tokens"))
        {
            self.conversation.write_call(request, spans);
        }
    }
}

/// Its `input` includes the cache but not what built-in tools added, and its `output` leaves out the thoughts.
fn note_tokens(request: &mut Request, tokens: &Object) {
    let count = |key| tokens.get(key).and_then(Json::number);
    let sum = |key, addition| Some(count(key)? + count(addition).unwrap_or(0.0));
    request.note_count("gen_ai.usage.input_tokens", sum("input", "tool"));
    request.note_count("gen_ai.usage.output_tokens", sum("output", "thoughts"));
    request.note_count("gen_ai.usage.cache_read.input_tokens", count("cached"));
    request.note_count("gen_ai.usage.reasoning.output_tokens", count("thoughts"));
}

impl AgentReader for GeminiCli {
    fn read(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> bool {
        if let Some(changes) = line.get("$set") {
            self.read_header(&changes.object(), spans);
        } else if let Some(patch) = line.get("$patch") {
            self.read_patch(patch);
        } else if let Some(id) = line.string(&["$rewindTo"]) {
            self.entries.truncate(self.entries.iter().position(|entry| entry.id == id).unwrap_or(0));
        } else if wrote(line) {
            self.read_header(line, spans);
        } else {
            return self.read_message(line, spans);
        }
        true
    }

    fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>) {
        self.write_request(spans);
        self.conversation.write_turn(spans);
    }
}
