//! The items of Codex's conversation, in the form of the Responses API.

use std::borrow::Cow;
use std::time::Duration;

use spanledger_model::{SegmentKind, Timestamp};

use super::super::TranscriptSpan;
use super::super::conversation::{Request, TurnOpening};
use super::super::messages::{
    Message, added, element, message, parts, reasoning_part, text_of, text_of_part, tool_call_part,
    tool_result, typed_text,
};
use super::Codex;
use crate::dialects::{Json, Object};

/// Only the provider can read them, so their tokens are unattributed.
const OPAQUE_TYPES: &[&str] = &["compaction", "context_compaction", "ghost_snapshot"];

/// What an item adds to the context. Reasoning goes back encrypted, and its summary is not what the model sees.
pub(super) fn messages(item: &Object) -> Vec<Message> {
    let kind = item.string(&["type"]).unwrap_or_default();
    if kind.ends_with("_output") {
        let output = item.any(&["output", "tools"]).map_or("\"\"", Json::raw);
        return vec![tool_result(&item.string(&["call_id"]).unwrap_or_default(), output)];
    }
    if let Some(call) = ToolCall::of(item) {
        return vec![message("assistant", &format!("[{}]", call.part()))];
    }
    let Some(content) = item.get("content").filter(|_| kind.ends_with("message")) else { return Vec::new() };
    let role = item.string(&["role"]).unwrap_or("user".into());
    let own_segment = |part: Json| {
        let text = text_of_part(part).filter(|_| role == "user")?;
        let (segment, label) = match text.trim_start() {
            text if text.starts_with("<skill>") => {
                (SegmentKind::Skills, element(text, "name").unwrap_or("skill"))
            }
            text if text.starts_with("<user_instructions>") => (SegmentKind::Memory, "AGENTS.md"),
            _ => return None,
        };
        Some(added(segment, label, part.raw()))
    };
    if parts(content).all(|part| own_segment(part).is_none()) {
        return vec![message(&role, content.raw())];
    }
    parts(content).map(|part| own_segment(part).unwrap_or_else(|| message(&role, part.raw()))).collect()
}

struct ToolCall<'a> {
    id: Cow<'a, str>,
    name: String,
    arguments: Option<Json<'a>>,
}

impl<'a> ToolCall<'a> {
    fn of(item: &Object<'a>) -> Option<Self> {
        let kind = item.string(&["type"])?;
        let name = item.string(&["name"]).unwrap_or(kind.strip_suffix("_call")?.to_owned().into());
        let name = match item.string(&["namespace"]).filter(|namespace| namespace.starts_with("mcp__")) {
            Some(server) => format!("{}__{}", server.trim_end_matches('_'), name.trim_start_matches('_')),
            None => name.into(),
        };
        let id = item.string(&["call_id", "id"]).unwrap_or_default();
        Some(Self { id, name, arguments: item.any(&["arguments", "input", "action"]) })
    }

    fn part(&self) -> String {
        tool_call_part(&self.id, &self.name, self.arguments.map_or("{}", Json::raw))
    }
}

/// Newer versions say where each part of a message came from.
fn typed_into(item: &Object) -> Option<String> {
    let content = item.get("content")?;
    let kinds = item.get("internal_chat_message_metadata_passthrough.content_item_kinds");
    let is_users = |kind: Json| kind.text().starts_with("user.") || kind.text() == "unknown";
    let is_added = |text: &String| {
        ["<skill>", "<user_instructions>"].iter().any(|tag| text.trim_start().starts_with(tag))
    };
    typed_text(content)
        .filter(|text| !is_added(text) && kinds.is_none_or(|kinds| kinds.items().any(is_users)))
}

