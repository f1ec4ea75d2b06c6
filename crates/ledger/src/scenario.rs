//! Builds spans for tests, and settles them as the server does.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use spanledger_model::{
    Block, BlockKind, Call, ContentHash, Failure, Finding, ModelFacts, Project, Role, Span, SpanId, SpanKind,
    TextRef, TextSource, Timestamp, ToolFacts, TraceId, TraceLedger, Usage,
};

use crate::{Ledger, LedgerConfig, count_tokens, find_calls};

pub(crate) const CLAUDE: &str = "claude-sonnet-4-5";
pub(crate) const GPT: &str = "gpt-4o";

thread_local! {
    static TEXTS: RefCell<HashMap<ContentHash, Arc<str>>> = Default::default();
}

struct ScenarioTexts {
    keeps_content: bool,
}

impl TextSource for ScenarioTexts {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        TEXTS.with_borrow(|texts| texts.get(&hash).filter(|_| self.keeps_content).cloned())
    }
}

/// Has only the texts that were asked for in an earlier round, as when they must come from the database.
#[derive(Default)]
struct FetchedTexts {
    asked: RefCell<HashSet<ContentHash>>,
    fetched: HashSet<ContentHash>,
}

impl TextSource for FetchedTexts {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        self.asked.borrow_mut().insert(hash);
        ScenarioTexts { keeps_content: self.fetched.contains(&hash) }.text(hash)
    }
}

fn in_three_rounds(mut step: impl FnMut(&dyn TextSource)) {
    let mut texts = FetchedTexts::default();
    for _ in 0..3 {
        step(&texts);
        texts.fetched.extend(texts.asked.take());
    }
}

pub(crate) fn text(content: &str) -> TextRef {
    let hash = ContentHash::of(&Project::default(), content.as_bytes());
    TEXTS.with_borrow_mut(|texts| texts.insert(hash, content.into()));
    TextRef { hash, bytes: content.len() as u32, tokens: count_tokens(content) }
}

pub(crate) fn content_of(text: TextRef) -> Arc<str> {
    TEXTS.with_borrow(|texts| Arc::clone(&texts[&text.hash]))
}

/// About as many tokens, of made-up words that differ with the seed.
pub(crate) fn prose(seed: u64, tokens: u32) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut sentence = || {
        let mut word = || {
            (0..6)
                .map(|place| char::from(random.choice(["bdklmnrst", "aeiou"][place % 2].bytes()).unwrap()))
                .collect()
        };
        let words: Vec<String> = (0..4).map(|_| word()).collect();
        words.join(" ") + ". "
    };
    let (mut prose, mut length) = (String::new(), 0);
    while length < tokens {
        let next = sentence();
        length += count_tokens(&format!(" {}", next.trim_end()));
        prose.push_str(&next);
    }
    prose.trim_end().to_owned()
}

fn block(role: Role, kind: BlockKind, content: &str) -> Block {
    Block { role, kind, text: text(content), ..Block::default() }
}

pub(crate) fn system(content: &str) -> Block {
    block(Role::System, BlockKind::Text, content)
}

pub(crate) fn user(content: &str) -> Block {
    block(Role::User, BlockKind::Text, content)
}

pub(crate) fn assistant(content: &str) -> Block {
    block(Role::Assistant, BlockKind::Text, content)
}

pub(crate) fn tool(name: &str, description: &str) -> Block {
    let parameters = serde_json::json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let definition = serde_json::json!({"name": name, "description": description, "parameters": parameters});
    Block {
        name: Some(name.to_owned()),
        ..block(Role::System, BlockKind::ToolDefinition, &definition.to_string())
    }
}

/// A tool call and its result.
pub(crate) fn exchange(id: &str, tool: &str, arguments: &str, result: &str) -> [Block; 2] {
    let call_id = Some(id.to_owned());
    let call = block(Role::Assistant, BlockKind::ToolCall, arguments);
    [
        Block { name: Some(tool.to_owned()), call_id: call_id.clone(), ..call },
        Block { call_id, ..block(Role::Tool, BlockKind::ToolResult, result) },
    ]
}

pub(crate) fn size(prompt: &[Block]) -> u64 {
    prompt.iter().map(|block| u64::from(block.text.tokens) + 4).sum()
}

/// A span in session `s` that begins so many seconds into a Monday, and takes half a second.
pub(crate) fn span(trace: u8, second: u64) -> Span {
    let start = "2026-03-02T12:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs(second);
    let mut span_id = second.to_be_bytes();
    span_id[0] = trace;
    let mut span =
        Span { trace_id: TraceId([trace; 16]), span_id: SpanId(span_id), start, ..Span::default() };
    span.end = start + Duration::from_millis(500);
    span.in_session("s")
}

/// A model span that was billed for the size of its prompt, and reports no cache use.
pub(crate) fn chat(trace: u8, second: u64, model: &str, prompt: &[Block]) -> Span {
    let usage = Usage { input_tokens: Some(size(prompt)), output_tokens: Some(100), ..Usage::default() };
    let facts = ModelFacts { request_model: Some(model.to_owned()), usage, ..ModelFacts::default() };
    Span {
        kind: SpanKind::Model,
        model: Some(Box::new(facts)),
        prompt: prompt.to_vec(),
        ..span(trace, second)
    }
}

