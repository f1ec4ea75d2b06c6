//! What the three readers share: one agent's context as it grows, and the spans of its turns, calls and tools.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Attributes, RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};

use super::span::{Prompt, TranscriptSpan};
use crate::dialects::{CodingAgent, STARTS_TURN, TRANSCRIPT_SCOPE};
use crate::formats::values::{STATUS_ERROR, derived_id, text};

/// A request that seems to have taken longer was sent at a time that the file doesn't show.
const MAX_REQUEST_DURATION: Duration = Duration::from_secs(3600);
const MAX_ERROR_BYTES: usize = 500;

pub(super) struct Conversation {
    agent: CodingAgent,
    source: Arc<RawSource>,
    pub session_id: String,
    /// Set in the conversation of a sub-agent.
    pub sub_agent: Option<String>,
    pub folder: Option<String>,
    pub branch: Option<String>,
    /// What the next request would be sent.
    pub context: Prompt,
    /// The time of the latest line.
    pub clock: Timestamp,
    turn: Option<Turn>,
    running_tools: HashMap<String, ToolRun>,
}

struct Turn {
    root: RawSpan,
    /// A command that the agent handles by itself is no turn.
    has_spans: bool,
}

/// How a turn begins.
pub(super) struct TurnOpening<'a> {
    /// Unique among all of the agent's turns.
    pub key: &'a str,
    /// For a sub-agent, the key of the turn that it works for.
    pub parent_key: Option<&'a str>,
    /// `None` where no person began it.
    pub typed: Option<&'a str>,
}

/// A request to the model, while its lines are being read.
pub(super) struct Request {
    /// Unique among all of the agent's requests.
    pub key: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub prompt: Prompt,
    /// Parts, as JSON.
    pub reply: Vec<String>,
    pub facts: HashMap<&'static str, Value>,
}

struct ToolRun {
    name: String,
    arguments: String,
    start: Timestamp,
    has_failed: bool,
}

impl Request {
    pub fn note(&mut self, key: &'static str, value: Option<impl Into<String>>) {
        self.facts.extend(value.map(|value| (key, text(value))));
    }

    pub fn note_count(&mut self, key: &'static str, count: Option<f64>) {
        self.facts.extend(count.map(|count| (key, Value::Int(count as i64))));
    }
}

impl Conversation {
    pub fn new(agent: CodingAgent, session_id: &str) -> Self {
        Self {
            agent,
            source: source(agent, ""),
            session_id: session_id.to_owned(),
            sub_agent: None,
            folder: None,
            branch: None,
            context: Prompt::default(),
            clock: Timestamp::default(),
            turn: None,
            running_tools: HashMap::default(),
        }
    }

    pub fn set_version(&mut self, version: &str) {
        if self.source.scope_version != version {
            self.source = source(self.agent, version);
        }
    }

    pub fn advance(&mut self, time: Option<Timestamp>) {
        self.clock = time.unwrap_or(self.clock);
    }

    pub fn begin_turn(&mut self, opening: TurnOpening, spans: &mut Vec<TranscriptSpan>) {
        self.write_turn(spans);
        self.running_tools.clear();
        let name = self.sub_agent.as_deref().unwrap_or(self.agent.name());
        let mut root = self.span("invoke_agent", name, opening.key, self.clock);
        root.trace_id = TraceId(self.id("trace", opening.parent_key.unwrap_or(opening.key)));
        root.parent_span_id = opening.parent_key.map(|key| SpanId(self.id("invoke_agent", key)));
        if let Some(typed) = opening.typed {
            let question = format!("[{}]", super::messages::message("user", &crate::dialects::quoted(typed)));
            root.attributes
                .extend((!typed.is_empty()).then(|| ("gen_ai.input.messages".to_owned(), text(question))));
            root.attributes
                .extend(self.sub_agent.is_none().then(|| (STARTS_TURN.to_owned(), Value::Bool(true))));
        }
        self.turn = Some(Turn { root, has_spans: false });
    }

    /// Writes the current turn's root as it stands.
    pub fn write_turn(&self, spans: &mut Vec<TranscriptSpan>) {
        let turn = self.turn.as_ref().filter(|turn| turn.has_spans);
        spans.extend(turn.map(|turn| TranscriptSpan { raw: turn.root.clone(), prompt: None }));
    }

    /// A request that was sent at the time of the latest line, with the context as it is.
    pub fn request(&self, key: &str) -> Request {
        Request {
            key: key.to_owned(),
            start: self.clock,
            end: self.clock,
            prompt: self.context.clone(),
            reply: Vec::new(),
            facts: HashMap::default(),
        }
    }

    pub fn write_call(&mut self, request: &Request, spans: &mut Vec<TranscriptSpan>) {
        let mut raw = self.request_span(request);
        let reply = super::messages::message("assistant", &format!("[{}]", request.reply.join(",")));
        raw.attributes.push(("gen_ai.output.messages".to_owned(), text(format!("[{reply}]"))));
        self.write(raw, Some(request.prompt.clone()), spans);
    }

