//! Scores that come from outside: by the API, from people, and in telemetry.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{
    Project, Score, ScoreId, ScoreSource, ScoreTarget, SpanId, Timestamp, TraceId, TraceLedger,
};
use spanledger_store::{Prompts, ScoreQuery};
use utoipa::ToSchema;

use crate::error::{check_name, require};
use crate::{EvalError, Evals, Result};

const MAX_EXPLANATION_LENGTH: usize = 100_000;
/// How long a score waits for its trace.
const MAX_GAP: Duration = Duration::from_secs(7 * 86_400);
const PLACED_AT_ONCE: usize = 1000;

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
        if target.kind == spanledger_model::TargetKind::Session {
            return Self { session_id: target.session_id.clone(), ..Self::default() };
        }
        Self { trace_id: Some(target.trace_id), span_id: target.span_id, session_id: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewScore {
    pub name: String,
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    /// Scores the whole session, when there is no `trace_id`.
    pub session_id: Option<String>,
    /// A number, or `true` for 1 and `false` for 0.
    #[serde(deserialize_with = "number_or_flag")]
    pub value: Option<f64>,
    pub label: Option<String>,
    pub explanation: Option<String>,
    pub source: ScoreSource,
    /// Tells apart scores of one name, source and target. Without it, a later one replaces the earlier.
    pub key: Option<String>,
}

fn number_or_flag<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let value = Option::<serde_json::Value>::deserialize(deserializer)?;
    let read = |value: serde_json::Value| value.as_f64().or(value.as_bool().map(f64::from));
    let refusal = || serde::de::Error::custom("expected a number, true or false. Send a category as `label`");
    value.map(|value| read(value).ok_or_else(refusal)).transpose()
}

impl NewScore {
    fn check(&self) -> Result<()> {
        check_name("a score", &self.name)?;
        self.label.iter().try_for_each(|label| check_name("a label", label))?;
        require!(
            self.value.is_some() || self.label.is_some() || self.explanation.is_some(),
            "A score needs a `value`, a `label` or an `explanation`."
        );
        require!(
            self.value.is_none_or(|value| value.abs() <= Score::MAX_VALUE),
            "`value` must be a number within ±{:e}.",
            Score::MAX_VALUE
        );
        require!(
            self.explanation.as_ref().is_none_or(|text| text.len() <= MAX_EXPLANATION_LENGTH),
            "`explanation` may have up to {MAX_EXPLANATION_LENGTH} bytes."
        );
        Ok(())
    }
}

impl Evals {
    /// `person` signs a human score. A trace that has not arrived yet can be scored, but such a session cannot.
    pub async fn add_score(&self, project: &Project, person: &str, new: NewScore) -> Result<Score> {
        let score = self.score_of(project, person, new).await?;
        self.store.scores.put(project, std::slice::from_ref(&score)).await?;
        Ok(score)
    }

    /// The stored score whose place this one would take.
    pub async fn score_replaced_by(
        &self,
        project: &Project,
        person: &str,
        new: NewScore,
    ) -> Result<Option<Score>> {
        let id = Some(self.score_of(project, person, new).await?.id);
        Ok(self
            .store
            .scores
            .list(&ScoreQuery { id, ..ScoreQuery::of_project(project) }, None, 1)
            .await?
            .pop())
    }

    async fn score_of(&self, project: &Project, person: &str, new: NewScore) -> Result<Score> {
        new.check()?;
        let created_at = Timestamp::now();
        let reference =
            TargetRef { trace_id: new.trace_id, span_id: new.span_id, session_id: new.session_id };
        let target = match (self.locate(project, &reference, Prompts::Skip).await, new.trace_id) {
            (Err(EvalError::NotFound(_)), Some(trace_id)) => ScoreTarget {
                trace_id,
                span_id: new.span_id,
                start_time: created_at,
                ..ScoreTarget::default()
            },
            (located, _) => located?.0,
        };
        let author = (new.source == ScoreSource::Human).then(|| person.to_owned());
        // The id must not depend on whether the trace had arrived, which decides whether a span is known as a call.
        let place = match new.trace_id {
            Some(trace_id) => format!("{trace_id}:{}", target.span_id.unwrap_or_default()),
            None => target.key(),
        };
        let key = new.key.or_else(|| new.explanation.clone().filter(|_| new.name == Score::NOTE));
        let parts = [
            "api",
            &place,
            &new.name,
            new.source.into(),
            author.as_deref().unwrap_or(""),
            key.as_deref().unwrap_or(""),
        ];
        Ok(Score {
            id: ScoreId::of(project, &parts),
            name: new.name,
            target,
            value: new.value,
            label: new.label,
            explanation: new.explanation,
            source: new.source,
            author,
            created_at,
            ..Score::default()
        })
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

    /// Gives the scores that came before their traces the session, time and model of these.
    pub(crate) async fn place_early_scores(&self) -> Result<()> {
        let mut waiting: HashMap<Project, Vec<Score>> = HashMap::new();
        for (project, score) in self.store.scores.unplaced(Timestamp::now() - MAX_GAP, PLACED_AT_ONCE).await?
        {
            waiting.entry(project).or_default().push(score);
        }
        for (project, scores) in waiting {
            let trace_ids: Vec<TraceId> = scores.iter().map(|score| score.target.trace_id).collect();
            let mut ledgers = self.store.ledgers.traces(&project, &trace_ids, Prompts::Skip).await?;
            ledgers.retain(|ledger| ledger.trace.has_root || ledger.trace.complete_at() <= Timestamp::now());
            let place = |score: Score| {
                let ledger = ledgers.iter().find(|ledger| ledger.trace.trace_id == score.target.trace_id)?;
                Some(Score { target: ScoreTarget::within(ledger, score.target.span_id), ..score })
            };
            self.store
                .scores
                .put(&project, &scores.into_iter().filter_map(place).collect::<Vec<_>>())
                .await?;
        }
        Ok(())
    }
}
