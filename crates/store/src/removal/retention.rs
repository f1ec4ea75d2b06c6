//! Removes what is older than a project keeps, a whole day at a time.

use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};

use super::{FACT_TABLES, LEDGER_TABLES};
use crate::ingest::{NANOSECONDS_PER_DAY, day_of};
use crate::sql::Sql;
use crate::{Removal, Result};

const COLLECTION: &str = "retention";
const KEY: &str = "applied";

/// In days after the day of a span. `None` is for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub days: Option<u16>,
    pub content_days: Option<u16>,
}

/// The first days that are kept.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Cutoffs {
    spans: u16,
    content: u16,
}

impl Removal {
    pub async fn projects_with_spans(&self) -> Result<Vec<Project>> {
        let names: Vec<String> =
            self.database.fetch_all(Sql::new("SELECT DISTINCT toString(project) FROM spans")).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Rewrites files at most once a day, or when the retention changes.
    pub async fn apply_retention(&self, project: &Project, retention: Retention) -> Result<()> {
        let first_kept =
            |days: Option<u16>| days.map_or(0, |days| day_of(Timestamp::now()).saturating_sub(days));
        let cutoffs =
            Cutoffs { spans: first_kept(retention.days), content: first_kept(retention.content_days) };
        if cutoffs == Cutoffs::default()
            || self.documents.get(COLLECTION, Some(project), KEY).await?.as_ref() == Some(&cutoffs)
        {
            return Ok(());
        }
        let before = |day: u16| {
            Sql::new("WHERE project = ? AND start < ?")
                .bind(project)
                .bind(i64::from(day) * NANOSECONDS_PER_DAY)
        };
        if cutoffs.spans > 0 {
            for table in FACT_TABLES.into_iter().chain(LEDGER_TABLES).chain(["hours", "hourly_calls"]) {
                self.database.mutate(table, Sql::new("DELETE").append(before(cutoffs.spans))).await?;
            }
            let oldest: i64 = self.database.fetch_one(Sql::new("SELECT min(start) FROM spans")).await?;
            let needed_from = oldest.min(i64::from(cutoffs.spans) * NANOSECONDS_PER_DAY);
            self.database.mutate("bounds", Sql::new("DELETE WHERE last < ?").bind(needed_from)).await?;
        }
        if cutoffs.content > cutoffs.spans {
            // Short texts are stored within the attributes as they were received.
            let clear = Sql::new("UPDATE raw = ''").append(before(cutoffs.content)).then("AND notEmpty(raw)");
            self.database.mutate("spans", clear).await?;
        }
        let unlink = Sql::new("DELETE WHERE project = ? AND (day < ? OR day < ? AND is_prompt_page = 0)");
        let unlink = unlink.bind(project).bind(u64::from(cutoffs.spans)).bind(u64::from(cutoffs.content));
        self.database.mutate("content_links", unlink).await?;
        self.sweep(project).await?;
        self.documents.put(COLLECTION, Some(project), KEY, &cutoffs).await
    }
}
