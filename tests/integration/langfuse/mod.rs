//! The Langfuse API, in what its SDKs cannot be made to do. `tests/recipes` runs the SDKs themselves.

mod access;
mod experiments;
mod import;
mod ingestion;
mod media;

use serde_json::{Value, json};

use crate::support::Client;

const INGESTION: &str = "/api/public/ingestion";

/// `second` is when it was sent.
fn event(kind: &str, second: u32, body: Value) -> Value {
    let timestamp = jiff::Timestamp::from_second(start().as_second() + i64::from(second)).unwrap();
    json!({"id": format!("{kind} {second}"), "type": kind, "timestamp": timestamp.to_string(), "body": body})
}

/// Recent, and the same for the whole run.
fn start() -> jiff::Timestamp {
    static START: std::sync::LazyLock<i64> =
        std::sync::LazyLock::new(|| jiff::Timestamp::now().as_second() - 600);
    jiff::Timestamp::from_second(*START).unwrap()
}

/// Expects each event to be taken.
async fn ingest(client: &Client, events: &[Value]) {
    let answer = client.post(INGESTION, &json!({"batch": events})).await;
    assert_eq!(
        (&answer["errors"], answer["successes"].as_array().unwrap().len()),
        (&json!([]), events.len())
    );
}

async fn refused_requests(client: &Client) -> String {
    client.get("/api/v1/notices").await["refused_requests"].to_string()
}
