//! Tool calls that were repeated, that looped on an error, or whose result was too large.
//!
//! Tool spans show these within a trace. Prompts show them too, and tell what they cost, as each prompt
//! carries the calls and results before it.

use std::hash::Hash;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use serde_json::Value;
use spanledger_model::{
    BlockKind, ContentHash, Event, EventKind, Finding, FindingKind, Money, Role, SpanId, TextRef, TextSource,
};

use super::report::TraceFindings;
use crate::prices::cost_of_tokens;
use crate::stable_hash::StableHash;
use crate::timeline::TimelineEntry;
use crate::wording::{grouped, shortened};

/// A second try after an error is a retry. The third makes a loop.
const ERROR_LOOP_CALLS: usize = 3;
/// In a later turn the user may well want a fresh answer, so only a large result that comes again is waste.
const MIN_TOKENS_REPEATED_ACROSS_TURNS: u32 = 900;
const MAX_PLACEHOLDER_TOKENS: u32 = 24;
const PLACEHOLDER_WORDS: [&str; 5] = ["cleared", "omitted", "removed", "elided", "truncated"];

static ERROR_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"^[^a-z]{0,4}(?:<tool_use_error|[a-z_.]*(?:error|exception)[:\x20\]]|traceback|fatal|failed|an error)";
    let field =
        r#""error": ?["{t]|"(?:is_?error)": ?true|"status": ?"(?:error|failed)"|"(?:ok|success)": ?false"#;
    let phrase = "^.{0,80}(?:connection refused|timed out|permission denied|no such file)";
    Regex::new(&format!("{start}|{field}|{phrase}")).expect("the pattern is a constant")
});

/// A tool call and its result, as they stand in one prompt.
struct ToolExchange<'p> {
    turn: usize,
    tool: &'p str,
    call_id: Option<&'p str>,
    arguments: Option<TextRef>,
    result: TextRef,
    call_tokens: Range<u64>,
    result_tokens: Range<u64>,
    is_cut: bool,
}

/// A trace's tool spans, by what a prompt says of them.
pub(super) struct ToolSpans<'e> {
    all: Vec<&'e Event>,
    by_call_id: HashMap<&'e str, &'e Event>,
    by_output: HashMap<ContentHash, &'e Event>,
}

impl<'e> ToolSpans<'e> {
    pub(super) fn of(events: &'e [Event]) -> Self {
        let all: Vec<&Event> = events.iter().filter(|event| event.kind == EventKind::ToolCall).collect();
        Self {
            by_call_id: all
                .iter()
                .filter_map(|event| Some((event.tool_call_id.as_deref()?, *event)))
                .collect(),
            by_output: all.iter().filter_map(|event| Some((event.output?.hash, *event))).collect(),
            all,
        }
    }

    pub(super) fn has_run(&self, tool: &str) -> bool {
        self.all.iter().any(|event| event.name == tool && !event.failed)
    }

    fn of_exchange(&self, exchange: &ToolExchange) -> Option<&'e Event> {
        let by_id = exchange.call_id.and_then(|id| self.by_call_id.get(id));
        by_id.or_else(|| self.by_output.get(&exchange.result.hash)).copied()
    }
}

pub(super) struct ToolJudge<'x> {
    texts: &'x dyn TextSource,
    oversized_tokens: u32,
    canonical_arguments: HashMap<ContentHash, u64>,
    errors: HashMap<ContentHash, bool>,
}

impl<'x> ToolJudge<'x> {
    pub(super) fn new(texts: &'x dyn TextSource, oversized_tokens: u32) -> Self {
        Self { texts, oversized_tokens, canonical_arguments: HashMap::default(), errors: HashMap::default() }
    }

