//! The ledger follows the spans, whatever order they come in.

use serde_json::{Value, json};

use crate::support::{Client, SpanBuilder, chat, project, span, trace_id};
use crate::usage::{HOUR_MS, with_prompt};

async fn send_singly(client: &Client, spans: &[SpanBuilder]) {
    for span in spans {
        client.send(std::slice::from_ref(span)).await;
        client.settled().await;
    }
}

async fn listed(client: &Client, list: &str) -> usize {
    client.get(&format!("/api/v1/{list}")).await["items"].as_array().unwrap().len()
}

#[tokio::test]
async fn a_late_root_moves_a_trace_to_its_start_and_session_and_leaves_nothing_behind() {
    let client = project();
    let two_weeks = 14 * 86_400_000;
    let root = span(1, 1).at(0, two_weeks + 1000).with("session.id", "late");
    send_singly(&client, &[chat(1, 2, "gpt-4o", 100, 10).under(1).at(two_weeks, 500), root]).await;
    assert_eq!((listed(&client, "traces").await, listed(&client, "sessions").await), (1, 1));
    let usage = client.get("/api/v1/usage?group_by=session").await;
    assert_eq!(usage["rows"].as_array().unwrap().len(), 1);
    assert_eq!((&usage["rows"][0]["key"], &usage["totals"]["spans"]), (&json!("late"), &json!(2)));
    assert_eq!(usage["totals"], client.session("late").await["totals"]);
}

#[tokio::test]
async fn a_call_that_two_traces_describe_is_counted_once_in_either_order() {
    let outer = chat(1, 1, "gpt-4o", 100, 10).at(0, 900).scope("framework").with("session.id", "s");
    let inner = chat(2, 2, "gpt-4o", 100, 10).at(50, 800).scope("client");
    for spans in [[outer.clone(), inner.clone()], [inner, outer]] {
        let client = project();
        send_singly(&client, &spans).await;
        // Settling one of the two again must not undo the merge.
        send_singly(&client, &[span(2, 3).under(2)]).await;
        assert_eq!(client.get("/api/v1/usage").await["totals"]["usage"]["input_tokens"], 100);
        assert_eq!(client.trace(1).await["calls"][0]["span_ids"].as_array().unwrap().len(), 2);
        let other = client.trace(2).await;
        assert_eq!((&other["calls"], other["spans"].as_array().unwrap().len()), (&json!([]), 2));
    }
}

#[tokio::test]
async fn calls_that_lie_days_apart_in_one_request_each_find_their_duplicate() {
    let client = project();
    let (mut outer, mut inner) = (Vec::new(), Vec::new());
    for (day, duration) in [(0, 900), (2, HOUR_MS), (4, 3 * HOUR_MS)] {
        let (start, tokens) = (day * 24 * HOUR_MS, 100 + day);
        let call = |trace: u64| chat(trace.into(), 1, "gpt-4o", tokens, 10);
        outer.push(call(10 + day).at(start, duration).scope("framework"));
        inner.push(call(20 + day).at(start + 50, duration - 100).scope("client"));
    }
    for spans in [outer, inner] {
        client.send(&spans).await;
        client.settled().await;
    }
    assert_eq!(client.get("/api/v1/usage").await["totals"]["usage"]["input_tokens"], 100 + 102 + 104);
}

/// Two sessions of three turns with one system prompt, in which a clock breaks the cache.
fn conversations() -> Vec<SpanBuilder> {
    let text =
        |role: &str, content: String| json!({"role": role, "parts": [{"type": "text", "content": content}]});
    let rules = "Answer briefly, and cite the policy that applies. ".repeat(200);
    let mut spans = Vec::new();
    for (first_trace, session) in [(10, "a"), (20, "b")] {
        let mut history = Vec::new();
        for trace in first_trace..first_trace + 3 {
            history.push(text("user", format!("Question {trace} of session {session}")));
            let system = text("system", format!("Time: 10:02:{trace}\n{rules}"));
            let messages: Vec<Value> = [system].into_iter().chain(history.clone()).collect();
            let call =
                chat(trace, 2, "gpt-4o", 2100 + trace as u64, 10).under(1).at(trace as u64 * 2000 + 10, 500);
            spans.push(
                call.with("gen_ai.usage.cache_read.input_tokens", 0).with("gen_ai.input.messages", messages),
            );
            spans.push(span(trace, 1).at(trace as u64 * 2000, 900).with("session.id", session));
            history.push(text("assistant", format!("Answer {trace}")));
        }
    }
    spans
}

#[tokio::test]
async fn sessions_come_out_the_same_in_any_order_and_with_repeats() {
    let sessions = async |client: &Client| [client.session("a").await, client.session("b").await];
    let together = project();
    together.send(&conversations()).await;
    let expected = sessions(&together).await;
    let outcome = |session: usize, call: usize| expected[session]["calls"][call]["cache"]["outcome"].clone();
    assert_eq!([outcome(0, 0), outcome(0, 1), outcome(1, 0)], ["cold", "prefix_changed", "prefix_changed"]);

    let in_order = async |spans: Vec<SpanBuilder>| {
        let client = project();
        send_singly(&client, &spans).await;
        sessions(&client).await
    };
    let shuffled = |seed| {
        let mut spans = [conversations(), conversations()].concat();
        fastrand::Rng::with_seed(seed).shuffle(&mut spans);
        spans
    };
    let reversed = conversations().into_iter().rev().collect();
    let found = tokio::join!(
        in_order(conversations()),
        in_order(reversed),
        in_order(shuffled(1)),
        in_order(shuffled(2))
    );
    for found in <[_; 4]>::from(found) {
        assert_eq!(found, expected);
    }
}

#[tokio::test]
async fn a_first_call_is_compared_with_another_sessions_whether_seconds_or_hours_lie_between() {
    let rules = "Answer from the handbook, and name the section that applies. ".repeat(120);
    let call = |trace: u128, at_ms: u64| {
        let call = chat(trace, 1, "gpt-4o", 1500, 10).with("gen_ai.usage.cache_read.input_tokens", 0);
        with_prompt(call, &rules, &[], Vec::new()).with("session.id", format!("s{trace}")).at(at_ms, 500)
    };
    for gap_ms in [3000, 100_000, 3 * HOUR_MS] {
        for calls in [[call(1, 0), call(2, gap_ms)], [call(2, gap_ms), call(1, 0)]] {
            let client = project();
            send_singly(&client, &calls).await;
            let cache = &client.session("s2").await["calls"][0]["cache"];
            assert_eq!(cache["compared_with"]["trace_id"], json!(trace_id(1)), "{gap_ms} ms: {cache}");
        }
    }
}

#[tokio::test]
async fn a_trace_with_no_session_id_is_a_session_of_its_own() {
    let client = project();
    client.send(&[chat(7, 1, "gpt-4o", 100, 10)]).await;
    assert_eq!(client.trace(7).await["session_id"], Value::Null);
    assert_eq!(client.session(&trace_id(7)).await["totals"]["model_calls"], 1);
}
