//! Deletes the content that no trace names.

use serde::Deserialize;
use spanledger_model::{ContentHash, Project};

use crate::contents::AS_STORED;
use crate::sql::Sql;
use crate::{Removal, Result};

/// Bounds the memory of the anti-join.
const LINKS_PER_RANGE: u64 = 4_000_000;
const HASHES_PER_DELETION: usize = 200_000;

#[derive(clickhouse::Row, Deserialize)]
struct HashRow {
    hash: [u8; 16],
}

impl Removal {
    /// Each batch only marks its rows as deleted. The table's files are rewritten once, at the end.
    pub(crate) async fn sweep(&self, projects: &[&Project]) -> Result<()> {
        // The query for unnamed content sees links as they are stored.
        self.database.finish_mutations().await?;
        let generation = self.generation.begin_next().await?;
        for project in projects {
            self.mark_unnamed(project, generation).await?;
        }
        self.database.mutate("contents", Sql::new("APPLY DELETED MASK")).await
    }

    async fn mark_unnamed(&self, project: &Project, generation: u64) -> Result<()> {
        let links = Sql::new("SELECT count() FROM content_links WHERE project = ?").bind(project);
        let ranges = self.database.fetch_one::<u64>(links).await? / LINKS_PER_RANGE + 1;
        for range in 0..ranges {
            let width = u64::MAX / ranges;
            let (first, last) =
                (range * width, if range + 1 == ranges { u64::MAX } else { (range + 1) * width - 1 });
            let sql = Sql::new(
                "SELECT DISTINCT hash FROM contents WHERE project = ? AND reinterpretAsUInt64(hash) BETWEEN ? AND ?
                 AND reinterpretAsUInt64(hash) NOT IN
                     (SELECT hash_prefix FROM content_links WHERE project = ? AND hash_prefix BETWEEN ? AND ?)",
            );
            let sql =
                sql.bind(project).bind(first).bind(last).bind(project).bind(first).bind(last).then(AS_STORED);
            let unnamed: Vec<ContentHash> = self
                .database
                .fetch_all::<HashRow>(sql)
                .await?
                .iter()
                .map(|row| ContentHash(row.hash))
                .collect();
            for hashes in unnamed.chunks(HASHES_PER_DELETION) {
                let delete = Sql::new(format!(
                    "DELETE FROM {} WHERE project = ? AND generation < ? AND",
                    self.database.local("contents")
                ));
                self.database
                    .execute_on_each_node(delete.bind(project).bind(generation).append(Sql::hash_in(hashes)))
                    .await?;
            }
            for hash in &unnamed {
                self.contents.recent.0.remove(hash);
            }
        }
        Ok(())
    }
}
