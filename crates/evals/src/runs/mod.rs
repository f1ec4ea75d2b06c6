//! Runs of a dataset. The client runs the app and sends each trial; the server grades it, since the traces and the
//! judges' keys are here.

mod compare;
mod experiments;
mod junit;
mod observed;
mod report;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use compare::{CaseChangeKind, CaseComparison, Comparison, Thresholds};
use futures_util::future::try_join_all;
pub use junit::junit;
pub use report::{CaseResult, PassRates, RunReport, RunSummary, ScoreMean};
use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Project, RawSpan, SpanId, Timestamp, TraceId, Trial};
use utoipa::ToSchema;

use self::stored::StoredRun;
use crate::error::{check_name, require};
use crate::graders::{Grader, Setting, Subject};
use crate::host::own_span;
use crate::text::value_text;
use crate::{Check, EvalError, Evals, GraderSpec, Result, TargetRef, Transcript};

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
    /// Null until it is finished.
    pub summary: Option<RunSummary>,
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
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTrial {
    pub case_id: String,
    /// Counted from 1.
    pub number: u32,
    pub trace_id: TraceId,
    /// The parent that the app was given in `traceparent`. The server records that span, as the trace's root.
    pub root_span_id: Option<SpanId>,
    pub start_time: Timestamp,
    pub duration_ms: f64,
    #[serde(default)]
    pub output: String,
    /// The app crashed or timed out.
    pub error: Option<String>,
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
        Ok(runs)
    }

    pub async fn start_run(&self, project: &Project, new: NewRun) -> Result<Run> {
        let detail = self.dataset(project, &new.dataset).await?;
        let version = detail.version(new.dataset_version)?.filter(|version| version.cases > 0);
        let version = version.ok_or_else(|| {
            EvalError::Invalid(format!("Dataset `{}` has no case. Add some first.", new.dataset))
        })?;
        let trials = new.trials.unwrap_or(1);
        require!((1..=MAX_TRIALS).contains(&trials), "`trials` must be from 1 to {MAX_TRIALS}.");
        let exact =
            vec![GraderSpec { name: None, check: Check::Exact { expected: None, ignore_case: false } }];
        let graders = [new.graders, detail.dataset.graders.clone()]
            .into_iter()
            .find(|graders| !graders.is_empty())
            .unwrap_or(exact);
        Grader::prepare_all(&graders, Setting::Dataset, &self.shared.endpoints)?;
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        let run = Run {
            name: new.name.unwrap_or_else(|| id.clone()),
            id,
            dataset: new.dataset,
            dataset_version: version.version,
            trials,
            graders,
            created_at: Timestamp::now(),
            synthetic: new.synthetic,
            is_experiment: false,
            summary: None,
        };
        check_name("a run", &run.name)?;
        self.store.documents.put(RUNS, Some(project), &run.id, &StoredRun::from(run.clone())).await?;
        Ok(run)
    }

    /// Grades and stores a trial. Its trace must have been settled by now, or graders find none.
    pub async fn add_trial(&self, project: &Project, run_id: &str, new: NewTrial) -> Result<Trial> {
        let run = self.stored_run(project, run_id).await?.ok_or_else(|| no_run(project, run_id))?;
        require!(run.summary.is_none(), "Run {run_id} is finished. Start another.");
        require!((1..=run.trials).contains(&new.number), "`number` must be from 1 to {}.", run.trials);
        let duration = Duration::try_from_secs_f64(new.duration_ms / 1000.0)
            .map_err(|_| EvalError::Invalid("`duration_ms` must be a length of time.".into()))?;
        let case = self.case_of_run(project, &run, &new.case_id).await?;
        let traced = match self
            .transcript(project, &TargetRef { trace_id: Some(new.trace_id), ..TargetRef::default() })
            .await
        {
            Err(EvalError::NotFound(_)) => Transcript::default(),
            found => found?.1,
        };
        // A trial that is sent again finds the root that was recorded for it, which tells nothing of the app.
        let activity =
            traced.activity.filter(|activity| activity.model_calls > 0 || !activity.tool_uses.is_empty());
        let cost_usd = activity
            .as_ref()
            .filter(|activity| activity.unpriced_calls == 0)
            .map(|activity| activity.cost_usd);
        let (input, output) = (Some(value_text(&case.input).into_owned()), Some(new.output.clone()));
        let transcript = Transcript { input, output, activity, ..traced };
        let root = root_span(&run, &new, &transcript, duration);
        let subject = Arc::new(Subject { transcript, case: Some(case), duration_ms: Some(new.duration_ms) });
        let graders = Grader::prepare_all(&run.graders, Setting::Dataset, &self.shared.endpoints)?;
        let graders = graders.iter().filter(|_| new.error.is_none());
        let grades = try_join_all(graders.map(|grader| grader.grade(project, &subject))).await?;

        let NewTrial { case_id, number, trace_id, start_time, duration_ms, output, error, .. } = new;
        let trial = Trial {
            case_id,
            number,
            trace_id,
            start_time,
            duration_ms,
            output,
            error,
            cost_usd,
            grades,
            scores: Vec::new(),
        };
        self.store.datasets.put_trials(project, run_id, std::slice::from_ref(&trial)).await?;
        if let Some(root) = root
            && let Err(cause) = self.shared.host.record(project.clone(), vec![root]).await
        {
            tracing::warn!(%cause, run_id, "a trial's trace is left without its root");
        }
        Ok(trial)
    }

    pub async fn finish_run(&self, project: &Project, run_id: &str) -> Result<RunReport> {
        let mut report = self.report(project, run_id).await?;
        report.run.summary = Some(report.summary.clone());
        self.store.documents.put(RUNS, Some(project), run_id, &StoredRun::from(report.run.clone())).await?;
        Ok(report)
    }

    pub async fn report(&self, project: &Project, run_id: &str) -> Result<RunReport> {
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

    async fn case_of_run(&self, project: &Project, run: &Run, case_id: &str) -> Result<Case> {
        let detail = self.dataset(project, &run.dataset).await?;
        let as_of =
            detail.version(Some(run.dataset_version))?.map_or(Timestamp::MIN, |version| version.created_at);
        let case = self.store.datasets.cases(project, &run.dataset, as_of, Some(case_id)).await?.pop();
        case.ok_or_else(|| {
            EvalError::Invalid(format!(
                "Version {} of `{}` has no case `{case_id}`.",
                run.dataset_version, run.dataset
            ))
        })
    }
}

fn no_run(project: &Project, run_id: &str) -> EvalError {
    EvalError::NotFound(format!("Project `{project}` has no run `{run_id}`."))
}

fn root_span(run: &Run, trial: &NewTrial, transcript: &Transcript, duration: Duration) -> Option<RawSpan> {
    let texts = [
        ("openinference.span.kind", Some("CHAIN")),
        ("input.value", transcript.input.as_deref()),
        ("output.value", transcript.output.as_deref()),
        ("spanledger.eval.run", Some(&run.id)),
        ("spanledger.eval.case", Some(&trial.case_id)),
    ];
    let name = format!("eval {}", run.dataset);
    let span = own_span(
        &name,
        trial.start_time,
        duration,
        &texts,
        &[("spanledger.eval.trial", Some(trial.number.into()))],
    );
    Some(RawSpan {
        trace_id: trial.trace_id,
        span_id: trial.root_span_id?,
        status_code: if trial.error.is_some() { 2 } else { 0 },
        status_message: trial.error.clone().unwrap_or_default(),
        ..span
    })
}