    pub(super) fn judge(
        &mut self,
        entries: &[&TimelineEntry],
        spans: &ToolSpans,
        report: &mut TraceFindings,
    ) {
        for entry in entries {
            let exchanges = exchanges(entry);
            self.repeats_in_prompt(entry, &exchanges, spans, report);
            for exchange in exchanges.iter().filter(|exchange| exchange.result.tokens > self.oversized_tokens)
            {
                self.oversized_in_prompt(entry, exchange, spans, report);
            }
        }
        let has_results = |entry: &&TimelineEntry| {
            entry.call.prompt.iter().any(|block| block.kind == BlockKind::ToolResult)
        };
        let unseen_readers = if entries.iter().any(has_results) { &[] } else { entries };
        self.repeats_in_spans(spans, unseen_readers, report);
        for event in &spans.all {
            if let Some(output) = event.output.filter(|output| output.tokens > self.oversized_tokens)
                && let Some(wasted) = cost_to_next_call(event, unseen_readers)
            {
                let finding =
                    Finding { wasted, span_ids: main_span(event), ..oversized(&event.name, output) };
                report.add(event.start, event.agent.as_deref(), finding);
            }
        }
    }

    fn repeats_in_prompt(
        &mut self,
        entry: &TimelineEntry,
        exchanges: &[ToolExchange],
        spans: &ToolSpans,
        report: &mut TraceFindings,
    ) {
        let whole = exchanges.iter().filter(|exchange| !exchange.is_cut && exchange.arguments.is_some());
        for alike in self.repeats(
            whole,
            |exchange| (exchange.tool, exchange.result.hash),
            |exchange| exchange.arguments,
        ) {
            if self.is_placeholder(alike[0].result) {
                continue;
            }
            let events: Vec<&Event> =
                alike.iter().filter_map(|exchange| spans.of_exchange(exchange)).collect();
            let failed = events.iter().any(|event| event.failed)
                || self.reads_as_error(alike[0].tool, alike[0].result, report);
            let counts_across_turns = failed || alike[0].result.tokens >= MIN_TOKENS_REPEATED_ACROSS_TURNS;
            let repeats: Vec<&ToolExchange> = alike
                .windows(2)
                .filter(|pair| counts_across_turns || pair[0].turn == pair[1].turn)
                .map(|pair| pair[1])
                .collect();
            if repeats.is_empty() {
                continue;
            }
            let Some(mut finding) = repetition(alike[0].tool, repeats.len() + 1, failed, None) else {
                continue;
            };
            let needless =
                repeats.iter().flat_map(|again| [again.call_tokens.clone(), again.result_tokens.clone()]);
            finding.wasted = needless.clone().map(|tokens| entry.cost_of(tokens)).sum();
            finding.span_ids = events.into_iter().flat_map(main_span).collect();
            if let Some(waste) = report.add_on(entry.call, finding) {
                waste.needless.extend(needless);
            }
        }
    }

