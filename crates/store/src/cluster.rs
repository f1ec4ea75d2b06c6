//! Turns the tables of a migration into sharded ones: `NAME_local` holds a node's rows, and `NAME` spreads over them.

use crate::connection::Database;
use crate::sql::Sql;
use crate::{Result, StoreError};

pub(crate) const LOCAL_SUFFIX: &str = "_local";
/// FINAL does not merge across shards, so a table is sharded by the first of these in its key.
const SHARD_COLUMNS: [&str; 5] = ["trace_id", "hash", "nonce", "key", "project"];

/// A statement holds either only these commands, or none of them.
const COLUMN_COMMANDS: [&str; 4] = ["ADD COLUMN", "DROP COLUMN", "MODIFY COLUMN", "RENAME COLUMN"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cluster {
    /// As in ClickHouse's `remote_servers`.
    pub name: String,
    /// Schema changes and deletions go to each node directly, which needs no distributed DDL.
    pub node_urls: Vec<String>,
    pub replicated: bool,
}

impl Cluster {
    /// A node that is left out would keep what is erased.
    pub async fn check_nodes(&self, server: &Database) -> Result<()> {
        let count = Sql::new("SELECT count() FROM system.clusters WHERE cluster = ?").bind(&self.name);
        let (known, listed) = (server.fetch_one::<u64>(count).await?, self.node_urls.len() as u64);
        if known == listed {
            return Ok(());
        }
        Err(StoreError::Incompatible(format!(
            "ClickHouse knows {known} nodes in the cluster `{}`, and the URL lists {listed}. \
             Check the name, and list the HTTP address of each in `nodes`",
            self.name
        )))
    }

    /// The statements that do on one node what `statement` does on a single server.
    pub fn spread(&self, statement: &str, database: &str) -> Result<Vec<String>> {
        if let Some((table, commands)) = table_and_rest(statement, "ALTER TABLE ") {
            let mut statements = vec![format!("ALTER TABLE {table}{LOCAL_SUFFIX} {commands}")];
            // The table that spreads has the same columns, and nothing else.
            if COLUMN_COMMANDS.iter().any(|command| commands.starts_with(command)) {
                statements.push(statement.to_owned());
            }
            return Ok(statements);
        }
        if let Some(table) = statement.strip_prefix("DROP TABLE IF EXISTS ") {
            return Ok(vec![statement.to_owned(), format!("DROP TABLE IF EXISTS {table}{LOCAL_SUFFIX}")]);
        }
        // Each node fills its own share, so both tables must be sharded by the same column.
        if let Some((table, select)) = table_and_rest(statement, "INSERT INTO ")
            && let Some((columns, from)) = select.split_once(" FROM ")
        {
            let (source, rest) = from.split_once(' ').unwrap_or((from, ""));
            return Ok(vec![format!(
                "INSERT INTO {table}{LOCAL_SUFFIX} {columns} FROM {source}{LOCAL_SUFFIX} {rest}"
            )]);
        }
        let unsupported =
            || StoreError::Internal(format!("this statement has no form for a cluster: {statement}"));
        let definition = statement.strip_prefix("CREATE TABLE IF NOT EXISTS ").ok_or_else(unsupported)?;
        let (table, definition) = definition.split_once(' ').ok_or_else(unsupported)?;
        let (columns, engine) = definition.split_once("\nENGINE = ").ok_or_else(unsupported)?;
        let (engine, clauses) = engine.split_once('\n').ok_or_else(unsupported)?;
        let key = clauses.lines().find_map(|line| line.strip_prefix("ORDER BY ")).ok_or_else(unsupported)?;
        let is_in_key = |column: &&str| key.split([' ', ',', '(', ')']).any(|part| part == *column);
        let shard_column = SHARD_COLUMNS.into_iter().find(is_in_key).ok_or_else(unsupported)?;
        let engine = if self.replicated { replicated(engine, database, table) } else { engine.to_owned() };
        let (local, cluster) = (format!("{table}{LOCAL_SUFFIX}"), &self.name);
        Ok(vec![
            format!("CREATE TABLE IF NOT EXISTS {local} {columns}\nENGINE = {engine}\n{clauses}"),
            format!(
                "CREATE TABLE IF NOT EXISTS {table} AS {local} \
                 ENGINE = Distributed('{cluster}', '{database}', '{local}', cityHash64({shard_column}))"
            ),
        ])
    }
}

fn table_and_rest<'s>(statement: &'s str, verb: &str) -> Option<(&'s str, &'s str)> {
    let (table, rest) = statement.strip_prefix(verb)?.split_once(char::is_whitespace)?;
    Some((table, rest.trim_start()))
}

fn replicated(engine: &str, database: &str, table: &str) -> String {
    let place = format!("'/clickhouse/tables/{{shard}}/{database}/{table}', '{{replica}}'");
    match engine.split_once('(') {
        Some((name, arguments)) => format!("Replicated{name}({place}, {arguments}"),
        None => format!("Replicated{engine}({place})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_becomes_a_replicated_one_and_one_that_spreads_by_trace() {
        let cluster = Cluster { name: "main".into(), node_urls: Vec::new(), replicated: true };
        let table = "CREATE TABLE IF NOT EXISTS t (a UInt8)\nENGINE = ReplacingMergeTree(a)\nORDER BY (project, trace_id)";
        assert_eq!(
            cluster.spread(table, "db").unwrap(),
            [
                "CREATE TABLE IF NOT EXISTS t_local (a UInt8)\n\
                 ENGINE = ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/db/t', '{replica}', a)\n\
                 ORDER BY (project, trace_id)",
                "CREATE TABLE IF NOT EXISTS t AS t_local ENGINE = Distributed('main', 'db', 't_local', cityHash64(trace_id))",
            ]
        );
    }
}
