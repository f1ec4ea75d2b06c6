//! Scores, rules, judges, datasets, runs and alerts.

mod alerts;
mod datasets;
mod experiments;
mod gates;
mod judges;
pub mod remote;
mod rules;
mod runs;
mod score_types;
mod scores;
mod traffic;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{Client, SpanBuilder, chat, eventually};

/// Short waits, for a server of a test's own.
const QUICK: &str =
    "[evals]\ninterval_seconds = 0.3\nsession_quiet_seconds = 1\n[alerts]\ninterval_seconds = 0.3\n";

fn message(role: &str, text: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "content": text}]})
}

/// A trace of one call, at $2 and $8 for a million tokens: $0.0028.
fn answer(trace: u128, question: &str, answer: &str) -> SpanBuilder {
    replying(trace, &[("user", question)], answer)
}

fn replying(trace: u128, prompt: &[(&str, &str)], answer: &str) -> SpanBuilder {
    chat(trace, 1, "gpt-4.1", 1000, 100)
        .with(
            "gen_ai.input.messages",
            Value::from_iter(prompt.iter().map(|(role, text)| message(role, text))),
        )
        .with("gen_ai.output.messages", json!([message("assistant", answer)]))
}

/// The exit status, and all that it printed.
async fn eval_run(client: &Client, arguments: &[&str]) -> (i32, String) {
    let mut command = tokio::process::Command::from(client.command(&["eval", "run", "--dataset", "letters"]));
    let output = command.args(arguments).output().await.unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn latest_report(client: &Client) -> Value {
    let runs = items(client, "/evals/runs").await;
    client.get(&format!("/api/v1/evals/runs/{}", runs[0]["id"].as_str().unwrap())).await
}

/// Returns how many targets it found to grade.
async fn backfill(client: &Client, rule: &str) -> Value {
    let started = call(client, Method::POST, &format!("/evals/rules/{rule}/backfill"), Value::Null).await;
    let status = async || client.get(&format!("/api/v1/evals/rules/{rule}")).await;
    eventually("the backfill to end", async || status().await["backfill"].is_null().then_some(())).await;
    started["backfill_targets"].clone()
}

async fn text(client: &Client, path: &str) -> String {
    client.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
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
