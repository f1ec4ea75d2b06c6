//! A ClickHouse of the user's own. `scripts/test` also runs the other tests against one.

use reqwest::Method;

use crate::support::{ClickHouse, Server, chat, eventually, refusal, span};

#[tokio::test]
async fn two_servers_on_two_shards_keep_one_ledger() {
    let clickhouse = ClickHouse::start(2);
    let url = clickhouse.new_database();
    let (mut first, second) = (Server::on_database(&url), Server::on_database(&url));
    let messages =
        serde_json::json!([{"role": "user", "parts": [{"type": "text", "content": "about the quokka"}]}]);
    let call =
        |trace| chat(trace, 2, "gpt-4o", 100, 10).under(1).with("gen_ai.input.messages", messages.clone());
    let root = |trace| span(trace, 1).with("session.id", "s");
    let (calls, roots): (Vec<_>, Vec<_>) = (1..=20).map(|trace| (call(trace), root(trace))).unzip();
    first.client("p").send(&calls).await;
    second.client("p").send(&roots).await;
    second.client("p").send(&calls).await;
    for client in [first.client("p"), second.client("p")] {
        let totals = &client.session("s").await["totals"];
        assert_eq!((&totals["spans"], &totals["usage"]["input_tokens"]), (&40.into(), &2000.into()));
        assert_eq!(client.get("/api/v1/traces?q=quokka").await["items"].as_array().unwrap().len(), 20);
    }
    for shard in 0..2 {
        assert_ne!(clickhouse.query(shard, "SELECT count() FROM ledger0.spans_local"), "0");
    }

    // The second server still remembers the text as stored when the first erases it.
    let erasure = first
        .client("p")
        .request(Method::DELETE, "/api/v1/sessions/s?wait_for_disk=true")
        .send()
        .await
        .unwrap();
    assert!(erasure.status().is_success());
    assert_eq!(clickhouse.query(0, "SELECT count() FROM ledger0.contents"), "0");
    first.kill();
    second.client("p").send(&[call(21)]).await;
    assert_eq!(second.client("p").get("/api/v1/traces?q=quokka").await["items"].as_array().unwrap().len(), 1);
}

#[test]
fn a_database_that_cannot_be_used_is_refused_with_the_cause() {
    let clickhouse = ClickHouse::start(1);
    let url = clickhouse.new_database();
    let mut server = Server::on_database(&url);
    server.stop();
    let mut refused_with = |url: &str| {
        server.arguments[1] = url.to_owned();
        refusal(&mut server.command())
    };
    let wrong_password = refused_with(&url.replace("p%40ss", "hunter2"));
    assert!(wrong_password.contains("password") && !wrong_password.contains("hunter2"), "{wrong_password}");
    let nodes = url.split(['@', '/']).nth(3).unwrap();
    assert!(
        refused_with(&format!("{url}?cluster=other&nodes={nodes}"))
            .contains("knows 0 nodes in the cluster `other`")
    );
    assert!(
        refused_with(&format!("{url}?cluster=test&nodes={nodes}"))
            .contains("a different `cluster` parameter")
    );
    clickhouse.query(0, "INSERT INTO ledger0.migrations VALUES (999)");
    assert!(refused_with(&url).contains("written by a newer Spanledger"));
}

#[tokio::test]
async fn an_erasure_whose_second_phase_fails_is_finished_without_a_restart() {
    let clickhouse = ClickHouse::start(1);
    let server = Server::on_database(&clickhouse.new_database());
    let client = server.client("erasing");
    client.send(&[chat(1, 1, "gpt-4o", 10, 1).with("session.id", "s")]).await;
    client.settled().await;
    let metrics =
        async || client.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    let shows =
        async |line: &str| eventually(line, async || metrics().await.contains(line).then_some(())).await;

    clickhouse.query(0, "RENAME TABLE ledger0.generations TO ledger0.elsewhere");
    let erasure = client.request(Method::DELETE, "/api/v1/sessions/s").send().await.unwrap();
    assert_eq!(erasure.status(), 200);
    shows(r#"module="spanledger_api::erasure"}"#).await;
    shows("spanledger_erasures_unfinished 1").await;
    clickhouse.query(0, "RENAME TABLE ledger0.elsewhere TO ledger0.generations");
    shows("spanledger_erasures_unfinished 0").await;
}
