use reqwest::Method;
use serde_json::{Value, json};

use super::{HOUR_MS, assert_usd, download, refused};
use crate::support::{Client, chat, output, project};

const BY_THREE: &str = "/api/v1/usage?group_by=attr.customer,month,model";

/// The spans' epoch is 23:30 UTC on 1 March. Each call costs $2 or $2.50.
async fn customers() -> Client {
    let call = |trace, customer: &str, model, days: u64| {
        chat(trace, 1, model, 1_000_000, 0).with("customer", customer).at(days * 24 * HOUR_MS, 500)
    };
    let client = project();
    let calls = [call(1, "acme", "gpt-4.1", 0), call(2, "acme", "gpt-4.1", 30), call(3, "acme", "gpt-4o", 1)];
    client.send(&calls).await;
    client.send(&[call(4, "=1+1", "gpt-4.1", 0), chat(5, 1, "gpt-4o", 1_000_000, 0)]).await;
    client
}

async fn rows(client: &Client, path: &str) -> Value {
    let report = client.get(path).await;
    report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["keys"], row["totals"]["cost_usd"]]))
        .collect()
}

#[tokio::test]
async fn usage_is_grouped_by_three_keys_and_months_follow_the_time_zone() {
    let client = customers().await;
    let march = "2026-03-01T00:00:00Z";
    let in_utc = json!([
        [["acme", march, "gpt-4.1"], 4.0],
        [["acme", march, "gpt-4o"], 2.5],
        [[null, march, "gpt-4o"], 2.5],
        [["=1+1", march, "gpt-4.1"], 2.0],
    ]);
    assert_eq!(rows(&client, BY_THREE).await, in_utc);
    let in_berlin = rows(&client, "/api/v1/usage?group_by=month&tz=Europe/Berlin").await;
    assert_eq!(
        in_berlin,
        json!([[["2026-03-01T00:00:00+01:00"], 9.0], [["2026-04-01T00:00:00+02:00"], 2.0]])
    );
    let days = rows(&client, "/api/v1/usage?group_by=day&tz=Asia/Kolkata").await;
    assert_eq!(days[0], json!([["2026-03-02T00:00:00+05:30"], 6.5]));
    let limited = rows(&client, &format!("{BY_THREE}&limit=1")).await;
    assert_eq!(limited[1], json!([["(other)", "(other)", "(other)"], 7.0]));

    for (query, words) in [("group_by=day,user,model,agent", "3"), ("tz=Mars/Olympus", "Mars/Olympus")] {
        let message = refused(&client, Method::GET, &format!("/api/v1/usage?{query}"), &Value::Null).await;
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn a_download_keeps_a_formula_as_text() {
    let table = download(&customers().await, &format!("{BY_THREE}&format=csv")).await;
    assert_eq!(table[0][..4], ["attr.customer", "month", "model", "cost_usd"]);
    assert_eq!((table[4][0].as_str(), table[4][3].as_str()), ("'=1+1", "2"));
}

#[tokio::test]
async fn a_view_is_saved_to_a_dashboard_of_its_project() {
    let client = customers().await;
    let view = json!({"title": "By customer", "group_by": "attr.customer,model", "q": "model:gpt-4.1"});
    for _ in 0..2 {
        client.post("/api/v1/dashboards/Money/views", &view).await;
    }
    let panels = client
        .get("/api/v1/dashboards/Money?from=2026-03-01T00:00:00Z&to=2026-05-01T00:00:00Z")
        .await["panels"]
        .clone();
    assert_eq!((panels.as_array().unwrap().len(), &panels[0]["title"]), (1, &view["title"]));
    assert_usd(&panels[0]["totals"]["cost_usd"], 6.0);
    refused(&project(), Method::GET, "/api/v1/dashboards/Money", &Value::Null).await;
    client.call(Method::DELETE, "/api/v1/dashboards/Money/views/By%20customer", &Value::Null).await;
    refused(&client, Method::GET, "/api/v1/dashboards/Money", &Value::Null).await;
}

#[tokio::test]
async fn exports_have_the_question_the_answer_and_a_scores_explanation() {
    let client = project();
    let says = |role, text| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    let call = chat(1, 1, "gpt-4o", 10, 1)
        .with(
            "gen_ai.input.messages",
            json!([says("user", "Hi"), says("assistant", "Yes?"), says("user", "Why?")]),
        )
        .with("gen_ai.output.messages", json!([says("assistant", "Because.")]));
    client.send(&[call]).await;
    client.settled().await;
    let score =
        json!({"trace_id": crate::support::trace_id(1), "name": "kind", "value": 0, "explanation": "Curt."});
    client.post("/api/v1/scores", &score).await;
    let exported =
        |table| serde_json::from_str::<Value>(&output(&mut client.command(&["export", table]))).unwrap();
    assert_eq!(
        (&exported("calls")["question"], &exported("calls")["answer"]),
        (&json!("Why?"), &json!("Because."))
    );
    assert_eq!(exported("scores")["explanation"], "Curt.");
}
