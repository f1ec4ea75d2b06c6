//! Scores that come from outside: by the API, from people, and in telemetry.

mod incoming;

use std::collections::HashMap;
use std::time::Duration;

pub use incoming::{NewScore, check_score};
use serde::{Deserialize, Serialize};
use spanledger_model::{
    Project, Score, ScoreId, ScoreTarget, SpanId, TargetKind, Timestamp, TraceId, TraceLedger,
};
use spanledger_store::{Prompts, ScoreQuery};
use utoipa::ToSchema;

use crate::error::require;
use crate::{EvalError, Evals, Result};

/// How long a score waits for its trace.
const MAX_GAP: Duration = Duration::from_secs(7 * 86_400);
const PLACED_AT_ONCE: usize = 1000;
const MAX_BULK_SCORES: usize = 10_000;

/// Names a trace, a span or call within it, or a session.
#[derive(Clone, Debug, Default, Deserialize, ToSchema, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TargetRef {
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    /// Used when there is no `trace_id`.
    pub session_id: Option<String>,
}

impl From<&ScoreTarget> for TargetRef {
    fn from(target: &ScoreTarget) -> Self {
        if target.kind == TargetKind::Session {
            return Self { session_id: target.session_id.clone(), ..Self::default() };
        }
        Self { trace_id: Some(target.trace_id), span_id: target.span_id, session_id: None }
    }
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct StoredScores {
    pub stored: usize,
    pub refused: Vec<RefusedScore>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RefusedScore {
    /// Its place in the request, counted from 0.
    pub index: usize,
    pub message: String,
}

impl Evals {
    /// `person` signs a human score. A trace that has not arrived yet can be scored, but such a session cannot.
    pub async fn add_score(&self, project: &Project, person: &str, new: NewScore) -> Result<Score> {
        let mut score = new.checked(project, person)?;
        match self.locate(project, &TargetRef::from(&score.target), Prompts::Skip).await {
            Err(EvalError::NotFound(_)) if score.target.kind != TargetKind::Session => {}
            located => score.target = located?.0,
        }
        self.store.scores.put(project, std::slice::from_ref(&score)).await?;
        Ok(score)
    }

    /// Each item is a [`NewScore`]. One that is refused costs only itself.
    pub async fn add_scores(
        &self,
        project: &Project,
        person: &str,
        items: Vec<serde_json::Value>,
    ) -> Result<StoredScores> {
        require!(items.len() <= MAX_BULK_SCORES, "Send up to {MAX_BULK_SCORES} scores at a time.");
        let (mut latest, mut outcome) = (HashMap::new(), StoredScores::default());
        for (index, item) in items.into_iter().enumerate() {
            let new = NewScore::deserialize(item)
                .map_err(|error| EvalError::Invalid(format!("It is not a score: {error}.")));
            match new.and_then(|new| new.checked(project, person)) {
                Ok(score) => {
                    latest.insert(score.id, score);
                    outcome.stored += 1;
                }
                Err(error) => outcome.refused.push(RefusedScore { index, message: error.to_string() }),
            }
        }
        for scores in Vec::from_iter(latest.into_values()).chunks(PLACED_AT_ONCE) {
            self.put_scores(project, scores.to_vec()).await?;
        }
        Ok(outcome)
    }

    /// The stored score whose place this one would take.
    pub async fn score_replaced_by(
        &self,
        project: &Project,
        person: &str,
        new: NewScore,
    ) -> Result<Option<Score>> {
        let id = Some(new.checked(project, person)?.id);
        Ok(self
            .store
            .scores
            .list(&ScoreQuery { id, ..ScoreQuery::of_project(project) }, None, 1)
            .await?
            .pop())
    }

    /// Stores checked scores whose targets hold only their ids. One whose trace or session is not there waits for it.
    pub async fn put_scores(&self, project: &Project, mut scores: Vec<Score>) -> Result<()> {
        let ids: Vec<ScoreId> = scores.iter().map(|score| score.id).collect();
        let mut earlier = self.store.scores.with_ids(project, &ids).await?;
        self.place(project, &mut scores).await?;
        self.store.scores.put(project, &scores).await?;
        // A row takes the place of another only within its trace.
        let traces: HashMap<ScoreId, TraceId> =
            scores.iter().map(|score| (score.id, score.target.trace_id)).collect();
        earlier.retain(|score| traces.get(&score.id) != Some(&score.target.trace_id));
        self.store.scores.delete(project, &earlier).await?;
        // A trace that was settled meanwhile did not find these scores.
        self.place_again(project, scores).await
    }

    /// Gives scores the session, time and model of their targets, where those are complete.
    async fn place(&self, project: &Project, scores: &mut [Score]) -> Result<()> {
        let trace_ids: Vec<TraceId> = scores.iter().map(|score| score.target.trace_id).collect();
        let mut ledgers = self.store.ledgers.traces(project, &trace_ids, Prompts::Skip).await?;
        ledgers.retain(|ledger| ledger.trace.has_root || ledger.trace.complete_at() <= Timestamp::now());
        let ledgers: HashMap<TraceId, TraceLedger> =
            ledgers.into_iter().map(|ledger| (ledger.trace.trace_id, ledger)).collect();
        let mut sessions: HashMap<String, Option<ScoreTarget>> = HashMap::new();
        for Score { target, .. } in scores {
            let placed = match target.session_id.as_ref().filter(|_| target.kind == TargetKind::Session) {
                None => {
                    ledgers.get(&target.trace_id).map(|ledger| ScoreTarget::within(ledger, target.span_id))
                }
                Some(id) if sessions.contains_key(id) => sessions[id].clone(),
                Some(id) => {
                    let found =
                        ScoreTarget::session(&self.store.ledgers.session(project, id, Prompts::Skip).await?);
                    sessions.insert(id.clone(), found.clone());
                    found
                }
            };
            if let Some(placed) = placed {
                *target = placed;
            }
        }
        Ok(())
    }

    pub async fn delete_score(&self, project: &Project, id: ScoreId) -> Result<()> {
        let scores = self
            .store
            .scores
            .list(&ScoreQuery { id: Some(id), ..ScoreQuery::of_project(project) }, None, 10)
            .await?;
        if scores.is_empty() {
            return Err(EvalError::NotFound(format!("Project `{project}` has no score {id}.")));
        }
        Ok(self.store.scores.delete(project, &scores).await?)
    }

    /// The target, and the traces that it lies in.
    pub(crate) async fn locate(
        &self,
        project: &Project,
        reference: &TargetRef,
        prompts: Prompts,
    ) -> Result<(ScoreTarget, Vec<TraceLedger>)> {
        let missing = |what| {
            EvalError::NotFound(format!("Project `{project}` has no {what}. Check the id and `project`."))
        };
        if let Some(trace_id) = reference.trace_id {
            let ledger = self.store.ledgers.trace(project, trace_id, prompts).await?;
            let ledger = ledger.ok_or_else(|| missing(format!("trace {trace_id}")))?;
            return Ok((ScoreTarget::within(&ledger, reference.span_id), vec![ledger]));
        }
        let Some(session_id) = &reference.session_id else {
            return Err(EvalError::Invalid("Give a `trace_id` or a `session_id`.".into()));
        };
        let ledgers = self.store.ledgers.session(project, session_id, prompts).await?;
        Ok((
            ScoreTarget::session(&ledgers).ok_or_else(|| missing(format!("session `{session_id}`")))?,
            ledgers,
        ))
    }

    /// Places the scores that came before their traces or sessions.
    pub(crate) async fn place_early_scores(&self) -> Result<()> {
        let mut waiting: HashMap<Project, Vec<Score>> = HashMap::new();
        for (project, score) in self.store.scores.unplaced(Timestamp::now() - MAX_GAP, PLACED_AT_ONCE).await?
        {
            waiting.entry(project).or_default().push(score);
        }
        for (project, scores) in waiting {
            self.place_again(&project, scores).await?;
        }
        Ok(())
    }

    /// Writes the stored scores whose targets have changed.
    async fn place_again(&self, project: &Project, scores: Vec<Score>) -> Result<()> {
        let mut placed = scores.clone();
        self.place(project, &mut placed).await?;
        let (mut changed, mut left_behind) = (Vec::new(), Vec::new());
        for (before, after) in scores.into_iter().zip(placed).filter(|(before, after)| before != after) {
            if before.target.trace_id != after.target.trace_id {
                left_behind.push(before);
            }
            changed.push(after);
        }
        self.store.scores.put(project, &changed).await?;
        Ok(self.store.scores.delete(project, &left_behind).await?)
    }
}
