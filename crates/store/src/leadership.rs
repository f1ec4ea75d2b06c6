//! Picks one of the servers that share a database to run the background work.
//!
//! ClickHouse has no locks, so this is a lease by the database's clock in which the last write wins. A leader stands
//! down well before others see its lease end. One that is frozen in the middle of a task can still overlap with the
//! next, so such tasks must be safe to repeat.

use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::connection::Database;
use crate::sql::Sql;
use crate::{Documents, Result};

const COLLECTION: &str = "leases";
const KEY: &str = "leader";
const RENEWAL: Duration = Duration::from_secs(1);
const TRUSTED_FOR: Duration = Duration::from_secs(4);
const FREE_AFTER: Duration = Duration::from_secs(6);
/// Long enough for a rival's claim to land.
const CLAIM_PAUSE: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct Leadership {
    /// When the lease was last confirmed. `None` with the embedded engine, which no other server can reach.
    confirmed: Option<watch::Receiver<Option<Instant>>>,
}

impl Leadership {
    pub fn is_leader(&self) -> bool {
        let Some(confirmed) = &self.confirmed else { return true };
        confirmed.borrow().is_some_and(|confirmed| confirmed.elapsed() < TRUSTED_FOR)
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct LeaseRow {
    holder: String,
}

/// Decides which server does the background work.
#[derive(Clone)]
pub struct Leases {
    pub(crate) database: Database,
    pub(crate) documents: Documents,
}

impl Leases {
    pub fn is_shared(&self) -> bool {
        !self.database.endpoint.is_embedded()
    }

    /// Competes for the lease until `stop`.
    pub fn leadership(&self, stop: CancellationToken) -> Leadership {
        if !self.is_shared() {
            return Leadership { confirmed: None };
        }
        let (confirm, confirmed) = watch::channel(None);
        let (store, candidate) = (self.clone(), fastrand::u64(..));
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            loop {
                let began = Instant::now();
                match store.hold_lease(candidate).await {
                    Ok(held) => drop(confirm.send_replace(held.then_some(began))),
                    Err(error) => tracing::debug!(%error, "cannot renew the lease"),
                }
                sleep(RENEWAL).await;
            }
        }));
        Leadership { confirmed: Some(confirmed) }
    }

    async fn hold_lease(&self, candidate: u64) -> Result<bool> {
        let holder = self.lease_holder().await?;
        if holder.is_some_and(|holder| holder != candidate) {
            return Ok(false);
        }
        self.documents.put(COLLECTION, None, KEY, &candidate).await?;
        if holder.is_none() {
            sleep(CLAIM_PAUSE).await;
        }
        Ok(self.lease_holder().await? == Some(candidate))
    }

    /// A document's version is the database's time when it was written.
    async fn lease_holder(&self) -> Result<Option<u64>> {
        let sql = Sql::new(
            "SELECT body AS holder FROM documents FINAL
             WHERE collection = ? AND key = ? AND version > toUnixTimestamp64Nano(now64(9)) - ?",
        );
        let sql = sql.bind(COLLECTION).bind(KEY).bind(FREE_AFTER.as_nanos() as i64);
        let rows: Vec<LeaseRow> = self.database.fetch_all(sql).await?;
        Ok(rows.first().and_then(|row| row.holder.parse().ok()))
    }
}
