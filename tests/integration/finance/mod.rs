//! What-if, invoices, usage by several keys, budgets, prices and SQL.

mod budgets;
mod explore;
mod invoices;
mod prices;
mod scripted;
mod sql;
mod what_if;

use reqwest::Method;
use serde_json::Value;

use crate::support::Client;

const HOUR_MS: u64 = 3_600_000;

fn usd(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no amount"))
}

#[track_caller]
fn assert_usd(value: &Value, expected: f64) {
    assert!((usd(value) - expected).abs() < 1e-6, "{value} is not {expected}");
}

/// The rows of a CSV download, with its header.
async fn download(client: &Client, path: &str) -> Vec<Vec<String>> {
    client.settled().await;
    let response = client.request(Method::GET, path).send().await.unwrap();
    assert!(response.headers()["content-disposition"].to_str().unwrap().starts_with("attachment"));
    let body = response.bytes().await.unwrap();
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&body[..]);
    reader.deserialize().map(Result::unwrap).collect()
}

/// The message of a request that must get a 4xx.
async fn refused(client: &Client, method: Method, path: &str, body: &Value) -> String {
    let (status, answer) = client.attempt(method, path, body).await;
    assert!((400..500).contains(&status), "{body}: {status} {answer}");
    answer["error"]["message"].as_str().unwrap().to_owned()
}
