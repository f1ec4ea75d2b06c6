//! Experiments without code: the server runs a dataset against two prompts or models, as two runs.
//!
//! The server that takes the request does the work. Its progress and the request to stop are separate documents with one
//! writer each.

mod request;
mod runner;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_model::{Money, Project, Timestamp};
use spanledger_query::replay::{Draft, RequestFormat};
use utoipa::ToSchema;

use self::runner::{Runner, Side};
use crate::error::require;
use crate::graders::{Grader, Setting, needs_a_case};
use crate::runs::new_id;
use crate::text::{excerpt, listed};
use crate::{Check, EndpointSummary, EvalError, Evals, GraderSpec, NewRun, Registry, Result, WantedVersion};

const EXPERIMENTS: &str = "experiments";
const STOPS: &str = "experiment_stops";
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// With no progress saved for so long, its server is gone.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(30);

/// A version of a prompt in the registry, with a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub prompt: String,
    /// Left out, the one with the label `production`.
    pub version: Option<u32>,
    /// Left out, the one that fits the prompt's model best.
    pub endpoint: Option<String>,
    /// Left out, the prompt's, or else the endpoint's.
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExperimentPlan {
    pub dataset: String,
    /// For each case; 1 if left out.
    pub trials: Option<u32>,
    /// Left out, the dataset's; failing those, an exact match.
    pub graders: Vec<GraderSpec>,
    /// For both variants and their judges.
    pub budget_usd: Money,
    /// Runs it even if a model has no price, so that the budget cannot limit it.
    pub allow_unpriced: bool,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewExperiment {
    /// The first is the baseline.
    pub variants: [Variant; 2],
    pub plan: ExperimentPlan,
}

/// A request that is yet to be given a case.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// With the model, it names the run.
    pub title: String,
    pub endpoint: String,
    pub draft: Draft,
    /// It has variables and placeholders. Otherwise it is a recorded call, whose conversation gives way to the case's.
    pub is_template: bool,
    /// For the variables that a case has no value for.
    pub defaults: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExperimentState {
    #[default]
    Running,
    Finished,
    OutOfBudget,
    Stopped,
    /// An endpoint or the database kept failing.
    Failed,
    /// Its server stopped.
    Interrupted,
}

/// It is stored as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Experiment {
    pub id: String,
    pub dataset: String,
    pub state: ExperimentState,
    pub baseline_id: String,
    pub run_id: String,
    /// Of both runs, as are the next two.
    pub planned_trials: u64,
    pub done_trials: u64,
    /// The provider gave no reply. They are in no figure.
    pub failed_calls: u64,
    pub last_error: Option<String>,
    pub budget_usd: Money,
    pub spent_usd: Money,
    /// Calls that `spent_usd` leaves out.
    pub unpriced_calls: u64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Evals {
    pub fn candidate(&self, registry: &Registry, project: &Project, variant: &Variant) -> Result<Candidate> {
        let version = registry.fetch(
            project,
            &variant.prompt,
            &WantedVersion { version: variant.version, label: None },
        )?;
        let (format, endpoints) = (RequestFormat::for_model(version.model()), self.endpoints());
        let usual = EndpointSummary::best_for(format, &endpoints).map(|endpoint| endpoint.name.as_str());
        let endpoint = self.endpoint(variant.endpoint.as_deref().or(usual))?;
        let mut draft = endpoint.adapted(format, version.draft());
        draft.model = variant.model.clone().or(draft.model);
        Ok(Candidate {
            title: format!("{} v{}", version.name, version.version),
            endpoint: endpoint.name,
            draft,
            is_template: true,
            defaults: BTreeMap::new(),
        })
    }

    /// Finds every mistake that it can before a model is called. A model without a price is an [`EvalError::Conflict`].
    pub async fn start_experiment(
        &self,
        project: &Project,
        plan: ExperimentPlan,
        candidates: [Candidate; 2],
    ) -> Result<Experiment> {
        require!(plan.budget_usd > Money::ZERO, "The budget must be above $0.");
        require!(!plan.dataset.is_empty(), "Choose a dataset.");
        let id = new_id();
        let new = NewRun {
            dataset: plan.dataset,
            trials: plan.trials,
            graders: plan.graders,
            experiment_id: Some(id.clone()),
            ..NewRun::default()
        };
        let run = self.plan_run(project, new).await?;
        let graders = Grader::prepare_all(&run.graders, Setting::Dataset, &self.shared.endpoints)?;
        let cases = self.cases(project, &run.dataset, Some(run.dataset_version)).await?;
        let needs_answers =
            |grader: &&GraderSpec| needs_a_case(&grader.check) && !matches!(grader.check, Check::Tools(_));
        if let Some(grader) = run.graders.iter().find(needs_answers) {
            require!(
                cases.iter().any(|case| case.expected.is_some()),
                "The grader `{}` needs expected answers, and no case of `{}` has one. Add some, or give the dataset a judge.",
                grader.name(),
                run.dataset
            );
        }

        let mut unpriced: BTreeSet<String> =
            graders.iter().filter_map(Grader::unpriced_model).map(str::to_owned).collect();
        let mut sides = Vec::new();
        for mut candidate in candidates {
            let endpoint = self.find_endpoint(Some(&candidate.endpoint))?;
            let model = candidate.draft.model.get_or_insert_with(|| endpoint.config.model.clone()).clone();
            unpriced.extend((!endpoint.has_price(&model)).then(|| model.clone()));
            let name = format!("{} · {}", excerpt(&candidate.title, 100), excerpt(&model, 80));
            sides.push(Side { run: crate::Run { id: new_id(), name, ..run.clone() }, candidate, endpoint });
        }
        let (sides, cases) = spanledger_cpu::compute(move || {
            for (side, case) in sides.iter().flat_map(|side| cases.iter().map(move |case| (side, case))) {
                request::for_case(&side.candidate, case).map_err(EvalError::Invalid)?;
            }
            Ok::<_, EvalError>((sides, cases))
        })
        .await??;
        if !unpriced.is_empty() && !plan.allow_unpriced {
            let models = listed(&unpriced);
            return Err(EvalError::Conflict(format!(
                "There is no price for {models}, so the budget cannot limit those calls."
            )));
        }

        let experiment = Experiment {
            id,
            dataset: run.dataset,
            baseline_id: sides[0].run.id.clone(),
            run_id: sides[1].run.id.clone(),
            planned_trials: (sides.len() * cases.len()) as u64 * u64::from(run.trials),
            budget_usd: plan.budget_usd,
            created_at: run.created_at,
            ..Experiment::default()
        };
        for side in &sides {
            self.put_run(project, &crate::Run { created_at: Timestamp::now(), ..side.run.clone() }).await?;
        }
        self.save_experiment(project, experiment.clone()).await?;
        tokio::spawn(
            Runner::new(self.clone(), project.clone(), experiment.clone(), sides, graders)
                .run(cases, run.trials),
        );
        Ok(experiment)
    }

    pub async fn experiment(&self, project: &Project, id: &str) -> Result<Experiment> {
        let found: Option<Experiment> = self.store.documents.get(EXPERIMENTS, Some(project), id).await?;
        let mut experiment = found
            .ok_or_else(|| EvalError::NotFound(format!("Project `{project}` has no experiment `{id}`.")))?;
        if experiment.state == ExperimentState::Running
            && Timestamp::now().since(experiment.updated_at) > GIVEN_UP_AFTER
        {
            experiment.state = ExperimentState::Interrupted;
        }
        Ok(experiment)
    }

    /// The calls that are under way end first.
    pub async fn stop_experiment(&self, project: &Project, id: &str) -> Result<Experiment> {
        let experiment = self.experiment(project, id).await?;
        if experiment.state == ExperimentState::Running {
            self.store.documents.put(STOPS, Some(project), id, &Timestamp::now()).await?;
        }
        Ok(experiment)
    }

    async fn save_experiment(&self, project: &Project, experiment: Experiment) -> Result<()> {
        let experiment = Experiment { updated_at: Timestamp::now(), ..experiment };
        Ok(self.store.documents.put(EXPERIMENTS, Some(project), &experiment.id, &experiment).await?)
    }
}
