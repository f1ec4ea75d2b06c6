//! Erasure and retention.

use std::io::{Read, Write};
use std::path::Path;

use reqwest::{Method, StatusCode};
use serde_json::json;
use spanledger_model::ContentHash;

use crate::support::{Client, Server, SpanBuilder, chat, eventually, project, trace_id};

const DAY_MS: u64 = 86_400_000;

fn conversation(trace: u128, system: &str, question: &str) -> SpanBuilder {
    let text =
        |role: &str, content: &str| json!({"role": role, "parts": [{"type": "text", "content": content}]});
    let call = chat(trace, 1, "gpt-4o", 2100, 10)
        .at(trace as u64 * 1000, 500)
        .with("gen_ai.usage.cache_read.input_tokens", 0);
    call.with("gen_ai.input.messages", json!([text("system", system), text("user", question)]))
}

async fn found(client: &Client, word: &str) -> usize {
    client.get(&format!("/api/v1/traces?q={word}")).await["items"].as_array().unwrap().len()
}

async fn status(client: &Client, method: Method, path: &str) -> StatusCode {
    client.request(method, &format!("/api/v1/{path}")).send().await.unwrap().status()
}

/// The engine's files are compressed, but a word that occurs once and repeats nothing stays as it is.
fn is_on_disk(folder: &Path, word: &str) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let bytes = std::fs::read(entry.path()).unwrap_or_default();
        is_on_disk(&entry.path(), word) || bytes.windows(word.len()).any(|window| window == word.as_bytes())
    })
}

#[tokio::test]
async fn erasing_a_user_takes_their_text_off_the_disk_and_keeps_what_others_share() {
    let server = Server::embedded();
    let client = server.client("p");
    let theirs = conversation(1, "Be helpful.", "zq7xkv3wj9").with("user.id", "ada");
    client.send(&[theirs.clone(), conversation(2, "Be helpful.", "another").with("user.id", "bo")]).await;
    client.settled().await;
    assert!(is_on_disk(&server.data_dir(), "zq7xkv3wj9"));

    assert_eq!(status(&server.client("other"), Method::DELETE, "users/ada").await, StatusCode::NOT_FOUND);
    assert_eq!(status(&client, Method::DELETE, "users/ada").await, StatusCode::OK);
    assert_eq!(status(&client, Method::GET, &format!("traces/{}", trace_id(1))).await, StatusCode::NOT_FOUND);
    assert_eq!(client.get("/api/v1/usage").await["totals"]["model_calls"], 1);
    assert_eq!((found(&client, "zq7xkv3wj9").await, found(&client, "helpful").await), (0, 1));
    eventually("the text to leave the disk", async || {
        (!is_on_disk(&server.data_dir(), "zq7xkv3wj9")).then_some(())
    })
    .await;

    client.send(&[theirs]).await;
    assert_eq!(found(&client, "zq7xkv3wj9").await, 1);
}

/// No file is rewritten until the engine is started again.
async fn stop_merges(server: &Server) {
    let config = std::fs::read_to_string(server.data_dir().join("engine.xml")).unwrap();
    let element = |name: &str| config.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap();
    let mut engine = std::net::TcpStream::connect(format!("127.0.0.1:{}", element("http_port"))).unwrap();
    let (key, mut answer) = (element("X-Engine-Key"), String::new());
    write!(engine, "POST / HTTP/1.0\r\nX-Engine-Key: {key}\r\nContent-Length: 18\r\n\r\nSYSTEM STOP MERGES")
        .unwrap();
    engine.read_to_string(&mut answer).unwrap();
    assert!(answer.contains(" 200 "), "{answer}");
}