    pub fn write_failure(&mut self, request: &Request, cause: &str, spans: &mut Vec<TranscriptSpan>) {
        let raw = failed(self.request_span(request), cause);
        self.write(raw, None, spans);
    }

    fn request_span(&self, request: &Request) -> RawSpan {
        let is_timed =
            request.start <= request.end && request.end.since(request.start) < MAX_REQUEST_DURATION;
        let model = ["gen_ai.response.model", "gen_ai.request.model"]
            .iter()
            .find_map(|key| request.facts.get(key)?.as_str());
        let mut raw = self.span("chat", model.unwrap_or_default(), &request.key, request.end);
        raw.start = if is_timed { request.start } else { request.end };
        let mut facts = request.facts.clone();
        facts.entry("gen_ai.provider.name").or_insert_with(|| text(self.agent.provider()));
        let mut facts: Attributes = facts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        facts.sort_unstable_by(|(first, _), (second, _)| first.cmp(second));
        raw.attributes.extend(facts);
        raw
    }

    pub fn begin_tool(&mut self, call_id: &str, name: &str, arguments: &str) {
        let run = ToolRun {
            name: name.to_owned(),
            arguments: arguments.to_owned(),
            start: self.clock,
            has_failed: false,
        };
        self.running_tools.insert(call_id.to_owned(), run);
    }

    /// A command within a script has an id of its own, and stands for the only tool that is running.
    pub fn fail_tool(&mut self, call_id: &str) {
        let is_only = self.running_tools.len() == 1;
        if let Some((_, run)) = self.running_tools.iter_mut().find(|(id, _)| is_only || *id == call_id) {
            run.has_failed = true;
        }
    }

    pub fn end_tool(
        &mut self,
        call_id: &str,
        result: &str,
        has_failed: bool,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        let Some(run) = self.running_tools.remove(call_id) else { return };
        // Some gateways number the calls of each reply from zero.
        let mut raw = self.span(
            "execute_tool",
            &run.name,
            &format!("{call_id} {}", run.start),
            self.clock.max(run.start),
        );
        raw.start = run.start;
        let facts = [
            ("gen_ai.tool.name", run.name.as_str()),
            ("gen_ai.tool.call.id", call_id),
            ("gen_ai.tool.call.arguments", &run.arguments),
            ("gen_ai.tool.call.result", result),
        ];
        raw.attributes.extend(facts.map(|(key, value)| (key.to_owned(), text(value))));
        let raw = if has_failed || run.has_failed { failed(raw, result) } else { raw };
        self.write(raw, None, spans);
    }

    /// Puts a span under the current turn. A file may begin in the middle of one.
    fn write(&mut self, mut raw: RawSpan, prompt: Option<Prompt>, spans: &mut Vec<TranscriptSpan>) {
        if self.turn.is_none() {
            let running = std::mem::take(&mut self.running_tools);
            self.begin_turn(
                TurnOpening { key: &raw.span_id.to_string(), parent_key: None, typed: None },
                spans,
            );
            self.running_tools = running;
        }
        let Some(Turn { root, has_spans }) = self.turn.as_mut().filter(|_| raw.end > Timestamp::default())
        else {
            return;
        };
        if !*has_spans && (root.start == Timestamp::default() || raw.start < root.start) {
            root.start = raw.start;
        }
        (root.end, *has_spans) = (root.end.max(raw.end), true);
        (raw.trace_id, raw.parent_span_id) = (root.trace_id, Some(root.span_id));
        spans.push(TranscriptSpan { raw, prompt });
    }

    fn span(&self, operation: &str, subject: &str, key: &str, time: Timestamp) -> RawSpan {
        let context = [
            ("gen_ai.operation.name", Some(operation)),
            ("session.id", Some(self.session_id.as_str())),
            ("gen_ai.agent.name", Some(self.sub_agent.as_deref().unwrap_or(self.agent.name()))),
            ("metadata.folder", self.folder.as_deref()),
            ("metadata.branch", self.branch.as_deref()),
        ];
        RawSpan {
            source: Arc::clone(&self.source),
            span_id: SpanId(self.id(operation, key)),
            name: format!("{operation} {subject}").trim_end().to_owned(),
            start: time,
            end: time,
            attributes: context
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), text(value?))))
                .collect(),
            ..RawSpan::default()
        }
    }

    fn id<const LENGTH: usize>(&self, kind: &str, key: &str) -> [u8; LENGTH] {
        derived_id(&[self.agent.name(), kind, key].join("\0"))
    }
}

fn failed(raw: RawSpan, cause: &str) -> RawSpan {
    let status_message = cause[..cause.floor_char_boundary(MAX_ERROR_BYTES)].to_owned();
    RawSpan { status_code: STATUS_ERROR, status_message, ..raw }
}

fn source(agent: CodingAgent, version: &str) -> Arc<RawSource> {
    let resource = [("service.name", agent.name()), ("service.version", version)];
    Arc::new(RawSource {
        resource: resource
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| ((*key).to_owned(), text(*value)))
            .collect(),
        scope_name: format!("{TRANSCRIPT_SCOPE}{}", agent.name()),
        scope_version: version.to_owned(),
        ..RawSource::default()
    })
}
