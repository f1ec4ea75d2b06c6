//! The Rust SDK, through its real exporters, against the server's ledger.

#[path = "../../crates/sdk/examples/agent/agent.rs"]
mod agent;
#[path = "../../crates/sdk/examples/agent/provider.rs"]
mod provider;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Json, Router, routing};
use serde_json::{Value, json};
use spanledger_sdk::{
    AgentSpan, Api, Content, ContextBuilder, ModelSpan, Prompts, Protocol, Scope, SegmentKind, Telemetry,
    ToolSpan,
};

use crate::support::{Client, eventually, project};
use provider::Provider;

/// Runs `work` with the SDK exporting to a new project.
async fn traced(protocol: Protocol, work: impl Future<Output = ()>) -> Client {
    // The SDK sets the tracer provider of the whole process.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let client = project();
    let endpoint = if protocol == Protocol::Grpc { &client.grpc_url } else { &client.url };
    let builder = Telemetry::builder().endpoint(endpoint).protocol(protocol);
    let telemetry = builder.header("x-spanledger-project", &client.project).init().unwrap();
    work.await;
    let stats = telemetry.shutdown(Duration::from_secs(60));
    assert_eq!(stats.dropped, 0, "{stats:?}");
    client
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fetched_prompt_names_its_version_on_the_call() {
    let registry = project();
    registry
        .post(
            "/api/v1/prompt-registry",
            &json!({"name": "answer", "prompt": "Why {{what}}?", "labels": ["production"]}),
        )
        .await;
    let prompts = Prompts::new(&registry.url).project(&registry.project);
    let prompt = eventually("the prompt", async || prompts.get("answer").await.ok()).await;
    let work = async {
        let request = json!({"model": "gpt-4o", "messages": prompt.messages(&json!({"what": "not"}))});
        let call = ModelSpan::start(Api::OpenAiChat, &request).with_prompt(&prompt);
        call.end_with(&json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}));
    };
    let seen = traced(Protocol::Grpc, work).await.get("/api/v1/prompts").await;
    assert_eq!(pick(&seen["items"][0], &["name", "version", "model_calls"]), json!(["answer", "1", 1]));
}

#[track_caller]
fn assert_cost(totals: &Value, micro_dollars: f64) {
    let actual = totals["cost_usd"].as_f64().unwrap() * 1e6;
    assert!((actual - micro_dollars).abs() < 1e-3, "{actual} is not {micro_dollars}");
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| object[key].clone()).collect()
}

fn segment_tokens(call: &Value, kind: &str, label: &str) -> u64 {
    let segments = call["segments"].as_array().unwrap().iter();
    let matching = segments.filter(|segment| segment["kind"] == kind && segment["label"] == label);
    matching.map(|segment| segment["tokens"].as_u64().unwrap()).sum()
}

async fn check_example(protocol: Protocol, provider: Provider) {
    let work =
        async { assert!(agent::converse(&provider, "gpt-4o-mini", "s").await.unwrap().contains("manager")) };
    let client = traced(protocol, work).await;

    let session = client.session("s").await;
    let totals = &session["totals"];
    let counts =
        pick(totals, &["spans", "model_calls", "tool_calls", "retries", "guardrail_hits", "unpriced_calls"]);
    assert_eq!(counts, json!([10, 3, 2, 1, 1, 0]));
    assert_eq!(pick(&totals["usage"], &["input_tokens", "output_tokens"]), json!([500, 60]));
    assert_cost(totals, 500.0 * 0.15 + 60.0 * 0.60);
    let last = &session["calls"][2];
    for (kind, label) in [("memory", "profile"), ("retrieved", "refunds.md"), ("tool_results", "find_order")]
    {
        assert!(segment_tokens(last, kind, label) > 0, "no {kind} in {}", last["segments"]);
    }

    let trace = client.get(&format!("/api/v1/traces/{}", last["trace_id"].as_str().unwrap())).await;
    assert_eq!(trace["user_id"], "user-42");
    let feedback = &client.get("/api/v1/scores").await["items"][0];
    assert_eq!(pick(feedback, &["name", "value", "source"]), json!(["user_feedback", 1.0, "user"]));
    assert_eq!(feedback["target"]["trace_id"], trace["trace_id"]);
}

#[tokio::test]
async fn the_example_agent_is_accounted_for_over_grpc() {
    check_example(Protocol::Grpc, Provider::scripted()).await;
}

