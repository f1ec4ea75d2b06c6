//! Plays a scripted conversation as a session: one trace for each turn.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value as Json, json};
use spanledger_model::{RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};

use super::cache::CacheRequest;
use super::calendar::SessionStart;
use super::conventions::{self, Message, Part, texts};
use super::model_call::Thread;
use super::script::{App, Conversation, Flag, Release, Step, ToolCall, Turn};
use super::template::Templates;

/// The made-up companies that users belong to. One has twice as many.
const CUSTOMERS: [&str; 6] =
    ["alder-trails", "bluepeak", "cinder-co", "bluepeak", "driftwood", "elm-and-ash"];

#[derive(Default)]
pub struct Traffic {
    pub spans: Vec<RawSpan>,
    pub cache_requests: Vec<CacheRequest>,
}

pub struct Session<'a> {
    pub app: &'a App,
    pub release: &'a Release,
    pub random: Rng,
    pub traffic: &'a mut Traffic,
    templates: Templates<'a>,
    source: Arc<RawSource>,
    id: String,
    user: String,
    customer: &'static str,
    trace_id: TraceId,
    now: Timestamp,
}

pub fn play(app: &App, first: &Conversation, start: SessionStart, mut random: Rng, traffic: &mut Traffic) {
    let SessionStart { time: now, day } = start;
    let Some(release) = app.releases.iter().rfind(|release| release.from_day <= day) else { return };
    // Squaring makes a few users heavy ones.
    let user = (random.f64().powi(2) * f64::from(app.users)) as u32 + 1;
    let mut session = Session {
        templates: Templates::new([&release.variables, &app.variables], random.fork()),
        source: conventions::source(app, release),
        id: format!("{}-{:06x}", app.agent, random.u32(..1 << 24)),
        user: format!("{}-{user}", app.user_prefix),
        customer: CUSTOMERS[user as usize % CUSTOMERS.len()],
        trace_id: TraceId::default(),
        app,
        release,
        random,
        traffic,
        now,
    };
    let mut thread = Thread::new(app, &app.agent);
    for turn in
        [first].into_iter().chain(session.follow_ups(first)).flat_map(|conversation| &conversation.turns)
    {
        session.turn(&mut thread, turn);
        // Now and then a pause outlasts a five-minute cache.
        let pause = if session.random.u8(..25) == 0 { 480.0 } else { 45.0 };
        session.wait(pause);
    }
    session.leave_feedback(first.is_unhappy);
}

impl<'a> Session<'a> {
    pub fn begin(&mut self, operation: &str, subject: &str, parent: Option<SpanId>) -> RawSpan {
        self.wait(0.002);
        let mut attributes = texts([
            ("gen_ai.operation.name", operation),
            ("gen_ai.conversation.id", &self.id),
            ("customer", self.customer),
        ]);
        for (key, text) in &self.app.attributes {
            attributes.push((key.clone(), Value::String(self.templates.fill(text))));
        }
        RawSpan {
            source: Arc::clone(&self.source),
            trace_id: self.trace_id,
            span_id: SpanId(self.random.u64(1..).to_be_bytes()),
            parent_span_id: parent,
            name: format!("{operation} {subject}"),
            kind: 1,
            start: self.now,
            attributes,
            ..RawSpan::default()
        }
    }

    pub fn finish(&mut self, span: RawSpan) {
        self.traffic.spans.push(RawSpan { end: self.now, ..span });
    }

    /// Lets about so many seconds pass, sometimes far more, and says how many did.
    pub fn wait(&mut self, seconds: f64) -> f64 {
        let seconds = seconds * (0.7 + 0.4 * self.random.f64() + self.random.f64().powi(12));
        self.now = self.now + Duration::from_secs_f64(seconds);
        seconds
    }

