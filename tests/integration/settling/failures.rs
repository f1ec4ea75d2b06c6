//! A trace that cannot be settled, and a writer whose lease has ended.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::json;
use spanledger_model::{Project, Score, Timestamp};
use spanledger_store::{Endpoint, Lease, Store, StoreError};

use crate::support::{ClickHouse, Server, chat, eventually, trace_id};

#[tokio::test]
async fn an_unreadable_trace_is_set_aside_alone_and_then_retried_or_erased() {
    let clickhouse = ClickHouse::start(1);
    let mut server = Server::with("", &["--clickhouse-url", &clickhouse.new_database()], &[]);
    let client = server.client("p");
    let calls = |id: u64| -> Vec<_> {
        (1..=4)
            .map(|trace| chat(trace, id, "gpt-4o", 100 * id + trace as u64, 10).at(id * 5000, 500))
            .collect()
    };
    client.send(&calls(1)).await;
    client.settled().await;
    let edit_detail = |new_value: &str, traces: &str| {
        let first_spans =
            format!("toInt64(reinterpretAsUInt8(substring(trace_id, 16))) IN ({traces}) AND span_id = 1");
        clickhouse.query(0, &format!("ALTER TABLE ledger0.spans UPDATE detail = {new_value} WHERE {first_spans} SETTINGS mutations_sync = 1"));
    };
    edit_detail("concat('spoilt', detail)", "2, 3");
    client.send(&calls(2)).await;

    let set_aside = async |count: usize, client: &crate::support::Client| {
        let listed = async || {
            client.get("/api/v1/settling").await["set_aside"]
                .as_array()
                .cloned()
                .filter(|all| all.len() == count)
        };
        eventually("the list of traces that are set aside", listed).await
    };
    let mut listed: Vec<_> =
        set_aside(2, &client).await.iter().map(|trace| trace["trace_id"].to_string()).collect();
    listed.sort();
    assert_eq!(listed, [2, 3].map(|trace| json!(trace_id(trace)).to_string()));
    assert_eq!(client.get("/api/v1/usage").await["totals"]["model_calls"], 6);
    assert_eq!(client.metric("spanledger_settle_set_aside_traces").await, 2.0);
    let page = async |path| client.request(Method::GET, path).send().await.unwrap().text().await.unwrap();
    assert!(page("/sessions").await.contains("2 traces could not be settled"));
    assert!(page("/settings").await.contains(&trace_id(3)));

    let erasure =
        client.request(Method::DELETE, &format!("/api/v1/traces/{}", trace_id(2))).send().await.unwrap();
    assert_eq!(erasure.status(), StatusCode::OK, "{}", erasure.text().await.unwrap());
    set_aside(1, &client).await;
    assert_eq!(clickhouse.query(0, "SELECT count() FROM ledger0.spans"), "6");

    edit_detail("substring(detail, 7)", "3");
    server.restart_with("");
    set_aside(0, &server.client("p")).await;
    assert_eq!(server.client("p").get("/api/v1/usage").await["totals"]["model_calls"], 6);
    assert_eq!(server.client("p").trace(3).await["totals"]["model_calls"], 2);
}

#[tokio::test]
async fn the_database_refuses_a_write_after_the_lease() {
    let clickhouse = ClickHouse::start(1);
    let store = Store::open(Endpoint::from_url(&clickhouse.new_database()).unwrap(), None).await.unwrap();
    let write_until = async |ends| {
        let score = Score { name: "quality".into(), value: Some(1.0), ..Score::default() };
        store.fenced(Lease::Until(ends)).scores.put(&Project::default(), &[score]).await
    };
    let late = write_until(Timestamp::now() - Duration::from_secs(1)).await;
    assert!(matches!(late, Err(StoreError::LeaseLost)), "{late:?}");
    assert_eq!(clickhouse.query(0, "SELECT count() FROM ledger0.scores"), "0");
    write_until(Timestamp::now() + Duration::from_secs(600)).await.unwrap();
    assert_eq!(clickhouse.query(0, "SELECT count() FROM ledger0.scores"), "1");
}
