//! Takes in the trials of a run, and grades them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use spanledger_model::{Case, Project, RawSpan, SpanId, Timestamp, TraceId, Traffic, Trial};
use utoipa::ToSchema;

use super::{Run, no_run};
use crate::error::require;
use crate::graders::{Grader, Setting, Subject};
use crate::host::own_span;
use crate::text::value_text;
use crate::{CommandResult, EvalError, Evals, GraderInput, Result, TargetRef, Transcript};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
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
    /// One for each grader of the type `command`.
    #[serde(default)]
    pub command_results: Vec<CommandResult>,
}

/// A trial that fits its run.
struct Checked {
    run: Run,
    case: Case,
    duration: Duration,
}

impl Evals {
    /// Makes a trial's trace eval traffic at once, so that no rule or alert takes it for live while the run goes on.
    pub async fn mark_trial(&self, project: &Project, run_id: &str, new: &NewTrial) -> Result<()> {
        let root = self.check_trial(project, run_id, new).await?.root_span(new);
        self.shared.host.record(project.clone(), vec![root]).await.map_err(EvalError::Upstream)
    }

    /// What a command is given to grade this trial.
    pub async fn grader_input(&self, project: &Project, run_id: &str, new: &NewTrial) -> Result<GraderInput> {
        let case = self.check_trial(project, run_id, new).await?.case;
        Ok(GraderInput::from(&self.subject_of(project, case, new).await?))
    }

    /// Grades and stores a trial. Its trace must have been settled by now, or graders find none.
    pub async fn add_trial(&self, project: &Project, run_id: &str, new: NewTrial) -> Result<Trial> {
        let checked = self.check_trial(project, run_id, &new).await?;
        let root = checked.root_span(&new);
        let subject = self.subject_of(project, checked.case, &new).await?;
        let graders = Grader::prepare_all(&checked.run.graders, Setting::Run, &self.shared.endpoints)?;
        let trial = self.grade_trial(project, run_id, &graders, subject, new).await?;
        if let Err(cause) = self.shared.host.record(project.clone(), vec![root]).await {
            tracing::warn!(%cause, run_id, "a trial's trace may be left without its root");
        }
        Ok(trial)
    }

    /// And stores it.
    pub(crate) async fn grade_trial(
        &self,
        project: &Project,
        run_id: &str,
        graders: &[Grader],
        subject: Subject,
        new: NewTrial,
    ) -> Result<Trial> {
        let activity = subject.transcript.activity.as_ref();
        let cost_usd =
            activity.filter(|activity| activity.unpriced_calls == 0).map(|activity| activity.cost_usd);
        let (subject, graders) = (Arc::new(subject), graders.iter().filter(|_| new.error.is_none()));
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
        Ok(trial)
    }

    async fn check_trial(&self, project: &Project, run_id: &str, new: &NewTrial) -> Result<Checked> {
        let run = self.stored_run(project, run_id).await?.ok_or_else(|| no_run(project, run_id))?;
        require!(run.summary.is_none(), "Run {run_id} is finished. Start another.");
        require!((1..=run.trials).contains(&new.number), "`number` must be from 1 to {}.", run.trials);
        let duration = Duration::try_from_secs_f64(new.duration_ms / 1000.0)
            .map_err(|_| EvalError::Invalid("`duration_ms` must be a length of time.".into()))?;
        let detail = self.dataset(project, &run.dataset).await?;
        let as_of =
            detail.version(Some(run.dataset_version))?.map_or(Timestamp::MIN, |version| version.created_at);
        let case =
            self.store.datasets.cases(project, &run.dataset, as_of, Some(&[&new.case_id])).await?.pop();
        let case = case.ok_or_else(|| {
            EvalError::Invalid(format!(
                "Version {} of `{}` has no case `{}`.",
                run.dataset_version, run.dataset, new.case_id
            ))
        })?;
        Ok(Checked { run, case, duration })
    }

    async fn subject_of(&self, project: &Project, case: Case, new: &NewTrial) -> Result<Subject> {
        let trace = TargetRef { trace_id: Some(new.trace_id), ..TargetRef::default() };
        let traced = match self.transcript(project, &trace).await {
            Err(EvalError::NotFound(_)) => Transcript::default(),
            found => found?.1,
        };
        // The root that was recorded for the trial tells nothing of the app.
        let activity =
            traced.activity.filter(|activity| activity.model_calls > 0 || !activity.tool_uses.is_empty());
        let (input, output) = (Some(value_text(&case.input).into_owned()), Some(new.output.clone()));
        Ok(Subject {
            transcript: Transcript { input, output, activity, ..traced },
            case: Some(case),
            duration_ms: Some(new.duration_ms),
            command_results: new.command_results.clone(),
        })
    }
}

impl Checked {
    /// Where the app began a trace of its own, this is an instant at the trial's end that only marks it.
    fn root_span(&self, trial: &NewTrial) -> RawSpan {
        let input = value_text(&self.case.input);
        let texts = [
            ("openinference.span.kind", Some("CHAIN")),
            ("input.value", Some(&input)),
            ("output.value", Some(&trial.output)),
            (Traffic::RUN_ATTRIBUTE, Some(&self.run.id)),
            ("spanledger.eval.case", Some(&trial.case_id)),
        ];
        let (start, duration) = match trial.root_span_id {
            Some(_) => (trial.start_time, self.duration),
            None => (trial.start_time + self.duration, Duration::ZERO),
        };
        let name = format!("eval {}", self.run.dataset);
        let span =
            own_span(&name, start, duration, &texts, &[("spanledger.eval.trial", Some(trial.number.into()))]);
        RawSpan {
            trace_id: trial.trace_id,
            // The same each time, so that a trial that is sent again adds no span.
            span_id: trial.root_span_id.unwrap_or(SpanId(*b"evalmark")),
            status_code: if trial.error.is_some() { 2 } else { 0 },
            status_message: trial.error.clone().unwrap_or_default(),
            ..span
        }
    }
}
