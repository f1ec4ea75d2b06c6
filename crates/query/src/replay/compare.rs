//! Two sessions side by side.

use serde::Serialize;
use spanledger_model::{Call, Money};
use utoipa::ToSchema;

use super::{
    Paging, Passage, PromptChanges, SegmentTotal, Session, fill_passages, load_call, prompt_changes,
    segment_totals,
};
use crate::{Reader, Result, wire};

const TURNS_PER_PAGE: usize = 25;
const PREVIEW_BYTES: usize = 600;

#[derive(Debug, Serialize, ToSchema)]
pub struct ComparedTurn {
    pub question: Option<Passage>,
    pub answer: Option<Passage>,
    pub model_calls: u64,
    pub cost_usd: Money,
    pub unpriced_calls: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ComparedSession {
    pub session_id: String,
    pub duration_ms: f64,
    pub totals: wire::Totals,
    pub models: Vec<String>,
    pub segments: Vec<SegmentTotal>,
    /// The calls whose input could not be split, so that `segments` are lower bounds.
    pub unsplit_calls: u64,
    pub findings: Vec<wire::Finding>,
    /// Those on the page that `turn_paging` names.
    pub turns: Vec<ComparedTurn>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Comparison {
    pub a: ComparedSession,
    pub b: ComparedSession,
    pub turn_paging: Paging,
    /// From the first prompt of `a` to that of `b`. Null where either has no call, or its prompt was not recorded whole.
    pub first_prompt: Option<PromptChanges>,
}

/// Whether the telemetry holds all of its prompt, as far as is known.
fn has_whole_prompt(call: &Call) -> bool {
    use spanledger_model::Notice::{AttributesDropped, ContentCut, ContentNotCaptured, ContentNotRead};
    let lacks_text = [ContentNotCaptured, ContentNotRead, ContentCut, AttributesDropped];
    let is_chained = call.facts.context_edit.as_ref().is_some_and(|edit| edit.previous_response_id.is_some());
    !is_chained && !call.notices.iter().any(|notice| lacks_text.contains(notice))
}

fn is_split(call: &Call) -> bool {
    call.usage.input_tokens.is_some() && has_whole_prompt(call)
}

async fn describe(reader: &Reader, session: &Session, paging: Paging) -> Result<ComparedSession> {
    let on_page = session.turns().iter().skip(paging.range().start).take(paging.page_size);
    let mut turns: Vec<ComparedTurn> = on_page
        .map(|turn| ComparedTurn {
            question: turn.question.map(Into::into),
            answer: turn.answer.map(Into::into),
            model_calls: turn.totals.model_calls,
            cost_usd: turn.totals.cost,
            unpriced_calls: turn.totals.unpriced_calls,
        })
        .collect();
    let passages =
        turns.iter_mut().flat_map(|turn| turn.question.iter_mut().chain(&mut turn.answer)).collect();
    fill_passages(reader, &session.project, passages, PREVIEW_BYTES).await?;
    let models: std::collections::BTreeSet<&String> =
        session.calls.iter().filter_map(|call| call.model.as_ref()).collect();
    Ok(ComparedSession {
        session_id: session.id.clone(),
        duration_ms: wire::milliseconds(session.end().since(session.start())),
        totals: session.totals.into(),
        models: models.into_iter().cloned().collect(),
        segments: segment_totals(&session.calls),
        unsplit_calls: session.calls.iter().filter(|call| !is_split(call)).count() as u64,
        findings: session.findings.iter().map(Into::into).collect(),
        turns,
    })
}

pub async fn compare_sessions(
    reader: &Reader,
    [a, b]: [&Session; 2],
    page: Option<usize>,
    part_page: Option<usize>,
) -> Result<Comparison> {
    let turn_paging = Paging::new(a.turns().len().max(b.turns().len()), TURNS_PER_PAGE, page);
    let first_call =
        |session: &Session| session.calls.iter().find(|call| !call.is_embedding).map(Call::reference);
    let mut first_prompt = None;
    if let Some((old, new)) = first_call(a).zip(first_call(b)) {
        let (before, call) =
            tokio::try_join!(load_call(reader, &a.project, old), load_call(reader, &b.project, new))?;
        if [&before, &call].iter().all(|call| !call.prompt.is_empty() && has_whole_prompt(call)) {
            first_prompt = Some(prompt_changes(reader, &b.project, &call, Some(old), part_page).await?);
        }
    }
    let (a, b) = tokio::try_join!(describe(reader, a, turn_paging), describe(reader, b, turn_paging))?;
    Ok(Comparison { a, b, turn_paging, first_prompt })
}
