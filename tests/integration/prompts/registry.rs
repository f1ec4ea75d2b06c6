use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use spanledger_sdk::{Prompt, PromptError, Prompts};

use super::{REGISTRY, add};
use crate::support::{ClickHouse, Client, Server, eventually, project, signal};

/// With no wait for the ledger.
async fn fetch(client: &Client, name_and_query: &str) -> (u16, Value) {
    let (name, query) = name_and_query.split_once('?').unwrap_or((name_and_query, ""));
    client.attempt(Method::GET, &format!("{REGISTRY}/{name}/fetch?{query}"), &Value::Null).await
}

#[tokio::test]
async fn labels_move_and_a_version_never_changes() {
    let client = project();
    add(&client, "客服/answer", "One {{a}}", &["production"]).await;
    let second = add(&client, "客服/answer", "Two {{ b }} {{a}}", &["staging"]).await;
    assert_eq!((&second["version"], &second["variables"]), (&json!(2), &json!(["b", "a"])));
    let path = format!("{REGISTRY}/客服%2Fanswer");
    let version_of =
        async |query: &str| fetch(&client, &format!("客服%2Fanswer?{query}")).await.1["version"].clone();
    assert_eq!((version_of("").await, version_of("label=latest").await), (json!(1), json!(2)));

    client.call(Method::PUT, &format!("{path}/labels/production"), &json!({"version": 2})).await;
    assert_eq!(version_of("").await, 2);
    let moved = &client.get(&path).await["history"][0];
    assert_eq!((&moved["label"], &moved["from"], &moved["to"]), (&json!("production"), &json!(1), &json!(2)));

    let changed = json!({"name": "客服/answer", "prompt": "Other", "version": 1});
    assert_eq!(client.attempt(Method::POST, REGISTRY, &changed).await.0, 409);
    assert_eq!(client.attempt(Method::DELETE, &format!("{path}?verison=2"), &Value::Null).await.0, 400);
    client.call(Method::DELETE, &format!("{path}?version=2"), &Value::Null).await;
    let (status, refusal) = fetch(&client, "客服%2Fanswer").await;
    assert!(status == 404 && refusal.to_string().contains("has the label `production`"), "{refusal}");
    // Calls that name version 2 must not count for another text.
    assert_eq!(add(&client, "客服/answer", "Three", &[]).await["version"], 3);
}

#[tokio::test]
async fn a_bad_version_is_refused_with_its_cause() {
    let client = project();
    add(&client, "p", "Text", &[]).await;
    for (body, cause) in [
        (json!({"name": "", "prompt": "x"}), "name"),
        (json!({"name": "p", "prompt": " "}), "is empty"),
        (json!({"name": "p", "prompt": [{"role": "user", "content": "x"}]}), "is a text prompt"),
        (json!({"name": "p", "prompt": "x".repeat(5 << 20)}), "up to 4 MiB"),
        (json!({"name": "p", "prompt": "@@@langfusePrompt:name=a|version=1@@@"}), "cannot include another"),
        (json!({"name": "p", "prompt": "x", "lables": []}), "lables"),
    ] {
        let (status, refusal) = client.attempt(Method::POST, REGISTRY, &body).await;
        assert!(
            matches!(status, 400 | 422) && refusal.to_string().contains(cause),
            "{cause}: {status} {refusal}"
        );
    }
    assert_eq!(client.get(&format!("{REGISTRY}/p")).await["prompt"]["versions"], json!([1]));
}

#[tokio::test]
async fn two_servers_give_each_version_its_own_number() {
    let clickhouse = ClickHouse::start(1);
    let url = clickhouse.new_database();
    let servers = [Server::on_database(&url), Server::on_database(&url)];
    let clients = servers.each_ref().map(|server| server.client("p"));
    let added =
        join_all((0..8).map(|number| add(&clients[number % 2], "p", format!("Text {number}"), &[]))).await;
    for client in &clients {
        let has_all = async || Some(fetch(client, "p?version=8").await).filter(|(status, _)| *status == 200);
        eventually("the other server's versions", has_all).await;
        for (number, version) in added.iter().enumerate() {
            let (_, fetched) = fetch(client, &format!("p?version={}", version["version"])).await;
            assert_eq!(fetched["prompt"], format!("Text {number}"));
        }
    }
}

#[tokio::test]
async fn a_prompt_outlasts_a_kill_and_is_served_while_the_engine_is_frozen() {
    let mut server = Server::embedded();
    let key = server.with_key("p", "app").key;
    add(&server.with_key("p", "write"), "p", "Kept", &["production"]).await;
    server.kill();
    server.start_again();
    let app = Client { key, ..server.client("p") };
    signal(server.engine_process_id(), "STOP");
    let readiness = app.request(Method::GET, "/readyz").send().await.unwrap().status();
    let theirs = app.request(Method::GET, "/api/public/v2/prompts/p").send().await.unwrap();
    let ours = app.request(Method::GET, &format!("{REGISTRY}/p/fetch")).send().await.unwrap();
    signal(server.engine_process_id(), "CONT");
    assert_eq!(readiness, 503);
    for answer in [theirs, ours] {
        assert_eq!(answer.json::<Value>().await.unwrap()["prompt"], "Kept");
    }
}

#[tokio::test]
async fn the_sdk_follows_a_label_keeps_its_prompt_through_an_outage_and_falls_back() {
    let mut server = Server::start();
    let writer = server.with_key("p", "write");
    add(&writer, "a/b", "Hello, {{name}}", &["production"]).await;
    let prompts =
        Prompts::new(&server.url).key(server.with_key("p", "app").key.unwrap()).cache_for(Duration::ZERO);
    let first = eventually("the first version", async || prompts.get("a/b").await.ok()).await;
    assert_eq!((first.version(), first.text(&json!({"name": "Ada"}))), (Some(1), "Hello, Ada".into()));
    let is_absent =
        async || matches!(prompts.get("absent").await, Err(PromptError::NotFound(_))).then_some(());
    eventually("the answer that there is none", is_absent).await;

    add(&writer, "a/b", "Hi, {{name}}", &["production"]).await;
    eventually("the second version", async || {
        prompts.get("a/b").await.ok().filter(|prompt| prompt.version() == Some(2))
    })
    .await;
    server.kill();
    for _ in 0..5 {
        assert_eq!(prompts.get("a/b").await.unwrap().version(), Some(2));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(matches!(prompts.version(1).get("a/b").await, Err(PromptError::Unavailable(_))));
    let fallback = Prompt::fallback("other", "Sorry");
    assert_eq!(prompts.get_or(fallback.clone()).await, fallback);
}
