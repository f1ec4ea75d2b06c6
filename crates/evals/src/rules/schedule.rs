//! One turn of one rule, on the leader: new traffic first, then its backfill.

use std::time::Duration;

use spanledger_model::{Money, Project, TargetKind, Timestamp};
use spanledger_store::{AlreadyGraded, Selection, TargetSearch};

use super::{Backfill, PROGRESS, Rule};
use crate::background::Duty;
use crate::definitions::Found;
use crate::graders::Grader;
use crate::{Evals, Result};

const TARGETS_PER_TURN: usize = 256;
const TARGETS_PER_WAVE: usize = 32;
/// A trace is complete at most ten minutes after it was settled. The rest covers slow writes and unequal clocks.
const LOOK_BACK: Duration = Duration::from_secs(15 * 60);
const SAVE_PROGRESS_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    NothingLeft,
    MoreWaiting,
    OutOfBudget,
    /// Something was found, but could not be graded now.
    Stalled,
}

struct Turn<'a> {
    evals: &'a Evals,
    project: &'a Project,
    rule: &'a Rule,
    graders: Vec<Grader>,
    duty: &'a Duty,
}

impl Evals {
    /// Returns whether more is waiting.
    pub(crate) async fn run_rule(&self, found: &Found<Rule>, duty: &Duty) -> Result<bool> {
        let Found { project, definition: rule, since } = found;
        let (stored, backfill) = self.progress(project, rule).await?;
        let (mut progress, began, mut outcome) = (stored, Timestamp::now(), Outcome::NothingLeft);
        progress.active_since =
            rule.enabled.then(|| since.or(stored.active_since).unwrap_or(self.shared.started_at));
        if let Some(active_since) = progress.active_since {
            let turn =
                Turn { evals: self, project, rule, graders: rule.prepare(&self.shared.endpoints)?, duty };
            outcome = turn.grade_new(active_since, stored.caught_up_at).await?;
            // What comes while the budget is spent is passed over, or it would use up the next day's too.
            let is_caught_up = matches!(outcome, Outcome::NothingLeft | Outcome::OutOfBudget);
            if is_caught_up && began.since(stored.caught_up_at) > SAVE_PROGRESS_EVERY {
                progress.caught_up_at = began;
            }
            if let (Outcome::NothingLeft, Some(backfill)) = (outcome, backfill) {
                outcome = turn.grade_past(backfill).await?;
                if outcome == Outcome::NothingLeft {
                    progress.backfilled = backfill.requested_at;
                }
            }
        }
        if progress != stored {
            self.store.documents.put(PROGRESS, Some(project), &rule.name, &progress).await?;
        }
        Ok(outcome == Outcome::MoreWaiting)
    }

    fn sample(&self, project: &Project, rule: &Rule, from: Option<Timestamp>, to: Timestamp) -> TargetSearch {
        let selection = Selection {
            project: project.clone(),
            from,
            to: Some(to),
            filter: rule.filter.live_unless_asked(),
        };
        TargetSearch { sample_rate: rule.sample_rate, ..self.search(selection, rule.target) }
    }

    /// What lacks a score from the current version of some grader.
    pub(super) fn backfill_search(
        &self,
        project: &Project,
        rule: &Rule,
        graders: &[Grader],
        backfill: Backfill,
    ) -> TargetSearch {
        let graders = graders.iter().map(|grader| (grader.name.clone(), grader.version.clone())).collect();
        let skip =
            AlreadyGraded::Fully { rule: rule.name.clone(), graders, errors_since: backfill.requested_at };
        TargetSearch { skip, ..self.sample(project, rule, backfill.from, backfill.to) }
    }
}

impl Turn<'_> {
    async fn grade_new(&self, active_since: Timestamp, caught_up_at: Timestamp) -> Result<Outcome> {
        let quiet = if self.rule.target == TargetKind::Session {
            self.evals.shared.session_quiet
        } else {
            Duration::ZERO
        };
        let settled_since = caught_up_at.max(active_since) - LOOK_BACK - quiet;
        let Some(range) = self.evals.store.targets.span_of_settled(self.project, settled_since).await? else {
            return Ok(Outcome::NothingLeft);
        };
        let skip = AlreadyGraded::ByRule(self.rule.name.clone());
        let search =
            self.evals.sample(self.project, self.rule, Some(range.first), Timestamp(range.last.0 + 1));
        self.grade(&TargetSearch { skip, completed_since: active_since, settled_since, ..search }).await
    }

    async fn grade_past(&self, backfill: Backfill) -> Result<Outcome> {
        self.grade(&self.evals.backfill_search(self.project, self.rule, &self.graders, backfill)).await
    }

    /// Works in waves that the rest of the budget can pay for, going by the most expensive target so far. So the budget is
    /// exceeded by about one target at most.
    async fn grade(&self, search: &TargetSearch) -> Result<Outcome> {
        let Self { evals, project, rule, graders, duty } = self;
        let targets = evals.store.targets.find(search, 0, TARGETS_PER_TURN).await?;
        if targets.is_empty() {
            return Ok(Outcome::NothingLeft);
        }
        let mut today = evals.usage_today(project, rule).await?;
        let mut max_cost = (!rule.has_judge()).then_some(Money::ZERO);
        let (mut waiting, mut graded_any) = (targets.as_slice(), false);
        while !waiting.is_empty() && duty.holds() {
            if rule.is_out_of_budget(&today) {
                return Ok(Outcome::OutOfBudget);
            }
            let left = (rule.daily_budget_usd - today.cost_usd).0;
            let affordable = max_cost
                .map_or(1, |cost| left.checked_div(cost.0).map_or(usize::MAX, |count| count.max(1) as usize));
            let allowed = (rule.daily_limit - today.targets) as usize;
            let wave;
            (wave, waiting) =
                waiting.split_at(waiting.len().min(TARGETS_PER_WAVE).min(affordable).min(allowed));
            let scores = evals.grade_and_store(project, rule, graders, wave).await?;
            for of_target in scores.chunk_by(|left, right| left.target == right.target) {
                let cost: Money = of_target.iter().filter_map(|score| score.cost_usd).sum();
                // A judge that was not reached says nothing of the price.
                if cost > Money::ZERO || of_target.iter().all(|score| score.error.is_none()) {
                    max_cost = max_cost.max(Some(cost));
                }
                (today.targets, today.cost_usd, graded_any) =
                    (today.targets + 1, today.cost_usd + cost, true);
            }
        }
        Ok(match (graded_any && waiting.is_empty(), targets.len() < TARGETS_PER_TURN) {
            (false, _) => Outcome::Stalled,
            (true, true) => Outcome::NothingLeft,
            (true, false) => Outcome::MoreWaiting,
        })
    }
}
