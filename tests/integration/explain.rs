//! Segments, cache diagnoses, findings and prices, from OTLP in to the API out.

use serde_json::{Value, json};

use crate::support::{Client, Server, SpanBuilder, chat, project, span};

const CLAUDE: &str = "claude-sonnet-4-5";

/// About 2,000 tokens.
fn rules() -> String {
    (1..=150).map(|number| format!("Rule {number}: quote the policy that applies to the order.\n")).collect()
}

fn says(role: &str, content: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "content": content}]})
}

fn tool_exchange(id: &str, result: &str) -> [Value; 2] {
    let call = json!({"type": "tool_call", "id": id, "name": "read_log", "arguments": {"day": 2}});
    let response = json!({"type": "tool_call_response", "id": id, "response": result});
    [json!({"role": "assistant", "parts": [call]}), json!({"role": "tool", "parts": [response]})]
}

/// A trace of one call, which writes to the cache all that it doesn't read.
fn turn(session: &str, second: u64, messages: &[Value], input: u64, read: u64) -> SpanBuilder {
    chat(second.into(), second, CLAUDE, input, 20)
        .with("session.id", session)
        .with("gen_ai.input.messages", messages)
        .with("gen_ai.usage.cache_read.input_tokens", read)
        .with("gen_ai.usage.cache_write.input_tokens", input - read)
}

/// One project gets the spans at once, one gets them singly, and one singly and backwards.
async fn in_every_order(spans: &[SpanBuilder]) -> [Client; 3] {
    let clients = [project(), project(), project()];
    clients[0].send(spans).await;
    for (forwards, backwards) in spans.chunks(1).zip(spans.chunks(1).rev()) {
        clients[1].send(forwards).await;
        clients[2].send(backwards).await;
        clients[2].settled().await;
    }
    clients
}

fn each<'a>(list: &'a Value, pointer: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_session_hits_then_misses_for_a_reason_in_any_order_of_arrival() {
    let mut messages = vec![says("system", &format!("Time: 10:02:11\n{}", rules())), says("user", "Hello")];
    let mut spans = vec![turn("s", 1, &messages, 2000, 0)];
    for (second, time, read) in [(10, "10:02:11", 2000), (20, "10:02:46", 0), (900, "10:02:46", 0)] {
        messages[0] = says("system", &format!("Time: {time}\n{}", rules()));
        messages.extend([
            says("assistant", &format!("Answer {second}")),
            says("user", &format!("And {second}?")),
        ]);
        spans.push(turn("s", second, &messages, 2000 + 20 * spans.len() as u64, read));
    }
    for client in in_every_order(&spans).await {
        let session = client.session("s").await;
        assert_eq!(each(&session["calls"], "/cache/outcome"), ["cold", "hit", "prefix_changed", "expired"]);
        assert_eq!(session["calls"][2]["cache"]["segment"], "system");
        let expired = &session["calls"][3]["cache"];
        assert_eq!((&expired["lost_tokens"], &expired["lost_usd"]), (&json!(2040), &json!(0.007038)));
        assert_eq!(each(&session["findings"], "/kind"), ["cache_miss", "cache_miss"]);
        // The later miss lost more, and so comes first.
        assert!(each(&session["findings"], "/message")[1].starts_with("A timestamp in the system prompt"));
    }
}

#[tokio::test]
async fn a_miss_is_found_across_sessions_in_any_order_of_arrival() {
    let opening = |session: &str, second, request: &str, read| {
        let messages = [says("system", &format!("Request {request}\n{}", rules())), says("user", session)];
        turn(session, second, &messages, 2000, read)
    };
    let spans = [
        opening("a", 1, "0b9f6c1e77aa", 0),
        opening("b", 10, "5d2c8a901b3e", 0),
        opening("c", 20, "5d2c8a901b3e", 1990),
        opening("days later", 200_000, "5d2c8a901b3e", 0),
    ];
    for client in in_every_order(&spans).await {
        for (session, outcome, findings) in
            [("a", "cold", 0), ("b", "prefix_changed", 1), ("c", "hit", 0), ("days later", "cold", 0)]
        {
            let session = client.session(session).await;
            assert_eq!(each(&session["calls"], "/cache/outcome"), [outcome]);
            assert_eq!(each(&session["findings"], "/kind").len(), findings);
        }
    }
}

