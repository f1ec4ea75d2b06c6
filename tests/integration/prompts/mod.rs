//! The prompt registry: its API, its forecast, its files and the Rust SDK's client.

mod files;
mod forecast;
mod registry;

use serde_json::{Value, json};

use crate::support::Client;

const REGISTRY: &str = "/api/v1/prompt-registry";

async fn add(client: &Client, name: &str, prompt: impl Into<Value>, labels: &[&str]) -> Value {
    client.post(REGISTRY, &json!({"name": name, "prompt": prompt.into(), "labels": labels})).await
}
