//! Codex's rollout files.
//!
//! A call is a `token_usage_record`, or in older versions a `token_count` whose running total has grown. A fork and a
//! sub-agent begin with a copy of their parent's lines, which are context and no calls of their own.

mod items;
mod usage;

use std::time::Duration;

use foldhash::HashSet;
use spanledger_model::{SegmentKind, Timestamp};

use self::usage::Tokens;
use super::conversation::{Conversation, Request};
use super::messages::added;
use super::{AgentReader, Surroundings, TranscriptSpan};
use crate::dialects::{CodingAgent, Json, Object};
use crate::formats::values::time;

const TYPES: &[&str] =
    &["session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record"];
const BOOKKEEPING_TYPES: &[&str] =
    &["world_state", "inter_agent_communication", "inter_agent_communication_metadata"];
/// Copied lines have their old times, or that of the copying, which takes no longer than this.
const COPYING_TIME: Duration = Duration::from_secs(1);
/// The name of any other provider is the user's own, and says nothing of the price.
const PROVIDERS: &[&str] = &["azure", "openrouter", "ollama", "lmstudio"];

pub(super) fn wrote(line: &Object) -> bool {
    line.string(&["type"]).is_some_and(|kind| TYPES.contains(&&*kind) && line.get("payload").is_some())
        || is_early_header(line)
}

/// The earliest versions have no `type` and `payload` around their lines.
fn is_early_header(line: &Object) -> bool {
    let has_only = |keys: &[&str]| line.members().iter().all(|(key, _)| keys.contains(&&**key));
    line.get("id").is_some()
        && line.get("timestamp").is_some()
        && line.any(&["instructions", "git"]).is_some()
        && has_only(&["id", "timestamp", "instructions", "git"])
}

/// How the lines that were copied from a parent are told.
struct Inheritance {
    first_own_ordinal: Option<f64>,
    copied_until: Timestamp,
}

pub(super) struct Codex {
    conversation: Conversation,
    thread_id: Option<String>,
    inheritance: Option<Inheritance>,
    is_inherited: bool,
    provider: Option<String>,
    model: Option<String>,
    service_tier: Option<String>,
    turn_id: Option<String>,
    root_turn_id: Option<String>,
    /// Whether a trace has been named after `turn_id`.
    has_begun_turn: bool,
    /// Where each typed prompt stands in the context.
    prompts_at: Vec<usize>,
    request: Option<Request>,
    /// Some versions write a reply after its usage.
    has_usage: bool,
    has_usage_records: bool,
    responses: HashSet<String>,
    running_total: Tokens,
    requests: u64,
}

impl Codex {
    pub fn new(surroundings: &Surroundings) -> Self {
        Self {
            conversation: Conversation::new(CodingAgent::Codex, &surroundings.file_stem),
            thread_id: None,
            inheritance: None,
            is_inherited: false,
            provider: None,
            model: None,
            service_tier: None,
            turn_id: None,
            root_turn_id: None,
            has_begun_turn: false,
            prompts_at: Vec::new(),
            request: None,
            has_usage: false,
            has_usage_records: false,
            responses: HashSet::default(),
            running_total: Tokens::default(),
            requests: 0,
        }
    }

    /// The first header is the file's own. Any other is a parent's.
    fn read_header(&mut self, header: &Object, written: Option<Timestamp>) {
        let id = header.string(&["id"]).map(String::from);
        let parent = header.string(&["source.subagent.thread_spawn.parent_thread_id", "parent_thread_id"]);
        let has_parent = parent.is_some() || header.get("forked_from_id").is_some();
        if self.thread_id.is_none() {
            self.conversation.advance(written.or(time(header.get("timestamp"))));
        }
        if self.inheritance.is_none() && (has_parent || (self.thread_id.is_some() && self.thread_id != id)) {
            let first_own_ordinal = header.get("subagent_history_start_ordinal").and_then(Json::number);
            self.inheritance =
                Some(Inheritance { first_own_ordinal, copied_until: self.conversation.clock + COPYING_TIME });
        }
        if self.thread_id.is_some() {
            return;
        }
        let conversation = &mut self.conversation;
        if parent.is_some() || header.get("source.subagent").is_some() {
            let role =
                header.string(&["agent_role", "source.subagent.thread_spawn.agent_role", "source.subagent"]);
            conversation.sub_agent = Some(role.unwrap_or("sub-agent".into()).into());
        }
        let root =
            header.string(&["session_id"]).filter(|root| parent.is_some() && Some(&**root) != id.as_deref());
        if let Some(session_id) = root.or(parent).map(String::from).or(id.clone()) {
            conversation.session_id = session_id;
        }
        conversation.folder = header.string(&["cwd"]).map(Into::into);
        conversation.branch = header.string(&["git.branch"]).map(Into::into);
        conversation.set_version(&header.string(&["cli_version"]).unwrap_or_default());
        conversation.context.system =
            header.string(&["base_instructions.text", "base_instructions"]).map(Into::into);
        self.provider =
            header.string(&["model_provider"]).filter(|name| PROVIDERS.contains(&&**name)).map(Into::into);
        self.thread_id = id;
    }

