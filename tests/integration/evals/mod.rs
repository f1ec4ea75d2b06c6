//! Scores, rules, judges, datasets, runs and alerts.

mod alerts;
mod datasets;
mod judges;
mod remote;
mod rules;
mod runs;
mod scores;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{Client, SpanBuilder, chat, eventually};

/// Short waits, for a server of a test's own.
const QUICK: &str =
    "[evals]\ninterval_seconds = 0.3\nsession_quiet_seconds = 1\n[alerts]\ninterval_seconds = 0.3\n";

/// A trace of one call, at $2 and $8 for a million tokens: $0.0028.
fn answer(trace: u128, question: &str, answer: &str) -> SpanBuilder {
    let messages =
        |role: &str, text: &str| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
    chat(trace, 1, "gpt-4.1", 1000, 100)
        .with("gen_ai.input.messages", messages("user", question))
        .with("gen_ai.output.messages", messages("assistant", answer))
}

async fn attempt(client: &Client, method: Method, path: &str, body: Value) -> (StatusCode, Value) {
    let (status, answer) = client.attempt(method, &format!("/api/v1{path}"), &body).await;
    (StatusCode::from_u16(status).unwrap(), answer)
}

async fn call(client: &Client, method: Method, path: &str, body: Value) -> Value {
    client.call(method, &format!("/api/v1{path}"), &body).await
}

/// The message of a 400.
async fn refusal(client: &Client, method: Method, path: &str, body: Value) -> String {
    let (status, answer) = attempt(client, method, path, body).await;
    assert_eq!(status, StatusCode::BAD_REQUEST, "{path}: {answer}");
    answer["error"]["message"].as_str().unwrap().to_owned()
}

async fn items(client: &Client, path: &str) -> Vec<Value> {
    client.get(&format!("/api/v1{path}")).await["items"].as_array().unwrap().clone()
}

/// Waits for at least `count` scores, and expects no more.
async fn scores(client: &Client, query: &str, count: usize) -> Vec<Value> {
    let path = format!("/scores?limit=1000&{query}");
    let found =
        eventually(&path, async || Some(items(client, &path).await).filter(|found| found.len() >= count))
            .await;
    assert_eq!(found.len(), count, "{found:#?}");
    found
}
