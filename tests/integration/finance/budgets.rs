use std::time::Duration;

use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};
use spanledger_model::{Timestamp, Zone};

use super::{HOUR_MS, refused, usd};
use crate::evals::remote::Remote;
use crate::support::{Server, SpanBuilder, chat, eventually, project};

fn now_ms() -> u64 {
    Timestamp::now().0 as u64 / 1_000_000
}

/// A zone in which it is about noon, so that no month ends during a test.
fn zone_at_noon() -> Zone {
    format!("Etc/GMT{:+}", (now_ms() / HOUR_MS % 24) as i64 - 12).parse().unwrap()
}

fn spend(trace: u128, customer: &str, dollars: u64, hours_ago: u64) -> SpanBuilder {
    let call = chat(trace, 1, "gpt-4.1", dollars * 500_000, 0).with("customer", customer);
    call.at_unix_ms(now_ms() - hours_ago * HOUR_MS - 1000, 500)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_value_of_a_key_has_the_budget_and_each_threshold_notifies_once() {
    let remote = Remote::start(|_, _| (Duration::ZERO, "ok".into_response())).await;
    let config =
        format!("[alerts]\ninterval_seconds = 0.1\n[alerts.webhooks.ops]\nurl = '{}/hook'\n", remote.url);
    let mut server = Server::with_config(&config);
    let client = server.client("shop");
    client.send(&[spend(1, "acme", 8, 0), spend(2, "bolt", 1, 0), spend(3, "bolt", 50, 40 * 24)]).await;
    let budget = json!({"amount_usd": 10, "for_each": "attr.customer", "time_zone": zone_at_noon()});
    client.call(Method::PUT, "/api/v1/budgets/Customers", &budget).await;
    let spending = client.get("/api/v1/budgets/Customers").await["spending"].clone();
    let spent: Value =
        spending.as_array().unwrap().iter().map(|one| json!([one["key"], one["spent_usd"]])).collect();
    assert_eq!(spent, json!([["acme", 8.0], ["bolt", 1.0]]));

    let delivered = async || {
        let status = client.get("/api/v1/budgets/Customers").await;
        status["notifications"][0]["deliveries"][0]["delivered_at"].is_string().then_some(())
    };
    eventually("the first notification", delivered).await;
    server.restart_with(&config);
    server.client("shop").send(&[spend(4, "acme", 4, 0)]).await;
    let told = eventually("the second", async || Some(remote.received()).filter(|all| all.len() > 1)).await;
    let texts: Vec<&str> = told.iter().map(|request| request.body["text"].as_str().unwrap()).collect();
    assert!(
        texts[0].contains("$8.00 is spent by acme") && texts[1].contains("120% of the budget"),
        "{texts:?}"
    );
}

#[tokio::test]
async fn the_forecast_follows_the_last_week_and_the_filter() {
    let (client, zone) = (project(), zone_at_noon());
    let week =
        [spend(1, "acme", 3, 0), spend(2, "acme", 4, 100), spend(3, "acme", 90, 200), spend(4, "bolt", 9, 0)];
    client.send(&week).await;
    client.settled().await;
    let budget = json!({"amount_usd": 10, "filter": "attr.customer:acme", "time_zone": zone});
    let status = client.call(Method::PUT, "/api/v1/budgets/Acme", &budget).await;
    let end: Timestamp = serde_json::from_value(status["to"].clone()).unwrap();
    let days_left = end.since(Timestamp::now()).as_secs_f64() / 86_400.0;
    let spending = &status["spending"][0];
    let to_come = usd(&spending["forecast_usd"]) - usd(&spending["spent_usd"]);
    assert!((to_come - days_left).abs() < 0.01, "a dollar a day for {days_left} days: {spending}");

    for (body, words) in [
        (json!({}), "above 0"),
        (json!({"amount_usd": 5, "thresholds": [0.8]}), "Write 80% as 80"),
        (json!({"amount_usd": 5, "for_each": "month"}), "not of a time"),
    ] {
        let message = refused(&client, Method::PUT, "/api/v1/budgets/Bad", &body).await;
        assert!(message.contains(words), "{message}");
    }
}
