//! An agent that does the same work under any settings: five sessions of four turns, with pauses between the turns.

use serde_json::{Value, json};

use super::provider::{FIVE_MINUTES_MS, Model, Provider, Request, Usage};
use crate::support::{SpanBuilder, chat};

const USED_TOOLS: [&str; 3] = ["read_file", "search", "run_tests"];
pub const UNUSED_TOOLS: [&str; 3] = ["crm_lookup", "crm_update", "crm_export"];
const PAUSES_MINUTES: [u64; 5] = [1, 22, 2, 14, 3];
const WORDS: &str = "the order was shipped from a warehouse near the river and its invoice lists every item with \
    quantity price total customer address refund parcel carrier delayed returned 2041 87 status pending approved";

#[derive(Clone, Copy)]
pub struct Agent {
    pub model: Model,
    pub caches_for_an_hour: bool,
    pub has_clock: bool,
    pub shuffles_tools: bool,
    pub sets_breakpoints: bool,
    pub has_unused_tools: bool,
    pub max_tool_result_tokens: Option<usize>,
    pub compacts_at_tokens: Option<usize>,
    pub is_half_price: bool,
}

#[derive(Clone)]
struct Message {
    role: &'static str,
    text: String,
    part: Value,
}

fn text_message(role: &'static str, text: String) -> Message {
    Message { role, part: json!({"type": "text", "content": text}), text }
}

fn prose(seed: u64, words: usize) -> String {
    let (mut random, vocabulary) = (fastrand::Rng::with_seed(seed), Vec::from_iter(WORDS.split_whitespace()));
    Vec::from_iter((0..words).map(|_| vocabulary[random.usize(..vocabulary.len())])).join(" ")
}

/// One session's progress.
struct Session<'a> {
    agent: Agent,
    provider: &'a mut Provider,
    number: u64,
    now_ms: u64,
    tools: Vec<Value>,
    system: String,
    history: Vec<Message>,
    spans: Vec<SpanBuilder>,
}

impl Agent {
    pub fn tidy(model: Model) -> Self {
        Self {
            model,
            caches_for_an_hour: false,
            has_clock: false,
            shuffles_tools: false,
            sets_breakpoints: true,
            has_unused_tools: true,
            max_tool_result_tokens: None,
            compacts_at_tokens: None,
            is_half_price: false,
        }
    }

    /// The provider's bill in dollars, and the spans.
    pub fn run(self) -> (f64, Vec<SpanBuilder>) {
        let (mut provider, mut spans, mut now_ms) = (Provider::default(), Vec::new(), 0);
        for number in 1..=5 {
            let mut session = Session {
                agent: self,
                provider: &mut provider,
                number,
                now_ms,
                tools: Vec::new(),
                system: String::new(),
                history: Vec::new(),
                spans: Vec::new(),
            };
            (0..4).for_each(|turn| session.take_turn(number * 100 + turn * 10));
            now_ms = session.now_ms;
            spans.append(&mut session.spans);
        }
        (provider.bill_usd, spans)
    }

    fn tools(self, seed: u64) -> Vec<Value> {
        let unused = UNUSED_TOOLS.iter().filter(|_| self.has_unused_tools);
        let define = |name: &&str| {
            let parameters = json!({"type": "object", "properties": {"query": {"type": "string"}}});
            let seed = name.bytes().map(u64::from).sum();
            json!({"type": "function", "name": name, "description": prose(seed, 330), "parameters": parameters})
        };
        let mut tools: Vec<Value> = USED_TOOLS.iter().chain(unused).map(define).collect();
        if self.shuffles_tools {
            fastrand::Rng::with_seed(seed).shuffle(&mut tools);
        }
        tools
    }
}

