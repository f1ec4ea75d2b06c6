//! Which run a name stands for. A run that failed is never chosen, or running a gate again would turn it green.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use spanledger_model::Project;
use utoipa::ToSchema;

use super::Run;
use crate::error::require;
use crate::{EvalError, Evals, Result};

/// A run's id, by its dataset and name.
const PINS: &str = "pinned_runs";
const LATEST: &str = "latest";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BaselineChoice {
    Id,
    Pinned,
    LatestPassed,
    /// No run of that name is known to have passed, and this one was never checked.
    LatestUnchecked,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Baseline {
    pub run: Run,
    pub chosen_by: BaselineChoice,
    /// The later runs of that name that failed.
    pub failed_since: u64,
}

impl Evals {
    /// `wanted` is an id, a name or `latest`.
    pub async fn baseline(&self, project: &Project, dataset: &str, wanted: &str) -> Result<Baseline> {
        let mut runs = self.runs(project, Some(dataset)).await?;
        runs.retain(|run| run.summary.is_some());
        if let Some(run) = runs.iter().find(|run| run.id == wanted) {
            return Ok(Baseline { run: run.clone(), chosen_by: BaselineChoice::Id, failed_since: 0 });
        }
        runs.retain(|run| run.name == wanted || (wanted == LATEST && run.experiment_id.is_none()));
        let passed = |run: &Run| run.gate.as_ref().map(|gate| gate.passed);
        let latest =
            |choice, is_wanted: &dyn Fn(&Run) -> bool| Some((runs.iter().position(is_wanted)?, choice));
        let found = latest(BaselineChoice::Pinned, &|run| run.pinned && run.name == wanted)
            .or_else(|| latest(BaselineChoice::LatestPassed, &|run| passed(run) == Some(true)))
            .or_else(|| latest(BaselineChoice::LatestUnchecked, &|run| passed(run).is_none()));
        let Some((position, chosen_by)) = found else {
            let lack = if runs.is_empty() { "" } else { " that passed" };
            return Err(EvalError::NotFound(format!(
                "Dataset `{dataset}` has no finished run `{wanted}`{lack}. Make one first, with that name and without a baseline."
            )));
        };
        let failed_since = runs[..position].iter().filter(|run| passed(run) == Some(false)).count() as u64;
        Ok(Baseline { run: runs.swap_remove(position), chosen_by, failed_since })
    }

    /// It takes the place of any other pinned run of its dataset and name.
    pub async fn pin_run(&self, project: &Project, run_id: &str, is_pinned: bool) -> Result<Run> {
        let run = self.report(project, run_id).await?.run;
        require!(run.summary.is_some(), "Run {run_id} is not finished, so it cannot be a baseline.");
        let key = format!("{}\n{}", run.dataset, run.name);
        if is_pinned {
            self.store.documents.put(PINS, Some(project), &key, &run.id).await?;
        } else if run.pinned {
            self.store.documents.delete(PINS, Some(project), &key).await?;
        }
        Ok(Run { pinned: is_pinned, ..run })
    }

    pub(super) async fn pinned_ids(&self, project: &Project) -> Result<HashSet<String>> {
        Ok(self.store.documents.list(PINS, Some(project)).await?.into_iter().map(|pin| pin.value).collect())
    }
}
