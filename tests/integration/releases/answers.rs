//! Asks what the release was asked, and expects its answers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Client, eventually};

/// The release had no dialect for its one span.
const MLFLOW_TRACE: &str = "4d1f4d1f4d1f4d1f4d1f4d1f4d1f4d1f";

async fn all_items(client: &Client, list: &str) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = client.get(&format!("/api/v1/{list}&limit=200{cursor}")).await;
        items.extend(page["items"].as_array().unwrap().iter().cloned());
        match page["next_cursor"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return items,
        }
    }
}

fn by_key(items: &[Value], key: &str, value: impl Fn(&Value) -> Value) -> Value {
    let entry = |item: &Value| (item.pointer(key).unwrap().as_str().unwrap().to_owned(), value(item));
    Value::Object(items.iter().map(entry).collect())
}

/// A later version may add fields to an object.
fn assert_holds(found: &Value, released: &Value, place: &str) {
    match (found, released) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(name, field)| assert_holds(&found[name], field, &format!("{place}.{name}")));
        }
        (Value::Array(found), Value::Array(released)) => {
            assert_eq!(found.len(), released.len(), "{place}");
            found.iter().zip(released).for_each(|(found, released)| assert_holds(found, released, place));
        }
        _ => assert_eq!(found, released, "{place}"),
    }
}

pub async fn check(client: &Client, facts: &Value) {
    let mlflow = eventually("the MLflow span to become a call", async || {
        let trace = client.get(&format!("/api/v1/traces/{MLFLOW_TRACE}")).await;
        (trace["totals"]["model_calls"] == 1).then_some(trace)
    })
    .await;
    assert_eq!(mlflow["totals"]["cost_usd"], 0.0035);
    client.history_updated().await;

    let mut found = BTreeMap::new();
    let traces = all_items(client, "traces?").await;
    let trace = |trace: &Value| json!([trace["session_id"], trace["user_id"], trace["totals"]["spans"]]);
    found.insert("traces", by_key(&traces, "/trace_id", trace));
    found.insert("tokens", client.get("/api/v1/usage?q=-service:agent").await["totals"]["usage"].take());
    found.insert("cases", client.get("/api/v1/datasets/support-policy/cases").await);
    let runs = client.get("/api/v1/evals/runs").await;
    let run = |run: &Value| json!([run["name"], run["summary"]["pass_rate"]["mean"]]);
    found.insert("runs", by_key(runs["items"].as_array().unwrap(), "/id", run));
    let rules = client.get("/api/v1/evals/rules").await;
    found.insert(
        "rules",
        by_key(rules["items"].as_array().unwrap(), "/rule/name", |item| item["rule"].clone()),
    );
    found.insert("filters", client.get("/api/v1/saved-filters").await);
    let score = |score: &Value| json!([score["name"], score["value"], score["label"], score["explanation"]]);
    found.insert("scores", by_key(&all_items(client, "scores?name=user_feedback").await, "/id", score));
    let hits = all_items(client, "traces?q=\"60 days\"").await;
    let mut hits: Vec<&str> = hits.iter().map(|trace| trace["trace_id"].as_str().unwrap()).collect();
    hits.sort_unstable();
    found.insert("search", json!(hits));

    let spans = all_items(client, "spans?q=service:coding-agent").await;
    for (name, released) in facts.as_object().unwrap() {
        let Some(span_id) = name.strip_prefix("span ") else {
            assert_holds(&found[name.as_str()], released, name);
            continue;
        };
        let trace_id = &spans.iter().find(|span| span["span_id"] == span_id).expect(name)["trace_id"];
        let span =
            client.get(&format!("/api/v1/traces/{}/spans/{span_id}", trace_id.as_str().unwrap())).await;
        assert_eq!(&span["attributes"], released, "{name}");
    }
}
