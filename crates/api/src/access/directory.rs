//! The keys, accounts and sign-ins, held in memory so that checking a request seldom needs the database.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use spanledger_store::{Documents, Result};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::accounts::{ACCOUNTS, StoredAccount};
use super::keys::{KEYS, StoredKey};
use super::sign_in::{SIGN_INS, StoredSignIn};
use super::{Access, Shared};
use crate::ApiResult;

pub(super) const FRESH_FOR: Duration = Duration::from_secs(1);
const COLLECTIONS: [&str; 3] = [KEYS, ACCOUNTS, SIGN_INS];
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Directory {
    /// By fingerprint.
    pub keys: HashMap<String, StoredKey>,
    pub accounts: BTreeMap<String, StoredAccount>,
    /// By the fingerprint of the cookie.
    pub sign_ins: HashMap<String, StoredSignIn>,
}

impl Directory {
    async fn load(documents: &Documents) -> Result<Self> {
        Ok(Self {
            keys: read(documents, KEYS).await?,
            accounts: read(documents, ACCOUNTS).await?,
            sign_ins: read(documents, SIGN_INS).await?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.accounts.is_empty()
    }
}

async fn read<T: DeserializeOwned, Map: FromIterator<(String, T)>>(
    documents: &Documents,
    collection: &str,
) -> Result<Map> {
    Ok(documents
        .list(collection, None)
        .await?
        .into_iter()
        .map(|document| (document.key, document.value))
        .collect())
}

pub(super) struct Cache {
    current: watch::Sender<Current>,
    /// Of the documents that were last loaded. It is held while loading.
    digest: Mutex<u64>,
}

#[derive(Clone)]
struct Current {
    directory: Arc<Directory>,
    checked: Instant,
    /// The last check failed or took too long.
    is_database_away: bool,
}

impl Cache {
    pub async fn load(documents: &Documents) -> Result<Self> {
        let digest = Mutex::new(documents.digest(&COLLECTIONS).await?);
        let directory = Arc::new(Directory::load(documents).await?);
        let current = Current { directory, checked: Instant::now(), is_database_away: false };
        Ok(Self { current: watch::Sender::new(current), digest })
    }

    async fn refresh(&self, documents: &Documents) -> Result<Arc<Directory>> {
        let (mut loaded, checked) = (self.digest.lock().await, Instant::now());
        let digest = documents.digest(&COLLECTIONS).await?;
        let mut directory = self.current.borrow().directory.clone();
        if digest != *loaded {
            (directory, *loaded) = (Arc::new(Directory::load(documents).await?), digest);
        }
        self.current.send_replace(Current { directory: directory.clone(), checked, is_database_away: false });
        Ok(directory)
    }
}

/// Checks ahead of the requests, so that none of them waits for it.
pub(super) async fn keep_fresh(access: Weak<Shared>) {
    loop {
        tokio::time::sleep(FRESH_FOR / 2).await;
        let Some(shared) = access.upgrade() else { return };
        let refreshed = timeout(REFRESH_TIMEOUT, shared.directory.refresh(&shared.documents)).await;
        if !matches!(refreshed, Ok(Ok(_))) {
            shared.directory.current.send_modify(|current| current.is_database_away = true);
        }
    }
}

impl Access {
    /// While the database is away, the last one that was read. Only prompts can be read with it then.
    pub(super) async fn directory(&self) -> Arc<Directory> {
        let (asked, mut current) = (Instant::now(), self.0.directory.current.subscribe());
        let will_do =
            |current: &Current| current.is_database_away || asked.duration_since(current.checked) < FRESH_FOR;
        let _ = timeout(REFRESH_TIMEOUT, current.wait_for(will_do)).await;
        current.borrow().directory.clone()
    }

    /// For decisions that must not rest on what another server has changed since.
    pub(super) async fn fresh_directory(&self) -> ApiResult<Arc<Directory>> {
        Ok(self.0.directory.refresh(&self.0.documents).await?)
    }

    /// `None` deletes.
    pub(super) async fn record(
        &self,
        collection: &str,
        key: &str,
        value: Option<&(impl serde::Serialize + Sync)>,
    ) -> ApiResult<()> {
        match value {
            Some(value) => self.0.documents.put(collection, None, key, value).await?,
            None => self.0.documents.delete(collection, None, key).await?,
        }
        self.fresh_directory().await.map(drop)
    }
}