impl Session<'_> {
    fn take_turn(&mut self, seed: u64) {
        let minutes = self.now_ms / 60_000;
        let clock = format!("It is now 2026-03-02 {:02}:{:02}:00. ", minutes / 60, minutes % 60);
        self.system = format!("{}{}", if self.agent.has_clock { &clock } else { "" }, prose(1, 900));
        self.tools = self.agent.tools(seed);
        self.history.push(text_message("user", prose(seed, 40)));
        for (step, tool) in (1..).zip(USED_TOOLS) {
            let (id, arguments) = (format!("call_{}", seed + step), json!({"query": prose(seed + step, 8)}));
            let part = json!({"type": "tool_call", "id": id, "name": tool, "arguments": arguments});
            self.ask(seed, Message { role: "assistant", text: format!("{tool}{arguments}"), part });
            let mut text = prose(seed + step + 4, fastrand::Rng::with_seed(seed + step).usize(60..1800));
            if let Some(max_tokens) = self.agent.max_tool_result_tokens {
                text = self.agent.model.cut(&text, max_tokens);
            }
            let part = json!({"type": "tool_call_response", "id": id, "response": text});
            self.history.push(Message { role: "tool", text, part });
        }
        self.ask(seed, text_message("assistant", prose(seed + 9, 120)));
        self.now_ms += PAUSES_MINUTES[(self.number + seed / 10) as usize % PAUSES_MINUTES.len()] * 60_000;
    }

    fn ask(&mut self, trace: u64, reply: Message) {
        self.compact_if_long();
        let usage = self.provider.answer(&self.request(&self.history, &reply.text));
        self.spans.push(self.span(trace, &usage, &reply));
        self.history.push(reply);
        self.now_ms += 4_000;
    }

    /// The latest step stays, and a summary takes the place of all before it.
    fn compact_if_long(&mut self) {
        let (Some(limit), model) = (self.agent.compacts_at_tokens, self.agent.model) else { return };
        let size: usize =
            self.request(&self.history, "").blocks.iter().map(|(text, _)| model.count(text)).sum();
        let Some(step) = self.history.iter().rposition(|message| message.role == "assistant") else { return };
        if size > limit {
            let summary = model.cut(&prose(self.now_ms, 1500), 1000);
            let mut request = self.request(&self.history[..step], &summary);
            request.blocks.push(("Summarise the conversation so far.".into(), false));
            self.provider.answer(&request);
            self.history.splice(..step, [text_message("user", summary)]);
        }
    }

    fn request(&self, messages: &[Message], reply: &str) -> Request {
        let marks = self.agent.sets_breakpoints;
        let mut blocks: Vec<(String, bool)> =
            self.tools.iter().map(|tool| (tool.to_string(), false)).collect();
        blocks.push((self.system.clone(), marks));
        blocks.extend(messages.iter().map(|message| (message.text.clone(), false)));
        blocks.last_mut().unwrap().1 = marks;
        Request {
            model: self.agent.model,
            at_ms: self.now_ms,
            blocks,
            has_tools: true,
            lifetime_ms: FIVE_MINUTES_MS * if self.agent.caches_for_an_hour { 12 } else { 1 },
            is_half_price: self.agent.is_half_price,
            reply: reply.to_owned(),
        }
    }

    /// As most libraries record it: with no trace of the breakpoints.
    fn span(&self, trace: u64, usage: &Usage, reply: &Message) -> SpanBuilder {
        let (model, id) = (self.agent.model, self.spans.len() as u64 + 1);
        let recorded = |message: &Message| json!({"role": message.role, "parts": [message.part]});
        let span = chat(trace.into(), id, model.name, usage.input as u64, usage.output as u64)
            .at(self.now_ms, 2_000)
            .with("gen_ai.provider.name", if model.is_claude() { "anthropic" } else { "openai" })
            .with("gen_ai.agent.name", "clerk")
            .with("session.id", format!("s{}", self.number))
            .with("gen_ai.tool.definitions", self.tools.clone())
            .with("gen_ai.system_instructions", json!([{"type": "text", "content": self.system}]))
            .with("gen_ai.input.messages", Value::from_iter(self.history.iter().map(recorded)))
            .with("gen_ai.output.messages", json!([recorded(reply)]))
            .with("gen_ai.usage.cache_read.input_tokens", usage.read);
        if !model.is_claude() {
            return span;
        }
        let long = if self.agent.caches_for_an_hour { usage.written } else { 0 };
        let raw = json!({
            "input_tokens": usage.input - usage.read - usage.written,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
            "cache_creation": {"ephemeral_5m_input_tokens": usage.written - long, "ephemeral_1h_input_tokens": long},
        });
        span.with("gen_ai.usage.cache_creation.input_tokens", usage.written).with("spanledger.usage.raw", raw)
    }
}
