//! A backup is a folder with each table in ClickHouse's Native format, compressed, and a manifest that is written last.
//!
//! It can be taken while spans come in. Each table is read after those that refer to it, so nothing in the backup lacks
//! its content, and a restore settles again whatever came in meanwhile.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use spanledger_model::Timestamp;

use crate::contents::AS_STORED;
use crate::migrate::{FORMAT_VERSION, fill_tables_since, newer_format_message};
use crate::sql::Sql;
use crate::{Result, StoreError, Transfer};

const MANIFEST: &str = "manifest.json";
/// In the order in which they are read, after all other tables.
const READ_LAST: [&str; 5] = ["bounds", "spans", "content_links", "contents", "generations"];
/// They say what is yet to be settled, so they are read before the ledger.
const READ_FIRST: [&str; 2] = ["documents", "changes"];
/// They are made again.
const LEFT_OUT: [&str; 6] =
    ["migrations", "trace_parts", "locks", "rolled_calls", "rolled_sessions", "rolled_events"];
/// Longer than any span takes from being received to being queued.
const RECEIVING_TIME: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    /// The ledger holds every span that was received before this.
    settled_before: Timestamp,
    tables: Vec<String>,
}

fn file_error(path: &Path) -> impl Fn(std::io::Error) -> StoreError {
    move |error| StoreError::Incompatible(format!("{}: {error}", path.display()))
}

impl Transfer {
    /// `progress` hears of each chunk's table and size. This blocks on files, so it is for commands only.
    pub async fn back_up(&self, folder: &Path, progress: impl Fn(&str, usize)) -> Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(file_error(folder))?;
        if fs::read_dir(folder).map_err(file_error(folder))?.next().is_some() {
            return Err(StoreError::Incompatible(format!(
                "{} is not empty. Name a new folder",
                folder.display()
            )));
        }
        self.changes.flush_journal().await?;
        let settled_before =
            self.changes.state().await?.oldest_waiting.unwrap_or(Timestamp::MAX).min(Timestamp::now())
                - RECEIVING_TIME;
        let tables = self.tables().await?;
        for table in &tables {
            let path = folder.join(format!("{table}.native.zst"));
            let mut file = File::create(&path)
                .and_then(|file| zstd::Encoder::new(file, 3))
                .map_err(file_error(&path))?;
            file.include_checksum(true).map_err(file_error(&path))?;
            // No period of a restored backup is rolled up.
            let rows = Sql::new(format!("SELECT * EXCEPT rolled_version FROM {table}"))
                .then(if table == "contents" { format!("{AS_STORED},") } else { "SETTINGS".to_owned() })
                .then("max_threads = 1, max_block_size = 8192");
            let mut chunks = std::pin::pin!(self.database.stream(rows, "Native")?);
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk).map_err(file_error(&path))?;
                progress(table, chunk.len());
            }
            file.finish().and_then(|file| file.sync_all()).map_err(file_error(&path))?;
        }
        let path = folder.join(MANIFEST);
        let write = |mut file: File| {
            serde_json::to_writer_pretty(
                &mut file,
                &Manifest { format: FORMAT_VERSION, settled_before, tables },
            )?;
            file.sync_all()
        };
        File::create(&path).and_then(write).map_err(file_error(&path))
    }

    /// Into a database with no spans. The files are checked before anything is written.
    pub async fn restore(&self, folder: &Path, progress: impl Fn(&str, usize)) -> Result<()> {
        let manifest = read_manifest(folder)?;
        if self.database.fetch_one::<u64>(Sql::new("SELECT count() FROM spans")).await? > 0 {
            return Err(StoreError::Incompatible(
                "the database holds spans already. Restore into a new folder or database".into(),
            ));
        }
        let tables: Vec<String> =
            self.tables().await?.into_iter().filter(|table| manifest.tables.contains(table)).collect();
        let open = |table: &str| {
            let path = folder.join(format!("{table}.native.zst"));
            let file = File::open(&path).and_then(zstd::Decoder::new).map_err(file_error(&path))?;
            Ok::<_, StoreError>((file, path))
        };
        for table in &tables {
            let (mut file, path) = open(table)?;
            std::io::copy(&mut file, &mut std::io::sink()).map_err(file_error(&path))?;
        }
        for table in &tables {
            let (mut file, path) = open(table)?;
            let chunks = std::iter::from_fn(|| {
                let mut chunk = Vec::new();
                let read = (&mut file).take(1 << 20).read_to_end(&mut chunk).map_err(file_error(&path));
                progress(table, chunk.len());
                read.map(|length| (length > 0).then_some(chunk)).transpose()
            });
            self.database.insert_native(table, chunks).await?;
        }
        fill_tables_since(&self.database, manifest.format).await?;
        self.changes.queue_traces_received_since(manifest.settled_before).await
    }

    async fn tables(&self) -> Result<Vec<String>> {
        let sql = Sql::new(
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND NOT endsWith(name, ?)",
        );
        let mut tables: Vec<String> = self.database.fetch_all(sql.bind(crate::cluster::LOCAL_SUFFIX)).await?;
        tables.retain(|table| {
            !LEFT_OUT.contains(&table.as_str())
                && table.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        });
        tables.sort_by_key(|table| {
            let place_in = |order: &[&str]| order.iter().position(|listed| listed == table);
            (place_in(&READ_FIRST).unwrap_or(READ_FIRST.len()), place_in(&READ_LAST))
        });
        Ok(tables)
    }
}

fn read_manifest(folder: &Path) -> Result<Manifest> {
    let manifest = fs::read(folder.join(MANIFEST))
        .ok()
        .and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
    let manifest = manifest.ok_or_else(|| {
        StoreError::Incompatible(format!(
            "{} is not a finished backup: it has no readable {MANIFEST}",
            folder.display()
        ))
    })?;
    if manifest.format > FORMAT_VERSION {
        return Err(StoreError::Incompatible(newer_format_message(manifest.format)));
    }
    Ok(manifest)
}
