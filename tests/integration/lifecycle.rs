//! Starting, stopping and crashing.

use std::process::Command;

use reqwest::{Method, StatusCode};

use crate::support::{BINARY, Server, chat, eventually, http_client, refusal, signal};

#[tokio::test]
async fn acknowledged_spans_survive_a_kill_of_the_server_and_the_engine() {
    let mut server = Server::embedded();
    for trace in 1..=5 {
        server.client("p").send(&[chat(trace, 1, "gpt-4o", 100, 10).with("session.id", "s")]).await;
    }
    signal(server.engine_process_id(), "KILL");
    server.kill();
    server.start_again();
    server.client("p").send(&[chat(5, 1, "gpt-4o", 100, 10).with("session.id", "s")]).await;
    let totals = &server.client("p").session("s").await["totals"];
    assert_eq!((&totals["spans"], &totals["usage"]["input_tokens"]), (&5.into(), &500.into()));
    assert!(server.stop().success());
}

#[tokio::test]
async fn spans_that_only_the_journal_holds_survive_a_kill_and_half_a_write() {
    let mut server = Server::embedded();
    let messages =
        serde_json::json!([{"role": "user", "parts": [{"type": "text", "content": "about the quokka"}]}]);
    let call = |trace| chat(trace, 1, "gpt-4o", 100, 10).with("gen_ai.input.messages", messages.clone());
    server.client("p").send(&[call(1)]).await;
    server.client("p").settled().await;
    signal(server.engine_process_id(), "STOP");
    server.client("p").send(&[call(2)]).await;
    signal(server.engine_process_id(), "KILL");
    server.kill();
    let journal = server.data_dir().join("journal");
    let segment = std::fs::read_dir(&journal).unwrap().next().unwrap().unwrap().path();
    let record = std::fs::read(&segment).unwrap();
    std::fs::write(&segment, [&record, &record[..record.len() / 2]].concat()).unwrap();

    server.start_again();
    assert_eq!(server.client("p").get("/api/v1/traces?q=quokka").await["items"].as_array().unwrap().len(), 2);
    assert_eq!(std::fs::read_dir(&journal).unwrap().count(), 0);
}

#[tokio::test]
async fn an_engine_that_dies_is_started_again() {
    let server = Server::embedded();
    let (client, first_engine) = (server.client("p"), server.engine_process_id());
    client.send(&[chat(1, 1, "gpt-4o", 100, 10)]).await;
    signal(first_engine, "KILL");
    client.send(&[chat(1, 2, "gpt-4o", 200, 10)]).await;
    assert_eq!(client.trace(1).await["totals"]["usage"]["input_tokens"], 300);
    assert_ne!(server.engine_process_id(), first_engine);
}

#[tokio::test]
async fn a_frozen_engine_makes_the_server_unready_but_not_dead() {
    let server = Server::embedded();
    let status = async |path| server.client("p").request(Method::GET, path).send().await.unwrap().status();
    signal(server.engine_process_id(), "STOP");
    let while_frozen = (status("/healthz").await, status("/readyz").await);
    signal(server.engine_process_id(), "CONT");
    assert_eq!(while_frozen, (StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE));
    eventually("readiness", async || (status("/readyz").await == StatusCode::OK).then_some(())).await;
}

#[tokio::test]
async fn the_engine_answers_nobody_without_its_key() {
    let server = Server::embedded();
    let config = std::fs::read_to_string(server.data_dir().join("engine.xml")).unwrap();
    let port = config.split("<http_port>").nth(1).unwrap().split('<').next().unwrap();
    let response =
        http_client().get(format!("http://127.0.0.1:{port}/?query=SELECT+1")).send().await.unwrap();
    assert_eq!(response.status(), StatusCode::NOT_FOUND);
}

#[test]
fn a_folder_in_use_or_from_a_newer_version_is_refused() {
    let mut server = Server::embedded();
    assert!(refusal(&mut server.command()).contains("another Spanledger server has the data folder"));
    server.stop();
    std::fs::write(server.data_dir().join("format"), "999\n").unwrap();
    assert!(refusal(&mut server.command()).contains("written by a newer Spanledger (format 999"));
}

#[test]
fn without_npm_the_fetch_says_what_to_do() {
    let home = tempfile::tempdir().unwrap();
    let message = refusal(
        Command::new(BINARY)
            .arg("fetch-engine")
            .env_clear()
            .env("HOME", home.path())
            .env("PATH", home.path()),
    );
    assert!(
        message.contains("Install Node.js with npm") && message.contains("--engine-library"),
        "{message}"
    );
}