pub(crate) fn tool_span(trace: u8, second: u64, [call, result]: &[Block; 2]) -> Span {
    let tool =
        ToolFacts { name: call.name.clone().unwrap(), call_id: call.call_id.clone(), mcp_server: None };
    let (input, output) = (Some(call.text), Some(result.text));
    Span { kind: SpanKind::Tool, tool: Some(tool), input, output, ..span(trace, second) }
}

pub(crate) trait SpanExt: Sized {
    fn with(self, change: impl FnOnce(&mut Span)) -> Self;

    fn facts(self, change: impl FnOnce(&mut ModelFacts)) -> Self {
        self.with(|span| change(span.model.as_mut().unwrap()))
    }

    fn billed(self, input: u64) -> Self {
        self.facts(|facts| facts.usage.input_tokens = Some(input))
    }

    fn cache(self, read: u64, write: u64) -> Self {
        self.facts(|facts| {
            (facts.usage.cache_read_tokens, facts.usage.cache_write_tokens) = (Some(read), Some(write))
        })
    }

    /// Claude writes all that it did not read, and other models write nothing.
    fn read(self, read: u64) -> Self {
        self.facts(|facts| {
            let writes = facts.request_model.as_ref().unwrap().starts_with("claude");
            facts.usage.cache_read_tokens = Some(read);
            facts.usage.cache_write_tokens = writes.then(|| facts.usage.input_tokens.unwrap() - read);
        })
    }

    fn replying(self, reply: Block) -> Self {
        self.with(|span| span.reply.push(reply))
    }

    fn in_session(self, session: &str) -> Self {
        self.with(|span| span.context.session_id = Some(session.to_owned()))
    }

    fn by(self, agent: &str) -> Self {
        self.with(|span| span.context.agent = Some(agent.to_owned()))
    }

    fn failing(self, message: &str) -> Self {
        self.with(|span| span.failure = Some(Failure { message: message.to_owned(), ..Failure::default() }))
    }
}

impl SpanExt for Span {
    fn with(mut self, change: impl FnOnce(&mut Span)) -> Self {
        change(&mut self);
        self
    }
}

pub(crate) fn ledger(config: serde_json::Value) -> Ledger {
    Ledger::new(serde_json::from_value::<LedgerConfig>(config).unwrap(), None).unwrap()
}

pub(crate) struct Settled {
    /// In order of start.
    pub(crate) calls: Vec<Call>,
    pub(crate) findings: Vec<Finding>,
}

pub(crate) fn settle(spans: &[Span]) -> Settled {
    settle_with(&ledger(serde_json::json!({})), spans, true)
}

/// Only prices and splits one call.
pub(crate) fn split(ledger: &Ledger, span: Span) -> Call {
    let spans = [span];
    let mut ledgers = find_calls(&spans);
    ledger.price_calls(&mut ledgers);
    ledger.split_prompts(&mut ledgers, &spans, &ScenarioTexts { keeps_content: true });
    ledgers.remove(0).calls.remove(0)
}

/// Also checks that the parts add up, and that a second run, another order, a pass for each trace and
/// texts that must be fetched change nothing.
pub(crate) fn settle_with(ledger: &Ledger, spans: &[Span], keeps_content: bool) -> Settled {
    let texts = ScenarioTexts { keeps_content };
    let run = |mut ledgers: Vec<TraceLedger>, spans: &[Span], earlier: &[Call]| {
        ledger.price_calls(&mut ledgers);
        ledger.split_prompts(&mut ledgers, spans, &texts);
        ledger.explain(&mut ledgers, earlier, &texts);
        ledgers.sort_by_key(|ledger| (ledger.trace.start, ledger.trace.trace_id));
        ledgers
    };
    let ledgers = run(find_calls(spans), spans, &[]);
    let backwards: Vec<Span> = spans.iter().rev().cloned().collect();
    assert_eq!(run(ledgers.iter().rev().cloned().collect(), &backwards, &[]), ledgers);
    let mut calls: Vec<Call> = ledgers.iter().flat_map(|ledger| ledger.calls.clone()).collect();
    calls.sort_by_key(Call::reference);
    for together in &ledgers {
        let own: Vec<Span> =
            spans.iter().filter(|span| span.trace_id == together.trace.trace_id).cloned().collect();
        assert_eq!(&run(find_calls(&own), &own, &calls)[0], together);
    }
    if keeps_content {
        let mut again = ledgers.clone();
        in_three_rounds(|texts| ledger.split_prompts(&mut again, spans, texts));
        in_three_rounds(|texts| ledger.explain(&mut again, &[], texts));
        assert_eq!(again, ledgers);
    }
    calls.iter().for_each(assert_adds_up);
    Settled { calls, findings: Finding::merge(ledgers.into_iter().flat_map(|ledger| ledger.findings)) }
}

fn assert_adds_up(call: &Call) {
    let sum = |tokens: fn(&spanledger_model::Segment) -> u64| call.segments.iter().map(tokens).sum::<u64>();
    assert_eq!(sum(|segment| segment.tokens), call.usage.input_tokens.unwrap_or(0));
    assert_eq!(sum(|segment| segment.cache_read_tokens), call.usage.cache_read_tokens.unwrap_or(0));
    assert_eq!(sum(|segment| segment.cache_write_tokens), call.usage.cache_write_tokens.unwrap_or(0));
    let costs = call.segments.iter().map(|segment| segment.cost).chain([call.output_cost]);
    assert_eq!(costs.sum::<Option<spanledger_model::Money>>(), call.cost);
    assert!((0..=call.cost.unwrap_or_default().0).contains(&call.avoidable.0));
}
