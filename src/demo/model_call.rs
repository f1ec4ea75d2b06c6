//! A request to a model: its refused attempts, its prompt, its usage and how long it takes.

use serde_json::{Value as Json, json};
use spanledger_ledger::count_tokens;
use spanledger_model::{RawSpan, SpanId, Value};

use super::cache::{CacheKind, CacheRequest, Prefix};
use super::conventions::{self, Message, Part, texts};
use super::script::{Agent, App, Step};
use super::session::Session;

/// An agent's context.
pub struct Thread<'a> {
    pub name: &'a str,
    pub agent: &'a Agent,
    tools: String,
    tool_tokens: u32,
    system: Message,
    pub messages: Vec<Message>,
}

impl<'a> Thread<'a> {
    pub fn new(app: &'a App, name: &'a str) -> Self {
        let agent = &app.agents[name];
        let tools: Json =
            agent.tools.iter().map(|name| conventions::tool_definition(name, &app.tools[name])).collect();
        let tools = if agent.tools.is_empty() { String::new() } else { tools.to_string() };
        let system = Message::new("system", []);
        Self { name, agent, tool_tokens: count_tokens(&tools), tools, system, messages: Vec::new() }
    }

    pub fn instruct(&mut self, system: &str) {
        if self.system.parts.first().is_none_or(|part| part["content"] != system) {
            self.system = Message::new("system", [Part::text(system)]);
        }
    }

    pub fn tokens(&self) -> u32 {
        self.tool_tokens
            + self.system.tokens
            + self.messages.iter().map(|message| message.tokens).sum::<u32>()
    }

    /// With breakpoints after the system prompt and after the last message.
    fn prefixes(&self) -> Vec<Prefix> {
        let tools = Prefix::default().followed_by(&self.tools, self.tool_tokens);
        let mut prefixes = vec![tools];
        for (index, message) in [&self.system].into_iter().chain(&self.messages).enumerate() {
            let mut prefix = prefixes[index].followed_by(&message.json, message.tokens);
            prefix.is_breakpoint = index == 0 || index == self.messages.len();
            prefixes.push(prefix);
        }
        prefixes
    }

    fn describe(&self, span: &mut RawSpan) {
        let mut system = self.system.parts.clone();
        let mut messages: Vec<&str> = self.messages.iter().map(|message| message.json.as_str()).collect();
        let marked = self
            .messages
            .last()
            .filter(|_| self.agent.provider == "anthropic")
            .map(Message::json_with_breakpoint);
        if let Some(marked) = &marked {
            system = system.into_iter().map(conventions::with_breakpoint).collect();
            messages.pop();
            messages.push(marked);
        }
        span.attributes.extend(texts([
            ("gen_ai.system_instructions", &json!(system).to_string()),
            ("gen_ai.input.messages", &format!("[{}]", messages.join(","))),
        ]));
        if !self.tools.is_empty() {
            span.attributes.extend(texts([("gen_ai.tool.definitions", &self.tools)]));
        }
    }
}

impl Session<'_> {
    /// Adds `reply` to the thread.
    pub fn call_model(&mut self, thread: &mut Thread, step: &Step, reply: Message, parent: SpanId) {
        let is_unlucky = self.random.f64() < self.app.rate_limit_chance;
        for attempt in 0..step.rate_limits.max(is_unlucky.into()) {
            let mut span = self.begin_request(thread, &thread.agent.model, parent);
            conventions::fail(
                &mut span,
                "RateLimitError",
                "429 Too Many Requests: the limit on tokens per minute was reached",
            );
            span.attributes.push(("http.response.status_code".into(), Value::Int(429)));
            self.wait(0.15);
            self.finish(span);
            self.wait(f64::from(1 << attempt));
        }
        if step.breaks_off {
            let mut span = self.begin_request(thread, &thread.agent.model, parent);
            conventions::fail(
                &mut span,
                "APIConnectionError",
                "The stream broke off before the reply was complete",
            );
            let usage = [
                ("gen_ai.usage.input_tokens", thread.tokens()),
                ("gen_ai.usage.output_tokens", reply.tokens / 2),
            ];
            span.attributes.extend(usage.map(|(key, tokens)| (key.into(), Value::Int(tokens.into()))));
            self.wait(2.0);
            self.finish(span);
            self.wait(1.0);
        }
        let model = if step.falls_back { &thread.agent.fallback_model } else { &thread.agent.model };
        let mut span = self.begin_request(thread, model, parent);
        self.respond(&mut span, thread, step, &reply);
        if let Some(kind) = CacheKind::of(model) {
            let (span, model) = (self.traffic.spans.len(), model.clone());
            self.traffic.cache_requests.push(CacheRequest { span, model, kind, prefixes: thread.prefixes() });
        }
        span.attributes.extend(texts([("gen_ai.response.model", model)]));
        self.finish(span);
        thread.messages.push(reply);
    }

    fn begin_request(&mut self, thread: &Thread, model: &str, parent: SpanId) -> RawSpan {
        let mut span = self.begin("chat", model, Some(parent));
        span.kind = 3;
        span.attributes.extend(texts([
            ("gen_ai.provider.name", &thread.agent.provider),
            ("gen_ai.request.model", model),
            ("gen_ai.prompt.name", thread.name),
            ("gen_ai.prompt.version", &self.release.prompt_version),
        ]));
        span.attributes.push(("gen_ai.request.stream".into(), Value::Bool(true)));
        thread.describe(&mut span);
        span
    }

    fn respond(&mut self, span: &mut RawSpan, thread: &Thread, step: &Step, reply: &Message) {
        let finish_reason = match step {
            Step { is_truncated: true, .. } => "length",
            Step { calls, .. } if !calls.is_empty() => "tool_call",
            _ => "stop",
        };
        let max_tokens = if thread.agent.provider == "openai" { 600 } else { 8192 };
        let reasoning = match thread.agent.provider.as_str() {
            _ if step.is_truncated => max_tokens - reply.tokens,
            "openai" | "gcp.gemini" => 64 * self.random.u32(0..3),
            _ => 0,
        };
        let output = reply.tokens + reasoning;
        let first_token_seconds = self.wait(0.4 + f64::from(thread.tokens()) / 20_000.0);
        self.wait(f64::from(output) / 70.0);
        span.attributes.extend(texts([
            ("gen_ai.response.id", &format!("resp_{:016x}", self.random.u64(..))),
            ("gen_ai.output.messages", &reply.json_as_output(finish_reason)),
        ]));
        let count = |tokens: u32| Value::Int(tokens.into());
        let facts = [
            ("gen_ai.request.max_tokens", count(max_tokens)),
            ("gen_ai.response.finish_reasons", Value::Array(vec![Value::String(finish_reason.into())])),
            ("gen_ai.response.time_to_first_chunk", Value::Double(first_token_seconds)),
            ("gen_ai.usage.input_tokens", count(thread.tokens())),
            ("gen_ai.usage.output_tokens", count(output)),
            ("gen_ai.usage.reasoning.output_tokens", count(reasoning)),
        ];
        span.attributes.extend(facts.map(|(key, value)| (key.into(), value)));
    }
}
