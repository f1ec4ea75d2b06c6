//! Uploaded images, recordings and files. Each is content like a text, so it is stored once for a project, and goes
//! when retention or erasure has removed the last trace that names it.

use clickhouse::{RowOwned, RowRead};
use serde::Deserialize;
use spanledger_model::{ContentHash, Project, Timestamp, TraceId};

use crate::columns::Columns;
use crate::connection::Database;
use crate::contents::{AS_STORED, is_named};
use crate::ingest::{Generation, hash_prefix};
use crate::sql::Sql;
use crate::{Removal, Result, StoreError};

pub struct Medium {
    pub content_type: String,
    pub bytes: Vec<u8>,
}

pub struct MediumFacts {
    pub content_type: String,
    pub length: u64,
    pub uploaded_at: Timestamp,
}

#[derive(Clone, Debug, serde::Serialize, Deserialize)]
pub enum MediumOwner {
    Trace(TraceId),
    /// By its id. Retention leaves a dataset alone.
    Dataset(String),
}

impl MediumOwner {
    /// Its trace and day in `content_links`.
    fn link(&self) -> (TraceId, u16) {
        match self {
            Self::Trace(trace_id) => (*trace_id, Timestamp::now().day()),
            Self::Dataset(id) => (TraceId::from_any(&format!("\0dataset {id}")), u16::MAX),
        }
    }
}

/// No text is stored under this hash, since UTF-8 never holds the first byte.
fn hash_of(project: &Project, id: &str) -> ContentHash {
    ContentHash::of(project, &[b"\xffmedium ", id.as_bytes()].concat())
}

#[derive(clickhouse::Row, Deserialize)]
struct MediumRow {
    #[serde(with = "serde_bytes")]
    exact: Vec<u8>,
}

#[derive(clickhouse::Row, Deserialize)]
struct FactsRow {
    content_type: String,
    size: u64,
    stored_at: i64,
}

/// A stored medium is its content type, a line break and its bytes.
#[derive(Clone)]
pub struct Media {
    pub(crate) database: Database,
    pub(crate) generation: Generation,
}

impl Media {
    pub async fn put(&self, project: &Project, id: &str, owner: &MediumOwner, medium: Medium) -> Result<()> {
        let (hash, (trace_id, day)) = (hash_of(project, id), owner.link());
        let link = Columns::new(&[()])
            .text("project", |()| project.as_str())
            .number("hash_prefix", |()| hash_prefix(hash))
            .number("day", |()| day)
            .id("trace_id", |()| trace_id.0)
            .finish()?;
        self.database.insert("content_links", &link).await?;
        // A sweep that missed the link began before this, and takes only content of an earlier generation.
        let generation = self.generation.current().await?;
        let stored = [medium.content_type.as_bytes(), b"\n", &medium.bytes].concat();
        let content = Columns::new(&[()])
            .text("project", |()| project.as_str())
            .id("hash", |()| hash.0)
            .number("stored_at", |()| Timestamp::now().0)
            .number("generation", |()| generation)
            .bytes("exact", |()| &stored)
            .finish()?;
        self.database.insert("contents", &content).await
    }

    /// Whether an upload for this owner would change nothing.
    pub async fn is_kept_for(&self, project: &Project, id: &str, owner: &MediumOwner) -> Result<bool> {
        let (hash, (trace_id, day)) = (hash_of(project, id), owner.link());
        let links = Sql::new(
            "SELECT count() FROM content_links WHERE project = ? AND hash_prefix = ? AND day = ? AND",
        )
        .bind(project)
        .bind(hash_prefix(hash))
        .bind(u64::from(day))
        .append(Sql::trace_in([&trace_id]));
        Ok(self.database.fetch_one::<u64>(links).await? > 0
            && self.row::<u8>("1", project, id).await?.is_some())
    }

    pub async fn get(&self, project: &Project, id: &str) -> Result<Option<Medium>> {
        let Some(MediumRow { exact: mut bytes }) = self.row("exact", project, id).await? else {
            return Ok(None);
        };
        let end = bytes.iter().position(|byte| *byte == b'\n');
        let end = end.ok_or_else(|| StoreError::Corrupt(format!("the medium {id} has no content type")))?;
        let content_type = String::from_utf8_lossy(&bytes[..end]).into_owned();
        bytes.drain(..=end);
        Ok(Some(Medium { content_type, bytes }))
    }

    pub async fn facts(&self, project: &Project, id: &str) -> Result<Option<MediumFacts>> {
        let columns = "substringIndex(exact, char(10), 1) AS content_type, toUInt64(length(exact) - length(content_type) - 1) AS size, stored_at";
        Ok(self.row(columns, project, id).await?.map(|row: FactsRow| MediumFacts {
            content_type: row.content_type,
            length: row.size,
            uploaded_at: Timestamp(row.stored_at),
        }))
    }

    /// `None` once its owners are erased, even if it is still on the disk.
    async fn row<Row: RowOwned + RowRead + Send>(
        &self,
        columns: &str,
        project: &Project,
        id: &str,
    ) -> Result<Option<Row>> {
        let hash = hash_of(project, id);
        if !is_named(&self.database, project, hash).await? {
            return Ok(None);
        }
        let sql = Sql::new(format!("SELECT {columns} FROM contents PREWHERE project = ? AND")).bind(project);
        Ok(self
            .database
            .fetch_all(sql.append(Sql::hash_in([&hash])).then("LIMIT 1").then(AS_STORED))
            .await?
            .pop())
    }
}

impl Removal {
    /// Deletes the media that only this owner has.
    pub async fn release_media(&self, project: &Project, owner: &MediumOwner) -> Result<()> {
        let links = Sql::new("project = ? AND").bind(project).append(Sql::trace_in([&owner.link().0]));
        let count = Sql::new("SELECT count() FROM content_links WHERE").append(links.clone());
        if self.database.fetch_one::<u64>(count).await? == 0 {
            return Ok(());
        }
        self.database.delete_where("content_links", links).await?;
        self.sweep(&[project]).await
    }
}
