//! What the traces and scores show of an experiment's items.

use std::collections::HashMap;

use spanledger_model::{
    BlockKind, Case, Money, Project, RunScore, Score, Span, SpanId, TargetKind, TextRef, TraceId,
    TraceLedger, Trial,
};
use spanledger_query::wire::milliseconds;
use spanledger_store::{Prompts, RunItem, ScoreQuery, Texts};

use crate::{Evals, Result};

const TRACES_AT_ONCE: usize = 200;
const MAX_SCORES_AT_ONCE: usize = 100_000;

#[derive(Clone)]
pub(super) struct Observed {
    /// With no number and no grades.
    pub trial: Trial,
    /// For an item that no dataset has.
    pub case: Case,
    /// Of the calls in its trace that are no part of any item's task.
    pub evaluator_cost: Money,
}

/// The items that lie in one trace, which is more than one where the app ran the experiment within a span.
struct ItemsOfTrace<'a> {
    items: Vec<&'a RunItem>,
    ledger: &'a TraceLedger,
    spans: HashMap<SpanId, &'a Span>,
    scores: Vec<&'a Score>,
}

impl Evals {
    /// For each item, unless its span has not arrived.
    pub(super) async fn observe(
        &self,
        project: &Project,
        items: &[RunItem],
    ) -> Result<Vec<Option<Observed>>> {
        let mut by_trace: HashMap<TraceId, Vec<&RunItem>> = HashMap::new();
        for item in items {
            by_trace.entry(item.trace_id).or_default().push(item);
        }
        let mut observed: HashMap<(TraceId, String), Observed> = HashMap::new();
        for trace_ids in Vec::from_iter(by_trace.keys().copied()).chunks(TRACES_AT_ONCE) {
            let scored =
                ScoreQuery { trace_ids: Some(trace_ids.to_vec()), ..ScoreQuery::of_project(project) };
            let (ledgers, spans, scores) = tokio::try_join!(
                self.store.ledgers.traces(project, trace_ids, Prompts::Skip),
                self.store.spans.thin(project, trace_ids),
                self.store.scores.list(&scored, None, MAX_SCORES_AT_ONCE)
            )?;
            let mut traces = Vec::new();
            for ledger in &ledgers {
                let trace_id = ledger.trace.trace_id;
                traces.push(ItemsOfTrace {
                    items: by_trace.remove(&trace_id).unwrap_or_default(),
                    ledger,
                    spans: spans
                        .iter()
                        .filter(|span| span.trace_id == trace_id)
                        .map(|span| (span.span_id, span))
                        .collect(),
                    scores: scores
                        .iter()
                        .filter(|score| score.target.trace_id == trace_id && is_of_a_trial(score))
                        .collect(),
                });
            }
            let wanted = traces
                .iter()
                .flat_map(|trace| trace.items.iter().flat_map(|item| trace.texts_of(item)))
                .flatten();
            let hashes: Vec<_> = wanted.map(|text| text.hash).collect();
            let texts = self.store.contents.texts(project, hashes).await?;
            for trace in &traces {
                for (position, item) in trace.items.iter().enumerate() {
                    let key = (item.trace_id, item.item_id.clone());
                    observed.extend(trace.observe(position, &texts).map(|seen| (key, seen)));
                }
            }
        }
        Ok(items.iter().map(|item| observed.remove(&(item.trace_id, item.item_id.clone()))).collect())
    }
}

/// A score such as `toxic` passes with 0, which only its sender can say.
fn trial_score(score: &Score) -> RunScore {
    let is_inverted = score.metadata.as_ref().is_some_and(|metadata| metadata["lower_is_better"] == true);
    let verdict = match score.value {
        Some(0.0) if is_inverted => Some(Score::PASS.to_owned()),
        Some(1.0) if is_inverted => Some(Score::FAIL.to_owned()),
        _ => None,
    };
    let plain = RunScore::from(score.clone());
    RunScore { label: verdict.or(plain.label.clone()), ..plain }
}

fn is_of_a_trial(score: &Score) -> bool {
    score.target.kind != TargetKind::Session && score.error.is_none() && score.name != Score::NOTE
}

impl<'a> ItemsOfTrace<'a> {
    fn span_of(&self, item: &RunItem) -> Option<&'a Span> {
        match item.span_id {
            Some(span_id) => self.spans.get(&span_id).copied(),
            None => self
                .spans
                .values()
                .copied()
                .min_by_key(|span| (span.parent_span_id.is_some(), span.position())),
        }
    }

    /// Its input, its output and what was expected.
    fn texts_of(&self, item: &RunItem) -> [Option<TextRef>; 3] {
        let Some(span) = self.span_of(item) else { return [None; 3] };
        let reply = span.reply.iter().rfind(|block| block.kind == BlockKind::Text).map(|block| block.text);
        let last_answer = self.ledger.trace.answer.filter(|_| item.span_id.is_none());
        [
            span.input,
            span.output.or(reply).or(last_answer),
            span.experiment.as_ref().and_then(|item| item.expected),
        ]
    }

    /// The place of the item whose task holds this span.
    fn owner(&self, span_id: SpanId) -> Option<usize> {
        let ancestors = std::iter::successors(Some(span_id), |id| self.spans.get(id)?.parent_span_id);
        // Parents may form a loop.
        let mut ancestors = ancestors.take(self.spans.len() + 1);
        ancestors.find_map(|id| self.items.iter().position(|item| item.span_id.is_none_or(|own| own == id)))
    }

    fn observe(&self, position: usize, texts: &Texts) -> Option<Observed> {
        let item = self.items[position];
        let span = self.span_of(item)?;
        let [input, output, expected] =
            self.texts_of(item).map(|text| Some(texts.get(&text?.hash)?.to_string()));
        let (mut costs, mut evaluator_cost) = (Vec::new(), Money::ZERO);
        for call in &self.ledger.calls {
            match self.owner(call.id) {
                Some(owner) if owner == position => costs.push(call.cost),
                None if position == 0 && !item.is_linked => evaluator_cost += call.cost.unwrap_or_default(),
                _ => {}
            }
        }
        let is_own = |score: &&&Score| match score.target.span_id.and_then(|span_id| self.owner(span_id)) {
            Some(owner) => owner == position,
            None => self.items.len() == 1,
        };
        let mut scores: Vec<&Score> = self.scores.iter().filter(is_own).copied().collect();
        scores.sort_by_key(|score| (&score.name, score.created_at));
        let whole = &self.ledger.trace;
        let trial = Trial {
            case_id: item.item_id.clone(),
            trace_id: item.trace_id,
            start_time: span.start,
            duration_ms: milliseconds(if item.span_id.is_some() {
                span.duration()
            } else {
                whole.end.since(whole.start)
            }),
            output: output.unwrap_or_default(),
            error: span.failure.as_ref().map(|failure| failure.message.clone()),
            cost_usd: (!costs.is_empty()).then(|| costs.into_iter().sum()).flatten(),
            scores: scores.into_iter().map(trial_score).collect(),
            ..Trial::default()
        };
        let case = Case { input: input.into(), expected: expected.map(Into::into), ..Case::default() };
        Some(Observed { trial, case, evaluator_cost })
    }
}
