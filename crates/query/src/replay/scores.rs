//! What people and graders made of a session.

use spanledger_model::{Score, ScoreTarget, TargetKind};
use spanledger_store::{ScoreQuery, Selection};

use super::{Session, Step};
use crate::{Reader, Result};

const MAX_SCORES: usize = 1000;

/// The newest scores of the session, its traces and its calls.
pub async fn session_scores(reader: &Reader, session: &Session) -> Result<Vec<Score>> {
    let query = ScoreQuery {
        selection: Selection { project: session.project.clone(), ..Selection::default() },
        // Scores are keyed by trace, and a session's own score lies under one of its traces.
        trace_ids: Some(session.traces.iter().map(|trace| trace.trace_id).collect()),
        ..ScoreQuery::default()
    };
    Ok(reader.store.scores.list(&query, None, MAX_SCORES).await?)
}

/// What a score that is given at this step judges: the call, or else its trace.
pub fn score_target(session: &Session, step: Step) -> ScoreTarget {
    let call = match step {
        Step::Call(index) => Some(&session.calls[index]),
        Step::Turn(_) | Step::Event(_) => None,
    };
    ScoreTarget {
        kind: if call.is_some() { TargetKind::Call } else { TargetKind::Trace },
        trace_id: session.trace_of(step),
        span_id: call.map(|call| call.id),
        session_id: Some(session.id.clone()),
        start_time: call.map_or(session.start(), |call| call.start),
        model: None,
        prompt_version: None,
        release: None,
    }
}
