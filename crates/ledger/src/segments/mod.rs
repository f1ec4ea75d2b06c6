//! Splits each call's billed input into segments.
//!
//! A call's segments add up to its input tokens, and with its output cost to its cost, exactly. No step depends on a
//! text being there: without texts, a prompt is still split by role, from the counts taken at ingest.

#[cfg(test)]
mod accuracy;
mod blocks;
mod estimate;
mod identity;
mod kept;
mod layout;
mod provider_edits;
mod question;
#[cfg(test)]
mod question_tests;
mod reconcile;
mod retrieved;
mod sections;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use blocks::BlockCost;
use estimate::Estimator;
pub(crate) use estimate::tokens_per_o200k_token;
use foldhash::HashMap;
use identity::Identifier;
pub(crate) use kept::keep_segments;
use layout::{BlockPiece, Cutter};
pub(crate) use provider_edits::is_instruction;
use question::QuestionFinder;
pub use question::user_words;
pub(crate) use reconcile::{CLAUDE_TOOL_INSTRUCTION_TOKENS, Gap};
use reconcile::{Reconciler, Share};
use retrieved::Passages;
use spanledger_model::{
    Call, Money, Notice, Segment, SegmentKind, SegmentLabel, SegmentPart, Span, SpanId, SpanKind, TextSource,
    TraceId, TraceLedger,
};

use crate::notices::set_notice;
use crate::prices::{Charge, InputBuckets, Pricer, answer_usage, input_buckets};

/// Labels further above a call than this are not looked for, which also ends a cycle of parents.
const MAX_LABEL_DEPTH: usize = 256;
const COMPACTION_PASS: &str = "compaction pass";
const OTHER_PASSES: &str = "other passes within the call";

pub(crate) struct PromptSplitter<'a> {
    pricer: Pricer<'a>,
    texts: &'a dyn TextSource,
    /// In order of start, and only for traces that have labels or retrievals.
    spans: HashMap<TraceId, Vec<&'a Span>>,
    cutter: Cutter<'a>,
    estimator: Estimator<'a>,
    identifier: Identifier<'a>,
    questions: QuestionFinder<'a>,
}

impl<'a> PromptSplitter<'a> {
    pub(crate) fn new(pricer: Pricer<'a>, all_spans: &'a [Span], texts: &'a dyn TextSource) -> Self {
        let matters = |span: &&Span| {
            !span.segment_labels.is_empty() || !span.documents.is_empty() || span.kind == SpanKind::Retrieval
        };
        let mut spans: HashMap<TraceId, Vec<&Span>> =
            all_spans.iter().filter(matters).map(|span| (span.trace_id, Vec::new())).collect();
        for span in all_spans {
            spans.entry(span.trace_id).and_modify(|of_trace| of_trace.push(span));
        }
        for of_trace in spans.values_mut() {
            of_trace.sort_by_key(|span| (span.start, span.span_id));
        }
        let (cutter, estimator, identifier) =
            (Cutter::new(texts), Estimator::new(texts), Identifier::new(texts));
        Self { pricer, texts, spans, cutter, estimator, identifier, questions: QuestionFinder::new(texts) }
    }

    pub(crate) fn split_trace(&mut self, ledger: &mut TraceLedger) {
        let spans = self.spans.get(&ledger.trace.trace_id).cloned().unwrap_or_default();
        let mut passages = Passages::of_trace(&spans, self.texts);
        let spans_by_id: HashMap<SpanId, &Span> = spans.iter().map(|span| (span.span_id, *span)).collect();
        let mcp_servers: HashMap<&str, &str> = ledger
            .events
            .iter()
            .filter_map(|event| Some((event.name.as_str(), event.mcp_server.as_deref()?)))
            .collect();
        let asks = |span: &&&Span| span.parent_span_id.is_none() || span.kind == SpanKind::Retrieval;
        let asked: Vec<_> =
            spans.iter().filter(asks).filter_map(|span| Some(span.input?.hash)).take(4).collect();
        for call in &mut ledger.calls {
            let labels = labels_above(call, &spans_by_id);
            let pieces = self.cutter.cut(call, &labels, &mut passages);
            self.identifier.identify(call, &pieces);
            self.questions.find(call, &pieces, &asked);
            set_notice(call, Notice::ContextChangedByProvider, provider_edits::was_changed_by_provider(call));
            let charge = self.pricer.charge(call);
            call.segments = self.segments(call, pieces, &labels, charge.as_ref());
            for segment in &mut call.segments {
                segment.mcp_server = mcp_server(segment, &mcp_servers);
            }
            let input_cost: Money = call.segments.iter().filter_map(|segment| segment.cost).sum();
            call.output_cost = charge.map(|charge| charge.total - input_cost);
        }
        take_question(ledger);
    }

    fn segments(
        &mut self,
        call: &Call,
        pieces: Vec<BlockPiece>,
        labels: &[&SegmentLabel],
        charge: Option<&Charge>,
    ) -> Vec<Segment> {
        let Some(billed) = answer_usage(call).input_tokens else {
            return Vec::new();
        };
        let tokenizer = self.pricer.model(call).family.tokenizer();
        let estimates = self.estimator.estimate(&call.prompt, &pieces, tokenizer);
        let mut sizes = vec![0.0; call.prompt.len()];
        for (piece, estimate) in pieces.iter().zip(&estimates) {
            sizes[piece.block] += estimate.likely;
        }
        let seen = provider_edits::seen_blocks(call, &sizes, billed);
        let (pieces, estimates): (Vec<_>, Vec<_>) =
            pieces.into_iter().zip(estimates).filter(|(piece, _)| seen[piece.block]).unzip();
        let declared = labels
            .iter()
            .filter_map(|label| Some((*label, declared_tokens(label, &pieces)? as f64)))
            .collect();
        let shares =
            Reconciler { call, tokenizer, billed: billed as f64, declared }.shares(&pieces, &estimates);
        let mut segments = gather(&shares, call, charge);
        segments.extend(side_passes(call, charge));
        segments
    }
}

