//! Datasets. Each change to the cases makes a version, and no version ever changes.

mod export;
mod import;
mod records;
mod stored;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

pub use export::write_cases;
pub use import::{FileFormat, ImportOptions, read_cases};
pub use records::{DatasetProperties, DatasetRecord, dataset_id};
use serde::{Deserialize, Serialize};
use spanledger_model::{Case, ContentHash, Project, ScoreTarget, TargetKind, Timestamp};
use spanledger_store::{CaseChange, DatasetVersion, MediumOwner, Selection};
use utoipa::ToSchema;

use self::stored::StoredDataset;
use crate::error::{check_name, require};
use crate::graders::{Grader, Setting};
use crate::text::{listed, value_text};
use crate::{EvalError, Evals, GraderSpec, Result, TargetRef, Transcript};

const DATASETS: &str = "datasets";
const MAX_CASES: usize = 100_000;
const MAX_FROM_TRAFFIC: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    pub name: String,
    pub description: String,
    /// For runs that bring none of their own.
    pub graders: Vec<GraderSpec>,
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

    pub async fn put_dataset(&self, project: &Project, dataset: Dataset) -> Result<DatasetDetail> {
        check_name("a dataset", &dataset.name)?;
        if !dataset.graders.is_empty() {
            Grader::prepare_all(&dataset.graders, Setting::Dataset, &self.shared.endpoints)?;
        }
        let Dataset { name, description, graders } = dataset;
        let stored = StoredDataset { description, graders, ..self.stored_or_new(project, &name).await? };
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

    /// Adds cases, replaces those with the same id, and removes those that `remove` picks among the rest. A dataset
    /// that does not exist is made.
    pub async fn change_cases(
        &self,
        project: &Project,
        name: &str,
        author: &str,
        mut cases: Vec<Case>,
        remove: impl Fn(&str) -> bool,
    ) -> Result<DatasetChange> {
        check_name("a dataset", name)?;
        cases.iter_mut().for_each(Case::keep_long_numbers_as_text);
        assign_ids(&mut cases)?;
        let _lock = self.lock_datasets(project).await?;
        let current = self.store.datasets.cases(project, name, Timestamp::MAX, None).await?;
        let (changes, mut summary) = differences(&current, cases, remove);
        require!(summary.cases as usize <= MAX_CASES, "A dataset holds up to {MAX_CASES} cases. Split it.");
        if self.store.documents.get::<StoredDataset>(DATASETS, Some(project), name).await?.is_none() {
            require!(!changes.is_empty(), "There is no case to start the dataset `{name}` with.");
            self.put_dataset(project, Dataset { name: name.to_owned(), ..Dataset::default() }).await?;
        }
        self.store.datasets.change(project, name, author, &changes).await?;
        summary.version = self.store.datasets.versions(project, name).await?.len() as u32;
        let DatasetChange { version, added, changed, removed, .. } = summary;
        summary.message = match changes.is_empty() {
            true => "Nothing changed.".into(),
            false => format!("Version {version}: {added} added, {changed} changed, {removed} removed."),
        };
        Ok(summary)
    }

    /// The question becomes the input. The answer goes into the metadata, since it may be the very failure to fix.
    pub async fn case_from(&self, project: &Project, reference: &TargetRef) -> Result<Case> {
        let (target, transcript) = self.transcript(project, reference).await?;
        let missing = "No user message was recorded there, so there is no input. Turn on content capture.";
        case_of(&target, &transcript).ok_or_else(|| EvalError::Invalid(missing.into()))
    }

    /// Adds the latest complete traces that match. A question that the dataset has already stays as it is.
    pub async fn add_traces(
        &self,
        selection: Selection,
        name: &str,
        author: &str,
        limit: usize,
    ) -> Result<DatasetChange> {
        require!((1..=MAX_FROM_TRAFFIC).contains(&limit), "`limit` must be from 1 to {MAX_FROM_TRAFFIC}.");
        let project = selection.project.clone();
        let targets = self.store.targets.find(&self.search(selection, TargetKind::Trace), 0, limit).await?;
        require!(!targets.is_empty(), "No complete trace matches. Widen the filter or the time.");
        let mut cases = Vec::new();
        for targets in targets.chunks(32) {
            let subjects = self.subjects(&project, targets).await?;
            cases
                .extend(subjects.iter().filter_map(|(target, subject)| case_of(target, &subject.transcript)));
        }
        let current = self.store.datasets.cases(&project, name, Timestamp::MAX, None).await?;
        let (mut known, with_input): (HashSet<String>, _) =
            (current.iter().map(id_of_input).collect(), cases.len());
        cases.retain(|case| known.insert(id_of_input(case)));
        let passed_over = [
            (targets.len() - with_input, "no recorded question"),
            (with_input - cases.len(), "a repeated question"),
        ];
        let passed_over = passed_over.iter().filter(|(count, _)| *count > 0);
        let warnings = passed_over.map(|(count, cause)| format!("Left out for {cause}: {count}.")).collect();
        Ok(DatasetChange { warnings, ..self.change_cases(&project, name, author, cases, |_| false).await? })
    }
}

fn case_of(target: &ScoreTarget, transcript: &Transcript) -> Option<Case> {
    let recorded = transcript.output.clone().map(|output| ("recorded_output".to_owned(), output.into()));
    Some(Case {
        input: transcript.input.clone()?.into(),
        metadata: recorded.into_iter().collect(),
        trace_id: Some(target.trace_id),
        ..Case::default()
    })
}

/// The same in every project, so that runs can be compared wherever a file was imported.
pub fn id_of_input(case: &Case) -> String {
    ContentHash::of(&Project::default(), value_text(&case.input).as_bytes()).to_string()[..12].to_owned()
}

fn assign_ids(cases: &mut [Case]) -> Result<()> {
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::new());
    for case in cases {
        require!(!case.input.is_null(), "A case needs an `input`.");
        if case.id.is_empty() {
            let id = id_of_input(case);
            let count: &mut u32 = repeats.entry(id.clone()).or_default();
            *count += 1;
            case.id = if *count == 1 { id } else { format!("{id}-{count}") };
        }
        check_name("a case, which is its `id`,", &case.id)?;
        require!(taken.insert(case.id.clone()), "Two cases have the id `{}`. Give each its own.", case.id);
    }
    Ok(())
}

fn differences(
    current: &[Case],
    cases: Vec<Case>,
    remove: impl Fn(&str) -> bool,
) -> (Vec<CaseChange>, DatasetChange) {
    let mut others: HashMap<&str, &Case> = current.iter().map(|case| (case.id.as_str(), case)).collect();
    let (mut changes, mut summary) = (Vec::new(), DatasetChange::default());
    for case in cases {
        match others.remove(case.id.as_str()) {
            Some(earlier) if *earlier == case => {}
            Some(_) => {
                summary.changed += 1;
                changes.push(CaseChange::Replace(case));
            }
            None => {
                summary.added += 1;
                changes.push(CaseChange::Add(case));
            }
        }
    }
    for id in others.into_keys().filter(|id| remove(id)) {
        summary.removed += 1;
        changes.push(CaseChange::Remove(id.to_owned()));
    }
    summary.cases = current.len() as u64 + summary.added - summary.removed;
    (changes, summary)
}
