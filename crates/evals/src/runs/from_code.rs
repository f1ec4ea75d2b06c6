//! Runs that an app makes and grades by itself, as Langfuse's `run_experiment` does.
//!
//! Their spans and scores come in any order, and nothing says that a run has ended. So a report is worked out when it
//! is read, and the stored run only saves the list of runs that work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use spanledger_model::{Case, Grade, Money, Project, RunScore, Score, Timestamp, Trial};
use spanledger_store::RunItem;

use super::observed::Observed;
use super::stored::{StoredRun, StoredRunScore};
use super::{RUNS, Run, RunReport};
use crate::error::check_name;
use crate::{Estimate, Evals, Result};

/// When each was deleted. Its items come back whenever their traces are settled again.
const DELETED: &str = "deleted_experiments";
/// A document for each run.
const RUN_SCORES: &str = "run_scores";
/// For so long, the trace of a linked item may still grow.
const LINKED_TRACE_WAIT: Duration = Duration::from_secs(3600);

struct ObservedRun {
    report: RunReport,
    may_change_unnoticed: bool,
}

impl Evals {
    pub async fn link_run_item(&self, project: &Project, item: RunItem) -> Result<()> {
        check_name("a run", item.run_name.as_deref().unwrap_or_default())?;
        Ok(self.store.run_items.put(project, &[item]).await?)
    }

    /// A score with the id of an earlier one replaces it.
    pub async fn put_run_score(&self, project: &Project, run_id: &str, score: Score) -> Result<()> {
        check_name("a run, which is its id,", run_id)?;
        let _lock = self.store.locks.lock(project, &[format!("scores of run {run_id}")]).await?;
        let mut scores = self.run_scores(project, run_id).await?;
        scores.retain(|known| known.id != score.id);
        scores.push(StoredRunScore::of(score.id, score.into()));
        Ok(self.store.documents.put(RUN_SCORES, Some(project), run_id, &scores).await?)
    }

    async fn run_scores(&self, project: &Project, run_id: &str) -> Result<Vec<StoredRunScore>> {
        Ok(self.store.documents.get(RUN_SCORES, Some(project), run_id).await?.unwrap_or_default())
    }

    pub(super) async fn experiment_report(
        &self,
        project: &Project,
        run_id: &str,
    ) -> Result<Option<RunReport>> {
        Ok(self.observed_run(project, run_id).await?.map(|experiment| experiment.report))
    }

    /// Brings the stored runs up to date, and adds those that are new.
    pub(super) async fn refresh_experiments(
        &self,
        project: &Project,
        stored: &mut HashMap<String, StoredRun>,
    ) -> Result<()> {
        for state in self.store.run_items.states(project).await? {
            if stored
                .get(&state.run)
                .is_some_and(|run| !run.is_experiment() || run.digest == Some(state.digest))
            {
                continue;
            }
            let Some(experiment) = self.observed_run(project, &state.run).await? else { continue };
            let mut run = StoredRun::from(experiment.report.run);
            run.digest = Some(state.digest).filter(|_| !experiment.may_change_unnoticed);
            self.store.documents.put(RUNS, Some(project), &state.run, &run).await?;
            stored.insert(state.run, run);
        }
        Ok(())
    }

    pub(super) async fn delete_experiment(&self, project: &Project, run_id: &str) -> Result<()> {
        self.store.documents.put(DELETED, Some(project), run_id, &Timestamp::now()).await?;
        self.store.run_items.delete(project, &[run_id.to_owned()]).await?;
        Ok(self.store.documents.delete(RUN_SCORES, Some(project), run_id).await?)
    }