impl Codex {
    /// Returns whether the item is of a known type.
    pub(super) fn read_item(
        &mut self,
        item: &Object,
        written: Option<Timestamp>,
        spans: &mut Vec<TranscriptSpan>,
    ) -> bool {
        let kind = item.string(&["type"]).unwrap_or_default();
        let role = item.string(&["role"]).unwrap_or_default();
        // The earliest versions have no times, and the order of the lines must not be lost.
        let (is_untimed, written) =
            (written.is_none(), written.unwrap_or(self.conversation.clock + Duration::from_nanos(1000)));
        if let Some(tools) = item.get("tools").filter(|_| kind == "additional_tools") {
            self.conversation.context.tools = Some(tools.raw().into());
            return true;
        }
        let is_reply = kind == "reasoning" || role == "assistant" || kind.ends_with("_call");
        if !(is_reply || kind.ends_with("_output") || kind.ends_with("message")) {
            return OPAQUE_TYPES.contains(&&*kind);
        }
        let typed = if role == "user" { typed_into(item) } else { None };
        if typed.is_some() {
            self.prompts_at.push(self.conversation.context.messages.len());
        }
        if self.is_inherited {
            self.conversation.context.messages.extend(messages(item));
            return true;
        }
        if typed.is_some() || (is_untimed && !is_reply) {
            self.finish_request(spans);
        }
        if is_reply {
            self.read_reply(item, written, is_untimed, spans);
        }
        self.conversation.clock = written;
        if let Some(call) = ToolCall::of(item) {
            self.conversation.begin_tool(
                &call.id,
                &call.name,
                &call.arguments.map(Json::text).unwrap_or_default(),
            );
        } else if kind.ends_with("_output") {
            let output = item.get("output").map(text_of).unwrap_or_default();
            let call_id = item.string(&["call_id"]).unwrap_or_default();
            self.conversation.end_tool(&call_id, &output, reports_failure(&output), spans);
        } else if let Some(typed) = typed {
            self.begin_turn(Some(&typed), spans);
        } else if self.conversation.folder.is_none() {
            let context = item.get("content").map(text_of).unwrap_or_default();
            self.conversation.folder = element(&context, "cwd").map(Into::into);
        }
        self.conversation.context.messages.extend(messages(item));
        true
    }

    fn read_reply(
        &mut self,
        item: &Object,
        written: Timestamp,
        is_untimed: bool,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        let has_ended = self.has_usage;
        let request = self.open_request(spans);
        if !has_ended {
            request.end = written;
        }
        if is_untimed {
            request.start = written;
        }
        if let Some(call) = ToolCall::of(item) {
            request.reply.push(call.part());
        } else if let Some(summary) = item.get("summary") {
            request.reply.push(reasoning_part(&text_of(summary)));
        } else {
            request
                .reply
                .extend(item.get("content").into_iter().flat_map(parts).map(|part| part.raw().to_owned()));
        }
    }

    /// The request whose lines are being read, or else a new one.
    pub(super) fn open_request(&mut self, spans: &mut Vec<TranscriptSpan>) -> &mut Request {
        if self.turn_id.is_some() && !self.has_begun_turn {
            self.begin_turn(None, spans);
        }
        let request = self.request.take().unwrap_or_else(|| {
            self.requests += 1;
            let mut request =
                self.conversation.request(&format!("{} {}", self.key_of_moment(), self.requests));
            request.note("gen_ai.provider.name", self.provider.as_deref());
            request.note("gen_ai.request.model", self.model.as_deref());
            request.note("gen_ai.response.service_tier", self.service_tier.as_deref());
            request
        });
        self.request.insert(request)
    }

    /// A user may send another prompt into a running turn.
    fn begin_turn(&mut self, typed: Option<&str>, spans: &mut Vec<TranscriptSpan>) {
        let key =
            self.turn_id.clone().filter(|_| !self.has_begun_turn).unwrap_or_else(|| self.key_of_moment());
        self.has_begun_turn = true;
        let parent_key = self.root_turn_id.as_deref().filter(|_| self.conversation.sub_agent.is_some());
        self.conversation.begin_turn(TurnOpening { key: &key, parent_key, typed }, spans);
    }

    fn key_of_moment(&self) -> String {
        format!(
            "{} {}",
            self.thread_id.as_ref().unwrap_or(&self.conversation.session_id),
            self.conversation.clock
        )
    }
}

/// Older versions have a command's exit code in its output alone.
fn reports_failure(output: &str) -> bool {
    let in_json = Json::container(output).and_then(|json| json.get("metadata.exit_code")?.number());
    let in_words = || {
        let mut head = output.lines().take(4);
        head.find_map(|line| {
            line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code "))?.parse().ok()
        })
    };
    in_json.or_else(in_words).is_some_and(|code| code != 0.0)
}
