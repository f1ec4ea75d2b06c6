//! Proves that the database keeps the console's user in, before it is given anyone's SQL.

use serde_json::Value;
use spanledger_model::Project;

use super::{ConsoleError, QUERY_ID_PREFIX, run};
use crate::connection::Database;

/// Each must be refused, or else the words beside it apply. None reads anything of worth.
const FORBIDDEN: [(&str, &str); 2] = [
    (
        "SELECT 1 FROM system.processes LIMIT 1",
        "ClickHouse lets every user read its system tables. Set `access_control_improvements.select_from_system_db_requires_grant` there.",
    ),
    (
        "SELECT file('spanledger-probe', '')",
        "this ClickHouse lets a user without grants read files, with the function `file`.",
    ),
];

pub(super) async fn prove(reader: &Database) -> Result<(), ConsoleError> {
    let grants = expect_answer(reader, "SHOW GRANTS").await?;
    let only_grant = format!("GRANT SELECT ON {}.* TO ", reader.name());
    if let Some(other) = grants.iter().find(|grant| !grant.replace('`', "").starts_with(&only_grant)) {
        return Err(ConsoleError::Off(format!(
            "its ClickHouse user may do more than read the views ({other}). Leave it only `{only_grant}…`."
        )));
    }
    for (query, reason) in FORBIDDEN {
        match run(reader, &Project::default(), query).await {
            Err(ConsoleError::Refused(_)) => {}
            Err(error) => return Err(error),
            Ok(_) => return Err(ConsoleError::Off(reason.into())),
        }
    }
    let ids =
        expect_answer(reader, "SELECT initialQueryID(), (SELECT count() FROM findings WHERE 0)").await?;
    if !ids.iter().all(|id| id.starts_with(QUERY_ID_PREFIX)) {
        return Err(ConsoleError::Off(
            "something between Spanledger and ClickHouse changes the ids of queries, which carry the project.".into(),
        ));
    }
    Ok(())
}

/// The first column.
async fn expect_answer(reader: &Database, query: &str) -> Result<Vec<String>, ConsoleError> {
    match run(reader, &Project::default(), query).await {
        Ok(answer) => Ok(answer
            .rows
            .iter()
            .filter_map(|row| row.first().and_then(Value::as_str))
            .map(str::to_owned)
            .collect()),
        Err(ConsoleError::Refused(cause)) => Err(ConsoleError::Off(format!(
            "its ClickHouse user cannot read the views. Check `[sql]` and the user's grant, and leave `readonly` out of its profile. ClickHouse said: {cause}"
        ))),
        Err(error) => Err(error),
    }
}
