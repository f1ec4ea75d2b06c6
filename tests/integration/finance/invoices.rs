use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::{HOUR_MS, assert_usd, download, usd};
use crate::support::{Client, SpanBuilder, chat, project, span};

/// 2026-03-02, which begins half an hour after the spans' epoch.
const DAY: u64 = 1_772_409_600;
const OPENAI_USAGE: &str =
    "start_time,end_time,model,num_model_requests,input_tokens,input_cached_tokens,output_tokens";
const ANTHROPIC_USAGE: &str = "usage_date_utc,model_version,workspace,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens";

/// At gpt-4.1's prices, $0.28.
fn call(trace: u128, model: &str) -> SpanBuilder {
    chat(trace, 1, model, 100_000, 10_000).at(HOUR_MS, 500)
}

fn openai_usage(rows: &[(u64, &str)]) -> String {
    let row =
        |(day, rest): &(u64, &str)| format!("\n{},{},{rest}", DAY + day * 86_400, DAY + (day + 1) * 86_400);
    rows.iter().map(row).fold(OPENAI_USAGE.to_owned(), |file, row| file + &row)
}

async fn upload(client: &Client, file: impl Into<String>) -> String {
    let response = client.request(Method::POST, "/api/v1/invoices").body(file.into()).send().await.unwrap();
    let answer: Value = response.json().await.unwrap();
    answer["id"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
}

/// Each model's causes, in cents. They must add up to its gap.
async fn causes(client: &Client, path: &str) -> Value {
    let mut models = BTreeMap::new();
    for row in client.get(path).await["rows"].as_array().unwrap() {
        let causes = row["causes"].as_array().unwrap();
        let explained: f64 = causes.iter().map(|cause| usd(&cause["usd"])).sum();
        assert_usd(&row["gap_usd"], explained + usd(&row["rounding_usd"]));
        assert!(causes.iter().all(|cause| cause["fix"].as_str().unwrap().len() > 20));
        let cents = |cause: &Value| {
            (cause["kind"].as_str().unwrap().to_owned(), (usd(&cause["usd"]) * 100.0).round() as i64)
        };
        models
            .insert(row["model"].as_str().unwrap().to_owned(), BTreeMap::from_iter(causes.iter().map(cents)));
    }
    json!(models)
}

#[tokio::test]
async fn a_usage_export_splits_the_gap_by_cause() {
    let client = project();
    let without_usage = span(4, 1)
        .at(HOUR_MS, 500)
        .with("gen_ai.operation.name", "chat")
        .with("gen_ai.request.model", "gpt-4o");
    let spans = [
        call(1, "gpt-4.1"),
        call(2, "gpt-5"),
        call(3, "gpt-4o"),
        without_usage,
        call(5, "o3"),
        call(6, "gpt-5.1"),
    ];
    client.send(&spans).await;
    client.send(&[call(7, "claude-sonnet-4-5"), call(8, "gpt-4.1").at(0, 500)]).await;
    let file = openai_usage(&[
        (0, "gpt-4.1-2025-04-14,3,300000,0,30000"),
        (0, "gpt-5,1,100000,80000,10000"),
        (0, "gpt-4o-2024-08-06,2,200000,0,20000"),
        (0, "o3,1,100000,0,10000"),
        (0, "gpt-4o-mini,9,1000000,0,0"),
    ]);
    let path = format!("/api/v1/invoices/{}", upload(&client, file).await);
    let expected = json!({
        "gpt-4.1-2025-04-14": {"untraced_requests": 56},
        "gpt-5": {"missing_cache_counts": -9},
        "gpt-4o-2024-08-06": {"calls_without_usage": 35},
        "o3": {},
        "gpt-4o-mini": {"untraced_requests": 15},
        "gpt-5.1": {"unexplained": -23},
    });
    assert_eq!(causes(&client, &path).await, expected);
    let rows = client.get(&path).await["rows"].clone();
    let row = rows.as_array().unwrap().iter().find(|row| row["model"] == "gpt-4.1-2025-04-14").unwrap();
    assert_eq!((&row["day"], &row["billed"]["model_calls"]), (&json!("2026-03-02"), &json!(3)));
    assert_eq!(
        (&row["billed"]["usage"]["input_tokens"], &row["traced"]["model_calls"]),
        (&json!(300_000), &json!(1))
    );
    assert_eq!(download(&client, &format!("{path}?format=csv")).await.len(), 7);
}

#[tokio::test]
async fn a_cost_export_shows_a_discount_and_fees_and_the_usage_export_the_rest() {
    let client = project();
    client.send(&[call(1, "claude-sonnet-4-5-20250929"), call(2, "claude-haiku-4-5")]).await;
    let costs = "usage_date_utc,model,workspace,token_type,cost_usd,cost_type
        2026-03-02,Claude Sonnet 4.5,Default,input_no_cache,0.24,token
        2026-03-02,Claude Sonnet 4.5,Default,output,0.12,token
        2026-03-02,Claude Haiku 4.5,Default,input_no_cache,0.20,token
        2026-03-02,Claude Haiku 4.5,Default,output,0.10,token
        2026-03-02,Claude Haiku 4.5,Default,--,1.50,web_search";
    let path = format!("/api/v1/invoices/{}", upload(&client, costs).await);
    let alone = json!({"claude-sonnet-4-5-20250929": {"price": -9}, "claude-haiku-4-5": {"fees": 150, "unexplained": 15}});
    assert_eq!(causes(&client, &path).await, alone);

    let usage = "\n2026-03-02,claude-sonnet-4-5-20250929,Default,100000,0,0,0,10000\n2026-03-02,claude-haiku-4-5-20251001,Default,200000,0,0,0,20000";
    upload(&client, format!("{ANTHROPIC_USAGE}{usage}")).await;
    let both = json!({"claude-sonnet-4-5-20250929": {"price": -9}, "claude-haiku-4-5-20251001": {"fees": 150, "untraced_requests": 15}});
    assert_eq!(causes(&client, &path).await, both);
    assert_usd(&client.get("/api/v1/reconciliation").await["billed_usd"], 2.16);
}

#[tokio::test]
async fn uploads_that_overlap_count_once_and_the_latest_wins() {
    let client = project();
    let billed = async || usd(&client.get("/api/v1/reconciliation").await["billed_usd"]);
    let early = openai_usage(&[(0, "gpt-4.1,1,1000000,0,0"), (1, "gpt-4.1,1,500000,0,0")]);
    let first = upload(&client, early.clone()).await;
    assert_eq!((upload(&client, early.replace('\n', "\r\n")).await, billed().await), (first, 3.0));

    let hour = |number: u64| {
        let results = json!([{"model": "gpt-4.1-2025-04-14", "num_model_requests": 1, "input_tokens": 1_000_000, "output_tokens": 0}]);
        let results = if number < 26 { results } else { json!([]) };
        json!({"start_time": DAY + number * 3600, "end_time": DAY + (number + 1) * 3600, "results": results})
    };
    let later = upload(&client, json!({"data": Value::from_iter((24..48).map(hour))}).to_string()).await;
    assert_eq!(billed().await, 6.0);
    client.call(Method::DELETE, &format!("/api/v1/invoices/{later}"), &Value::Null).await;
    assert_eq!(billed().await, 3.0);
    for part in [24..25, 25..27] {
        upload(&client, json!({"data": Value::from_iter(part.map(hour))}).to_string()).await;
        assert_eq!(billed().await, 3.0, "some hours neither replace their day nor add to it");
    }
    assert_eq!(project().get("/api/v1/invoices").await["items"], json!([]));
}
