//! Cases whose source was erased. They are listed until someone chooses to erase or to keep them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp, TraceId};
use spanledger_store::CaseChange;
use utoipa::ToSchema;

use crate::{Evals, Result};

const COLLECTION: &str = "erased_sources";
const DOCUMENT: &str = "cases";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct CopiedCase {
    pub dataset: String,
    pub case_id: String,
}

/// `cases` are in order.
fn by_dataset(cases: &[CopiedCase]) -> Vec<(&str, Vec<&str>)> {
    let groups = cases.chunk_by(|left, right| left.dataset == right.dataset);
    groups
        .map(|own| (own[0].dataset.as_str(), own.iter().map(|case| case.case_id.as_str()).collect()))
        .collect()
}

impl Evals {
    /// Those that wait for a choice, in order.
    pub async fn copied_cases(&self, project: &Project) -> Result<Vec<CopiedCase>> {
        Ok(self.store.documents.get(COLLECTION, Some(project), DOCUMENT).await?.unwrap_or_default())
    }

    /// Adds the cases that were made from these erased traces to the list, and returns them.
    pub async fn list_cases_from(&self, project: &Project, trace_ids: &[TraceId]) -> Result<Vec<CopiedCase>> {
        if trace_ids.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.store.datasets.cases_from(project, trace_ids).await?.into_iter();
        let found: Vec<CopiedCase> =
            found.map(|(dataset, case_id)| CopiedCase { dataset, case_id }).collect();
        if !found.is_empty() {
            self.change_list(project, |listed| listed.extend(found.iter().cloned())).await?;
        }
        Ok(found)
    }

    pub async fn unlist_cases(&self, project: &Project, cases: &[CopiedCase]) -> Result<()> {
        self.change_list(project, |listed| cases.iter().for_each(|case| _ = listed.remove(case))).await
    }

    async fn change_list(
        &self,
        project: &Project,
        change: impl FnOnce(&mut BTreeSet<CopiedCase>),
    ) -> Result<()> {
        let _lock = self.store.locks.lock(project, &[COLLECTION.to_owned()]).await?;
        let mut listed = BTreeSet::from_iter(self.copied_cases(project).await?);
        change(&mut listed);
        Ok(self.store.documents.put(COLLECTION, Some(project), DOCUMENT, &listed).await?)
    }

    /// They hold the cases' texts too.
    pub async fn traces_that_tried(&self, project: &Project, cases: &[CopiedCase]) -> Result<Vec<TraceId>> {
        let (runs, mut trace_ids) = (self.runs(project, None).await?, Vec::new());
        for (dataset, ids) in by_dataset(cases) {
            let own: Vec<&str> =
                runs.iter().filter(|run| run.dataset == dataset).map(|run| run.id.as_str()).collect();
            if !own.is_empty() {
                trace_ids.extend(self.store.datasets.trial_traces(project, &own, &ids).await?);
            }
        }
        Ok(trace_ids)
    }

    /// Each dataset gets a new version without them, and its earlier versions keep only their ids.
    pub async fn erase_cases(&self, project: &Project, author: &str, cases: &[CopiedCase]) -> Result<()> {
        for (dataset, ids) in by_dataset(cases) {
            let _lock = self.lock_datasets(project).await?;
            let present = self.store.datasets.cases(project, dataset, Timestamp::MAX, Some(&ids)).await?;
            let removals: Vec<CaseChange> =
                present.into_iter().map(|case| CaseChange::Remove(case.id)).collect();
            self.store.datasets.change(project, dataset, author, &removals).await?;
            self.store.datasets.blank_cases(project, dataset, &ids).await?;
        }
        self.unlist_cases(project, cases).await
    }
}
