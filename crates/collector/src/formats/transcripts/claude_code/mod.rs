//! Claude Code's transcripts. This file sorts the lines into threads: the main one, and one for each sub-agent.

mod attachments;
mod thread;

use std::sync::Arc;

use foldhash::HashMap;
use spanledger_model::Timestamp;

use self::thread::Thread;
use super::conversation::Conversation;
use super::{AgentReader, Surroundings, TranscriptSpan};
use crate::dialects::{CodingAgent, Json, Object};
use crate::formats::values::time;

const CONVERSATION_TYPES: &[&str] = &["user", "assistant", "system", "attachment"];
/// These say nothing that other lines don't. `progress` repeats a sub-agent's messages, and `cost-state` is a sum.
const BOOKKEEPING_TYPES: &[&str] = &[
    "agent-color",
    "agent-name",
    "agent-setting",
    "ai-title",
    "api-request-blob",
    "api-request-route",
    "atis-latch",
    "attribution-snapshot",
    "content-replacement",
    "cost-state",
    "custom-title",
    "file-history-snapshot",
    "fork-context-ref",
    "last-prompt",
    "marble-origami-commit",
    "marble-origami-snapshot",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "speculation-accept",
    "summary",
    "tag",
    "task-summary",
    "tools-used",
    "worktree-state",
];

pub(super) fn wrote(line: &Object) -> bool {
    let kind = line.string(&["type"]).unwrap_or_default();
    if CONVERSATION_TYPES.contains(&&*kind) {
        return line.get("timestamp").is_some()
            && line.any(&["uuid", "sessionId"]).is_some()
            && line.get("session_id").is_none()
            && line.get("messageId").is_none();
    }
    BOOKKEEPING_TYPES.contains(&&*kind)
        && (kind.contains('-') || line.any(&["leafUuid", "sessionId"]).is_some())
}

/// A system prompt and tools, as JSON.
#[derive(Clone, Default)]
struct Shape {
    system: Option<Arc<str>>,
    tools: Option<Arc<str>>,
}

/// An `api-request` line: one attempt.
#[derive(Clone)]
struct Attempt {
    sent: Option<Timestamp>,
    shape: Option<Shape>,
}

pub(super) struct ClaudeCode {
    session_id: String,
    sub_agent_type: Option<String>,
    /// The main one first.
    threads: Vec<Thread>,
    /// By the id of a line, and of a sub-agent.
    thread_of: HashMap<String, usize>,
    shapes: HashMap<String, Shape>,
    attempts: HashMap<String, Attempt>,
}

impl ClaudeCode {
    pub fn new(surroundings: &Surroundings) -> Self {
        let about = surroundings.sub_agent_json.as_deref().and_then(Json::container);
        let session_id = surroundings.file_stem.clone();
        Self {
            sub_agent_type: about.and_then(|about| Some(about.get("agentType")?.string()?.into())),
            threads: vec![Thread::new(Conversation::new(CodingAgent::ClaudeCode, &session_id))],
            session_id,
            thread_of: HashMap::default(),
            shapes: HashMap::default(),
            attempts: HashMap::default(),
        }
    }

    /// Early versions write sub-agents into the main file, side by side, and only the parents tell them apart.
    fn thread_for(&mut self, line: &Object) -> &mut Thread {
        if line.get("isSidechain").and_then(Json::flag) != Some(true) {
            return &mut self.threads[0];
        }
        let known = ["agentId", "parentUuid", "logicalParentUuid"]
            .iter()
            .find_map(|key| self.thread_of.get(&*line.string(&[key])?));
        let index = known.copied().unwrap_or(self.threads.len());
        if index == self.threads.len() {
            let mut conversation = Conversation::new(CodingAgent::ClaudeCode, &self.session_id);
            conversation.sub_agent =
                Some(self.sub_agent_type.clone().unwrap_or_else(|| "sub-agent".to_owned()));
            self.threads.push(Thread::new(conversation));
        }
        self.thread_of.extend(line.string(&["agentId", "uuid"]).map(|id| (id.into(), index)));
        &mut self.threads[index]
    }
}

impl AgentReader for ClaudeCode {
    fn read(&mut self, line: &Object, spans: &mut Vec<TranscriptSpan>) -> bool {
        let id = |key| String::from(line.string(&[key]).unwrap_or_default());
        match &*line.string(&["type"]).unwrap_or_default() {
            "api-request-shape" => {
                let shape = line.get("shape").map(Json::object).unwrap_or_default();
                let part = |key| shape.get(key).map(|part| part.raw().into());
                self.shapes.insert(id("shapeHash"), Shape { system: part("system"), tools: part("tools") });
            }
            "api-request" => {
                let attempt = Attempt {
                    sent: time(line.get("timestamp")),
                    shape: self.shapes.get(&id("shapeHash")).cloned(),
                };
                self.attempts.insert(id("id"), attempt);
            }
            kind if CONVERSATION_TYPES.contains(&kind) => {
                let attempt = self.attempts.remove(&id("requestRef"));
                self.thread_for(line).read(kind, line, attempt, spans);
            }
            kind => return BOOKKEEPING_TYPES.contains(&kind),
        }
        true
    }

    fn unfinished(&mut self, spans: &mut Vec<TranscriptSpan>) {
        for thread in &mut self.threads {
            thread.unfinished(spans);
        }
    }
}
