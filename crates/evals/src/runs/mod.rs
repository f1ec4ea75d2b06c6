//! Runs of a dataset. The client runs the app and sends each trial; the server grades it, since the traces and the
//! judges' keys are here.

mod baselines;
mod compare;
mod export;
mod from_code;
mod gate;
mod junit;
mod observed;
mod report;
mod stored;
#[cfg(test)]
mod tests;
mod trials;

use std::collections::HashMap;

pub use baselines::{Baseline, BaselineChoice};
pub use compare::{CaseChangeKind, CaseComparison, Comparison, FigureUnit, PairedFigure};
pub use export::ComparisonTable;
pub use gate::{FinishRun, Gate, Thresholds};
pub use junit::junit;
pub use report::{CaseResult, PassRates, RunReport, RunSummary, ScoreMean};
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Scale, Timestamp};
pub use trials::NewTrial;
use utoipa::ToSchema;

use self::stored::StoredRun;
use crate::error::{check_name, require};
use crate::graders::{Grader, Setting};
use crate::{Check, EvalError, Evals, GraderSpec, Result};

const RUNS: &str = "eval_runs";
const MAX_TRIALS: u32 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Run {
    pub id: String,
    /// Such as a branch. It need not be unique.
    pub name: String,
    /// Empty for an experiment on data in the app's own code.
    pub dataset: String,
    pub dataset_version: u32,
    pub trials: u32,
    pub graders: Vec<GraderSpec>,
    pub created_at: Timestamp,
    /// Made up for the demo.
    pub synthetic: bool,
    /// The app ran and graded it by itself, as with Langfuse's `run_experiment`.
    pub is_experiment: bool,
    /// The experiment that the server made this run for.
    pub experiment_id: Option<String>,
    /// Null until it is finished.
    pub summary: Option<RunSummary>,
    /// Null until it is finished, and for a run that was never checked.
    pub gate: Option<Gate>,
    /// It is the baseline for its name, whatever came later.
    pub pinned: bool,
}

impl Run {
    /// Its scores, unless they only repeat its pass rate.
    pub fn telling<'a>(&self, scores: &'a [ScoreMean]) -> &'a [ScoreMean] {
        if self.graders.len() == 1 && matches!(scores, [only] if only.is_share) { &[] } else { scores }
    }

    fn scale_of(&self, score: &str) -> Option<Scale> {
        self.graders.iter().find(|grader| grader.name() == score)?.marking.scale
    }

    /// False where its graders only measure.
    pub fn has_verdicts(&self) -> bool {
        self.graders.is_empty() || self.graders.iter().any(|grader| grader.marking.decides())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    pub dataset: String,
    /// The latest, if left out.
    pub dataset_version: Option<u32>,
    pub name: Option<String>,
    /// For each case; 1 if left out.
    pub trials: Option<u32>,
    /// Left out, the dataset's; failing those, an exact match.
    pub graders: Vec<GraderSpec>,
    #[serde(skip)]
    pub synthetic: bool,
    #[serde(skip)]
    pub experiment_id: Option<String>,
}

