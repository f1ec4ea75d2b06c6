//! Rules and alerts come from the configuration file or from the API. The file's win, and cannot be changed by the API.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};
use spanledger_store::Documents;

use crate::error::require;
use crate::{EvalError, Result};

pub(crate) trait Definition: Clone {
    type Stored: Serialize + DeserializeOwned + From<Self> + Into<Self>;
    const COLLECTION: &str;
    const NOUN: &str;

    fn name(&self) -> &str;
    fn is_enabled(&self) -> bool;
}

/// A definition in the configuration file, whose table has `project` beside the definition's own keys.
#[derive(Clone, Debug)]
pub struct InProject<T> {
    pub project: Project,
    pub definition: T,
}

/// `#[serde(flatten)]` would let a misspelt key pass.
impl<'de, T: DeserializeOwned> Deserialize<'de> for InProject<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let refuse = |error: toml::de::Error| serde::de::Error::custom(error.message());
        let mut table = toml::Table::deserialize(deserializer)?;
        let project = table.remove("project").map(toml::Value::try_into).transpose().map_err(refuse)?;
        Ok(Self { project: project.unwrap_or_default(), definition: table.try_into().map_err(refuse)? })
    }
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    definition: T,
    since: Timestamp,
}

#[derive(Clone)]
pub(crate) struct Found<T> {
    pub project: Project,
    pub definition: T,
    /// When it was made or last enabled. `None` for one from the configuration file.
    pub since: Option<Timestamp>,
}

pub(crate) struct Definitions<T>(Vec<InProject<T>>);

impl<T: Definition> Definitions<T> {
    pub fn new(configured: Vec<InProject<T>>, check: impl Fn(&T) -> Result<()>) -> Result<Self> {
        let mut names = HashSet::new();
        for InProject { project, definition } in &configured {
            let (noun, name) = (T::NOUN, definition.name());
            check(definition)
                .map_err(|error| EvalError::Invalid(format!("In the {noun} `{name}`: {error}")))?;
            require!(names.insert((project, name)), "The {noun} `{name}` is defined twice. Rename one.");
        }
        Ok(Self(configured))
    }

    fn is_configured(&self, project: &Project, name: &str) -> bool {
        self.0.iter().any(|entry| entry.project == *project && entry.definition.name() == name)
    }

    /// Of one project or of all, in order of name.
    pub async fn list(&self, documents: &Documents, project: Option<&Project>) -> Result<Vec<Found<T>>> {
        let documents = match project {
            Some(_) => documents.list::<Document<T::Stored>>(T::COLLECTION, project).await?,
            None => documents.list_of_all_projects(T::COLLECTION).await?,
        };
        let stored = documents.into_iter().filter_map(|document| {
            let project = document.project.filter(|project| !self.is_configured(project, &document.key))?;
            Some(Found {
                project,
                definition: document.value.definition.into(),
                since: Some(document.value.since),
            })
        });
        let configured =
            self.0.iter().filter(|entry| project.is_none_or(|project| entry.project == *project)).cloned();
        let configured =
            configured.map(|InProject { project, definition }| Found { project, definition, since: None });
        let mut found: Vec<Found<T>> = configured.chain(stored).collect();
        found.sort_by(|left, right| left.definition.name().cmp(right.definition.name()));
        Ok(found)
    }

    pub async fn find(&self, documents: &Documents, project: &Project, name: &str) -> Result<Found<T>> {
        let found = self
            .list(documents, Some(project))
            .await?
            .into_iter()
            .find(|found| found.definition.name() == name);
        found.ok_or_else(|| EvalError::NotFound(format!("Project `{project}` has no {} `{name}`.", T::NOUN)))
    }

    pub async fn exists(&self, documents: &Documents, project: &Project, name: &str) -> Result<bool> {
        Ok(self.list(documents, Some(project)).await?.iter().any(|found| found.definition.name() == name))
    }

    pub async fn put(&self, documents: &Documents, project: &Project, definition: &T) -> Result<()> {
        let name = definition.name();
        self.check_changeable(project, name)?;
        let earlier: Option<Document<T::Stored>> = documents.get(T::COLLECTION, Some(project), name).await?;
        let since = match earlier.map(|earlier| (earlier.definition.into(), earlier.since)) {
            Some((earlier, since)) if T::is_enabled(&earlier) => since,
            _ => Timestamp::now(),
        };
        let definition = T::Stored::from(definition.clone());
        Ok(documents.put(T::COLLECTION, Some(project), name, &Document { definition, since }).await?)
    }

    pub async fn delete(&self, documents: &Documents, project: &Project, name: &str) -> Result<()> {
        self.check_changeable(project, name)?;
        self.find(documents, project, name).await?;
        Ok(documents.delete(T::COLLECTION, Some(project), name).await?)
    }

    fn check_changeable(&self, project: &Project, name: &str) -> Result<()> {
        require!(
            !self.is_configured(project, name),
            "The {} `{name}` comes from the server's configuration file. Change it there.",
            T::NOUN
        );
        Ok(())
    }
}
