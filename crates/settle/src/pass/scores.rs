//! The scores that came with the telemetry, or beside it.

use std::collections::HashMap;

use spanledger_model::{
    Origin, Project, ReportedScore, Score, ScoreId, ScoreSource, ScoreTarget, Span, SpanKind, TargetKind,
    TraceId, TraceLedger,
};
use spanledger_store::{Prompts, Store, StoreError};

/// Stores the scores that these spans carry. Doing so again changes nothing but what is known of their targets.
pub(super) async fn store_reported_scores(
    store: &Store,
    project: &Project,
    ledgers: &[TraceLedger],
    spans: &[Span],
    is_large: impl Fn(TraceId) -> bool,
) -> Result<(), StoreError> {
    let mut scores = Vec::new();
    for span in spans.iter().filter(|span| !span.scores.is_empty()) {
        let of_trace = || ledgers.iter().filter(|ledger| ledger.trace.trace_id == span.trace_id);
        // Of a large trace, some spans are only the context of the parts being settled.
        if is_large(span.trace_id) && !of_trace().any(|ledger| ledger.holds(span.position())) {
            continue;
        }
        for (index, reported) in span.scores.iter().enumerate() {
            let id = ScoreId::of(project, &["span", &format!("{}:{}:{index}", span.trace_id, span.span_id)]);
            let target = reported_target(store, project, ledgers, span, reported).await?;
            scores.push(Score {
                id,
                name: reported.name.clone(),
                target,
                value: reported.value.filter(|value| value.abs() <= Score::MAX_VALUE),
                label: reported.label.clone(),
                explanation: reported.explanation.clone(),
                // Only someone who is signed in can speak as a reviewer.
                source: (reported.source.as_deref().and_then(|source| source.parse().ok())).map_or(
                    ScoreSource::App,
                    |source| {
                        if source == ScoreSource::Human { ScoreSource::User } else { source }
                    },
                ),
                synthetic: span
                    .attributes
                    .iter()
                    .any(|(key, value)| key == "spanledger.synthetic" && value == "true"),
                created_at: span.received_at,
                ..Score::default()
            });
        }
    }
    store.scores.put(project, &scores).await
}

async fn reported_target(
    store: &Store,
    project: &Project,
    ledgers: &[TraceLedger],
    span: &Span,
    reported: &ReportedScore,
) -> Result<ScoreTarget, StoreError> {
    if let Some(response_id) = &reported.response_id {
        let of_response = |ledger: &TraceLedger| {
            let call =
                ledger.calls.iter().find(|call| call.facts.response_id.as_ref() == Some(response_id))?;
            Some(ScoreTarget::within(ledger, Some(call.id)))
        };
        if let Some(target) = ledgers.iter().find_map(of_response) {
            return Ok(target);
        }
        let elsewhere = store.targets.trace_of_response(project, response_id, span.start).await?;
        if let Some(target) = elsewhere.as_ref().and_then(of_response) {
            return Ok(target);
        }
    }
    let only_carries_it =
        span.origin != Origin::Span || (span.kind == SpanKind::Other && span.start == span.end);
    let judged = span.parent_span_id.filter(|_| only_carries_it).unwrap_or(span.span_id);
    let unplaced = ScoreTarget {
        trace_id: span.trace_id,
        span_id: Some(judged),
        start_time: span.start,
        ..ScoreTarget::default()
    };
    let mut of_trace = ledgers.iter().filter(|ledger| ledger.trace.trace_id == span.trace_id);
    let with_call =
        of_trace.clone().find(|ledger| ledger.calls.iter().any(|call| call.span_ids.contains(&judged)));
    let ledger = with_call.or(of_trace.next());
    let target = ledger.and_then(|ledger| match reported.target {
        Some(TargetKind::Session) => ScoreTarget::session(std::slice::from_ref(ledger)),
        Some(TargetKind::Trace) => Some(ScoreTarget::within(ledger, None)),
        _ => Some(ScoreTarget::within(ledger, Some(judged))),
    });
    Ok(target.unwrap_or(unplaced))
}

/// Langfuse's clients send a score while its trace still grows, so its call, model and session may only be known now.
pub(super) async fn retarget_langfuse_scores(
    store: &Store,
    projects: &[Project],
    trace_ids: &[TraceId],
) -> Result<(), StoreError> {
    let mut by_project: HashMap<Project, Vec<Score>> = HashMap::new();
    for (project, score) in store.scores.of_traces(projects, trace_ids).await? {
        if score.external_id.is_some() && score.target.kind != TargetKind::Session {
            by_project.entry(project).or_default().push(score);
        }
    }
    for (project, scores) in by_project {
        let scored: Vec<TraceId> = scores.iter().map(|score| score.target.trace_id).collect();
        let ledgers = store.ledgers.traces(&project, &scored, Prompts::Skip).await?;
        let ledgers: HashMap<_, _> = ledgers.iter().map(|ledger| (ledger.trace.trace_id, ledger)).collect();
        let mut changed = Vec::new();
        for score in scores {
            let Some(ledger) = ledgers.get(&score.target.trace_id) else { continue };
            let target = ScoreTarget::within(ledger, score.target.span_id);
            if target != score.target {
                changed.push(Score { target, ..score });
            }
        }
        store.scores.put(&project, &changed).await?;
    }
    Ok(())
}
