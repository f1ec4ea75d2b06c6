//! Turns targets into scores.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use spanledger_model::{
    Grade, Money, Project, Score, ScoreId, ScoreSource, ScoreTarget, TargetKind, Timestamp, TraceId,
};
use spanledger_query::statistics::mean;
use spanledger_store::{Prompts, ScoreQuery, Selection, TargetSearch};
use utoipa::ToSchema;

use super::Rule;
use crate::error::require;
use crate::graders::{Grader, Subject};
use crate::{Check, EvalError, Evals, Result};

const MAX_PREVIEW: usize = 100;
const MAX_SCORES_OF_A_WAVE: usize = 1_000_000;
/// A session's transcript can be large, so few are read at a time.
const SESSIONS_READ_AT_ONCE: usize = 2;

/// What a rule would make of past traffic. Nothing of it is stored, but a judge is paid.
#[derive(Debug, Serialize, ToSchema)]
pub struct RulePreview {
    pub matching: u64,
    pub sampled: u64,
    /// Of the latest matching targets, sampled or not.
    pub scores: Vec<Score>,
    /// What grading all of the sample would cost, going by these. Null if a judge has no price, or was not reached.
    pub projected_cost_usd: Option<Money>,
}

impl Evals {
    pub async fn preview_rule(
        &self,
        project: &Project,
        rule: &Rule,
        (from, to): (Option<Timestamp>, Option<Timestamp>),
        limit: usize,
    ) -> Result<RulePreview> {
        require!((1..=MAX_PREVIEW).contains(&limit), "`limit` must be from 1 to {MAX_PREVIEW}.");
        let graders = rule.prepare(&self.shared.endpoints)?;
        let all = self.search(
            Selection { project: project.clone(), from, to, filter: rule.filter.live_unless_asked() },
            rule.target,
        );
        let sample = TargetSearch { sample_rate: rule.sample_rate, ..all.clone() };
        let (matching, sampled, targets) = tokio::try_join!(
            self.store.targets.count(&all),
            self.store.targets.count(&sample),
            self.store.targets.find(&all, 0, limit)
        )?;
        let scores = self.grade_targets(project, rule, &graders, &targets, &[]).await?;
        let judges =
            rule.graders.iter().filter(|grader| sampled > 0 && matches!(grader.check, Check::Judge(_)));
        let each: Option<f64> = judges.map(|judge| mean_cost(&scores, judge.name())).sum();
        Ok(RulePreview {
            matching,
            sampled,
            scores,
            projected_cost_usd: each.map(|cost| Money::from_usd(cost * sampled as f64)),
        })
    }

    /// Grades and stores what these targets lack, or have from an earlier version. The scores of a target are written together.
    pub(super) async fn grade_and_store(
        &self,
        project: &Project,
        rule: &Rule,
        graders: &[Grader],
        targets: &[ScoreTarget],
    ) -> Result<Vec<Score>> {
        let query = ScoreQuery {
            rule: Some(rule.name.clone()),
            trace_ids: Some(targets.iter().map(|target| target.trace_id).collect()),
            ..ScoreQuery::of_project(project)
        };
        let earlier = self.store.scores.list(&query, None, MAX_SCORES_OF_A_WAVE).await?;
        let is_current = |score: &&Score| {
            let of_grader = |grader: &Grader| {
                grader.name == score.name && Some(&grader.version) == score.grader_version.as_ref()
            };
            score.error.is_none() && graders.iter().any(of_grader)
        };
        let done: Vec<ScoreId> = earlier.iter().filter(is_current).map(|score| score.id).collect();
        let scores = self.grade_targets(project, rule, graders, targets, &done).await?;
        self.store.scores.put(project, &scores).await?;
        Ok(scores)
    }

    async fn grade_targets(
        &self,
        project: &Project,
        rule: &Rule,
        graders: &[Grader],
        targets: &[ScoreTarget],
        done: &[ScoreId],
    ) -> Result<Vec<Score>> {
        let subjects = self.subjects(project, targets).await?;
        let mut work = Vec::new();
        for (target, subject) in &subjects {
            for grader in graders {
                let id = ScoreId::of(project, &["rule", &rule.name, &target.key(), &grader.name]);
                let scored = async move {
                    let score = score_of(grader.grade(project, subject).await?);
                    Ok::<_, EvalError>(Score {
                        id,
                        target: target.clone(),
                        rule: Some(rule.name.clone()),
                        grader_version: Some(grader.version.clone()),
                        scale: grader.marking.scale,
                        ..score
                    })
                };
                work.extend((!done.contains(&id)).then_some(scored));
            }
        }
        try_join_all(work).await
    }

    /// A target that has vanished since it was found is left out.
    async fn subjects(
        &self,
        project: &Project,
        targets: &[ScoreTarget],
    ) -> Result<Vec<(ScoreTarget, Arc<Subject>)>> {
        let within_traces = targets.iter().filter(|target| target.kind != TargetKind::Session);
        let trace_ids: Vec<TraceId> = within_traces.map(|target| target.trace_id).collect();
        let traces = &self.store.ledgers.traces(project, &trace_ids, Prompts::Load).await?;
        let read = |target: ScoreTarget| async move {
            let (placed, ledgers) = if target.kind == TargetKind::Session {
                let session_id = target.session_id.as_deref().unwrap_or_default();
                let ledgers = self.store.ledgers.session(project, session_id, Prompts::Load).await?;
                (ScoreTarget::session(&ledgers), ledgers)
            } else {
                let ledger = traces.iter().find(|ledger| ledger.trace.trace_id == target.trace_id);
                (
                    ledger.map(|ledger| ScoreTarget::within(ledger, target.span_id)),
                    Vec::from_iter(ledger.cloned()),
                )
            };
            let Some(placed) = placed.filter(|placed| placed.key() == target.key()) else { return Ok(None) };
            let transcript = self.read_transcript(project, &placed, ledgers).await?;
            Ok::<_, EvalError>(Some((placed, Arc::new(Subject { transcript, ..Subject::default() }))))
        };
        let subjects: Vec<_> =
            stream::iter(targets.to_vec()).map(read).buffered(SESSIONS_READ_AT_ONCE).try_collect().await?;
        Ok(subjects.into_iter().flatten().collect())
    }
}

/// A judge that was not reached cost nothing, which says nothing of its price.
fn mean_cost(scores: &[Score], judge: &str) -> Option<f64> {
    let was_reached = |score: &&Score| {
        score.name == judge && (score.error.is_none() || score.cost_usd != Some(Money::ZERO))
    };
    let costs: Option<Vec<Money>> = scores.iter().filter(was_reached).map(|score| score.cost_usd).collect();
    mean(costs?.into_iter().map(Money::usd))
}

fn score_of(grade: Grade) -> Score {
    let (value, is_error) = (grade.number(), grade.is_error());
    let (explanation, error) = if is_error { (None, Some(grade.reason)) } else { (Some(grade.reason), None) };
    let verdict = grade.passed.filter(|_| grade.value.is_none()).map(Score::verdict_label);
    Score {
        name: grade.name,
        value,
        label: grade.label.or(verdict.map(str::to_owned)),
        passed: grade.passed,
        explanation,
        error,
        source: if grade.judge.is_some() { ScoreSource::Judge } else { ScoreSource::Code },
        author: grade.judge,
        cost_usd: grade.cost_usd,
        created_at: Timestamp::now(),
        ..Score::default()
    }
}