/// A trace's question is that of its first turn, or else of its first call.
pub(crate) fn take_question(ledger: &mut TraceLedger) {
    if let Some(question) = ledger.trace.turns.iter().find_map(|turn| turn.question) {
        (ledger.trace.question, ledger.trace.question_bytes) = (Some(question), None);
        return;
    }
    let mut chats = ledger.calls.iter().filter(|call| !call.is_embedding);
    if let Some(question) = chats.find_map(Call::question_text) {
        (ledger.trace.question, ledger.trace.question_bytes) = (Some(question.text), question.bytes);
    }
}

/// The labels of a call's spans and their ancestors, the nearest last.
fn labels_above<'s>(call: &Call, spans: &HashMap<SpanId, &'s Span>) -> Vec<&'s SegmentLabel> {
    let mut labels: Vec<&SegmentLabel> = Vec::new();
    for span_id in &call.span_ids {
        let lineage = std::iter::successors(spans.get(span_id), |span| spans.get(&span.parent_span_id?));
        let start = labels.len();
        for span in lineage.take(MAX_LABEL_DEPTH) {
            let unknown: Vec<_> =
                span.segment_labels.iter().filter(|label| !labels.contains(label)).collect();
            labels.splice(start..start, unknown);
        }
    }
    labels
}

/// The size of a labelled part that is not among the pieces.
fn declared_tokens(label: &SegmentLabel, pieces: &[BlockPiece]) -> Option<u64> {
    let is_found = |piece: &BlockPiece| {
        piece.category.kind == label.kind && piece.category.label.as_deref() == label.label.as_deref()
    };
    if pieces.iter().any(is_found) {
        return None;
    }
    label.tokens.or(label.text.filter(|_| pieces.is_empty()).map(|text| text.tokens.into()))
}

/// Lays the shares end to end over the billed input, and joins those of one kind and label.
fn gather(shares: &[Share], call: &Call, charge: Option<&Charge>) -> Vec<Segment> {
    let InputBuckets { read, write, fresh } = input_buckets(answer_usage(call));
    let billed = read + write + fresh;
    let total_weight: f64 = shares.iter().map(|share| share.weight).sum();
    let mut segments: Vec<Segment> = Vec::new();
    let mut positions = HashMap::default();
    let (mut weight_so_far, mut start) = (0.0, 0);
    for share in shares {
        weight_so_far += share.weight;
        let end = ((weight_so_far / total_weight * billed as f64).round() as u64).clamp(start, billed);
        if end == start && share.piece.is_none() {
            continue;
        }
        let position = *positions.entry(&share.category).or_insert(segments.len());
        if position == segments.len() {
            let label = share.category.label.as_deref().map(str::to_owned);
            segments.push(Segment { kind: share.category.kind, label, ..Segment::default() });
        }
        let segment = &mut segments[position];
        segment.tokens += end - start;
        segment.cache_read_tokens += overlap(&(start..end), &(0..read));
        segment.cache_write_tokens += overlap(&(start..end), &(read..read + write));
        segment.cost =
            charge.map(|charge| segment.cost.unwrap_or_default() + charge.bill.cost_of(start..end));
        segment
            .parts
            .extend(share.piece.map(|piece| SegmentPart { block: piece.block as u32, bytes: piece.bytes }));
        start = end;
    }
    segments
}

pub(crate) fn overlap(first: &Range<u64>, second: &Range<u64>) -> u64 {
    first.end.min(second.end).saturating_sub(first.start.max(second.start))
}

fn side_passes(call: &Call, charge: Option<&Charge>) -> Option<Segment> {
    let (all, answer) = (call.usage, answer_usage(call));
    let in_pass = |all: Option<u64>, answer: Option<u64>| all.unwrap_or(0) - answer.unwrap_or(0);
    let segment = Segment {
        kind: SegmentKind::Unattributed,
        tokens: in_pass(all.input_tokens, answer.input_tokens),
        cache_read_tokens: in_pass(all.cache_read_tokens, answer.cache_read_tokens),
        cache_write_tokens: in_pass(all.cache_write_tokens, answer.cache_write_tokens),
        cost: charge.map(|charge| charge.side_input),
        ..Segment::default()
    };
    let label = if call.facts.billing.other_passes.is_empty() { COMPACTION_PASS } else { OTHER_PASSES };
    (segment.tokens > 0).then(|| Segment { label: Some(label.to_owned()), ..segment })
}

/// Whether it is the input of passes other than the one that wrote the answer.
pub fn is_side_pass(segment: &Segment) -> bool {
    segment.parts.is_empty() && matches!(segment.label.as_deref(), Some(COMPACTION_PASS | OTHER_PASSES))
}

/// From the trace's own calls of the tool, or from a name such as `mcp__github__create_issue`.
fn mcp_server(segment: &Segment, servers: &HashMap<&str, &str>) -> Option<String> {
    let is_tool = matches!(segment.kind, SegmentKind::ToolDefinitions | SegmentKind::ToolResults);
    let tool = segment.label.as_deref().filter(|_| is_tool)?;
    let in_name = || Some(tool.strip_prefix("mcp__")?.split_once("__")?.0);
    servers.get(tool).copied().or_else(in_name).map(str::to_owned)
}
