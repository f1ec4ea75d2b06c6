//! `spanledger sql`: runs one query on a running server.

use std::io::Write;

use anyhow::Context;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use spanledger_model::Project;

use crate::api_client::ApiClient;

const MAX_COLUMN_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct SqlArguments {
    /// Such as 'SELECT model, sum(cost_usd) FROM calls GROUP BY model' [default: standard input]
    query: Option<String>,
    /// `table` cuts long texts, and the others don't
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[arg(long)]
    project: Option<Project>,
    /// The server
    #[arg(long, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    url: url::Url,
    /// An API key that may read
    #[arg(long, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Jsonl,
}

#[derive(Deserialize)]
struct Answer {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

pub async fn run(arguments: SqlArguments) -> anyhow::Result<()> {
    let SqlArguments { query, format, project, url, key } = arguments;
    let query = match query.filter(|query| query != "-") {
        Some(query) => query,
        None => {
            std::io::read_to_string(std::io::stdin()).context("cannot read the query. Save it as UTF-8")?
        }
    };
    let client = ApiClient::new(&url, project, key)?;
    let request =
        client.request(Method::POST, &["sql"]).json(&json!({"query": query.trim_start_matches('\u{feff}')}));
    let output = match format {
        Format::Csv => client.answer(request.query(&[("format", "csv")])).await?.bytes().await?.into(),
        Format::Jsonl => lines(client.send(request).await?).into_bytes(),
        Format::Table => table(&client.send(request).await?).into_bytes(),
    };
    match std::io::stdout().write_all(&output) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn lines(Answer { columns, rows }: Answer) -> String {
    let object = |row: Vec<Value>| Value::from(columns.iter().cloned().zip(row).collect::<Map<_, _>>());
    rows.into_iter().map(|row| format!("{}\n", object(row))).collect()
}

fn table(answer: &Answer) -> String {
    // Traced text must not reach the terminal as commands.
    let cell = |text: &str| {
        console::truncate_str(&text.replace(char::is_control, " "), MAX_COLUMN_WIDTH, "…").into_owned()
    };
    let value = |value: &Value| value.as_str().map_or_else(|| cell(&value.to_string()), cell);
    let mut rows: Vec<Vec<String>> = vec![answer.columns.iter().map(|name| cell(name)).collect()];
    rows.extend(answer.rows.iter().map(|row| row.iter().map(value).collect()));
    let width =
        |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..answer.columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(text, width)| console::pad_str(text, *width, console::Alignment::Left, None));
        format!("{}\n", padded.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