    fn was_copied(&self, line: &Object, payload: &Object) -> bool {
        let (Some(inheritance), Some(own_id)) = (&self.inheritance, &self.thread_id) else { return false };
        let turn_id = payload.string(&["turn_id"]).map(String::from).or(self.turn_id.clone());
        let ordinal = line.get("ordinal").and_then(Json::number);
        // A UUID of version 7 begins with its time.
        let is_timed = |id: &str| id.len() == 36 && id.as_bytes()[14] == b'7';
        match (ordinal.zip(inheritance.first_own_ordinal), payload.string(&["thread_id"]), turn_id) {
            (Some((ordinal, first_own)), _, _) => ordinal < first_own,
            (_, Some(thread_id), _) => thread_id != *own_id,
            (_, _, Some(turn_id)) if is_timed(&turn_id) && is_timed(own_id) => turn_id < *own_id,
            _ => time(line.get("timestamp")).is_some_and(|written| written <= inheritance.copied_until),
        }
    }

    fn note_turn(&mut self, payload: &Object) {
        let turn_id = payload.string(&["turn_id"]).map(String::from);
        if turn_id.is_some() && turn_id != self.turn_id {
            self.root_turn_id = payload
                .string(&["root_turn_id"])
                .map(String::from)
                .filter(|root| Some(root) != turn_id.as_ref());
            (self.turn_id, self.has_begun_turn) = (turn_id, false);
        }
    }

    fn read_event(&mut self, event: &Object, written: Option<Timestamp>, spans: &mut Vec<TranscriptSpan>) {
        let item = event.get("item").map(Json::object);
        match &*event.string(&["type"]).unwrap_or_default() {
            "task_started" => {
                self.finish_request(spans);
                self.note_turn(event);
                self.conversation.advance(written);
            }
            "token_count" => self.read_token_count(event, written, spans),
            "thread_settings_applied" => {
                let tier = event.string(&["thread_settings.service_tier"]);
                let tier = tier.map(|tier| if tier == "fast" { "priority".to_owned() } else { tier.into() });
                self.service_tier = tier.or(self.service_tier.take());
            }
            "thread_rolled_back" => {
                let turns = event.get("num_turns").and_then(Json::number).unwrap_or(0.0) as usize;
                let dropped = self.prompts_at.split_off(self.prompts_at.len().saturating_sub(turns));
                self.conversation.context.messages.truncate(dropped.first().copied().unwrap_or(usize::MAX));
            }
            "item_completed" | "exec_command_end" | "mcp_tool_call_end" | "patch_apply_end" => {
                let outcome = item.as_ref().unwrap_or(event);
                let has_failed = outcome.string(&["status"]).is_some_and(|status| status == "failed")
                    || outcome.get("exit_code").and_then(Json::number).is_some_and(|code| code != 0.0)
                    || outcome.get("result.Err").is_some();
                if let Some(call_id) = outcome.string(&["call_id", "id"]).filter(|_| has_failed) {
                    self.conversation.fail_tool(&call_id);
                }
            }
            _ => {}
        }
    }

    fn read_compaction(&mut self, compaction: &Object, spans: &mut Vec<TranscriptSpan>) {
        self.finish_request(spans);
        self.prompts_at.clear();
        let kept = compaction.get("replacement_history").into_iter().flat_map(Json::items);
        let mut messages: Vec<_> = kept.flat_map(|item| items::messages(&item.object())).collect();
        if messages.is_empty() {
            messages.extend(
                compaction
                    .get("message")
                    .map(|summary| added(SegmentKind::History, "summary", summary.raw())),
            );
        }
        self.conversation.context.messages = messages;
    }

    fn finish_request(&mut self, spans: &mut Vec<TranscriptSpan>) {
        // Without usage, the reply was cut off, or the version records none.
        if let Some(request) = self.request.take() {
            self.conversation.write_call(&request, spans);
        }
        self.has_usage = false;
    }
}

impl AgentReader for Codex {
    fn read(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> bool {
        let written = time(line.get("timestamp"));
        let Some(payload) = line.get("payload").map(Json::object) else {
            if is_early_header(line) {
                self.read_header(line, written);
                return true;
            }
            return line.get("record_type").is_some() || self.read_item(line, None, spans);
        };
        self.is_inherited = self.was_copied(line, &payload);
        match &*line.string(&["type"]).unwrap_or_default() {
            "session_meta" => self.read_header(&payload, written),
            "turn_context" => {
                if self.has_usage {
                    self.finish_request(spans);
                }
                self.note_turn(&payload);
                self.model = payload.string(&["model"]).map(Into::into).or(self.model.take());
            }
            "response_item" => return self.read_item(&payload, written, spans),
            "event_msg" => self.read_event(&payload, written, spans),
            "token_usage_record" => self.read_usage_record(&payload, written, spans),
            "compacted" => self.read_compaction(&payload, spans),
            kind => return BOOKKEEPING_TYPES.contains(&kind),
        }
        true
    }

    /// A request whose usage has yet to come waits for it.
    fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>) {
        let expects_usage = self.model.is_some();
        if let Some(request) = self.request.as_ref().filter(|_| self.has_usage || !expects_usage) {
            self.conversation.write_call(request, spans);
        }
        self.conversation.write_turn(spans);
    }
}
