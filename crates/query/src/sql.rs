//! Users' own SQL over the views of one project.

use serde::Serialize;
use serde_json::Value;
use spanledger_model::Project;
use spanledger_store::ConsoleError;
pub use spanledger_store::{VIEWS, View};
use utoipa::ToSchema;

use crate::spreadsheet::{csv_file, guarded};
use crate::{QueryError, Reader, Result};

#[derive(Debug, Serialize, ToSchema)]
pub struct SqlResult {
    pub columns: Vec<String>,
    /// One for each column, in ClickHouse's names.
    pub types: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl From<ConsoleError> for QueryError {
    fn from(error: ConsoleError) -> Self {
        match error {
            ConsoleError::Off(_) => Self::Off(error.to_string()),
            ConsoleError::Refused(message) => Self::Invalid(message),
            ConsoleError::Store(error) => Self::Store(error),
        }
    }
}

/// Fails with [`QueryError::Off`] where the database cannot keep a query in.
pub async fn check_console(reader: &Reader) -> Result<()> {
    Ok(reader.console.check().await?)
}

pub async fn run_sql(reader: &Reader, project: &Project, query: &str) -> Result<SqlResult> {
    let answer = reader.console.query(project, query).await?;
    Ok(SqlResult { columns: answer.columns, types: answer.types, rows: answer.rows })
}

impl SqlResult {
    pub fn to_csv(&self) -> Vec<u8> {
        let cell = |(value, kind): (&Value, &String)| match value {
            Value::Null => String::new(),
            Value::String(time) if is_time(kind) => time.clone(),
            Value::String(text) => guarded(text).into_owned(),
            other => other.to_string(),
        };
        let rows = self.rows.iter().map(|row| row.iter().zip(&self.types).map(cell).collect());
        csv_file(
            [self.columns.iter().map(|name| guarded(name).into_owned()).collect()].into_iter().chain(rows),
        )
    }
}

fn is_time(kind: &str) -> bool {
    kind.trim_start_matches("Nullable(").starts_with("Date")
}