#[tokio::test]
async fn findings_join_across_traces_with_the_cost_of_every_call_that_carried_the_waste() {
    let log = format!("token=ghp_{}\n{}", "a1B2".repeat(9), rules().repeat(4));
    let mut messages = vec![says("user", "Why did it fail?")];
    let mut spans = Vec::new();
    for (second, id, input, read) in [(1, "a", 8000, 0), (10, "b", 16_000, 8000)] {
        messages.extend(tool_exchange(id, &log));
        spans.push(turn("s", second, &messages, input, read));
    }
    for client in in_every_order(&spans).await {
        let session = client.session("s").await;
        let mut kinds = each(&session["findings"], "/kind");
        let oversized =
            &session["findings"][kinds.iter().position(|kind| *kind == "oversized_tool_result").unwrap()];
        kinds.sort_unstable();
        assert_eq!(kinds, ["oversized_tool_result", "repeated_tool_call", "secret_in_context"]);
        // It was written twice at $3.75 a million, and read once at $0.30.
        assert!((oversized["wasted_usd"].as_f64().unwrap() - 0.0624).abs() < 0.001, "{oversized}");
        assert!(!session["findings"].to_string().contains("a1B2"));
    }
}

#[tokio::test]
async fn labels_and_retrieved_passages_become_segments_that_add_up() {
    let (passage, profile) =
        ("Tents may be returned within thirty days if unused.", "She lives in Oslo and walks a lot.");
    let messages =
        [says("system", &format!("Be brief. {profile}")), says("user", &format!("{passage}\nMay I?"))];
    let client = project();
    let spans = [
        span(1, 1)
            .with("spanledger.segments", json!([{"kind": "memory", "label": "profile", "text": profile}])),
        (span(1, 2).under(1).with("openinference.span.kind", "RETRIEVER"))
            .with("retrieval.documents.0.document.id", "returns")
            .with("retrieval.documents.0.document.content", passage),
        chat(1, 3, "gpt-4o", 37, 10).under(1).with("gen_ai.input.messages", &messages[..]),
    ];
    client.send(&spans).await;
    let segments = &client.trace(1).await["calls"][0]["segments"];
    assert_eq!(each(segments, "/kind"), ["system", "memory", "retrieved", "user_input"]);
    assert_eq!((&segments[1]["label"], &segments[2]["label"]), (&json!("profile"), &json!("returns")));
    assert_eq!(
        segments.as_array().unwrap().iter().map(|segment| segment["tokens"].as_u64().unwrap()).sum::<u64>(),
        37
    );
}

#[tokio::test]
async fn a_change_of_configuration_reprices_history_and_mutes_findings() {
    let mut server = Server::start();
    let cut_off =
        chat(1, 1, "prod-chat", 1000, 100).with("gen_ai.response.finish_reasons", json!(["length"]));
    server.client("app").send(&[cut_off.with("session.id", "s"), chat(1, 2, "mine", 1000, 100)]).await;
    let before = server.client("app").session("s").await;
    assert_eq!(
        (&before["totals"]["unpriced_calls"], &before["calls"][0]["cost_usd"]),
        (&json!(2), &Value::Null)
    );
    assert_eq!(each(&before["findings"], "/kind"), ["output_truncated"]);

    server.stop();
    server.set_config(
        r#"
        [prices.aliases]
        prod-chat = "gpt-4o"

        [[prices.models]]
        name = "mine"
        since = "2026-01-01"
        input = 2
        output = 10
        tiers = [{ above = 200_000, input = 4, output = 15 }]

        [[findings.mute]]
        kind = "output_truncated"
        "#,
    );
    server.start_again();
    let client = server.client("app");
    let repriced =
        async || Some(client.session("s").await).filter(|session| session["totals"]["unpriced_calls"] == 0);
    let after = crate::support::eventually("history is repriced", repriced).await;
    assert_eq!((&after["totals"]["cost_usd"], &after["findings"]), (&json!(0.0065), &json!([])));
}
