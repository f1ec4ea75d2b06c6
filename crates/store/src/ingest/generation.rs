//! Keeps a sweep from taking content that a writer counts on, with no locks or clocks.
//!
//! A sweep begins a new generation, then looks for content with no links, and deletes only that of older generations.
//! A writer stores its links, then reads the generation. If that is unchanged, any later sweep sees the links. If not,
//! it writes its content again in the new generation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::connection::Database;
use crate::sql::Sql;

#[derive(Clone)]
pub(crate) struct Generation {
    database: Database,
    /// Saves a query for each write where no other server can sweep.
    known: Arc<AtomicU64>,
}

impl Generation {
    pub async fn load(database: Database) -> Result<Self> {
        let known = Arc::new(stored(&database).await?.into());
        Ok(Self { database, known })
    }

    pub async fn current(&self) -> Result<u64> {
        if self.database.endpoint.is_embedded() {
            return Ok(self.known.load(Ordering::SeqCst));
        }
        stored(&self.database).await
    }

    pub async fn begin_next(&self) -> Result<u64> {
        let next = stored(&self.database).await? + 1;
        self.database.execute(Sql::new("INSERT INTO generations SELECT ?").bind(next)).await?;
        self.known.fetch_max(next, Ordering::SeqCst);
        Ok(next)
    }
}

async fn stored(database: &Database) -> Result<u64> {
    database.fetch_one(Sql::new("SELECT max(key) FROM generations")).await
}
