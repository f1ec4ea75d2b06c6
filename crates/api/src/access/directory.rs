//! The keys, accounts and sign-ins, held in memory so that checking a request seldom needs the database.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use spanledger_store::{Documents, Result};
use tokio::sync::Mutex;

use super::Access;
use super::accounts::{ACCOUNTS, StoredAccount};
use super::keys::{KEYS, StoredKey};
use super::sign_in::{SIGN_INS, StoredSignIn};
use crate::ApiResult;

pub(super) const FRESH_FOR: Duration = Duration::from_secs(1);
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

pub(super) struct Cache(Mutex<Cached>);

struct Cached {
    directory: Arc<Directory>,
    /// The newest version among its documents.
    version: i64,
    checked: Instant,
}

impl Cache {
    pub async fn load(documents: &Documents) -> Result<Self> {
        let version = documents.newest_version(&[KEYS, ACCOUNTS, SIGN_INS]).await?;
        Ok(Self(Mutex::new(Cached {
            directory: Arc::new(Directory::load(documents).await?),
            version,
            checked: Instant::now(),
        })))
    }
}

impl Cached {
    async fn refresh(&mut self, documents: &Documents) -> Result<()> {
        let version = documents.newest_version(&[KEYS, ACCOUNTS, SIGN_INS]).await?;
        if version != self.version {
            (self.directory, self.version) = (Arc::new(Directory::load(documents).await?), version);
        }
        Ok(())
    }
}

impl Access {
    /// While the database is away, the last one that was read. Nothing can be read or stored with it then.
    pub(super) async fn directory(&self) -> Arc<Directory> {
        let mut cached = self.0.directory.0.lock().await;
        if cached.checked.elapsed() >= FRESH_FOR {
            let _ = tokio::time::timeout(REFRESH_TIMEOUT, cached.refresh(&self.0.documents)).await;
            cached.checked = Instant::now();
        }
        cached.directory.clone()
    }

    /// For decisions that must not rest on what another server has changed since.
    pub(super) async fn fresh_directory(&self) -> ApiResult<Arc<Directory>> {
        let mut cached = self.0.directory.0.lock().await;
        cached.refresh(&self.0.documents).await?;
        Ok(cached.directory.clone())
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