impl Evals {
    /// Newest first.
    pub async fn runs(&self, project: &Project, dataset: Option<&str>) -> Result<Vec<Run>> {
        let documents = self.store.documents.list::<StoredRun>(RUNS, Some(project)).await?.into_iter();
        let mut stored: HashMap<_, _> = documents.map(|document| (document.key, document.value)).collect();
        self.refresh_experiments(project, &mut stored).await?;
        let mut runs: Vec<Run> = stored
            .into_values()
            .map(Run::from)
            .filter(|run| dataset.is_none_or(|name| run.dataset == name))
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.created_at));
        let pinned = self.pinned_ids(project).await?;
        runs.iter_mut().for_each(|run| run.pinned = pinned.contains(&run.id));
        Ok(runs)
    }

    pub async fn start_run(&self, project: &Project, new: NewRun) -> Result<Run> {
        let run = self.plan_run(project, new).await?;
        self.put_run(project, &run).await?;
        Ok(run)
    }

    pub(crate) async fn put_run(&self, project: &Project, run: &Run) -> Result<()> {
        Ok(self.store.documents.put(RUNS, Some(project), &run.id, &StoredRun::from(run.clone())).await?)
    }

    /// Checks it, and stores nothing.
    pub(crate) async fn plan_run(&self, project: &Project, new: NewRun) -> Result<Run> {
        let detail = self.dataset(project, &new.dataset).await?;
        let version = detail.version(new.dataset_version)?.filter(|version| version.cases > 0);
        let version = version.ok_or_else(|| {
            EvalError::Invalid(format!("Dataset `{}` has no case. Add some first.", new.dataset))
        })?;
        let trials = new.trials.unwrap_or(1);
        require!((1..=MAX_TRIALS).contains(&trials), "`trials` must be from 1 to {MAX_TRIALS}.");
        let exact = vec![Check::Exact { expected: None, ignore_case: false }.into()];
        let graders = [new.graders, detail.dataset.graders.clone()]
            .into_iter()
            .find(|graders| !graders.is_empty())
            .unwrap_or(exact);
        Grader::prepare_all(&graders, Setting::Run, &self.shared.endpoints)?;
        let id = new_id();
        let run = Run {
            name: new.name.unwrap_or_else(|| id.clone()),
            id,
            dataset: new.dataset,
            dataset_version: version.version,
            trials,
            graders,
            created_at: Timestamp::now(),
            synthetic: new.synthetic,
            experiment_id: new.experiment_id,
            ..Run::default()
        };
        check_name("a run", &run.name)?;
        Ok(run)
    }

    pub async fn report(&self, project: &Project, run_id: &str) -> Result<RunReport> {
        let (mut report, pinned) = tokio::try_join!(self.results(project, run_id), self.pinned_ids(project))?;
        report.run.pinned = pinned.contains(run_id);
        Ok(report)
    }

    async fn results(&self, project: &Project, run_id: &str) -> Result<RunReport> {
        let run = self.stored_run(project, run_id).await?;
        if run.as_ref().is_none_or(|run| run.is_experiment)
            && let Some(report) = self.experiment_report(project, run_id).await?
        {
            return Ok(report);
        }
        let run = run.ok_or_else(|| no_run(project, run_id))?;
        if run.is_experiment {
            // Its traces have expired or were erased.
            let summary = run.summary.clone().unwrap_or_default();
            return Ok(RunReport { run, summary, cases: Vec::new(), scores: Vec::new(), cases_left_out: 0 });
        }
        let cases = self.cases(project, &run.dataset, Some(run.dataset_version)).await?;
        let trials = self.store.datasets.trials(project, run_id).await?;
        Ok(spanledger_cpu::compute(move || RunReport::new(run, cases, trials)).await?)
    }

    pub async fn compare_runs(
        &self,
        project: &Project,
        run_id: &str,
        baseline_id: &str,
    ) -> Result<Comparison> {
        let (run, baseline) =
            tokio::try_join!(self.report(project, run_id), self.report(project, baseline_id))?;
        Ok(Comparison::new(&run, &baseline))
    }

    pub async fn delete_run(&self, project: &Project, run_id: &str) -> Result<()> {
        let run = match self.stored_run(project, run_id).await? {
            Some(run) => run,
            None => self.report(project, run_id).await?.run,
        };
        self.delete_runs(project, &[run]).await
    }

    pub(crate) async fn delete_runs(&self, project: &Project, runs: &[Run]) -> Result<()> {
        let with_trials: Vec<String> =
            runs.iter().filter(|run| !run.is_experiment).map(|run| run.id.clone()).collect();
        if !with_trials.is_empty() {
            self.store.datasets.delete_trials(project, &with_trials).await?;
        }
        for run in runs {
            if run.is_experiment {
                self.delete_experiment(project, &run.id).await?;
            }
            self.store.documents.delete(RUNS, Some(project), &run.id).await?;
        }
        Ok(())
    }

    async fn stored_run(&self, project: &Project, run_id: &str) -> Result<Option<Run>> {
        Ok(self.store.documents.get::<StoredRun>(RUNS, Some(project), run_id).await?.map(Run::from))
    }
}

fn no_run(project: &Project, run_id: &str) -> EvalError {
    EvalError::NotFound(format!("Project `{project}` has no run `{run_id}`."))
}

pub(crate) fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
