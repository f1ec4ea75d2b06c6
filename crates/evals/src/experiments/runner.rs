//! Makes an experiment's calls. Each case goes to both variants at once, so that one that ends early still compares.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::try_join_all;
use serde_json::json;
use spanledger_model::{BlockKind, Case, Money, Project, RawSpan, Role, Timestamp, Traffic};
use tokio_util::sync::CancellationToken;

use super::request::{self, Request};
use super::{Candidate, Experiment, ExperimentState, SAVE_EVERY, STOPS};
use crate::graders::{Grader, Subject};
use crate::provider::Endpoint;
use crate::text::value_text;
use crate::{
    Activity, Completion, EvalError, Evals, FinishRun, NewTrial, Result, Run, ToolUse, Transcript, Turn,
};

const CASES_AT_ONCE: usize = 8;
/// Of one variant, with no graded trial between them.
const MAX_FAILURES_IN_A_ROW: usize = 3;

pub(super) struct Side {
    pub run: Run,
    pub candidate: Candidate,
    pub endpoint: Arc<Endpoint>,
}

struct Attempt {
    /// What it is known to have cost. `None` if the provider gave no reply, which is no fault of the variant.
    cost: Option<Money>,
    /// The provider, a judge or an HTTP grader gave no answer.
    has_failed: bool,
}

pub(super) struct Runner {
    evals: Evals,
    project: Project,
    sides: Vec<Side>,
    graders: Vec<Grader>,
    progress: Mutex<Experiment>,
}

impl Runner {
    pub fn new(
        evals: Evals,
        project: Project,
        experiment: Experiment,
        sides: Vec<Side>,
        graders: Vec<Grader>,
    ) -> Self {
        Self { evals, project, sides, graders, progress: Mutex::new(experiment) }
    }

    fn progress(&self) -> MutexGuard<'_, Experiment> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(self, cases: Vec<Case>, trials: u32) {
        let ended = CancellationToken::new();
        let work = async {
            let _ending = ended.drop_guard_ref();
            let state = self.run_trials(&cases, trials).await?;
            for side in &self.sides {
                self.evals.finish_run(&self.project, &side.run.id, FinishRun::default()).await?;
            }
            Ok::<_, EvalError>(state)
        };
        let saving = async {
            while ended.run_until_cancelled(tokio::time::sleep(SAVE_EVERY)).await.is_some() {
                self.save().await;
            }
        };
        let (outcome, ()) = tokio::join!(work, saving);
        let state = outcome.unwrap_or_else(|error| {
            self.progress().last_error = Some(error.to_string());
            ExperimentState::Failed
        });
        self.progress().state = state;
        self.save().await;
    }

    async fn save(&self) {
        let progress = self.progress().clone();
        if let Err(error) = self.evals.save_experiment(&self.project, progress).await {
            tracing::warn!(%error, "cannot save the progress of an experiment");
        }
    }

    /// Works in waves that the rest of the budget can pay for, going by the most expensive case so far.
    async fn run_trials(&self, cases: &[Case], trials: u32) -> Result<ExperimentState> {
        let mut waiting =
            (1..=trials).flat_map(|number| (0..cases.len()).map(move |index| (index, number))).peekable();
        let (mut max_cost, mut failures) = (None::<Money>, vec![0; self.sides.len()]);
        while waiting.peek().is_some() {
            let Experiment { id, budget_usd, spent_usd, .. } = self.progress().clone();
            let left = (budget_usd - spent_usd).0.max(0);
            let affordable =
                max_cost.map_or(left.min(1), |cost| left.checked_div(cost.0).unwrap_or(i64::MAX));
            if affordable == 0 {
                return Ok(ExperimentState::OutOfBudget);
            }
            if self.evals.store.documents.get::<Timestamp>(STOPS, Some(&self.project), &id).await?.is_some() {
                return Ok(ExperimentState::Stopped);
            }
            let mut wave = Vec::new();
            for (index, number) in waiting.by_ref().take(CASES_AT_ONCE.min(affordable as usize)) {
                wave.push(try_join_all(Vec::from_iter(
                    self.sides.iter().map(|side| self.try_case(side, &cases[index], number)),
                )));
            }
            for attempts in try_join_all(wave).await? {
                for (in_a_row, attempt) in failures.iter_mut().zip(&attempts) {
                    *in_a_row = if attempt.has_failed { *in_a_row + 1 } else { 0 };
                }
                max_cost = max_cost.max(attempts.iter().map(|attempt| attempt.cost).sum());
            }
            if failures.iter().any(|in_a_row| *in_a_row >= MAX_FAILURES_IN_A_ROW) {
                return Ok(ExperimentState::Failed);
            }
        }
        Ok(ExperimentState::Finished)
    }

    async fn try_case(&self, side: &Side, case: &Case, number: u32) -> Result<Attempt> {
        let request = request::for_case(&side.candidate, case).map_err(EvalError::Invalid)?;
        let reply = match side.endpoint.call(&request.draft.body(side.endpoint.config.api.format())).await {
            Ok(reply) => reply,
            Err(cause) => {
                let mut progress = self.progress();
                (progress.failed_calls, progress.last_error) = (progress.failed_calls + 1, Some(cause));
                return Ok(Attempt { cost: None, has_failed: true });
            }
        };
        let span = side.span(case, &request, &reply);
        let (output, duration_ms) = (reply.shown(), reply.duration_ms);
        let new = NewTrial {
            case_id: case.id.clone(),
            number,
            trace_id: span.trace_id,
            start_time: span.start,
            duration_ms,
            output,
            ..NewTrial::default()
        };
        if let Err(cause) = self.evals.shared.host.record(self.project.clone(), vec![span]).await {
            tracing::warn!(%cause, "a model call of an experiment is missing from the ledger");
        }
        let transcript = transcript(case, request, &reply);
        let subject = Subject {
            transcript,
            case: Some(case.clone()),
            duration_ms: Some(duration_ms),
            ..Subject::default()
        };
        let trial = self.evals.grade_trial(&self.project, &side.run.id, &self.graders, subject, new).await?;

        let judged = trial.grades.iter().filter(|grade| grade.judge.is_some());
        let costs = Vec::from_iter(judged.map(|grade| grade.cost_usd).chain([reply.cost_usd]));
        let (cost, mut progress): (Money, _) = (costs.iter().flatten().copied().sum(), self.progress());
        progress.done_trials += 1;
        progress.spent_usd += cost;
        progress.unpriced_calls += costs.iter().filter(|cost| cost.is_none()).count() as u64;
        let unanswered = self
            .graders
            .iter()
            .zip(&trial.grades)
            .find(|(grader, grade)| grader.is_remote() && grade.is_error());
        if let Some((_, grade)) = unanswered {
            progress.last_error =
                Some(format!("The grader `{}` gave an error. {}", grade.name, grade.reason));
        }
        Ok(Attempt { cost: Some(cost), has_failed: unanswered.is_some() })
    }
}

