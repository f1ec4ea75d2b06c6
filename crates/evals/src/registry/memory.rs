//! Every prompt of every project, in memory, so that fetching one never waits for the database.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock};

use spanledger_model::Project;
use spanledger_store::Documents;

use super::stored::{HEADS, Head, StoredVersion, VERSIONS};
use crate::Result;

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub head: Head,
    pub versions: BTreeMap<u32, Arc<StoredVersion>>,
}

pub(super) struct Memory {
    documents: Documents,
    projects: RwLock<HashMap<Project, BTreeMap<String, Arc<Entry>>>>,
    /// Of the heads that were last loaded. It is held while loading, so that an older read cannot undo a newer one.
    digest: tokio::sync::Mutex<Option<u64>>,
}

impl Memory {
    pub fn new(documents: Documents) -> Self {
        Self { documents, projects: RwLock::default(), digest: tokio::sync::Mutex::default() }
    }

    pub fn get(&self, project: &Project, name: &str) -> Option<Arc<Entry>> {
        self.projects.read().unwrap_or_else(PoisonError::into_inner).get(project)?.get(name).cloned()
    }

    pub fn list(&self, project: &Project) -> BTreeMap<String, Arc<Entry>> {
        self.projects.read().unwrap_or_else(PoisonError::into_inner).get(project).cloned().unwrap_or_default()
    }

    /// Takes in what other servers have written.
    pub async fn refresh(&self) -> Result<()> {
        let current = Some(self.documents.digest(&[HEADS]).await?);
        let mut loaded = self.digest.lock().await;
        if *loaded == current {
            return Ok(());
        }
        let mut heads: HashMap<Project, Vec<(String, Head)>> = HashMap::new();
        for document in self.documents.list_of_all_projects(HEADS).await? {
            heads
                .entry(document.project.unwrap_or_default())
                .or_default()
                .push((document.key, document.value));
        }
        for (project, heads) in heads {
            self.take_in(&project, heads).await?;
        }
        *loaded = current;
        Ok(())
    }

    /// One prompt as the database has it now.
    pub async fn reload(&self, project: &Project, name: &str) -> Result<Arc<Entry>> {
        let _loading = self.digest.lock().await;
        if let Some(head) = self.documents.get(HEADS, Some(project), name).await? {
            self.take_in(project, vec![(name.to_owned(), head)]).await?;
        }
        Ok(self.get(project, name).unwrap_or_default())
    }

    async fn take_in(&self, project: &Project, mut heads: Vec<(String, Head)>) -> Result<()> {
        heads.retain(|(name, head)| self.get(project, name).is_none_or(|known| known.head != *head));
        let mut by_key: HashMap<String, Arc<StoredVersion>> = HashMap::new();
        for known in heads.iter().filter_map(|(name, _)| self.get(project, name)) {
            for (number, version) in &known.versions {
                by_key.insert(known.head.versions[number].clone(), version.clone());
            }
        }
        let keys = heads.iter().flat_map(|(_, head)| head.versions.values());
        let missing: Vec<String> = keys.filter(|key| !by_key.contains_key(*key)).cloned().collect();
        if !missing.is_empty() {
            let documents = self.documents.get_many(VERSIONS, project, &missing).await?;
            by_key.extend(documents.into_iter().map(|document| (document.key, Arc::new(document.value))));
        }
        let mut projects = self.projects.write().unwrap_or_else(PoisonError::into_inner);
        for (name, head) in heads {
            // One that is not there was deleted since its head was read.
            let versions =
                head.versions.iter().filter_map(|(number, key)| Some((*number, by_key.get(key)?.clone())));
            let entry = Entry { versions: versions.collect(), head };
            projects.entry(project.clone()).or_default().insert(name, Arc::new(entry));
        }
        Ok(())
    }
}