    /// In order of start.
    pub async fn run_items(&self, project: &Project, run_id: &str) -> Result<Vec<RunItem>> {
        let deleted_at: Option<Timestamp> = self.store.documents.get(DELETED, Some(project), run_id).await?;
        let mut items = self.store.run_items.of_run(project, run_id).await?;
        items.retain(|item| Some(item.received_at) > deleted_at);
        for item in &mut items {
            // The id that a client was given may begin with that of the dataset.
            let prefix = item.dataset_id.as_ref().map(|id| format!("{id}:"));
            if let Some(own) = prefix.and_then(|prefix| item.item_id.strip_prefix(&prefix)) {
                item.item_id = own.to_owned();
            }
        }
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert((item.trace_id, item.item_id.clone())));
        Ok(items)
    }

    async fn observed_run(&self, project: &Project, run_id: &str) -> Result<Option<ObservedRun>> {
        let items = self.run_items(project, run_id).await?;
        let Some(mut run) = self.run_of(project, &items).await? else { return Ok(None) };
        let mut known = match run.dataset_version {
            0 => HashMap::new(),
            version => {
                let cases = self.cases(project, &run.dataset, Some(version)).await?;
                cases.into_iter().map(|case| (case.id.clone(), case)).collect()
            }
        };
        let observed = self.observe(project, &items).await?;

        let (mut cases, mut trials) = (Vec::<Case>::new(), Vec::<Trial>::new());
        let mut counts: HashMap<&str, u32> = HashMap::new();
        for (item, observed) in items.iter().zip(&observed) {
            if !counts.contains_key(&*item.item_id) {
                let from_spans =
                    || observed.as_ref().map(|observed| observed.case.clone()).unwrap_or_default();
                cases.push(Case {
                    id: item.item_id.clone(),
                    ..known.remove(&item.item_id).unwrap_or_else(from_spans)
                });
            }
            let count = counts.entry(&item.item_id).or_default();
            if let Some(Observed { trial, .. }) = observed {
                *count += 1;
                trials.push(Trial { number: *count, ..trial.clone() });
            }
        }
        run.trials = counts.into_values().max().unwrap_or(1).max(1);
        let has_verdicts = grade_by_scores(&mut trials);
        let mut report = spanledger_cpu::compute(move || RunReport::new(run, cases, trials)).await?;
        if !has_verdicts {
            // Crashes alone would make a pass rate of zero.
            (report.summary.pass_rate, report.summary.by_k) = (Estimate::of_values(&[]), Vec::new());
        }
        report.summary.judge_cost_usd =
            observed.iter().flatten().map(|observed| observed.evaluator_cost).sum::<Money>();
        report.cases_left_out = known.len() as u64;
        report.run.summary = Some(report.summary.clone());
        report.scores = self.run_scores(project, run_id).await?.into_iter().map(RunScore::from).collect();
        let is_recent_link =
            |item: &RunItem| item.is_linked && Timestamp::now().since(item.received_at) < LINKED_TRACE_WAIT;
        Ok(Some(ObservedRun { report, may_change_unnoticed: items.iter().any(is_recent_link) }))
    }

    async fn run_of(&self, project: &Project, items: &[RunItem]) -> Result<Option<Run>> {
        let Some(first) = items.first() else { return Ok(None) };
        let mut run = Run {
            id: first.run_id.clone(),
            name: first.run_name.clone().unwrap_or(first.run_id.clone()),
            created_at: first.start,
            is_experiment: true,
            ..Run::default()
        };
        let Some(dataset_id) = items.iter().find_map(|item| item.dataset_id.as_ref()) else {
            return Ok(Some(run));
        };
        if let Some(dataset) = self.dataset_with_id(project, dataset_id).await? {
            // By our clock, which dated the versions too.
            let as_of = first.dataset_as_of.or(items.iter().map(|item| item.received_at).min());
            let versions = self.store.datasets.versions(project, &dataset).await?;
            run.dataset_version =
                versions.iter().filter(|version| Some(version.created_at) <= as_of).count() as u32;
            run.dataset = dataset;
        }
        Ok(Some(run))
    }
}

fn verdict(score: &RunScore) -> Option<bool> {
    match (score.label.as_deref().map(str::to_lowercase).as_deref(), score.value) {
        (Some(Score::PASS), _) | (None, Some(1.0)) => Some(true),
        (Some(Score::FAIL), _) | (None, Some(0.0)) => Some(false),
        _ => None,
    }
}

/// A score decides a trial only if all its values in the run are a pass or a fail. Returns whether any does.
fn grade_by_scores(trials: &mut [Trial]) -> bool {
    let scores = || trials.iter().flat_map(|trial| &trial.scores);
    let mut deciding: BTreeSet<String> = scores().map(|score| score.name.clone()).collect();
    for score in scores().filter(|score| verdict(score).is_none()) {
        deciding.remove(&score.name);
    }
    for trial in trials.iter_mut().filter(|trial| trial.error.is_none()) {
        for name in &deciding {
            let given =
                trial.scores.iter().filter(|score| score.name == *name).min_by_key(|score| verdict(score));
            let reason = match given {
                Some(score) => {
                    score.explanation.clone().unwrap_or_else(|| "The evaluator gave no reason.".into())
                }
                None => "This trial has no such score.".into(),
            };
            trial.grades.push(Grade {
                name: name.clone(),
                passed: given.and_then(verdict),
                reason,
                ..Grade::default()
            });
        }
        if deciding.is_empty() {
            trial.grades.push(Grade::no_verdict());
        }
    }
    !deciding.is_empty()
}
