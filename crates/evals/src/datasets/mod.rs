//! Datasets. Each change to the cases makes a version, and no version ever changes.

mod conversation;
mod edits;
mod erased;
mod export;
mod import;
mod records;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::HashSet;
use std::ops::Range;

pub use conversation::Message;
pub use edits::{CaseEdit, Merge, id_of_input};
pub use erased::CopiedCase;
pub use export::write_cases;
pub use import::{FileFormat, ImportOptions, read_cases};
pub use records::{DatasetProperties, DatasetRecord, dataset_id};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Case, Project, Timestamp};
use spanledger_store::{CaseChange, DatasetVersion, MediumOwner};
use utoipa::ToSchema;

use self::edits::Merged;
use self::stored::StoredDataset;
use crate::error::{check_name, require};
use crate::graders::{Grader, Setting};
use crate::text::listed;
use crate::{EvalError, Evals, GraderSpec, Result};

const DATASETS: &str = "datasets";
const MAX_CASES: usize = 100_000;
const MAX_READ_BY_ID: usize = 100;
const CASES_READ_FOR_KEYS: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    pub name: String,
    pub description: String,
    /// For runs that bring none of their own.
    pub graders: Vec<GraderSpec>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DatasetSettings {
    pub name: String,
    pub description: Option<String>,
    /// For runs that bring none of their own.
    pub graders: Option<Vec<GraderSpec>>,
}