#[tokio::test]
async fn the_example_agent_is_accounted_for_over_http_with_a_remote_provider() {
    let script = Arc::new(Provider::scripted());
    let complete = async move |Json(request): Json<Value>| {
        let (status, body) = script.send(&request).await.unwrap();
        (StatusCode::from_u16(status).unwrap(), Json(body))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/chat/completions", routing::post(complete)))
            .into_future(),
    );
    check_example(Protocol::Http, Provider::remote(&url, None).unwrap()).await;
}

#[tokio::test]
async fn each_provider_is_priced_by_its_own_rules() {
    let (haiku, mini, flash) = ("claude-haiku-4-5", "gpt-5-mini", "gemini-2.5-flash");
    let hour_write = json!({"usage": {
        "input_tokens": 100, "cache_read_input_tokens": 8000, "cache_creation_input_tokens": 1000, "output_tokens": 50,
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 1000},
    }});
    let compaction = json!({"usage": {"input_tokens": 70, "output_tokens": 5, "iterations": [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 50},
        {"type": "message", "input_tokens": 70, "output_tokens": 5},
    ]}});
    let flex = json!({"service_tier": "flex", "usage": {
        "input_tokens": 2000, "input_tokens_details": {"cached_tokens": 1000},
        "output_tokens": 100, "output_tokens_details": {"reasoning_tokens": 60},
    }});
    let thoughts = json!({"usageMetadata": {
        "promptTokenCount": 100, "candidatesTokenCount": 50, "thoughtsTokenCount": 400, "totalTokenCount": 550,
    }});
    // Input and output tokens, then the cost at list prices a million tokens.
    let cases = [
        ("hour-write", Api::Anthropic, haiku, hour_write, [9100, 50], 100.0 + 800.0 + 2000.0 + 250.0),
        ("compaction", Api::Anthropic, haiku, compaction, [970, 55], 970.0 + 55.0 * 5.0),
        ("flex", Api::OpenAiResponses, mini, flex, [2000, 100], (250.0 + 25.0 + 200.0) / 2.0),
        ("thoughts", Api::Gemini, flash, thoughts, [100, 450], 100.0 * 0.30 + 450.0 * 2.50),
    ];
    let work = async {
        for (session, api, model, response, ..) in &cases {
            ModelSpan::start(*api, &json!({})).model(*model).session(*session).end_with(response);
        }
    };
    let client = traced(Protocol::Http, work).await;
    for (session, _, _, _, tokens, cost) in cases {
        let totals = &client.session(session).await["totals"];
        assert_eq!(pick(&totals["usage"], &["input_tokens", "output_tokens"]), json!(tokens), "{session}");
        assert_cost(totals, cost);
    }
}

#[tokio::test]
async fn labels_without_content_and_a_remote_tool_reach_the_session() {
    let work = async {
        let mut context = ContextBuilder::new();
        context.tokens(SegmentKind::Skills, "refunds", 300);
        let text = context.text(SegmentKind::Retrieved, "faq", "abcd".repeat(50));
        let agent = AgentSpan::start("support").session("s").context(&context);
        let request = json!({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]});
        let response = json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 5}});
        agent.scope().run_sync(|| ModelSpan::start(Api::OpenAiChat, &request).end_with(&response));
        Scope::from_headers(agent.scope().headers()).run_sync(|| ToolSpan::mcp("files", "read").end());
        agent.end();
    };
    let client = traced(Protocol::Http, Scope::current().content(Content::off()).run(work)).await;

    let session = client.session("s").await;
    let call = &session["calls"][0];
    assert_eq!(
        (segment_tokens(call, "skills", "refunds"), segment_tokens(call, "retrieved", "faq")),
        (300, 50)
    );
    assert_eq!(pick(&session["totals"], &["spans", "tool_calls"]), json!([3, 1]));
}

#[tokio::test]
async fn what_bears_on_the_cache_reaches_the_ledger() {
    let request = json!({
        "model": "claude-sonnet-4-5", "tool_choice": {"type": "any"},
        "system": "A long rule. ".repeat(1000), "messages": [{"role": "user", "content": "Hi"}],
    });
    let usage = json!({"input_tokens": 4100, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 5});
    let edits = json!({"applied_edits": [{"cleared_input_tokens": 900, "cleared_tool_uses": 2}]});
    let work = async {
        for response in [
            json!({"usage": usage}),
            json!({"usage": usage}),
            json!({"usage": usage, "context_management": edits}),
        ] {
            ModelSpan::start(Api::Anthropic, &request).session("s").end_with(&response);
        }
    };
    let session = traced(Protocol::Http, work).await.session("s").await;
    assert_eq!(session["calls"][1]["cache"]["outcome"], "not_requested");
    assert_eq!(session["calls"][2]["notices"], json!(["context_changed_by_provider"]));
}
