use reqwest::Method;
use serde_json::{Value, json};

use super::{HOUR_MS, refused};
use crate::support::{Client, Server, chat};

const PRICES: &str = "/api/v1/prices";

/// Of 1 and 2 March. Null where a call has no price.
async fn costs(client: &Client, model: &str) -> Value {
    client.history_updated().await;
    let report = client.get(&format!("/api/v1/usage?group_by=day&q=model:{model}")).await;
    let cost =
        |row: &Value| json!((row["totals"]["unpriced_calls"] == 0).then(|| &row["totals"]["cost_usd"]));
    report["rows"].as_array().unwrap().iter().map(cost).collect()
}

#[tokio::test]
async fn prices_aliases_and_discounts_take_effect_from_their_day_without_a_restart() {
    let mut server = Server::start();
    let client = server.client("shop");
    for (trace, model) in (1..).zip(["home-made", "prod-eu", "gpt-4.1", "gpt-4o"]) {
        let call = |id| chat(trace, id, model, 1_000_000, 0);
        client.send(&[call(1), call(2).at(HOUR_MS, 500)]).await;
    }
    assert_eq!(costs(&client, "home-made").await, json!([null, null]));

    let price = json!({"type": "price", "name": "home-made", "input": 1, "output": 2});
    let first = client.post(PRICES, &price).await;
    client
        .post(
            PRICES,
            &json!({"type": "price", "name": "home-made", "input": 4, "output": 8, "since": "2026-03-02"}),
        )
        .await;
    client
        .post(
            PRICES,
            &json!({"type": "alias", "name": "prod-eu", "model": "home-made", "since": "2026-03-02"}),
        )
        .await;
    client
        .post(
            PRICES,
            &json!({"type": "discount", "provider": "openai", "percent": 10, "since": "2026-03-02"}),
        )
        .await;
    let discount = client.post(PRICES, &json!({"type": "discount", "model": "gpt-4o", "percent": 20})).await;
    assert_eq!(costs(&client, "home-made").await, json!([1.0, 4.0]));
    assert_eq!(costs(&client, "prod-eu").await, json!([null, 4.0]));
    assert_eq!(costs(&client, "gpt-4.1").await, json!([2.0, 1.8]));
    assert_eq!(costs(&client, "gpt-4o").await, json!([2.0, 2.0]));

    for (entry, words) in [
        (json!({"type": "discount", "provider": "openai", "percent": 120}), "0 to 100"),
        (json!({"type": "discount", "provider": "antropic", "percent": 5}), "spelling"),
        (json!({"type": "discount", "model": "claude-*", "percent": 5}), "whole name"),
        (json!({"type": "discount", "percent": 5}), "Name the provider"),
        (json!({"type": "alias", "name": "x", "model": "nonesuch"}), "`nonesuch` has no price"),
        (json!({"type": "price", "name": "x", "input": -1, "output": 1}), "per million"),
    ] {
        let message = refused(&client, Method::POST, PRICES, &entry).await;
        assert!(message.contains(words), "{message}");
    }

    client
        .call(Method::DELETE, &format!("{PRICES}/{}", discount["id"].as_str().unwrap()), &Value::Null)
        .await;
    server.restart_with("");
    let client = server.client("shop");
    assert_eq!(costs(&client, "gpt-4o").await, json!([2.5, 2.25]));
    assert_eq!(client.post(PRICES, &price).await["id"], first["id"]);
    assert_eq!(client.get(PRICES).await["items"].as_array().unwrap().len(), 4);
}
