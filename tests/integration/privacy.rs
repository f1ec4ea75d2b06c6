//! Redaction, and projects that keep no content.

use serde_json::{Value, json};

use crate::support::{Client, Server, SpanBuilder, chat, project, span};

/// A cached call in the session `s`, in a trace of its own.
fn call(number: u64, system: &str, question: &str) -> SpanBuilder {
    let system = format!("{system} {}", "Answer with care. ".repeat(400));
    chat(number.into(), number, "gpt-4o", 1_650, 10)
        .with("session.id", "s")
        .with("gen_ai.usage.cache_read.input_tokens", 0)
        .with("gen_ai.system_instructions", json!([{"type": "text", "content": system}]))
        .with(
            "gen_ai.input.messages",
            json!([{"role": "user", "parts": [{"type": "text", "content": question}]}]),
        )
}

async fn traces_with(client: &Client, word: &str) -> usize {
    client.get(&format!("/api/v1/traces?q={word}")).await["items"].as_array().unwrap().len()
}

fn kinds(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["kind"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_secret_is_never_stored_but_is_still_reported() {
    let client = project();
    let body = "a1b2c3d4e5".repeat(4);
    let key = format!("ghp_{body}");
    let failure = span(1, 2).named(&format!("GET /?token={key}")).failed(&format!("{key} is revoked"));
    client.send(&[call(1, "", &format!("Clone the walrus repository with {key}")), failure]).await;

    assert_eq!((traces_with(&client, "walrus").await, traces_with(&client, &body).await), (1, 0));
    let trace = client.trace(1).await.to_string();
    assert!(trace.contains("token=[REDACTED:github_token:") && !trace.contains(&body), "{trace}");
    assert_eq!(kinds(&client.session("s").await["findings"]), ["secret_in_context"]);
}

#[tokio::test]
async fn markers_outlive_a_restart_and_keep_prompts_apart() {
    let mut server = Server::with_config("[ingest.redaction]\nemail = true");
    let greeting =
        |number, address: &str| call(number, &format!("The user is {address}."), "Hello").named(address);
    server.client("p").send(&[greeting(1, "marmot@example.com")]).await;
    server.stop();
    server.start_again();
    let client = server.client("p");
    client.send(&[greeting(2, "marmot@example.com"), greeting(3, "vole@example.com")]).await;

    let name = async |trace| client.trace(trace).await["spans"][0]["name"].clone();
    assert!(name(1).await == name(2).await && name(2).await != name(3).await);
    assert_eq!(traces_with(&client, "marmot").await, 0);
    let cache = &client.session("s").await["calls"][2]["cache"];
    assert_eq!((&cache["outcome"], &cache["segment"]), (&json!("prefix_changed"), &json!("system")));
}

#[tokio::test]
async fn a_project_without_content_gets_the_same_segments() {
    let server = Server::with_config("[ingest]\nprojects_without_content = ['clinic']");
    let [clinic, shop] = ["clinic", "shop"].map(|name| server.client(name));
    let mut accounts = Vec::new();
    for client in [&clinic, &shop] {
        client.send(&[call(1, "", "My narwhal is ill"), span(1, 2).failed("no such narwhal")]).await;
        let call = client.trace(1).await["calls"][0].clone();
        assert_eq!(kinds(&call["segments"])[..2], ["system", "user_input"]);
        let tokens: Vec<Value> =
            call["segments"].as_array().unwrap().iter().map(|segment| segment["tokens"].clone()).collect();
        accounts.push((tokens, call["cost_usd"].clone()));
    }
    assert_eq!(accounts[0], accounts[1]);
    assert_eq!((traces_with(&clinic, "narwhal").await, traces_with(&shop, "narwhal").await), (0, 1));
    for path in ["/api/v1/sessions", "/api/v1/sessions/s", "/api/v1/spans"] {
        assert!(!clinic.get(path).await.to_string().contains("narwhal"), "{path}");
    }
}
