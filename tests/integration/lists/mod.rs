//! Filters, search and lists.

mod filters;
mod helpers;
mod paging;
mod search;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{Client, SpanBuilder, chat, project, span};

type Parameters<'a> = &'a [(&'a str, &'a str)];

async fn answer(client: &Client, route: &str, parameters: Parameters<'_>) -> (StatusCode, Value) {
    let response =
        client.request(Method::GET, &format!("/api/v1/{route}")).query(parameters).send().await.unwrap();
    (response.status(), response.json().await.unwrap())
}

async fn get(client: &Client, route: &str, parameters: Parameters<'_>) -> Value {
    let (status, body) = answer(client, route, parameters).await;
    assert_eq!(status, StatusCode::OK, "{route} {parameters:?}: {body}");
    body
}

/// `s1` for a session, `2` for a trace, and `2.3` for a span.
fn short_ids(route: &str, page: &Value) -> Vec<String> {
    let short = |id: &Value| id.as_str().unwrap().trim_start_matches('0').to_owned();
    let of_row = |row: &Value| match route {
        "sessions" => short(&row["session_id"]),
        "traces" => short(&row["trace_id"]),
        _ => format!("{}.{}", short(&row["trace_id"]), short(&row["span_id"])),
    };
    page["items"].as_array().unwrap().iter().map(of_row).collect()
}

/// Each case is a filter, and the short ids that it finds, sorted.
async fn check(client: &Client, route: &str, times: Parameters<'_>, cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (filter, expected) in cases {
        let (status, page) = answer(client, route, &[times, &[("q", filter)]].concat()).await;
        let mut found =
            if status == StatusCode::OK { short_ids(route, &page) } else { vec![page.to_string()] };
        found.sort();
        if found.join(" ") != *expected {
            wrong.push(format!("{route} `{filter}` found {found:?}, not `{expected}`"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

async fn project_with(spans: &[SpanBuilder]) -> Client {
    let client = project();
    client.send(spans).await;
    client.settled().await;
    client
}

fn exchange(call: SpanBuilder, question: &str, reply: &str) -> SpanBuilder {
    let message = |role, text| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
    call.with("gen_ai.input.messages", message("user", question))
        .with("gen_ai.output.messages", message("assistant", reply))
}

fn tool(trace: u128, id: u64, name: &str) -> SpanBuilder {
    span(trace, id)
        .named(&format!("execute_tool {name}"))
        .with("gen_ai.operation.name", "execute_tool")
        .with("gen_ai.tool.name", name)
}

/// Traces 1 and 2 are the session `s1`, a minute apart. Trace 3, a minute later still, has no session and no price.
async fn shop() -> Client {
    let refund = exchange(chat(1, 2, "gpt-4o", 1000, 100), "What is the Refund Policy?", "Thirty days.");
    let invoice =
        exchange(chat(2, 3, "claude-haiku-4-5", 20_000, 200), "Read the invoice", "I may not open it.");
    let chinese = exchange(chat(3, 1, "house-model", 50, 5), "我想了解退款政策和运费", "Привет, Größe");
    project_with(&[
        (span(1, 1)
            .named("invoke_agent support")
            .at(0, 10_000)
            .with("gen_ai.operation.name", "invoke_agent"))
        .with("session.id", "s1")
        .with("user.id", "ada")
        .with("service.version", "1.2")
        .with("deployment.environment.name", "prod")
        .with("plan", "Gold"),
        (refund.under(1).with("gen_ai.provider.name", "openai").with("gen_ai.response.id", "resp-1"))
            .with("traceloop.prompt.key", "greeting")
            .with("traceloop.prompt.version", "v7"),
        (tool(1, 3, "mcp__docs__search")
            .under(1)
            .with("gen_ai.tool.call.arguments", json!({"query": "returns"})))
        .with("gen_ai.tool.call.result", "See src/billing/refund_rules.rs => line 12")
        .with("hits", 12),
        span(1, 4)
            .under(1)
            .named("pii")
            .with("openinference.span.kind", "GUARDRAIL")
            .with("guardrail.triggered", true),
        span(2, 1).named("handle_ticket").at(60_000, 4000).with("session.id", "s1"),
        (span(2, 2).under(1).named("chat").at(60_100, 100).with("gen_ai.operation.name", "chat"))
            .with("gen_ai.request.model", "gpt-4o")
            .failed("429 Too Many Requests"),
        invoice.under(1).at(61_000, 1000).with("gen_ai.provider.name", "anthropic"),
        tool(2, 4, "read_file").under(1).at(63_000, 100).failed("Permission denied"),
        chinese
            .at(120_000, 500)
            .with("user.id", "Bob")
            .with("gen_ai.response.finish_reasons", json!(["length"])),
    ])
    .await
}
