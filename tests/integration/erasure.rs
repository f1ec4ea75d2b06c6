//! An erasure leaves nothing of a user in any table, with every feature in use.

use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};
use spanledger_model::Timestamp;

use crate::evals::remote::Remote;
use crate::support::{ClickHouse, Client, Server, SpanBuilder, chat, eventually, output, span, trace_id};

const USER: &str = "ada.qx7@example.com";
/// Parts of the user's id, their session's id and their words. None changes in a URL or in JSON.
const SECRETS: [&str; 3] = ["ada.qx7", "chat-vk3w", "zq7xkv3wj9"];

/// The tables that hold any of these, in rows that are current, out of date or marked as deleted.
fn tables_with(clickhouse: &ClickHouse, words: &[&str]) -> Vec<String> {
    let holds = |table: &&str| {
        let rows = format!(
            "SELECT formatRow('RowBinary', *) AS row FROM ledger0.{table} SETTINGS apply_deleted_mask = 0"
        );
        let words = format!("{words:?}").replace('"', "'");
        clickhouse.query(0, &format!("SELECT countIf(multiSearchAny(row, {words})) FROM ({rows})")) != "0"
    };
    clickhouse.query(0, "SHOW TABLES FROM ledger0").lines().filter(holds).map(str::to_owned).collect()
}

fn conversation(trace: u128, user: &str, session: &str, words: &str) -> Vec<SpanBuilder> {
    let says = |role, text: String| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    let system = says("system", format!("You help {user} with {words}. {}", "Be kind. ".repeat(900)));
    let call = chat(trace, 2, "gpt-4.1", 2800, 10)
        .under(1)
        .with("gen_ai.usage.cache_read.input_tokens", 0)
        .with("gen_ai.input.messages", json!([system, says("user", format!("About {words}?"))]))
        .with("gen_ai.output.messages", json!([says("assistant", format!("Yes, {words}."))]));
    let tool = span(trace, 3)
        .under(1)
        .with("gen_ai.operation.name", "execute_tool")
        .with("gen_ai.tool.name", "look_up");
    let root = span(trace, 1).with("user.id", user).with("session.id", session).with("topic", words);
    let start_ms = Timestamp::now().0 as u64 / 1_000_000 - 20_000 + trace as u64 * 2_000;
    [root, call, tool.failed(&format!("no {words}"))].map(|span| span.at_unix_ms(start_ms, 500)).into()
}

