//! Runs users' own SQL, as a database user who may read the views and nothing else.
//!
//! The engine's grants keep a query from writing, and from the tables, files and URLs. The views keep it within its
//! project. ClickHouse checks no `SETTINGS` clause within a subquery, so its own lexer is asked, and any is refused.

mod safety;
mod views;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use spanledger_model::Project;
use tokio::sync::OnceCell;

use self::views::QUERY_ID_PREFIX;
pub(crate) use self::views::views_database;
pub use self::views::{VIEWS, View};
use crate::connection::Database;
use crate::error::ErrorCode;
use crate::sql::Sql;
use crate::{Store, StoreError, compute};

const SQL_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SQL_ROWS: u64 = 100_000;
const MAX_SQL_RESULT_BYTES: u64 = 32 << 20;
const MAX_SQL_QUERY_BYTES: usize = 256 << 10;

/// `[sql]`: the console's user on an external ClickHouse. It has no `Debug`, because it holds a secret.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleConfig {
    pub user: Option<String>,
    pub password: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ConsoleError {
    /// The reason, and how to turn it on.
    #[error("The SQL console is off: {0}")]
    Off(String),
    /// What is wrong with the query.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, Default)]
pub struct SqlAnswer {
    pub columns: Vec<String>,
    /// In ClickHouse's names.
    pub types: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

#[derive(Clone)]
pub struct Console {
    /// The database as the console's user, or why there is no console.
    reader: Result<Database, String>,
    is_proven_safe: Arc<OnceCell<()>>,
}

impl Console {
    /// Makes the views, which also serve other tools where the console is off.
    pub async fn open(store: &Store, config: &ConsoleConfig) -> Self {
        let owner = &store.measures.database;
        let reader = match (create_views(owner).await, owner.endpoint.console_login(config)) {
            (Err(error), _) => {
                tracing::warn!(%error, "cannot create the SQL views");
                Err(format!(
                    "its views could not be made in the database `{}`. Let Spanledger's ClickHouse user create that database and views in it, and restart. The server's log has the cause.",
                    views_database(owner.name())
                ))
            }
            (_, None) => Err(format!(
                "on your own ClickHouse it needs a user who may only read the views. Create one with `GRANT SELECT ON {}.*`, and name it in `[sql]`, as docs/sql.md shows.",
                views_database(owner.name())
            )),
            (_, Some(endpoint)) => owner.as_other_user(endpoint).map_err(|error| error.to_string()),
        };
        Self { reader, is_proven_safe: Arc::default() }
    }

    /// Fails with [`ConsoleError::Off`] unless the database keeps the console's user in.
    pub async fn check(&self) -> Result<(), ConsoleError> {
        self.checked_reader().await.map(drop)
    }

    async fn checked_reader(&self) -> Result<&Database, ConsoleError> {
        let reader = self.reader.as_ref().map_err(|reason| ConsoleError::Off(reason.clone()))?;
        self.is_proven_safe.get_or_try_init(|| safety::prove(reader)).await?;
        Ok(reader)
    }

    pub async fn query(&self, project: &Project, query: &str) -> Result<SqlAnswer, ConsoleError> {
        let reader = self.checked_reader().await?;
        if query.trim().is_empty() || query.len() > MAX_SQL_QUERY_BYTES {
            return Err(ConsoleError::Refused(format!(
                "Give a query of up to {} KiB.",
                MAX_SQL_QUERY_BYTES >> 10
            )));
        }
        // Normalising takes out comments and literals.
        let has_settings =
            Sql::new("SELECT toUInt8(positionCaseInsensitive(normalizeQuery(?), 'settings') > 0)");
        if reader.fetch_one::<u8>(has_settings.bind(query)).await? == 1 {
            return Err(ConsoleError::Refused(
                "A query cannot have a SETTINGS clause, or that word in a name. Take it out.".into(),
            ));
        }
        run(reader, project, query).await
    }
}

async fn create_views(owner: &Database) -> crate::Result<()> {
    for node in owner.nodes() {
        let (database, views) = (node.name(), views_database(node.name()));
        let exists = Sql::new("SELECT count() FROM system.databases WHERE name = ?").bind(&views);
        if node.fetch_one::<u64>(exists).await? == 0 {
            node.execute(Sql::new(format!("CREATE DATABASE IF NOT EXISTS `{views}`"))).await?;
        }
        for view in &VIEWS {
            node.execute(Sql::new(view.create(database))).await?;
        }
    }
    Ok(())
}

fn query_id(project: &Project) -> String {
    format!("{QUERY_ID_PREFIX}{}-{:016x}", const_hex::encode(project.as_str()), fastrand::u64(..))
}

async fn run(reader: &Database, project: &Project, query: &str) -> Result<SqlAnswer, ConsoleError> {
    let settings = [
        ("query_id", query_id(project)),
        ("readonly", "1".into()),
        ("max_execution_time", SQL_TIMEOUT.as_secs().to_string()),
        ("max_result_rows", MAX_SQL_ROWS.to_string()),
        ("max_result_bytes", MAX_SQL_RESULT_BYTES.to_string()),
        ("max_query_size", (2 * MAX_SQL_QUERY_BYTES).to_string()),
        // Any failure then comes as a status, and not in the middle of the rows.
        ("wait_end_of_query", "1".into()),
        // Nothing of the query may join the view's own PREWHERE.
        ("optimize_move_to_prewhere", "0".into()),
        ("query_plan_optimize_prewhere", "0".into()),
        ("query_plan_join_swap_table", "0".into()),
        ("session_timezone", "UTC".into()),
        ("date_time_output_format", "iso".into()),
        ("output_format_json_quote_64bit_integers", "0".into()),
        ("output_format_json_validate_utf8", "1".into()),
    ];
    let format = "JSONCompactEachRowWithNamesAndTypes";
    let body = reader.fetch_as_typed(query, format, &settings, MAX_SQL_RESULT_BYTES).await?;
    let body = body.map_err(|exception| explain(&exception)).and_then(|body| body.ok_or_else(too_large));
    let body = body.map_err(ConsoleError::Refused)?;
    let answer = compute(move || Ok(read_answer(&body))).await?;
    let answer = answer.ok_or_else(|| {
        ConsoleError::Refused("Give one query that reads, such as a SELECT, with no FORMAT clause.".into())
    })?;
    // The engine doesn't limit the result of a query that reads no table.
    if answer.rows.len() as u64 > MAX_SQL_ROWS {
        return Err(ConsoleError::Refused(too_large()));
    }
    Ok(answer)
}

fn too_large() -> String {
    format!(
        "The result has more than {MAX_SQL_ROWS} rows or {} MiB. Add a LIMIT, or use `spanledger export`.",
        MAX_SQL_RESULT_BYTES >> 20
    )
}

fn read_answer(body: &[u8]) -> Option<SqlAnswer> {
    let mut lines = serde_json::Deserializer::from_slice(body).into_iter::<Vec<Value>>();
    let mut names = || serde_json::from_value(lines.next()?.ok()?.into()).ok();
    Some(SqlAnswer { columns: names()?, types: names()?, rows: lines.collect::<Result<_, _>>().ok()? })
}

/// The engine's own words help most with a mistake in the SQL. A limit gets ours.
fn explain(exception: &str) -> String {
    let names = || VIEWS.map(|view| view.name).join(", ");
    match ErrorCode::of(exception) {
        Some(ErrorCode::TIMEOUT_EXCEEDED | ErrorCode::TOO_SLOW) => {
            format!(
                "The query takes longer than {} seconds. Narrow it, such as by `start_time`.",
                SQL_TIMEOUT.as_secs()
            )
        }
        Some(ErrorCode::MEMORY_LIMIT_EXCEEDED) => {
            "The query needs more than its share of memory. Narrow it, or raise `memory_mib`.".into()
        }
        Some(ErrorCode::TOO_MANY_ROWS_OR_BYTES) => too_large(),
        Some(ErrorCode::ACCESS_DENIED | ErrorCode::READONLY | ErrorCode::STD_EXCEPTION) => {
            format!("This is not allowed. A query can only read these views: {}.", names())
        }
        code => {
            let words = exception.split_once("DB::Exception: ").map_or(exception, |(_, words)| words);
            let words = words.rsplit_once(" (version ").map_or(words, |(words, _)| words);
            let words = words.split(": while executing").next().unwrap_or(words);
            let views =
                (code == Some(ErrorCode::UNKNOWN_TABLE)).then(|| format!(" The views are: {}.", names()));
            format!("{}{}", &words[..words.floor_char_boundary(1500)], views.unwrap_or_default())
        }
    }
}
