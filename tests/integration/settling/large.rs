//! Traces that are settled in parts.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::support::{Client, SpanBuilder, chat, project, span, trace_id};

const TURNS: u64 = 450;

/// A step whose usage repeats that of its call, the call, and a tool that fails now and then.
fn turn(trace: u128, number: u64) -> [SpanBuilder; 3] {
    let (id, start, tokens) = (10 + number * 3, 1000 + number * 1000, 2000 + number);
    let step = chat(trace, id, "gpt-4o", tokens, 10).under(1).at(start, 600).scope("framework");
    let call = chat(trace, id + 1, "gpt-4o", tokens, 10).under(id).at(start + 10, 500).scope("client");
    let tool = span(trace, id + 2).under(1).at(start + 700, 100);
    let tool = tool.with("gen_ai.operation.name", "execute_tool").with("gen_ai.tool.name", "read");
    [step, call, if number.is_multiple_of(50) { tool.failed("no such file") } else { tool }]
}

fn root(trace: u128) -> SpanBuilder {
    span(trace, 1).at(0, (TURNS + 5) * 1000).with("session.id", "long").with("user.id", "ada")
}

fn conversation(trace: u128) -> Vec<SpanBuilder> {
    (0..TURNS).flat_map(|number| turn(trace, number)).collect()
}

async fn totals(client: &Client, filter: &str) -> Value {
    client.get(&format!("/api/v1/usage?q={filter}")).await["totals"].take()
}

#[tokio::test]
async fn a_large_trace_comes_out_the_same_however_it_arrives_and_can_be_erased() {
    let (at_once, in_pieces) = (project(), project());
    at_once.send(&[conversation(1), vec![root(1)]].concat()).await;
    let expected = totals(&at_once, "").await;
    let input_tokens: u64 = (2000..2000 + TURNS).sum();
    assert_eq!(
        [
            &expected["spans"],
            &expected["model_calls"],
            &expected["tool_calls"],
            &expected["usage"]["input_tokens"]
        ],
        [&json!(TURNS * 3 + 1), &json!(TURNS), &json!(TURNS), &json!(input_tokens)]
    );

    // It begins small enough to be settled whole. One piece comes twice, and the root comes last.
    let mut spans = conversation(1);
    fastrand::Rng::with_seed(1).shuffle(&mut spans);
    for piece in spans.chunks(600).chain([&spans[..100], &[root(1)][..]]) {
        in_pieces.send(piece).await;
        in_pieces.settled().await;
    }
    assert_eq!(totals(&in_pieces, "").await, expected);
    assert_eq!(totals(&in_pieces, "user:ada").await, expected);
    assert_eq!(in_pieces.session("long").await["totals"], expected);
    assert_eq!(in_pieces.trace(1).await["calls"], at_once.trace(1).await["calls"]);

    let erasure =
        in_pieces.request(Method::DELETE, &format!("/api/v1/traces/{}", trace_id(1))).send().await.unwrap();
    assert_eq!(erasure.status(), StatusCode::OK);
    assert_eq!(totals(&in_pieces, "").await["spans"], 0);
    in_pieces.send(&turn(1, 7)).await;
    assert_eq!(in_pieces.trace(1).await["totals"]["spans"], 3);
}

#[tokio::test]
async fn the_tools_of_a_large_trace_are_counted_with_the_call_before_them() {
    let (client, mut spans) = (project(), Vec::new());
    for number in 0..120 {
        let (id, start, model) = (number * 10 + 1, number * 1000, ["gpt-4o", "gpt-4.1"][number as usize % 2]);
        spans.push(chat(1, id, model, 2000 + number, 10).at(start, 500));
        let tools = 1..[8, 10][number as usize % 2];
        spans.extend(
            tools.map(|n| {
                span(1, id + n).at(start + 600 + n, 1).with("gen_ai.operation.name", "execute_tool")
            }),
        );
    }
    client.send(&spans).await;
    let usage = client.get("/api/v1/usage?group_by=model").await;
    let rows = usage["rows"].as_array().unwrap().iter();
    let tool_calls: Value =
        rows.map(|row| (row["key"].as_str().unwrap(), row["totals"]["tool_calls"].clone())).collect();
    assert_eq!(tool_calls, json!({"gpt-4o": 60 * 7, "gpt-4.1": 60 * 9}));
}

#[tokio::test]
async fn a_call_of_a_large_trace_that_another_trace_describes_counts_once() {
    let client = project();
    client.send(&[conversation(1), vec![root(1)]].concat()).await;
    let before = totals(&client, "").await;
    client.send(&[chat(2, 1, "gpt-4o", 2200, 10).at(201_020, 450).scope("gateway")]).await;
    let after = totals(&client, "").await;
    assert_eq!((&after["model_calls"], &after["cost_usd"]), (&before["model_calls"], &before["cost_usd"]));
}

#[tokio::test]
async fn a_request_may_span_a_year_but_not_eight() {
    let client = project();
    let now = jiff::Timestamp::now().as_millisecond() as u64;
    let daily = |days: u64, step: usize| -> Vec<SpanBuilder> {
        let call = |day| chat(u128::from(day), 1, "gpt-4o", 100, 10).at_unix_ms(now - day * 86_400_000, 500);
        (1..=days).step_by(step).map(call).collect()
    };
    let too_wide = crate::support::request(&daily(3000, 1)).to_string().into_bytes();
    let refusal = client.export("/v1/traces", "application/json", too_wide).await;
    assert_eq!(refusal.status(), StatusCode::PAYLOAD_TOO_LARGE);
    assert!(refusal.text().await.unwrap().contains("400"));
    client.send(&daily(365, 28)).await;
    assert_eq!(totals(&client, "").await["model_calls"], 14);
}
