//! Removes what is older than a project keeps, a whole day at a time.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use spanledger_model::{Project, Timestamp};
use std::collections::BTreeSet;

use super::{FACT_TABLES, LEDGER_TABLES};
use crate::measure::ROLLUP_TABLES;
use crate::sql::Sql;
use crate::{Removal, Result};

const COLLECTION: &str = "retention";
/// Written when a run has ended.
const APPLIED: &str = "applied";
/// Written before a run removes anything, and never moved back.
const BEGUN: &str = "begun";
/// The tables whose partitions are stretches of time, with the days in each.
const PARTITIONED: [(&str, u16); 9] = [
    ("spans", 1),
    ("traces", 7),
    ("calls", 7),
    ("events", 7),
    ("findings", 7),
    ("family_calls", 7),
    ("rolled_calls", 7),
    ("rolled_sessions", 7),
    ("rolled_events", 7),
];

/// In days after the day of a span. `None` is for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub days: Option<u16>,
    pub content_days: Option<u16>,
}

/// The first days that are kept.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Cutoffs {
    spans: u16,
    content: u16,
}

fn first_kept_day(days: Option<u16>) -> u16 {
    days.map_or(0, |days| Timestamp::now().day().saturating_sub(days))
}

/// For each project, the rows from before its day.
fn before(cutoffs: &[(&Project, u16)]) -> Sql {
    let of_project = |(project, day): &(&Project, u16)| {
        Sql::new("(project = ? AND start < ?)").bind(*project).bind(Timestamp::start_of_day(*day))
    };
    Sql::new("(").append(Sql::join(cutoffs.iter().map(of_project), "OR")).then(")")
}

impl Removal {
    /// For each project that has lost content to retention, the time before which it may be gone.
    pub async fn content_cutoffs(&self) -> Result<HashMap<Project, Timestamp>> {
        let mut cutoffs: HashMap<Project, Timestamp> = HashMap::default();
        for document in self.documents.list_of_all_projects::<Cutoffs>(COLLECTION).await? {
            let cutoff = cutoffs.entry(document.project.unwrap_or_default()).or_default();
            *cutoff = Timestamp::start_of_day(document.value.content.max(document.value.spans)).max(*cutoff);
        }
        Ok(cutoffs)
    }

    /// Rewrites files at most once a day, or when the retention changes. `longest_days` is the most that any project
    /// keeps, a new one included.
    pub async fn apply_retention(
        &self,
        retention_of: impl Fn(&Project) -> Retention,
        longest_days: Option<u16>,
    ) -> Result<()> {
        let due = self.begin(retention_of).await?;
        if due.is_empty() {
            return Ok(());
        }
        self.drop_partitions_before(first_kept_day(longest_days)).await?;
        let expired: Vec<_> = due
            .iter()
            .filter(|(_, days)| days.spans > 0)
            .map(|(project, days)| (project, days.spans))
            .collect();
        if let Some(latest) = expired.iter().map(|(_, day)| *day).max() {
            for table in FACT_TABLES.iter().chain(&LEDGER_TABLES).chain(&ROLLUP_TABLES) {
                self.database.delete_where(table, before(&expired)).await?;
            }
            let oldest: i64 = self.database.fetch_one(Sql::new("SELECT min(start) FROM spans")).await?;
            let needed_from = Timestamp::start_of_day(latest).min(Timestamp(oldest));
            self.database.delete_where("bounds", Sql::new("last < ?").bind(needed_from)).await?;
        }
        let emptied: Vec<_> = due
            .iter()
            .filter(|(_, days)| days.content > days.spans)
            .map(|(project, days)| (project, days.content))
            .collect();
        if !emptied.is_empty() {
            // Short texts are stored within the attributes as they were received.
            let clear = Sql::new("UPDATE raw = '' WHERE").append(before(&emptied)).then("AND notEmpty(raw)");
            self.database.mutate("spans", clear).await?;
        }
        let old_links = |(project, days): &(Project, Cutoffs)| {
            let links = Sql::new("(project = ? AND (day < ? OR day < ? AND is_prompt_page = 0))");
            links.bind(project).bind(u64::from(days.spans)).bind(u64::from(days.content))
        };
        self.database.delete_where("content_links", Sql::join(due.iter().map(old_links), "OR")).await?;
        self.sweep(&due.iter().map(|(project, _)| project).collect::<Vec<_>>()).await?;
        let applied: Vec<_> = due.iter().map(|(project, days)| (project, days)).collect();
        self.documents.put_for_each(COLLECTION, APPLIED, &applied).await
    }

    /// The projects whose cutoffs have moved since they were last applied.
    async fn begin(&self, retention_of: impl Fn(&Project) -> Retention) -> Result<Vec<(Project, Cutoffs)>> {
        let documents = self.documents.list_of_all_projects::<Cutoffs>(COLLECTION).await?;
        let stored: HashMap<_, _> = documents
            .iter()
            .filter_map(|document| {
                Some(((document.project.as_ref()?, document.key.as_str()), document.value))
            })
            .collect();
        let names: Vec<String> =
            self.database.fetch_all(Sql::new("SELECT DISTINCT toString(project) FROM spans")).await?;
        let mut projects: BTreeSet<Project> = names.iter().filter_map(|name| name.parse().ok()).collect();
        // A run that was cut short may have left a project with content and no spans.
        projects.extend(stored.keys().map(|(project, _)| (*project).clone()));
        let (mut due, mut begun) = (Vec::new(), Vec::new());
        for project in &projects {
            let retention = retention_of(project);
            let days = Cutoffs {
                spans: first_kept_day(retention.days),
                content: first_kept_day(retention.content_days),
            };
            if days != Cutoffs::default() && stored.get(&(project, APPLIED)) != Some(&days) {
                let earlier = stored
                    .get(&(project, BEGUN))
                    .or(stored.get(&(project, APPLIED)))
                    .copied()
                    .unwrap_or_default();
                begun.push((
                    project,
                    Cutoffs {
                        spans: days.spans.max(earlier.spans),
                        content: days.content.max(earlier.content),
                    },
                ));
                due.push((project.clone(), days));
            }
        }
        self.documents.put_for_each(COLLECTION, BEGUN, &begun).await?;
        Ok(due)
    }

    /// This rewrites no file.
    async fn drop_partitions_before(&self, day: u16) -> Result<()> {
        for node in self.database.nodes() {
            for (table, days) in PARTITIONED {
                let table = node.local(table);
                let expired = Sql::new(
                    "SELECT DISTINCT toInt64(partition) FROM system.parts
                     WHERE database = currentDatabase() AND table = ? AND active AND toInt64OrNull(partition) < ?",
                );
                for partition in
                    node.fetch_all::<i64>(expired.bind(&table).bind(u64::from(day / days))).await?
                {
                    let drop = format!(
                        "ALTER TABLE {table} DROP PARTITION {partition} SETTINGS max_partition_size_to_drop = 0"
                    );
                    node.execute_without_timeout(Sql::new(drop)).await?;
                }
            }
        }
        Ok(())
    }
}