    /// `readers` are the trace's calls where their prompts don't show the results.
    fn repeats_in_spans(
        &mut self,
        spans: &ToolSpans,
        readers: &[&TimelineEntry],
        report: &mut TraceFindings,
    ) {
        // A result that was not recorded may have differed each time, but the same error is evidence enough.
        let known =
            spans.all.iter().copied().filter(|event| event.failed || event.input.and(event.output).is_some());
        let outcome = |event: &'_ Event| {
            (event.failed, event.output.filter(|_| !event.failed).map(|output| output.hash))
        };
        let key = |event: &Event| {
            (
                event.agent_span_id,
                event.agent.clone(),
                event.name.clone(),
                event.message.clone(),
                outcome(event),
            )
        };
        for alike in self.repeats(known, key, |event| event.input) {
            let (first, last) = (alike[0], alike[alike.len() - 1]);
            let failed = first.failed
                || first.output.is_some_and(|output| self.reads_as_error(&first.name, output, report));
            let Some(mut finding) = repetition(&first.name, alike.len(), failed, first.message.as_deref())
            else {
                continue;
            };
            let costs = alike[1..].iter().filter_map(|again| cost_to_next_call(again, readers).flatten());
            finding.wasted = costs.reduce(|sum, cost| sum + cost);
            finding.span_ids = alike.iter().copied().flat_map(main_span).collect();
            report.add(alike[1].start, last.agent.as_deref(), finding);
        }
    }

    /// The groups of two or more with one key and the same arguments, each in its order.
    fn repeats<'i, T, K: Hash + Eq>(
        &mut self,
        items: impl Iterator<Item = &'i T>,
        key: impl Fn(&'i T) -> K,
        arguments: impl Fn(&T) -> Option<TextRef>,
    ) -> Vec<Vec<&'i T>> {
        let items: Vec<&T> = items.collect();
        let mut counts: HashMap<K, usize> = HashMap::default();
        for item in &items {
            *counts.entry(key(item)).or_default() += 1;
        }
        let mut positions = HashMap::default();
        let mut groups: Vec<Vec<&T>> = Vec::new();
        for item in items.into_iter().filter(|item| counts[&key(item)] > 1) {
            let arguments = arguments(item).map(|text| self.canonical(text));
            let position = *positions.entry((key(item), arguments)).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(item);
        }
        groups.retain(|group| group.len() > 1);
        groups
    }

    /// The same for JSON in any order of keys and with any spacing.
    fn canonical(&mut self, arguments: TextRef) -> u64 {
        *self.canonical_arguments.entry(arguments.hash).or_insert_with(|| {
            let parsed =
                self.texts.text(arguments.hash).and_then(|text| serde_json::from_str::<Value>(&text).ok());
            let Some(mut value) = parsed else {
                return StableHash::of(arguments.hash.0).finish();
            };
            value.sort_all_objects();
            StableHash::of(value.to_string()).finish()
        })
    }

    /// Results that the app cleared are all alike, whatever they were.
    fn is_placeholder(&self, result: TextRef) -> bool {
        let text = (result.tokens <= MAX_PLACEHOLDER_TOKENS).then(|| self.texts.text(result.hash)).flatten();
        text.is_some_and(|text| PLACEHOLDER_WORDS.iter().any(|word| text.contains(word)))
    }

    fn reads_as_error(&mut self, tool: &str, result: TextRef, report: &TraceFindings) -> bool {
        if let Some(kept) = report.kept.as_ref().filter(|_| self.texts.text(result.hash).is_none()) {
            return kept.has_finding(FindingKind::ErrorLoop, tool);
        }
        *self.errors.entry(result.hash).or_insert_with(|| {
            let text = self.texts.text(result.hash).unwrap_or_default();
            ERROR_TEXT.is_match(&text[..text.floor_char_boundary(200)].to_lowercase())
        })
    }

    /// Its whole cost is shown, but only the part beyond the limit counts as avoidable.
    fn oversized_in_prompt(
        &self,
        entry: &TimelineEntry,
        exchange: &ToolExchange,
        spans: &ToolSpans,
        report: &mut TraceFindings,
    ) {
        let tokens = exchange.result_tokens.clone();
        let finding = Finding {
            wasted: entry.cost_of(tokens.clone()),
            span_ids: spans.of_exchange(exchange).map(main_span).unwrap_or_default(),
            ..oversized(exchange.tool, exchange.result)
        };
        let allowed_share = f64::from(self.oversized_tokens) / f64::from(exchange.result.tokens);
        let allowed = ((tokens.end - tokens.start) as f64 * allowed_share) as u64;
        if let Some(waste) = report.add_on(entry.call, finding) {
            waste.needless.push(tokens.start + allowed..tokens.end);
        }
    }
}

