//! One conversation of a Claude Code transcript.
//!
//! Lines are taken in the file's order, since the parents of parallel tool calls branch. A parent matters only where a
//! prompt goes back to an earlier place.

use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use spanledger_model::SegmentKind;

use super::super::TranscriptSpan;
use super::super::conversation::{Conversation, Request, TurnOpening};
use super::super::messages::{added, element, message, parts, text_of, typed_text};
use super::{Attempt, attachments};
use crate::dialects::{Json, Object, added_by_agent};
use crate::formats::values::time;

/// The model of a message that Claude Code wrote by itself.
const SYNTHETIC: &str = "<synthetic>";

pub(super) struct Thread {
    conversation: Conversation,
    /// A reply has a line for each block, and results may come between them.
    request: Option<Request>,
    output_tokens: f64,
    answered: HashSet<String>,
    /// By the id of a line: its messages in the context. Those from before a compaction have none.
    places: HashMap<String, Option<Range<usize>>>,
    /// Where the latest typed prompt stands in the context.
    prompt_at: Option<usize>,
    turn_key: Option<String>,
    /// What a compaction kept, to follow its summary.
    preserved: Vec<super::super::messages::Message>,
    model: Option<String>,
}

impl Thread {
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            request: None,
            output_tokens: 0.0,
            answered: HashSet::default(),
            places: HashMap::default(),
            prompt_at: None,
            turn_key: None,
            preserved: Vec::new(),
            model: None,
        }
    }

    pub fn read(
        &mut self,
        kind: &str,
        line: &Object,
        attempt: Option<Attempt>,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        let uuid = line.string(&["uuid"]).map(String::from);
        if uuid.as_ref().is_some_and(|uuid| self.places.contains_key(uuid)) {
            return;
        }
        let mut first = self.conversation.context.messages.len();
        match kind {
            "assistant" => self.read_reply(line, attempt, spans),
            "user" => first = self.read_user(line, spans),
            "system" => self.read_system(line, spans),
            _ => self.read_attachment(line),
        }
        let end = self.conversation.context.messages.len();
        self.places.extend(uuid.map(|uuid| (uuid, Some(first.min(end)..end))));
    }

    pub fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>) {
        if let Some(request) = &self.request {
            self.conversation.write_call(request, spans);
        }
        self.conversation.write_turn(spans);
    }

    fn finish_request(&mut self, spans: &mut Vec<TranscriptSpan>) {
        if let Some(request) = self.request.take() {
            self.conversation.write_call(&request, spans);
        }
    }

    /// A fork copies its parent's lines. They stay the parent's, which is who paid for them.
    fn read_context(&mut self, line: &Object) {
        let conversation = &mut self.conversation;
        conversation.advance(time(line.get("timestamp")));
        if let Some(session_id) = line.string(&["forkedFrom.sessionId", "sessionId"]) {
            conversation.session_id = session_id.into();
        }
        if let Some(folder) = line.string(&["cwd"]) {
            // Later lines have the folder that a command has changed to.
            conversation.folder.get_or_insert_with(|| folder.into());
            conversation.branch =
                line.string(&["gitBranch"]).filter(|branch| branch != "HEAD").map(Into::into);
        }
        if let Some(version) = line.string(&["version"]) {
            conversation.set_version(&version);
        }
        if let Some((name, kind)) = conversation.sub_agent.as_mut().zip(line.string(&["attributionAgent"])) {
            *name = kind.into();
        }
    }

    fn read_reply(&mut self, line: &Object, attempt: Option<Attempt>, spans: &mut Vec<TranscriptSpan>) {
        let reply = line.get("message").map(Json::object).unwrap_or_default();
        let key = reply
            .string(&["id"])
            .or_else(|| line.string(&["requestId", "uuid", "timestamp"]))
            .unwrap_or_default();
        if reply.string(&["model"]).is_some_and(|model| model == SYNTHETIC) {
            if line.get("isApiErrorMessage").and_then(Json::flag) == Some(true) {
                self.write_failure(line, &reply.get("content").map(text_of).unwrap_or_default(), None, spans);
            }
            return;
        }
        if self.request.as_ref().is_none_or(|request| request.key != key)
            && self.answered.insert(key.to_string())
        {
            self.finish_request(spans);
            if let Some(shape) = attempt.as_ref().and_then(|attempt| attempt.shape.clone()) {
                (self.conversation.context.system, self.conversation.context.tools) =
                    (shape.system, shape.tools);
            }
            let mut request = self.conversation.request(&key);
            request.start = attempt.and_then(|attempt| attempt.sent).unwrap_or(request.start);
            (self.request, self.output_tokens) = (Some(request), 0.0);
        }
        self.read_context(line);
        let content = reply.get("content");
        self.conversation.context.messages.extend(content.map(|content| message("assistant", content.raw())));
        for part in content.into_iter().flat_map(Json::items).map(Json::object) {
            if part.string(&["type"]).is_some_and(|kind| kind == "tool_use")
                && let Some((id, name)) = part.string(&["id"]).zip(part.string(&["name"]))
            {
                self.conversation.begin_tool(
                    &id,
                    &name,
                    &part.get("input").map(Json::text).unwrap_or_default(),
                );
            }
        }
        let Some(request) = self.request.as_mut().filter(|request| request.key == key) else { return };
        request.end = self.conversation.clock;
        request.reply.extend(content.into_iter().flat_map(parts).map(|part| part.raw().to_owned()));
        // The telemetry knows a request by this id.
        request.note("gen_ai.response.id", line.string(&["requestId"]).or(reply.string(&["id"])));
        request.note("gen_ai.request.model", line.string(&["requestedModel"]));
        request.note("gen_ai.response.finish_reasons", reply.string(&["stop_reason"]));
        // The earlier lines of a reply may have the count of output so far.
        let output_tokens = reply.get("usage.output_tokens").and_then(Json::number).unwrap_or(0.0);
        if output_tokens >= self.output_tokens {
            self.output_tokens = output_tokens;
            self.model = reply.string(&["model"]).map(Into::into);
            request.note("gen_ai.response.model", self.model.as_deref());
            request.note("spanledger.usage.raw", reply.get("usage").map(Json::raw));
        }
    }

    /// Returns where its message stands in the context.
    fn read_user(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> usize {
        let Some(content) = line.get("message.content") else {
            return self.conversation.context.messages.len();
        };
        let has = |flag| line.get(flag).and_then(Json::flag) == Some(true);
        let results: Vec<Object> =
            content.items().map(Json::object).filter(|part| part.get("tool_use_id").is_some()).collect();
        let is_added = has("isMeta") || has("isCompactSummary");
        let typed = if is_added || !results.is_empty() { None } else { typed_text(content) };
        let prompt_id = line.string(&["promptId"]);
        let is_new_turn = match &prompt_id {
            Some(id) => results.is_empty() && !is_added && self.turn_key.as_deref() != Some(id),
            None => typed.is_some(),
        };
        if is_new_turn {
            self.finish_request(spans);
            self.rewind_to(line);
        }
        self.read_context(line);
        if is_new_turn {
            self.begin_turn(line, typed.as_deref(), spans);
        }
        for result in results {
            let has_failed = result.get("is_error").and_then(Json::flag) == Some(true);
            let output = result.get("content").map(text_of).unwrap_or_default();
            self.conversation.end_tool(
                &result.string(&["tool_use_id"]).unwrap_or_default(),
                &output,
                has_failed,
                spans,
            );
        }
        let messages = &mut self.conversation.context.messages;
        let first = messages.len();
        messages.push(match is_added && added_by_agent(&text_of(content)).is_none() {
            true => {
                added(SegmentKind::History, if has("isMeta") { "command" } else { "summary" }, content.raw())
            }
            false => message("user", content.raw()),
        });
        if has("isCompactSummary") {
            messages.append(&mut self.preserved);
        }
        self.prompt_at = typed.map(|_| first).or(self.prompt_at);
        first
    }

    fn begin_turn(&mut self, line: &Object, typed: Option<&str>, spans: &mut Vec<TranscriptSpan>) {
        let prompt_id = line.string(&["promptId"]);
        let line_id = line.string(&["forkedFrom.messageUuid", "uuid", "timestamp"]).unwrap_or_default();
        let (key, parent_key) = match self.conversation.sub_agent {
            Some(_) => (&*line_id, prompt_id.as_deref()),
            None => (prompt_id.as_deref().unwrap_or(&line_id), None),
        };
        let command = typed.and_then(|text| {
            let arguments = element(text, "command-args").unwrap_or_default();
            Some(format!("{} {arguments}", element(text, "command-name")?).trim_end().to_owned())
        });
        self.conversation
            .begin_turn(TurnOpening { key, parent_key, typed: command.as_deref().or(typed) }, spans);
        self.turn_key = prompt_id.map(Into::into);
    }

    /// An edited or rewound prompt has a parent from before the latest one.
    fn rewind_to(&mut self, line: &Object) {
        let place = match line.string(&["parentUuid"]) {
            Some(parent) => self.places.get(&*parent).cloned().flatten().map(|place| place.end),
            None => line.get("uuid").map(|_| 0),
        };
        if let Some(end) = place.filter(|end| self.prompt_at.is_some_and(|prompt_at| *end <= prompt_at)) {
            self.conversation.context.messages.truncate(end);
        }
    }

    fn read_system(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) {
        match &*line.string(&["subtype"]).unwrap_or_default() {
            "api_error" => {
                let cause = line.string(&[
                    "error.formatted",
                    "error.message",
                    "error.error.error.message",
                    "content",
                ]);
                self.write_failure(
                    line,
                    &cause.unwrap_or_default(),
                    line.get("error.status").and_then(Json::number),
                    spans,
                );
                let wait = line.get("retryInMs").and_then(Json::number).unwrap_or(0.0);
                self.conversation.clock = self.conversation.clock + Duration::from_millis(wait as u64);
            }
            "compact_boundary" => {
                self.finish_request(spans);
                self.read_context(line);
                self.compact(
                    line.get("compactMetadata.preservedSegment").map(Json::object).unwrap_or_default(),
                    line,
                );
            }
            _ => {}
        }
    }

    fn compact(&mut self, segment: Object, boundary: &Object) {
        let place = |key| self.places.get(&*segment.string(&[key])?)?.clone();
        let messages = std::mem::take(&mut self.conversation.context.messages);
        let kept = place("headUuid")
            .zip(place("tailUuid"))
            .and_then(|(head, tail)| messages.get(head.start..tail.end));
        self.preserved = kept.unwrap_or_default().to_vec();
        if segment.string(&["anchorUuid"]) == boundary.string(&["uuid"]) {
            self.conversation.context.messages.append(&mut self.preserved);
        }
        self.places.values_mut().for_each(|place| *place = None);
        self.prompt_at = None;
    }

    fn write_failure(
        &mut self,
        line: &Object,
        cause: &str,
        status: Option<f64>,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        self.finish_request(spans);
        self.read_context(line);
        let mut attempt = self
            .conversation
            .request(&line.string(&["forkedFrom.messageUuid", "uuid", "timestamp"]).unwrap_or_default());
        attempt.note("gen_ai.request.model", self.model.as_deref());
        attempt.note_count("http.response.status_code", status);
        self.conversation.write_failure(&attempt, cause, spans);
    }

    fn read_attachment(&mut self, line: &Object) {
        self.conversation.clock =
            self.conversation.clock.max(time(line.get("timestamp")).unwrap_or_default());
        self.conversation.context.messages.extend(attachments::messages(line));
    }
}
