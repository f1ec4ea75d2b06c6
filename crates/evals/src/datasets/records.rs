//! Datasets and cases as an app's own code keeps them up: by id, a few at a time, and with schemas.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{ContentHash, Project, Timestamp};
use spanledger_store::CaseChange;

use super::stored::StoredDataset;
use super::{DATASETS, check_size};
use crate::error::{check_name, require};
use crate::{EvalError, Evals, Result};

/// What a dataset has besides its cases and graders. It is stored as it is.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatasetProperties {
    pub metadata: Option<Value>,
    /// JSON schemas, for the cases that come through the Langfuse API.
    pub input_schema: Option<Value>,
    pub expected_schema: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct DatasetRecord {
    pub id: String,
    pub name: String,
    pub description: String,
    pub properties: DatasetProperties,
    pub created_at: Timestamp,
}

/// It follows from the name, so nothing needs to be stored.
pub fn dataset_id(project: &Project, name: &str) -> String {
    ContentHash::of(project, format!("dataset {name}").as_bytes()).to_string()
}

impl DatasetRecord {
    /// For each change, why the schemas or the limits refuse it.
    fn refusals(&self, changes: &[CaseChange]) -> Result<Vec<String>> {
        let (inputs, answers) =
            (validator(&self.properties.input_schema)?, validator(&self.properties.expected_schema)?);
        let mut refusals = Vec::new();
        for change in changes {
            let (CaseChange::Add(case) | CaseChange::Replace(case)) = change else { continue };
            refusals.extend(
                check_name("an item, which is its `id`,", &case.id).err().map(|error| error.to_string()),
            );
            for (field, validator, value) in
                [("input", &inputs, Some(&case.input)), ("expected output", &answers, case.expected.as_ref())]
            {
                if let Some(Err(error)) =
                    validator.as_ref().zip(value).map(|(validator, value)| validator.validate(value))
                {
                    refusals.push(format!(
                        "The {field} of `{}` does not match the dataset's schema: {}.",
                        case.id,
                        error.masked()
                    ));
                }
            }
        }
        Ok(refusals)
    }
}

fn validator(schema: &Option<Value>) -> Result<Option<jsonschema::Validator>> {
    let refusal =
        |error| EvalError::Invalid(format!("A schema of the dataset is not a JSON schema: {error}."));
    schema.as_ref().map(|schema| jsonschema::validator_for(schema).map_err(refusal)).transpose()
}

impl Evals {
    /// In order of name.
    pub async fn dataset_records(&self, project: &Project) -> Result<Vec<DatasetRecord>> {
        let mut records = Vec::new();
        for document in self.store.documents.list(DATASETS, Some(project)).await? {
            records.push(self.record_of(project, document.value).await?);
        }
        Ok(records)
    }

    pub async fn dataset_record(&self, project: &Project, name: &str) -> Result<DatasetRecord> {
        self.record_of(project, self.stored_dataset(project, name).await?).await
    }

    pub async fn dataset_with_id(&self, project: &Project, id: &str) -> Result<Option<String>> {
        Ok(self.dataset_names(project).await?.into_iter().find(|name| dataset_id(project, name) == id))
    }

    async fn record_of(&self, project: &Project, stored: StoredDataset) -> Result<DatasetRecord> {
        let created_at = match stored.created_at {
            Some(time) => Some(time),
            None => self
                .store
                .datasets
                .versions(project, &stored.name)
                .await?
                .first()
                .map(|first| first.created_at),
        };
        Ok(DatasetRecord {
            id: dataset_id(project, &stored.name),
            name: stored.name,
            description: stored.description,
            properties: stored.properties.unwrap_or_default(),
            created_at: created_at.unwrap_or_default(),
        })
    }

    /// Makes the dataset if need be. What is not given stays as it is.
    pub async fn describe_dataset(
        &self,
        project: &Project,
        name: &str,
        description: Option<String>,
        given: DatasetProperties,
    ) -> Result<DatasetRecord> {
        check_name("a dataset", name)?;
        validator(&given.input_schema).and(validator(&given.expected_schema))?;
        let mut stored = self.stored_or_new(project, name).await?;
        let earlier = stored.properties.take().unwrap_or_default();
        stored.description = description.unwrap_or(stored.description);
        stored.properties = Some(DatasetProperties {
            metadata: given.metadata.or(earlier.metadata),
            input_schema: given.input_schema.or(earlier.input_schema),
            expected_schema: given.expected_schema.or(earlier.expected_schema),
        });
        self.store.documents.put(DATASETS, Some(project), name, &stored).await?;
        self.record_of(project, stored).await
    }

    /// Held from reading cases until [`Self::apply_changes`] has changed them.
    pub async fn lock_datasets(&self, project: &Project) -> Result<spanledger_store::Lock> {
        Ok(self.store.locks.lock(project, &["datasets".to_owned()]).await?)
    }

    /// As one version, or not at all. Unlike [`Self::change_cases`], it reads no other case.
    pub async fn apply_changes(
        &self,
        project: &Project,
        dataset: &DatasetRecord,
        author: &str,
        changes: &[CaseChange],
    ) -> Result<()> {
        let refusals = dataset.refusals(changes)?;
        require!(refusals.is_empty(), "{}", refusals.join(" "));
        let added = changes.iter().filter(|change| matches!(change, CaseChange::Add(_))).count();
        let cases = self.store.datasets.count_cases(project, &dataset.name, Timestamp::MAX).await?;
        check_size(cases + added)?;
        Ok(self.store.datasets.change(project, &dataset.name, author, changes).await?)
    }
}
