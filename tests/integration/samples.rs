//! Traffic with tags, metadata, retrieval, fallbacks and spans that cannot be read, through the API.

use serde_json::{Value, json};

use crate::support::{Client, chat, project, span};

async fn with_sample(name: &str) -> Client {
    let client = project();
    let path = format!("{}/tests/samples/{name}.otlp.jsonl.zst", env!("CARGO_MANIFEST_DIR"));
    let lines = zstd::decode_all(&std::fs::read(path).unwrap()[..]).unwrap();
    for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        assert!(client.export("/v1/traces", "application/json", line.to_vec()).await.status().is_success());
    }
    client.settled().await;
    client
}

async fn listed(client: &Client, list: &str, filter: &str) -> Vec<Value> {
    let filter: String = url::form_urlencoded::byte_serialize(filter.as_bytes()).collect();
    client.get(&format!("/api/v1/{list}?q={filter}")).await["items"].as_array().unwrap().clone()
}

#[tokio::test]
async fn langfuses_tags_metadata_and_documents_are_filters_and_facets() {
    let client = with_sample("langfuse-metadata").await;
    let released =
        ["attr.langfuse.trace.tags:beta,vip", r#"attr.langfuse.trace.metadata.customer:"\"acme\"""#];
    for filter in ["attr.metadata.customer:acme", "tag:vip", "document:ship.md", "library:langfuse-sdk"]
        .into_iter()
        .chain(released)
    {
        let traces = listed(&client, "traces", filter).await;
        assert_eq!(traces.len(), 3, "{filter}");
        assert_eq!(traces[0]["name"], "support-chat");
    }
    assert!(listed(&client, "traces", "tag:vi").await.is_empty());
    assert_eq!(client.get("/api/v1/usage?q=tag:vip").await["totals"]["model_calls"], 3);
    let facets = client.get("/api/v1/facets?list=traces").await;
    for (field, value) in [("tag", "vip"), ("document", "ship.md"), ("attr.metadata.customer", "acme")] {
        let facet =
            facets["items"].as_array().unwrap().iter().find(|facet| facet["field"] == field).expect(field);
        assert!(
            facet["values"].as_array().unwrap().contains(&json!({"value": value, "count": 3})),
            "{facet}"
        );
    }
}

#[tokio::test]
async fn a_fallback_is_no_error_and_the_question_is_without_its_context() {
    let client = with_sample("langgraph-rag-fallback").await;
    assert!(listed(&client, "traces", "status:error").await.is_empty());
    assert!(!listed(&client, "traces", "has:fallback").await.is_empty());
    let session = listed(&client, "sessions", "session:s300-228").await.remove(0);
    assert_eq!(session["question"], "What is your warranty?");
    assert!(session["answer"].as_str().unwrap().starts_with("The warranty covers"));

    let transcript = client.get("/api/v1/sessions/s300-228/transcript").await;
    let parts = transcript["entries"].as_array().unwrap().iter().map(|entry| &entry["part"]);
    let said = parts.filter(|part| part["role"] == "user" && part["is_added_by_app"] == false);
    let questions: Vec<&Value> = said.map(|part| &part["content"]["text"]).collect();
    let mut asked: Vec<Value> = listed(&client, "traces", "session:s300-228").await;
    asked.reverse();
    assert_eq!(questions, asked.iter().map(|trace| &trace["question"]).collect::<Vec<_>>());
    assert_eq!(questions[1], "Can I return my opened laptop?");
}

#[tokio::test]
async fn a_call_that_cannot_be_read_is_named_on_its_trace_in_the_notices_and_among_the_libraries() {
    let client = project();
    let unknown = span(1, 1).scope("acme-llm").with("acme.model", "gpt-4o").with("acme.tokens.in", 1200);
    client
        .send(&[unknown, chat(2, 1, "gpt-4o", 1000, 100).with("gen_ai.usage.cost", 0.01).scope("haystack")])
        .await;
    client.settled().await;
    let keys = json!(["acme.model", "acme.tokens.in"]);
    let notice = &client.trace(1).await["notices"][0];
    assert_eq!([&notice["library"], &notice["keys"]], [&json!("acme-llm"), &keys]);

    let notices = client.get("/api/v1/notices").await;
    let library = &notices["unread_libraries"][0];
    assert_eq!([&library["name"], &library["unread_keys"]], [&json!("acme-llm"), &keys]);
    assert_eq!(listed(&client, "sessions", library["q"].as_str().unwrap()).await.len(), 1);
    let of = |notice: &str| {
        notices["instrumentation"].as_array().unwrap().iter().find(|found| found["notice"] == notice).unwrap()
    };
    assert_eq!(of("cost_differs")["model"], "gpt-4o");
    assert_eq!(of("content_not_captured")["setting"], "HAYSTACK_CONTENT_TRACING_ENABLED=true");

    let libraries = client.get("/api/v1/libraries").await;
    let haystack = &libraries["items"][1];
    assert_eq!(
        [&haystack["name"], &haystack["gave"][1]],
        [&json!("haystack"), &json!({"signal": "usage", "traces": 1})]
    );
    assert!(haystack["advice"].to_string().contains("HAYSTACK_CONTENT_TRACING_ENABLED"));
}

#[tokio::test]
async fn a_gateway_whose_clock_is_minutes_off_adds_no_call() {
    let client = project();
    let report = |trace, scope: &str, start| {
        chat(trace, trace as u64, "gpt-4o", 1000, 100)
            .with("gen_ai.response.id", "chatcmpl-a1b2c3d4e5")
            .scope(scope)
            .at(start, 500)
    };
    for span in [report(1, "app", 300_000), report(2, "gateway", 0)] {
        client.send(&[span]).await;
        client.settled().await;
    }
    assert_eq!(client.get("/api/v1/usage").await["totals"]["model_calls"], 1);
}