#[tokio::test]
async fn an_erased_user_is_in_no_answer_before_their_data_is_off_the_disk() {
    let mut server = Server::embedded();
    let client = server.client("p");
    let theirs = conversation(1, "Be helpful.", "zq7xkv3wj9").with("user.id", "ada");
    client.send(&[theirs, conversation(2, "Be helpful.", "another").with("user.id", "bo")]).await;
    client.settled().await;
    client.post("/api/v1/scores", &json!({"trace_id": trace_id(1), "name": "fine", "value": 0})).await;
    let hash = ContentHash::of(&"p".parse().unwrap(), b"zq7xkv3wj9");
    let (text, trace) = (format!("texts/{hash}"), trace_id(1).to_string());
    let lists = ["traces", "sessions", "spans", "scores", "traces?q=helpful", "usage?group_by=session"];
    let exports = ["spans?format=otlp", "calls?format=jsonl", "scores?format=jsonl"];
    let paths = Vec::from_iter(
        lists.map(str::to_owned).into_iter().chain(exports.map(|path| format!("export/{path}"))),
    );
    let answers_with_the_trace = async || {
        let mut answers = Vec::new();
        for path in &paths {
            let answer = client.request(Method::GET, &format!("/api/v1/{path}")).send().await.unwrap();
            answers.push(answer.error_for_status().unwrap().text().await.unwrap());
        }
        for view in ["calls", "messages"] {
            let query = json!({"query": format!("SELECT trace_id FROM {view}")});
            answers.push(client.post("/api/v1/sql", &query).await.to_string());
        }
        Vec::from_iter(answers.iter().map(|answer| answer.contains(&trace)))
    };
    assert_eq!(answers_with_the_trace().await, [true; 11]);
    assert_eq!(status(&client, Method::GET, &text).await, StatusCode::OK);

    stop_merges(&server).await;
    assert_eq!(status(&client, Method::DELETE, "users/ada").await, StatusCode::OK);
    assert_eq!(answers_with_the_trace().await, [false; 11]);
    assert_eq!(status(&client, Method::GET, &text).await, StatusCode::NOT_FOUND);
    assert_eq!((found(&client, "zq7xkv3wj9").await, found(&client, "helpful").await), (0, 1));
    assert!(is_on_disk(&server.data_dir(), "zq7xkv3wj9"));
    let metrics = client.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("spanledger_erasures_unfinished 1"));

    server.stop();
    server.start_again();
    eventually("the text to leave the disk", async || {
        (!is_on_disk(&server.data_dir(), "zq7xkv3wj9")).then_some(())
    })
    .await;
    assert_eq!(found(&server.client("p"), "another").await, 1);
}

#[tokio::test]
async fn erasing_a_trace_also_erases_what_another_diagnosis_quoted_from_it() {
    let client = project();
    let system = |id: &str| {
        format!("Customer {id}. {}", "Answer briefly, and cite the policy that applies. ".repeat(200))
    };
    client
        .send(&[conversation(1, &system("48211975"), "hi"), conversation(2, &system("73005526"), "hi")])
        .await;
    assert!(client.trace(2).await.to_string().contains("48211975"));
    assert_eq!(status(&client, Method::DELETE, &format!("traces/{}", trace_id(1))).await, StatusCode::OK);
    let remaining = client.trace(2).await;
    assert!(!remaining.to_string().contains("48211975"));
    assert_eq!(remaining["calls"][0]["cache"]["outcome"], "cold");
}

#[tokio::test]
async fn retention_removes_old_spans_and_sooner_their_content_in_its_project_alone() {
    let mut server = Server::start();
    let now = jiff::Timestamp::now().as_millisecond() as u64;
    let aged = |trace, days: u64, word| {
        conversation(trace, "Shared rules.", word).at_unix_ms(now - days * DAY_MS, 500)
    };
    for project in ["brief", "lasting"] {
        server
            .client(project)
            .send(&[aged(1, 40, "ancient"), aged(2, 10, "older"), aged(3, 0, "fresh")])
            .await;
    }
    server.client("brief").settled().await;
    server.stop();
    server.set_config("[retention.projects.brief]\ndays = 30\ncontent_days = 7");
    server.start_again();

    let brief = server.client("brief");
    eventually("retention", async || (found(&brief, "older").await == 0).then_some(())).await;
    assert_eq!((found(&brief, "fresh").await, found(&brief, "shared").await), (1, 1));
    assert_eq!(brief.get("/api/v1/usage").await["totals"]["model_calls"], 2);
    let segments = async |client: &Client| client.trace(2).await["calls"][0]["segments"].clone();
    assert!(segments(&brief).await.to_string().contains("system"));
    assert_eq!(segments(&brief).await, segments(&server.client("lasting")).await);
    assert_eq!(found(&server.client("lasting"), "shared").await, 3);
}
