//! The prompt registry. A version never changes, and labels move between versions. Reads come from memory.

mod changes;
mod draft;
mod memory;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use changes::{MAX_PROMPT_BYTES, NewVersion};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Project, Template, Timestamp};
use spanledger_query::prompts::{Forecast, KnownVersion, SeenVersion, forecast, traffic_filter};
use spanledger_query::{Reader, Selection};
use spanledger_store::{Documents, Locks, Store};
use utoipa::{IntoParams, ToSchema};

pub use self::draft::placeholder_name;
use self::memory::{Entry, Memory};
use self::stored::StoredVersion;
use crate::error::require;
use crate::text::listed;
use crate::{EvalError, Result};

/// What is fetched where nothing else is asked for.
pub const PRODUCTION: &str = "production";
/// It is always on the highest version.
pub const LATEST: &str = "latest";
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RegisteredVersion {
    pub name: String,
    pub version: u32,
    pub prompt: Template,
    /// The model and its settings, or whatever else the app keeps with the prompt.
    pub config: Value,
    pub variables: Vec<String>,
    pub placeholders: Vec<String>,
    pub labels: Vec<String>,
    /// All versions share them.
    pub tags: Vec<String>,
    /// Why it was made.
    pub message: Option<String>,
    pub author: String,
    pub created_at: Timestamp,
    /// The version in traffic that it was saved from.
    pub seen_as: Option<SeenVersion>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RegisteredPrompt {
    pub name: String,
    /// `text` or `chat`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Oldest first.
    pub versions: Vec<u32>,
    pub labels: BTreeMap<String, u32>,
    pub tags: Vec<String>,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PromptDetail {
    pub prompt: RegisteredPrompt,
    /// Oldest first.
    pub versions: Vec<RegisteredVersion>,
    /// Newest first.
    pub history: Vec<LabelMove>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LabelMove {
    pub label: String,
    /// Null where the label was new.
    pub from: Option<u32>,
    /// Null where it was removed.
    pub to: Option<u32>,
    pub author: String,
    pub time: Timestamp,
}

/// With neither, the label `production` is meant.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WantedVersion {
    pub version: Option<u32>,
    pub label: Option<String>,
}

impl WantedVersion {
    pub fn number(version: u32) -> Self {
        Self { version: Some(version), label: None }
    }

    pub fn labelled(label: &str) -> Self {
        Self { version: None, label: Some(label.to_owned()) }
    }
}

#[derive(Clone)]
pub struct Registry {
    documents: Documents,
    locks: Locks,
    audit: spanledger_store::Audit,
    memory: Arc<Memory>,
}

impl Registry {
    pub async fn open(store: &Store) -> Result<Self> {
        let memory = Arc::new(Memory::new(store.documents.clone()));
        memory.refresh().await?;
        Ok(Self {
            documents: store.documents.clone(),
            locks: store.locks.clone(),
            audit: store.audit.clone(),
            memory,
        })
    }

    /// Never returns. While the database is away, the prompts stay as they were last read.
    pub async fn keep_fresh(self) {
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            if let Err(error) = self.memory.refresh().await {
                tracing::debug!(%error, "cannot look for changed prompts");
            }
        }
    }

    /// In order of name.
    pub fn list(&self, project: &Project) -> Vec<RegisteredPrompt> {
        self.memory.list(project).iter().filter_map(|(name, entry)| entry.summary(name)).collect()
    }

    pub fn detail(&self, project: &Project, name: &str) -> Result<PromptDetail> {
        let entry = self.memory.get(project, name).unwrap_or_default();
        let prompt = entry.summary(name).ok_or_else(|| no_prompt(project, name))?;
        let history = entry.head.history.iter().rev().cloned();
        Ok(PromptDetail {
            prompt,
            versions: entry
                .versions
                .iter()
                .map(|(number, stored)| entry.version(name, *number, stored))
                .collect(),
            history: history
                .map(|moved| LabelMove {
                    label: moved.label,
                    from: moved.from,
                    to: moved.to,
                    author: moved.author,
                    time: moved.time,
                })
                .collect(),
        })
    }

    pub fn fetch(&self, project: &Project, name: &str, wanted: &WantedVersion) -> Result<RegisteredVersion> {
        let entry = self.memory.get(project, name).unwrap_or_default();
        let number = entry.find(project, name, wanted)?;
        Ok(entry.version(name, number, &entry.versions[&number]))
    }

    /// The name and number that each version has in the registry, by what the traffic calls it.
    pub fn as_seen(&self, project: &Project) -> Vec<(SeenVersion, String, u32)> {
        let mut known = Vec::new();
        for (name, entry) in self.memory.list(project) {
            for (number, stored) in &entry.versions {
                let own = SeenVersion { name: Some(name.clone()), version: number.to_string() };
                known.extend(
                    [own].into_iter().chain(stored.seen_as.clone()).map(|seen| (seen, name.clone(), *number)),
                );
            }
        }
        known
    }

    /// What the prompt's calls in the period would have cost with this version.
    pub async fn forecast(
        &self,
        reader: &Reader,
        period: &Selection,
        name: &str,
        wanted: &WantedVersion,
    ) -> Result<Forecast> {
        let known = |version: RegisteredVersion| KnownVersion {
            number: version.version,
            model: version.model().map(str::to_owned),
            template: version.prompt,
            seen_as: version.seen_as,
        };
        let candidate = known(self.fetch(&period.project, name, wanted)?);
        let versions = self.detail(&period.project, name)?.versions.into_iter().map(known).collect();
        Ok(forecast(reader, period, name, versions, candidate).await?)
    }
}

impl RegisteredVersion {
    pub fn model(&self) -> Option<&str> {
        self.config.get("model")?.as_str()
    }

    /// Whether calls with this name and version are its own.
    pub fn is_seen_as(&self, name: Option<&str>, version: &str) -> bool {
        let is_saved_from = |seen: &SeenVersion| seen.name.as_deref() == name && seen.version == version;
        (name == Some(&self.name) && version == self.version.to_string())
            || self.seen_as.as_ref().is_some_and(is_saved_from)
    }
}

impl PromptDetail {
    /// The filter that finds the calls of all its versions.
    pub fn traffic_filter(&self) -> String {
        traffic_filter(&self.prompt.name, self.versions.iter().filter_map(|version| version.seen_as.as_ref()))
    }
}

impl Entry {
    fn labels(&self) -> BTreeMap<String, u32> {
        let latest = self.versions.keys().next_back().map(|number| (LATEST.to_owned(), *number));
        self.head.labels.clone().into_iter().chain(latest).collect()
    }

    /// `None` once all its versions are deleted.
    fn summary(&self, name: &str) -> Option<RegisteredPrompt> {
        Some(RegisteredPrompt {
            name: name.to_owned(),
            kind: self.versions.values().next_back()?.template.kind().to_owned(),
            versions: self.versions.keys().copied().collect(),
            labels: self.labels(),
            tags: self.head.tags.clone(),
            updated_at: self.head.updated_at,
        })
    }

    fn version(&self, name: &str, number: u32, stored: &StoredVersion) -> RegisteredVersion {
        let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect();
        RegisteredVersion {
            name: name.to_owned(),
            version: number,
            prompt: stored.template.clone(),
            config: stored.config.clone(),
            variables: owned(stored.template.variables()),
            placeholders: owned(stored.template.placeholders()),
            labels: self
                .labels()
                .into_iter()
                .filter(|(_, on)| *on == number)
                .map(|(label, _)| label)
                .collect(),
            tags: self.head.tags.clone(),
            message: stored.message.clone(),
            author: stored.author.clone(),
            created_at: stored.created_at,
            seen_as: stored.seen_as.clone(),
        }
    }

    fn find(&self, project: &Project, name: &str, wanted: &WantedVersion) -> Result<u32> {
        require!(
            wanted.version.is_none() || wanted.label.is_none(),
            "Give a `version` or a `label`, and not both."
        );
        let latest = self.versions.keys().next_back().ok_or_else(|| no_prompt(project, name))?;
        let (labels, label) = (self.labels(), wanted.label.as_deref().unwrap_or(PRODUCTION));
        let found =
            wanted.version.or(labels.get(label).copied()).filter(|number| self.versions.contains_key(number));
        found.ok_or_else(|| {
            EvalError::NotFound(match wanted.version {
                Some(number) => format!("The prompt `{name}` has no version {number}. Its latest is {latest}."),
                None => format!(
                    "No version of the prompt `{name}` has the label `{label}`. Put it on one, or ask for one of: {}.",
                    listed(&Vec::from_iter(labels.into_keys()))
                ),
            })
        })
    }
}

fn no_prompt(project: &Project, name: &str) -> EvalError {
    EvalError::NotFound(format!("Project `{project}` has no prompt `{name}` in its registry."))
}
