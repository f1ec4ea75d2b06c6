//! Applies the numbered SQL files in `migrations/`.
//!
//! A migration is recorded after its last statement, and every statement can be repeated. So one that was interrupted,
//! or that two servers run at once, ends the same.

use crate::connection::Database;
use crate::sql::Sql;
use crate::{Result, StoreError};

const MIGRATIONS: [&str; 9] = [
    include_str!("../../../migrations/0001_initial.sql"),
    include_str!("../../../migrations/0002_settling.sql"),
    include_str!("../../../migrations/0003_labels.sql"),
    include_str!("../../../migrations/0004_avoidable_shares.sql"),
    include_str!("../../../migrations/0005_langfuse.sql"),
    include_str!("../../../migrations/0006_evals.sql"),
    include_str!("../../../migrations/0007_finance.sql"),
    include_str!("../../../migrations/0008_audit.sql"),
    include_str!("../../../migrations/0009_rollups.sql"),
];
pub(crate) const FORMAT_VERSION: u64 = MIGRATIONS.len() as u64;
/// The first with text indexes as we use them.
const MIN_CLICKHOUSE_VERSION: (u32, u32) = (26, 2);

/// Each node of a cluster is migrated by itself, and keeps its own record.
pub(crate) async fn run(database: &Database) -> Result<()> {
    for node in database.nodes() {
        prepare(&node).await?;
        migrate(&node).await?;
    }
    Ok(())
}

async fn prepare(node: &Database) -> Result<()> {
    let server = node.outside();
    check_server_version(&server.fetch_one::<String>(Sql::new("SELECT version()")).await?)?;
    if let Some(cluster) = &node.endpoint.cluster {
        cluster.check_nodes(&server).await?;
    }
    let exists = Sql::new("SELECT count() FROM system.databases WHERE name = ?").bind(node.name());
    if server.fetch_one::<u64>(exists).await? == 0 {
        server.execute(Sql::new(format!("CREATE DATABASE IF NOT EXISTS `{}`", node.name()))).await?;
    }
    let history =
        "CREATE TABLE IF NOT EXISTS migrations (version UInt64) ENGINE = ReplacingMergeTree ORDER BY version";
    node.execute(Sql::new(with_shared_settings(history))).await?;
    let engines: Vec<String> = node
        .fetch_all(Sql::new(
            "SELECT engine FROM system.tables WHERE database = currentDatabase() AND name = 'spans'",
        ))
        .await?;
    if engines.iter().any(|engine| (engine == "Distributed") != node.endpoint.cluster.is_some()) {
        let message = "the database was set up with a different `cluster` parameter than this URL has. \
                       Use the same, or move the data with backup and restore";
        return Err(StoreError::Incompatible(message.into()));
    }
    Ok(())
}

async fn migrate(node: &Database) -> Result<()> {
    let applied: u64 = node.fetch_one(Sql::new("SELECT max(version) FROM migrations")).await?;
    if applied > FORMAT_VERSION {
        return Err(StoreError::Incompatible(newer_format_message(applied)));
    }
    for (version, script) in (1..=FORMAT_VERSION).zip(MIGRATIONS).skip(applied as usize) {
        tracing::debug!(version, "applying a migration");
        for statement in statements(script).iter().map(|statement| with_shared_settings(statement)) {
            let statements = match &node.endpoint.cluster {
                Some(cluster) => cluster.spread(&statement, node.name())?,
                None => vec![statement],
            };
            for statement in statements {
                node.execute_without_timeout(Sql::new(statement)).await?;
            }
        }
        node.execute(Sql::new("INSERT INTO migrations SELECT ?").bind(version)).await?;
    }
    Ok(())
}

/// Fills the tables that are newer than a restored backup, as their migrations did.
pub(crate) async fn fill_tables_since(database: &Database, format: u64) -> Result<()> {
    for statement in MIGRATIONS.into_iter().skip(format as usize).flat_map(statements) {
        if statement.starts_with("INSERT") {
            database.execute_without_timeout(Sql::new(statement)).await?;
        }
    }
    Ok(())
}

pub(crate) fn newer_format_message(found: u64) -> String {
    format!(
        "this data was written by a newer Spanledger (format {found}; this one reads up to {FORMAT_VERSION}). \
         Upgrade Spanledger, or point it at other data"
    )
}

fn check_server_version(version: &str) -> Result<()> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= MIN_CLICKHOUSE_VERSION {
        return Ok(());
    }
    let (year, month) = MIN_CLICKHOUSE_VERSION;
    Err(StoreError::Incompatible(format!(
        "ClickHouse {version} is too old: Spanledger needs {year}.{month} or later. \
         Upgrade it, or leave out --clickhouse-url to use the embedded engine"
    )))
}

fn statements(script: &str) -> Vec<String> {
    let code: Vec<&str> = script.lines().filter(|line| !line.trim_start().starts_with("--")).collect();
    code.join("\n").split(';').map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned).collect()
}

/// Makes a new table sync each insert, whatever the server's defaults are. Merging more parts at a time halves the
/// work of merges, and no query gains from column statistics.
fn with_shared_settings(statement: &str) -> String {
    if !statement.starts_with("CREATE TABLE") {
        return statement.to_owned();
    }
    let joint = if statement.contains("\nSETTINGS ") { "," } else { "\nSETTINGS" };
    format!(
        "{statement}{joint} fsync_after_insert = 1, fsync_part_directory = 1, merge_selector_base = 10, auto_statistics_types = ''"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_is_refused_by_name() {
        assert!(check_server_version("25.12.3.1").unwrap_err().to_string().contains("25.12.3.1 is too old"));
        assert!(check_server_version("26.10.1.1").is_ok());
    }

    #[test]
    fn every_statement_can_be_repeated() {
        for statement in MIGRATIONS.into_iter().flat_map(statements) {
            let count =
                |words: &[&str]| words.iter().map(|word| statement.matches(word).count()).sum::<usize>();
            assert_eq!(
                count(&["CREATE ", "ADD ", "DROP ", "RENAME "]),
                count(&["IF NOT EXISTS", "IF EXISTS"]),
                "{statement}"
            );
            if let Some(insert) = statement.strip_prefix("INSERT INTO ") {
                let table =
                    format!("CREATE TABLE IF NOT EXISTS {} ", insert.split_whitespace().next().unwrap());
                let definition =
                    MIGRATIONS.into_iter().flat_map(statements).find(|other| other.starts_with(&table));
                // Its counts may be too high.
                let is_periods = insert.starts_with("periods ");
                assert!(definition.unwrap().contains("ReplacingMergeTree") || is_periods, "{statement}");
            }
        }
    }
}
