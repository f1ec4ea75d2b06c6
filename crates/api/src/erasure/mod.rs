//! Erasing a user, a session or a trace from every place that holds it.

mod routes;

use std::time::Duration;

pub(crate) use routes::routes;
use serde::{Deserialize, Serialize};
use spanledger_evals::CopiedCase;
use spanledger_model::Project;
use spanledger_store::{AuditAction, Erasure, ErasureTarget};
use utoipa::{IntoParams, ToSchema};

use crate::{ApiError, ApiResult, AppState, Person};

/// Before each attempt to take erased data off the disk. After the last, it is tried every hour and at the next start.
const PAUSES_SECONDS: [u64; 7] = [0, 1, 4, 15, 60, 120, 300];

#[derive(Serialize, ToSchema)]
pub struct Erased {
    pub erased_traces: usize,
    /// The cases that were made from those traces. Unless they were erased too, they wait at `/api/v1/erasures/cases`.
    pub dataset_cases: Vec<CopiedCase>,
}

/// Some of the cases whose source was erased. With neither field, all of them.
#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CaseChoice {
    pub dataset: Option<String>,
    pub case_id: Option<String>,
}

/// When an erasure returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// No answer holds the data. It leaves the disk in the background.
    Hidden,
    OffTheDisk,
}

/// A task of its own goes on when the client stops waiting.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = ApiResult<T>> + Send + 'static,
) -> ApiResult<T> {
    tokio::spawn(work).await.map_err(ApiError::internal)?
}

pub async fn erase(
    state: &AppState,
    by: &Person,
    project: Project,
    target: ErasureTarget,
    until: Until,
) -> ApiResult<Erased> {
    let (state, by) = (state.clone(), by.clone());
    to_the_end(async move {
        let erasure = state.store.removal.begin_erasure(&project, &target).await?;
        let erased_traces = erasure.trace_ids.len();
        // The id is what must go, so the log has only its kind.
        let kind = match target {
            ErasureTarget::User(_) => "a user",
            ErasureTarget::Session(_) => "a session",
            ErasureTarget::Trace(_) | ErasureTarget::Trials(_) => "a trace",
        };
        let subject = format!("{kind}; traces: {erased_traces}");
        let log = || state.store.audit.record(&by.0, AuditAction::Erased, Some(&project), &subject);
        // First, so that one which a crash interrupts is logged too. Without traces, there may be nothing to erase.
        if erased_traces > 0 {
            log().await;
        }
        let outcome = carry_out(&state, erasure, until).await;
        let found_nothing = erased_traces == 0 && matches!(outcome, Ok((_, false)));
        if erased_traces == 0 && !found_nothing {
            log().await;
        }
        if erased_traces == 0 && until == Until::OffTheDisk {
            // This may repeat a request that timed out, whose rows are hidden and still on the disk.
            finish_erasures_of(&state, &project).await?;
        }
        if found_nothing {
            let message = "This project has no trace with that id, session or user. Nothing was erased.";
            return Err(ApiError::not_found(message));
        }
        let (dataset_cases, _) = outcome?;
        Ok(Erased { erased_traces, dataset_cases })
    })
    .await
}

pub async fn finish_interrupted_erasures(state: &AppState) -> ApiResult<()> {
    for erasure in state.store.removal.unfinished_erasures().await? {
        carry_out(state, erasure, Until::OffTheDisk).await?;
    }
    Ok(())
}

async fn finish_erasures_of(state: &AppState, project: &Project) -> ApiResult<()> {
    for erasure in state.store.removal.unfinished_erasures().await? {
        if erasure.project == *project {
            carry_out(state, erasure, Until::OffTheDisk).await?;
        }
    }
    Ok(())
}

/// Also returns whether an alert or a filter named what is erased.
async fn carry_out(state: &AppState, erasure: Erasure, until: Until) -> ApiResult<(Vec<CopiedCase>, bool)> {
    let outcome = if erasure.is_hidden { Default::default() } else { hide(state, &erasure).await? };
    let removal = state.store.removal.clone();
    if until == Until::OffTheDisk {
        removal.finish_erasure(&erasure).await?;
        return Ok(outcome);
    }
    tokio::spawn(async move {
        for pause in PAUSES_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let Err(error) = removal.finish_erasure(&erasure).await else { return };
            tracing::warn!(%error, "erased data has not left the disk yet; trying again");
        }
    });
    Ok(outcome)
}

async fn hide(state: &AppState, erasure: &Erasure) -> ApiResult<(Vec<CopiedCase>, bool)> {
    let (removal, Erasure { project, names, .. }) = (&state.store.removal, erasure);
    removal.remove_traces(erasure).await?;
    let cases = state.evals.list_cases_from(project, &erasure.trace_ids).await?;
    let was_filtered = removal.rewrite_filters(project, names).await?;
    let was_told = state.evals.forget_in_alerts(project, names).await?;
    removal.mark_hidden(erasure).await?;
    Ok((cases, was_filtered || was_told))
}

impl CaseChoice {
    pub async fn cases(&self, state: &AppState, project: &Project) -> ApiResult<Vec<CopiedCase>> {
        let fits = |wanted: &Option<String>, own: &String| wanted.as_ref().is_none_or(|wanted| wanted == own);
        let mut cases = state.evals.copied_cases(project).await?;
        cases.retain(|case| fits(&self.dataset, &case.dataset) && fits(&self.case_id, &case.case_id));
        Ok(cases)
    }
}

/// With the trials that runs made of them. They stay listed until all of it is done.
pub async fn erase_cases(
    state: &AppState,
    by: &Person,
    project: Project,
    cases: Vec<CopiedCase>,
) -> ApiResult<()> {
    if cases.is_empty() {
        return Ok(());
    }
    let (state, by) = (state.clone(), by.clone());
    to_the_end(async move {
        let trials = state.evals.traces_that_tried(&project, &cases).await?;
        let subject = format!("dataset cases: {}; their trials: {}", cases.len(), trials.len());
        state.store.audit.record(&by.0, AuditAction::Erased, Some(&project), &subject).await;
        if !trials.is_empty() {
            let erasure = state.store.removal.begin_erasure(&project, &ErasureTarget::Trials(trials)).await?;
            carry_out(&state, erasure, Until::OffTheDisk).await?;
        }
        Ok(state.evals.erase_cases(&project, &by.0, &cases).await?)
    })
    .await
}