impl Side {
    fn span(&self, case: &Case, request: &Request, reply: &Completion) -> RawSpan {
        let message =
            |role: Role, text: &str| json!({"role": role, "parts": [{"type": "text", "content": text}]});
        let of_kind = |kind| request.draft.parts.iter().filter(move |(block, _)| block.kind == kind);
        let input =
            json!(Vec::from_iter(of_kind(BlockKind::Text).map(|(block, text)| message(block.role, text))))
                .to_string();
        let tools = Vec::from_iter(of_kind(BlockKind::ToolDefinition).map(|(_, text)| text));
        let tools = (!tools.is_empty()).then(|| json!(tools).to_string());
        let calls = reply
            .tool_calls
            .iter()
            .map(|call| json!({"type": "tool_call", "name": call.name, "arguments": call.arguments}));
        let words = (!reply.text.is_empty()).then(|| json!({"type": "text", "content": reply.text}));
        let output =
            json!([{"role": Role::Assistant, "parts": Vec::from_iter(words.into_iter().chain(calls))}])
                .to_string();
        let texts = [
            (Traffic::RUN_ATTRIBUTE, Some(self.run.id.as_str())),
            ("spanledger.eval.case", Some(&case.id)),
            ("gen_ai.input.messages", Some(&input)),
            ("gen_ai.tool.definitions", tools.as_deref()),
            ("gen_ai.output.messages", Some(&output)),
        ];
        self.endpoint.span_of(&format!("eval {}", self.run.dataset), reply, &texts)
    }
}

/// What graders would read of its trace, without the wait for that to settle.
fn transcript(case: &Case, Request { draft, sources }: Request, reply: &Completion) -> Transcript {
    let texts = draft
        .parts
        .into_iter()
        .filter(|(block, _)| block.kind == BlockKind::Text)
        .map(|(block, text)| (block.role, text));
    let turn = |(role, text)| Turn { role, kind: BlockKind::Text, tool: None, text };
    let tool_uses = reply.tool_calls.iter().map(|call| ToolUse {
        name: call.name.clone(),
        arguments: serde_json::from_str(&call.arguments).ok(),
    });
    Transcript {
        input: Some(value_text(&case.input).into_owned()),
        output: Some(reply.shown()),
        turns: texts.chain([(Role::Assistant, reply.shown())]).map(turn).collect(),
        sources,
        activity: Some(Activity {
            model_calls: 1,
            tool_uses: tool_uses.collect(),
            duration_ms: reply.duration_ms,
            cost_usd: reply.cost_usd.unwrap_or_default(),
            unpriced_calls: reply.cost_usd.is_none().into(),
        }),
    }
}
