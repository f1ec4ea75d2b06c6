//! Lets one writer at a time read, change and write a thing, in this process and among servers that share a database.
//!
//! ClickHouse has no locks. So a server writes its claim and then looks for others, and of two that claim at once, at
//! least one sees the other and steps back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use spanledger_model::Project;
use tokio::sync::Notify;

use crate::bounds::stable_key;
use crate::columns::Columns;
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Result, StoreError};

/// After this, the claim of a server that died counts no more.
const CLAIM_SECONDS: u64 = 60;
const WAIT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PAUSE_MS: u64 = 500;

#[derive(Clone)]
pub struct Locks {
    pub(crate) database: Database,
    pub(crate) local: Arc<LocalLocks>,
}

#[derive(Default)]
pub(crate) struct LocalLocks {
    held: Mutex<HashSet<u64>>,
    released: Notify,
}

/// Held until it is dropped.
pub struct Lock {
    locks: Locks,
    subjects: Vec<u64>,
    claim: Option<u64>,
}

impl LocalLocks {
    fn held(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn try_take(&self, subjects: &[u64]) -> bool {
        let mut held = self.held();
        let is_free = !subjects.iter().any(|subject| held.contains(subject));
        if is_free {
            held.extend(subjects);
        }
        is_free
    }
}

impl Locks {
    /// Takes all the subjects at once, so two writers cannot wait for each other.
    pub async fn lock(&self, project: &Project, subjects: &[String]) -> Result<Lock> {
        let subjects = subjects.iter().map(|subject| stable_key(project, &[subject.as_bytes()])).collect();
        let taken = tokio::time::timeout(WAIT_TIMEOUT, self.wait_for(subjects)).await;
        taken.map_err(|_| StoreError::Unavailable("another write to the same data takes too long".into()))?
    }

    async fn wait_for(&self, subjects: Vec<u64>) -> Result<Lock> {
        loop {
            let released = self.local.released.notified();
            if self.local.try_take(&subjects) {
                break;
            }
            released.await;
        }
        let mut lock = Lock { locks: self.clone(), subjects, claim: None };
        if self.database.endpoint.is_embedded() {
            return Ok(lock);
        }
        let mut pause_ms = 20;
        loop {
            let claim = *lock.claim.insert(fastrand::u64(..));
            write_claim(&self.database, claim, &lock.subjects).await?;
            if !self.has_rival(claim, &lock.subjects).await? {
                return Ok(lock);
            }
            write_claim(&self.database, claim, &[]).await?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..pause_ms))).await;
            pause_ms = MAX_PAUSE_MS.min(2 * pause_ms);
        }
    }

    async fn has_rival(&self, claim: u64, subjects: &[u64]) -> Result<bool> {
        let sql = Sql::new("SELECT count() FROM locks FINAL ARRAY JOIN subjects AS subject WHERE key != ?")
            .bind(claim)
            .then("AND written > now() - ? AND")
            .bind(CLAIM_SECONDS)
            .append(Sql::number_in("subject", subjects));
        Ok(self.database.fetch_one::<u64>(sql).await? > 0)
    }
}

/// With no subjects, it withdraws the claim.
async fn write_claim(database: &Database, claim: u64, subjects: &[u64]) -> Result<()> {
    let row = Columns::new(&[()])
        .number("key", |()| claim)
        .flag("released", |()| subjects.is_empty())
        .numbers("subjects", |()| subjects.iter().copied())
        .finish()?;
    database.insert("locks", &row).await
}

impl Drop for Lock {
    fn drop(&mut self) {
        let (locks, subjects) = (self.locks.clone(), std::mem::take(&mut self.subjects));
        let claim = self.claim;
        tokio::spawn(async move {
            if let Some(claim) = claim
                && let Err(error) = write_claim(&locks.database, claim, &[]).await
            {
                tracing::warn!(%error, "a lock could not be released, and will expire");
            }
            let mut held = locks.local.held();
            for subject in &subjects {
                held.remove(subject);
            }
            locks.local.released.notify_waiters();
        });
    }
}