/// Pairs each result that the model saw with its call: by id, else with the earliest call still unanswered.
fn exchanges<'p>(entry: &TimelineEntry<'p>) -> Vec<ToolExchange<'p>> {
    let prompt = &entry.call.prompt;
    let mut unanswered: Vec<usize> = Vec::new();
    let mut exchanges = Vec::new();
    let mut turn = 0;
    for (index, block) in prompt.iter().enumerate() {
        // Text that follows a tool's result is the app's own note.
        let follows_result = index > 0 && prompt[index - 1].kind == BlockKind::ToolResult;
        if (block.role, block.kind) == (Role::User, BlockKind::Text)
            && !block.continues_message
            && !follows_result
        {
            turn += 1;
        }
        if block.kind == BlockKind::ToolCall {
            unanswered.push(index);
        }
        if block.kind != BlockKind::ToolResult {
            continue;
        }
        let answers = |call: &usize| match (&prompt[*call].call_id, &block.call_id) {
            (Some(asked), Some(answered)) => asked == answered,
            _ => block.name.is_none() || block.name == prompt[*call].name,
        };
        let call = unanswered.iter().position(answers).map(|position| unanswered.remove(position));
        let positions = &entry.shape().positions;
        let Some(result_tokens) = positions[index].clone() else {
            continue;
        };
        exchanges.push(ToolExchange {
            turn,
            tool: call
                .and_then(|call| prompt[call].name.as_deref())
                .or(block.name.as_deref())
                .unwrap_or("A tool"),
            call_id: block.call_id.as_deref(),
            arguments: call.filter(|call| !prompt[*call].cut).map(|call| prompt[call].text),
            result: block.text,
            call_tokens: call.and_then(|call| positions[call].clone()).unwrap_or_default(),
            result_tokens,
            is_cut: block.cut,
        });
    }
    exchanges
}

fn main_span(event: &Event) -> Vec<SpanId> {
    event.span_ids.iter().copied().take(1).collect()
}

/// What a result cost as fresh input to the agent's next call. `None` if there is no call that can have held it.
fn cost_to_next_call(event: &Event, readers: &[&TimelineEntry]) -> Option<Option<Money>> {
    let tokens = u64::from(event.output?.tokens);
    let later = &readers[readers.partition_point(|entry| entry.call.start < event.start)..];
    let next = later
        .iter()
        .take(64)
        .find(|entry| !entry.call.is_embedding && entry.call.agent_span_id == event.agent_span_id)?;
    (next.input() * 2 >= tokens)
        .then(|| next.bill().map(|bill| cost_of_tokens(tokens.min(next.input()), bill.rates.input)))
}

fn repetition(tool: &str, times: usize, failed: bool, error: Option<&str>) -> Option<Finding> {
    let (kind, message, fix) = if failed {
        let error =
            error.map_or_else(|| "the same error".to_owned(), |error| format!("“{}”", shortened(error)));
        (
            FindingKind::ErrorLoop,
            format!(
                "{tool} was called repeatedly with the same arguments, and failed each time with {error}."
            ),
            "Make the error message tell the model what to do instead, and stop the agent after two identical failures.",
        )
    } else {
        (
            FindingKind::RepeatedToolCall,
            format!("{tool} was called again with the same arguments, and returned the same result."),
            "Answer a repeated call with a reference to the earlier result, and tell the model to reuse earlier results.",
        )
    };
    let (subject, tool) = (tool.to_owned(), Some(tool.to_owned()));
    let finding = Finding { kind, subject, tool, message, fix: fix.to_owned(), ..Finding::default() };
    (!failed || times >= ERROR_LOOP_CALLS).then_some(finding)
}

fn oversized(tool: &str, result: TextRef) -> Finding {
    Finding {
        kind: FindingKind::OversizedToolResult,
        subject: tool.to_owned(),
        instance: StableHash::of(result.hash.0).finish(),
        message: format!(
            "{tool} returned about {} tokens, which were billed as input in every later call that included them.",
            grouped(result.tokens.into())
        ),
        fix:
            "Have the tool filter, paginate or summarise its result, and clear old results from the history."
                .to_owned(),
        tool: Some(tool.to_owned()),
        ..Finding::default()
    }
}