    fn follow_ups(&mut self, first: &Conversation) -> Vec<&'a Conversation> {
        let is_candidate = |other: &&Conversation| other.is_follow_up && !std::ptr::eq(*other, first);
        let mut candidates: Vec<_> = self.app.conversations.iter().filter(is_candidate).collect();
        self.random.shuffle(&mut candidates);
        let [fewest, most] =
            if first.stands_alone || first.is_unhappy { [0, 0] } else { self.app.follow_ups };
        candidates.truncate(self.random.usize(fewest..=most));
        candidates
    }

    fn leave_feedback(&mut self, is_unhappy: bool) {
        let is_given = is_unhappy || self.random.f64() < self.app.feedback_chance;
        let is_good = !is_unhappy && self.random.u8(..12) > 0;
        if let Some(last_root) = self.traffic.spans.last_mut().filter(|_| is_given) {
            last_root.events.push(conventions::feedback(last_root.end, is_good));
        }
    }

    fn turn(&mut self, thread: &mut Thread, turn: &Turn) {
        self.trace_id = TraceId(self.random.u128(1..).to_be_bytes());
        let question = self.templates.fill_one_of(&turn.user);
        let mut root = self.begin_agent(thread, &question, None);
        root.attributes.extend(texts([("user.id", &self.user)]));
        if let Some(guardrail) = &self.app.input_guardrail {
            let check = self.begin_guard(
                guardrail,
                turn.blocked.as_deref().map(|reason| ("deny", reason)),
                root.span_id,
            );
            self.finish(check);
        }
        if turn.blocked.is_some() {
            return self
                .finish_agent(root, "I can't help with that, but I can answer questions about your orders.");
        }
        self.compact_if_long(thread, root.span_id);
        let articles = self.retrieve(&question, &turn.retrieve, root.span_id);
        let parts =
            articles.into_iter().chain([Part::text(&question)]).chain(turn.has_image.then(Part::image));
        thread.messages.push(Message::new("user", parts));
        let answer = self.steps(thread, &turn.steps, root.span_id);
        self.finish_agent(root, &answer);
    }

    fn begin_agent(&mut self, thread: &mut Thread, task: &str, parent: Option<SpanId>) -> RawSpan {
        let clock = self.now.to_jiff().strftime("%Y-%m-%d %H:%M:%S UTC").to_string();
        thread.instruct(&self.templates.fill(&thread.agent.system).replace("{{now}}", &clock));
        let mut span = self.begin("invoke_agent", thread.name, parent);
        let input = format!("[{}]", Message::new("user", [Part::text(task)]).json);
        span.attributes
            .extend(texts([("gen_ai.agent.name", thread.name), ("gen_ai.input.messages", &input)]));
        span
    }

    fn finish_agent(&mut self, mut span: RawSpan, answer: &str) {
        let output = Message::new("assistant", [Part::text(answer)]).json_as_output("stop");
        span.attributes.extend(texts([("gen_ai.output.messages", &output)]));
        self.wait(0.003);
        self.finish(span);
    }

    fn begin_guard(&mut self, name: &str, hit: Option<(&str, &str)>, parent: SpanId) -> RawSpan {
        let mut span = self.begin("run_guardrail", name, Some(parent));
        let verdict = hit.map_or("allow", |(verdict, _)| verdict);
        span.attributes.extend(texts([
            ("gen_ai.security.guardrail.name", name),
            ("gen_ai.security.verdict.type", verdict),
        ]));
        span.attributes.extend(
            hit.into_iter().flat_map(|(_, reason)| texts([("gen_ai.security.verdict.reason", reason)])),
        );
        self.wait(0.04);
        span
    }

    fn flag(&mut self, flag: &Flag, reply: &str, parent: SpanId) {
        let check = self.begin_guard(&flag.guardrail, Some(("modify", &flag.reason)), parent);
        if let Some(classifier) = &flag.classifier {
            let mut thread = Thread::new(self.app, classifier);
            thread.instruct(&thread.agent.system.clone());
            thread.messages.push(Message::new("user", [Part::text(reply)]));
            let verdict = Message::new("assistant", [Part::text(&flag.reason)]);
            self.call_model(&mut thread, &Step::default(), verdict, check.span_id);
        }
        self.finish(check);
    }

    /// The articles, as the part of the user's message that they are pasted into.
    fn retrieve(&mut self, query: &str, ids: &[String], parent: SpanId) -> Option<Part> {
        ids.first()?;
        let mut span = self.begin("retrieval", "help-centre", Some(parent));
        let articles = || ids.iter().map(|id| (id, &self.app.documents[id]));
        let scores = (0..).map(|rank| f64::from(self.random.u8(80..93) - 17 * rank) / 100.0);
        let documents: Json = articles()
            .zip(scores)
            .map(|((id, text), score)| json!({"id": id, "score": score, "content": text}))
            .collect();
        let pasted: String =
            articles().map(|(id, text)| format!("<article id=\"{id}\">\n{text}\n</article>\n")).collect();
        span.attributes.extend(texts([
            ("gen_ai.data_source.id", "help-centre"),
            ("gen_ai.retrieval.query.text", query),
            ("gen_ai.retrieval.documents", &documents.to_string()),
        ]));
        self.wait(0.12);
        self.finish(span);
        Some(Part::text(&pasted))
    }

    /// Puts a summary in place of all but the last turn.
    fn compact_if_long(&mut self, thread: &mut Thread, parent: SpanId) {
        let Some(compaction) =
            self.app.compaction.as_ref().filter(|rule| thread.tokens() > rule.above_tokens)
        else {
            return;
        };
        let summary = self.templates.fill(&compaction.summary);
        let last_turn = thread.messages.iter().rposition(|message| message.role == "user").unwrap_or(0)
            ..thread.messages.len();
        thread.messages.push(Message::new("user", [Part::text(&compaction.request)]));
        self.call_model(thread, &Step::default(), Message::new("assistant", [Part::text(&summary)]), parent);
        thread.messages.truncate(last_turn.end);
        let acknowledgement = Message::new("assistant", [Part::text("Understood.")]);
        thread
            .messages
            .splice(..last_turn.start, [Message::new("user", [Part::text(&summary)]), acknowledgement]);
    }

    /// Returns what the agent said last.
    fn steps(&mut self, thread: &mut Thread, steps: &[Step], parent: SpanId) -> String {
        let mut said = String::new();
        for step in steps {
            said = self.templates.fill(&step.say);
            let requests: Vec<_> = step.calls.iter().map(|call| self.request(call)).collect();
            let calls = requests
                .iter()
                .map(|request| Part::tool_call(&request.id, &request.call.tool, &request.arguments));
            let text = (!said.is_empty()).then(|| Part::text(&said));
            self.call_model(thread, step, Message::new("assistant", text.into_iter().chain(calls)), parent);
            if let Some(flag) = &step.flagged {
                self.flag(flag, &said, parent);
            }
            let (start, mut end) = (self.now, self.now);
            for request in requests {
                self.now = start;
                let result = self.run_tool(&request, parent);
                thread.messages.push(Message::new("tool", [Part::tool_result(&request.id, &result)]));
                end = end.max(self.now);
            }
            self.now = end;
        }
        said
    }

    fn request<'call>(&mut self, call: &'call ToolCall) -> ToolRequest<'call> {
        let template =
            if call.agent.is_some() { &json!({"task": call.task}).to_string() } else { &call.arguments };
        ToolRequest {
            call,
            id: format!("call_{:012x}", self.random.u64(..1 << 48)),
            arguments: self.templates.fill(template),
        }
    }

    fn run_tool(&mut self, ToolRequest { call, id, arguments }: &ToolRequest, parent: SpanId) -> String {
        let mut span = self.begin("execute_tool", &call.tool, Some(parent));
        let result = match (&call.agent, &call.error) {
            (Some(agent), _) => self.delegate(agent, call, span.span_id),
            (None, error) => self.templates.fill(error.as_ref().unwrap_or(&call.result)),
        };
        span.attributes.extend(texts([
            ("gen_ai.tool.name", &call.tool),
            ("gen_ai.tool.call.id", id),
            ("gen_ai.tool.call.arguments", arguments),
            ("gen_ai.tool.call.result", &result),
        ]));
        if let Some(server) = &self.app.tools[&call.tool].mcp_server {
            span.attributes
                .extend(texts([("mcp.method.name", "tools/call"), ("spanledger.mcp.server", server)]));
        }
        if let Some((error_type, message)) = call.error.as_ref().and_then(|error| error.split_once(": ")) {
            conventions::fail(&mut span, error_type, message);
        }
        self.wait(call.seconds.unwrap_or(0.09));
        self.finish(span);
        result
    }

    fn delegate(&mut self, agent: &str, call: &ToolCall, parent: SpanId) -> String {
        let mut thread = Thread::new(self.app, agent);
        let task = self.templates.fill(&call.task);
        let span = self.begin_agent(&mut thread, &task, Some(parent));
        thread.messages.push(Message::new("user", [Part::text(&task)]));
        let answer = self.steps(&mut thread, &call.steps, span.span_id);
        self.finish_agent(span, &answer);
        answer
    }
}

struct ToolRequest<'a> {
    call: &'a ToolCall,
    id: String,
    arguments: String,
}