impl From<Dataset> for DatasetSettings {
    fn from(Dataset { name, description, graders }: Dataset) -> Self {
        Self { name, description: Some(description), graders: Some(graders) }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DatasetDetail {
    pub dataset: Dataset,
    /// Oldest first.
    pub versions: Vec<DatasetVersion>,
}

impl DatasetDetail {
    /// The latest, unless one is named. `None` before the first case.
    pub fn version(&self, number: Option<u32>) -> Result<Option<&DatasetVersion>> {
        let Some(number) = number else { return Ok(self.versions.last()) };
        let (name, latest) = (&self.dataset.name, self.versions.len());
        let found = self.versions.iter().find(|version| version.version == number).map(Some);
        found.ok_or_else(|| {
            EvalError::NotFound(format!("Dataset `{name}` has no version {number}. Its latest is {latest}."))
        })
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct DatasetChange {
    /// The latest version. A change that alters nothing makes no new one.
    pub version: u32,
    pub cases: u64,
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
    /// The same in a sentence.
    pub message: String,
    /// What was guessed or skipped.
    pub warnings: Vec<String>,
}

impl Evals {
    pub async fn datasets(&self, project: &Project) -> Result<Vec<DatasetDetail>> {
        let mut details = Vec::new();
        for document in self.store.documents.list::<StoredDataset>(DATASETS, Some(project)).await? {
            let versions = self.store.datasets.versions(project, &document.key).await?;
            details.push(DatasetDetail { dataset: document.value.into(), versions });
        }
        Ok(details)
    }

    pub async fn dataset_names(&self, project: &Project) -> Result<Vec<String>> {
        let documents = self.store.documents.list::<serde::de::IgnoredAny>(DATASETS, Some(project)).await?;
        Ok(documents.into_iter().map(|document| document.key).collect())
    }

    pub async fn dataset(&self, project: &Project, name: &str) -> Result<DatasetDetail> {
        let dataset = self.stored_dataset(project, name).await?.into();
        Ok(DatasetDetail { dataset, versions: self.store.datasets.versions(project, name).await? })
    }

    async fn stored_dataset(&self, project: &Project, name: &str) -> Result<StoredDataset> {
        if let Some(stored) = self.store.documents.get(DATASETS, Some(project), name).await? {
            return Ok(stored);
        }
        let known = listed(&self.dataset_names(project).await?);
        Err(EvalError::NotFound(format!("Project `{project}` has no dataset `{name}`. It has: {known}.")))
    }

    async fn stored_or_new(&self, project: &Project, name: &str) -> Result<StoredDataset> {
        let stored = self.store.documents.get(DATASETS, Some(project), name).await?;
        Ok(stored.unwrap_or_else(|| StoredDataset::new(name)))
    }

    pub async fn put_dataset(&self, project: &Project, settings: DatasetSettings) -> Result<DatasetDetail> {
        let DatasetSettings { name, description, graders } = settings;
        check_name("a dataset", &name)?;
        if let Some(graders) = graders.as_ref().filter(|graders| !graders.is_empty()) {
            Grader::prepare_all(graders, Setting::Dataset, &self.shared.endpoints)?;
        }
        let mut stored = self.stored_or_new(project, &name).await?;
        stored.description = description.unwrap_or(stored.description);
        stored.graders = graders.unwrap_or(stored.graders);
        self.store.documents.put(DATASETS, Some(project), &name, &stored).await?;
        self.dataset(project, &name).await
    }

    /// With all its versions and runs.
    pub async fn delete_dataset(&self, project: &Project, name: &str) -> Result<()> {
        let _lock = self.lock_datasets(project).await?;
        self.dataset(project, name).await?;
        self.delete_runs(project, &self.runs(project, Some(name)).await?).await?;
        self.store.datasets.delete_cases(project, name).await?;
        self.store.removal.release_media(project, &MediumOwner::Dataset(dataset_id(project, name))).await?;
        Ok(self.store.documents.delete(DATASETS, Some(project), name).await?)
    }

    pub async fn cases(&self, project: &Project, name: &str, version: Option<u32>) -> Result<Vec<Case>> {
        let detail = self.dataset(project, name).await?;
        let Some(version) = detail.version(version)? else { return Ok(Vec::new()) };
        Ok(self.store.datasets.cases(project, name, version.created_at, None).await?)
    }

    /// Some of the cases of a version, without reading the others.
    pub async fn case_page(
        &self,
        project: &Project,
        name: &str,
        version: &DatasetVersion,
        rows: Range<usize>,
    ) -> Result<Vec<Case>> {
        let records = self.store.datasets.record_page(project, name, version.created_at, rows).await?;
        Ok(records.into_iter().map(|record| record.case).collect())
    }

    /// Those of its first cases. A dataset that does not exist has none.
    pub async fn metadata_keys(&self, project: &Project, name: &str) -> Result<HashSet<String>> {
        let records =
            self.store.datasets.record_page(project, name, Timestamp::MAX, 0..CASES_READ_FOR_KEYS).await?;
        Ok(records.into_iter().flat_map(|record| record.case.metadata).map(|(key, _)| key).collect())
    }

    /// As it is now.
    pub async fn case(&self, project: &Project, name: &str, id: &str) -> Result<Option<Case>> {
        Ok(self.store.datasets.cases(project, name, Timestamp::MAX, Some(&[id])).await?.pop())
    }

    /// The case that an edit with this input and no id would change.
    pub async fn case_with_input(
        &self,
        project: &Project,
        name: &str,
        input: &Value,
    ) -> Result<Option<Case>> {
        let mut cases = self.store.datasets.cases(project, name, Timestamp::MAX, None).await?;
        let hash = id_of_input(input);
        let same = cases.iter().position(|case| case.input == *input);
        Ok(same
            .or_else(|| cases.iter().position(|case| case.id == hash))
            .map(|position| cases.swap_remove(position)))
    }

    /// As one version. A dataset that does not exist is made.
    pub async fn change_cases(
        &self,
        project: &Project,
        name: &str,
        author: &str,
        edits: Vec<CaseEdit>,
        how: Merge,
    ) -> Result<DatasetChange> {
        check_name("a dataset", name)?;
        let _lock = self.lock_datasets(project).await?;
        let touched = how.ids_touched(&edits).filter(|ids| ids.len() <= MAX_READ_BY_ID);
        let current = self.store.datasets.cases(project, name, Timestamp::MAX, touched.as_deref()).await?;
        let is_import = matches!(how, Merge::Import);
        let Merged { changes, spared, matched_in_order } =
            spanledger_cpu::compute(move || edits::merge(&current, edits, &how)).await??;
        if self.store.documents.get::<StoredDataset>(DATASETS, Some(project), name).await?.is_none() {
            require!(!changes.is_empty(), "There is no case to start the dataset `{name}` with.");
            check_size(changes.len())?;
            self.store.documents.put(DATASETS, Some(project), name, &StoredDataset::new(name)).await?;
        }
        let mut change = self.add_version(project, name, author, &changes).await?;
        change.warnings.extend((spared > 0).then(|| match is_import {
            true => format!("Cases that keep a value where the file has a blank: {spared}."),
            false => format!("Already in the dataset, and left as they are: {spared}."),
        }));
        change.warnings.extend((matched_in_order > 0).then(|| {
            format!("Rows that share their input with several cases, and were matched in order: {matched_in_order}. Give them ids.")
        }));
        Ok(change)
    }

    /// Makes a new version with the cases of an earlier one.
    pub async fn revert_dataset(
        &self,
        project: &Project,
        name: &str,
        author: &str,
        version: u32,
    ) -> Result<DatasetChange> {
        let _lock = self.lock_datasets(project).await?;
        let (current, wanted) =
            tokio::try_join!(self.cases(project, name, None), self.cases(project, name, Some(version)))?;
        self.add_version(project, name, author, &edits::differences(&current, wanted)).await
    }

    /// The caller holds the lock. With no changes, it makes none.
    async fn add_version(
        &self,
        project: &Project,
        name: &str,
        author: &str,
        changes: &[CaseChange],
    ) -> Result<DatasetChange> {
        let (mut added, mut changed, mut removed) = (0, 0, 0);
        for change in changes {
            match change {
                CaseChange::Add(_) => added += 1,
                CaseChange::Replace(_) => changed += 1,
                CaseChange::Remove(_) => removed += 1,
            }
        }
        let earlier = self.store.datasets.versions(project, name).await?;
        let cases = earlier.last().map_or(0, |latest| latest.cases) + added - removed;
        check_size(cases as usize)?;
        self.store.datasets.change(project, name, author, changes).await?;
        let version = earlier.len() as u32 + u32::from(!changes.is_empty());
        let message = match changes.is_empty() {
            true => "Nothing changed.".into(),
            false => format!("Version {version}: {added} added, {changed} changed, {removed} removed."),
        };
        Ok(DatasetChange { version, cases, added, changed, removed, message, warnings: Vec::new() })
    }
}

fn check_size(cases: usize) -> Result<()> {
    require!(cases <= MAX_CASES, "A dataset holds up to {MAX_CASES} cases. Split it.");
    Ok(())
}