async fn use_every_feature(client: &Client) {
    let (session, words) = (SECRETS[1], SECRETS[2]);
    let put =
        async |path: &str, body: Value| client.call(Method::PUT, &format!("/api/v1/{path}"), &body).await;
    let post = async |path: &str, body: Value| client.post(&format!("/api/v1/{path}"), &body).await;
    let theirs = format!("user:{USER}");
    put("alerts/users", json!({"metric": "user_calls", "above": 0.5})).await;
    put("alerts/sessions", json!({"metric": "session_calls", "above": 0.5})).await;
    put("alerts/one", json!({"metric": "cost", "above": 0.0001, "filter": theirs})).await;
    put("budgets/users", json!({"amount_usd": 0.001, "for_each": "user"})).await;
    put("budgets/one", json!({"amount_usd": 5, "filter": theirs})).await;
    put("saved-filters/one", json!({"q": format!("{theirs} OR session:{session}"), "list": "traces"})).await;
    post("dashboards/Mine/views", json!({"title": "One", "group_by": "model", "q": theirs})).await;
    let judge = json!({"type": "judge", "name": "kind", "endpoint": "judge", "rubric": "correctness"});
    put(
        "evals/rules/kind",
        json!({"sample_rate": 1, "filter": format!("{theirs} OR user:bo"), "graders": [judge]}),
    )
    .await;

    // The second prompt's cache miss quotes the first.
    client
        .send(&[conversation(1, USER, session, words), conversation(2, "bo", "other", "parcels")].concat())
        .await;
    client.settled().await;
    post("scores", json!({"trace_id": trace_id(1), "name": "fine", "value": 0, "explanation": words})).await;
    post("scores", json!({"session_id": session, "name": "whole", "value": 0, "explanation": words})).await;
    client
        .post(
            "/api/public/scores",
            &json!({"traceId": trace_id(1), "name": "thumb", "value": 1, "comment": words}),
        )
        .await;
    client
        .request(Method::GET, &format!("/api/v1/export/calls?q={theirs}"))
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    for (path, count) in
        [("alerts/users", 2), ("alerts/sessions", 2), ("alerts/one", 1), ("budgets/users", 2)]
    {
        let told =
            async || client.get(&format!("/api/v1/{path}")).await["notifications"].as_array().unwrap().len();
        eventually(path, async || (told().await >= count).then_some(())).await;
    }
    eventually("the judge", async || client.get("/api/v1/scores?name=kind").await["items"].get(1).cloned())
        .await;
    post("datasets/failures/traces", Value::Null).await;
    put("datasets/failures", json!({"graders": [judge]})).await;
    output(client.command(&["eval", "run", "--dataset", "failures"]).args(["--", "cat"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_table_keeps_an_erased_users_id_or_words() {
    let remote = Remote::start(|request, _| {
        let said = SECRETS.into_iter().find(|word| request.body.to_string().contains(word)).unwrap_or("nothing");
        let verdict = json!({"reason": format!("It says {said}."), "verdict": "pass"}).to_string();
        let reply = json!({"model": "gpt-4.1", "choices": [{"message": {"content": verdict}}], "usage": {"prompt_tokens": 9, "completion_tokens": 3}});
        (Duration::ZERO, Json(reply).into_response())
    })
    .await;
    let clickhouse = ClickHouse::start(1);
    let mut server = Server::on_database(&clickhouse.new_database());
    server.restart_with(&format!(
        "[evals]\ninterval_seconds = 0.3\n[evals.endpoints.judge]\nmodel = 'gpt-4.1'\nurl = '{0}/v1'\n\
         [alerts]\ninterval_seconds = 0.3\n[alerts.webhooks.ops]\nurl = '{0}/hook'",
        remote.url
    ));
    let client = server.client("shop");
    use_every_feature(&client).await;
    let before = tables_with(&clickhouse, &SECRETS);
    for table in
        ["calls", "contents", "dataset_cases", "documents", "events", "scores", "spans", "traces", "trials"]
    {
        assert!(before.iter().any(|found| found == table), "the search cannot see into {table}: {before:?}");
    }

    let erased =
        client.call(Method::DELETE, &format!("/api/v1/users/{USER}?wait_for_disk=true"), &Value::Null).await;
    assert_eq!((&erased["erased_traces"], erased["dataset_cases"].as_array().unwrap().len()), (&json!(1), 1));
    assert_eq!(client.get("/api/v1/erasures/cases").await["items"], erased["dataset_cases"]);
    assert!(tables_with(&clickhouse, &SECRETS).contains(&"dataset_cases".to_owned()));
    client.call(Method::DELETE, "/api/v1/erasures/cases", &Value::Null).await;
    assert_eq!(tables_with(&clickhouse, &SECRETS), [""; 0]);

    assert_eq!(client.get("/api/v1/erasures/cases").await["items"], json!([]));
    assert_eq!(client.get("/api/v1/alerts/users").await["firing"][0]["subject"], "bo");
    assert_eq!(client.get("/api/v1/evals/rules/kind").await["rule"]["filter"], "user:erased OR user:bo");
    for (query, cases) in [("", 1), ("?version=1", 2)] {
        let listed = client.get(&format!("/api/v1/datasets/failures/cases{query}")).await;
        assert!(
            listed["items"].as_array().unwrap().len() == cases && listed.to_string().contains("parcels"),
            "{listed}"
        );
    }
    let run = client.get("/api/v1/evals/runs").await["items"][0]["id"].clone();
    client.get(&format!("/api/v1/evals/runs/{}", run.as_str().unwrap())).await;
    let at_once = client
        .call(Method::DELETE, "/api/v1/users/bo?dataset_cases=erase&wait_for_disk=true", &Value::Null)
        .await;
    assert_eq!(
        (at_once["dataset_cases"].as_array().unwrap().len(), tables_with(&clickhouse, &["parcels"]).len()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_repeated_erasure_waits_for_the_files_of_the_first() {
    let clickhouse = ClickHouse::start(1);
    let server = Server::on_database(&clickhouse.new_database());
    let client = server.client("shop");
    client.send(&conversation(1, USER, SECRETS[1], SECRETS[2])).await;
    client.settled().await;
    clickhouse.query(0, "SYSTEM STOP MERGES ledger0.spans");
    let path = format!("/api/v1/users/{USER}");
    client.call(Method::DELETE, &path, &Value::Null).await;

    let repeat = async {
        let (status, _) =
            client.attempt(Method::DELETE, &format!("{path}?wait_for_disk=true"), &Value::Null).await;
        (status, tables_with(&clickhouse, &SECRETS))
    };
    let allow_rewrite = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        clickhouse.query(0, "SYSTEM START MERGES ledger0.spans");
    };
    assert_eq!(tokio::join!(repeat, allow_rewrite).0, (404, Vec::new()));
}

#[tokio::test]
async fn an_erasure_leaves_the_rollups_too() {
    let clickhouse = ClickHouse::start(1);
    let server = Server::on_database(&clickhouse.new_database());
    let client = server.client("shop");
    let mut spans = Vec::from_iter((1..=1000).map(|id| chat(100, id, "gpt-4o", id, 1).at(id, 1)));
    spans.extend(conversation(1, USER, SECRETS[1], SECRETS[2]).into_iter().map(|span| span.at(5, 1)));
    client.send(&spans).await;
    let is_in = |table: &str| tables_with(&clickhouse, &SECRETS).iter().any(|found| found == table);
    eventually("the roll-ups", async || (is_in("rolled_sessions") && is_in("rolled_events")).then_some(()))
        .await;
    client.call(Method::DELETE, &format!("/api/v1/users/{USER}?wait_for_disk=true"), &Value::Null).await;
    assert_eq!(tables_with(&clickhouse, &SECRETS), [""; 0]);
    assert_eq!(client.get("/api/v1/usage").await["totals"]["model_calls"], 1000);
}
