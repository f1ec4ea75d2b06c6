//! The coding agents' events, in the cases that their recordings lack.

use serde_json::json;
use spanledger_model::EventKind;

use super::build::{Raw, at, counts, log, run, span};

fn claude(time: i64, event: &str, fields: serde_json::Value) -> Raw {
    let common =
        json!({"event.name": event, "session.id": "s1", "prompt.id": "p1", "model": "claude-sonnet-4-5"});
    log(time, "", common).with(fields).body(json!(format!("claude_code.{event}")))
}

#[test]
fn claude_code_events_make_a_turn() {
    let usage = json!({"input_tokens": 3000, "output_tokens": "20", "cache_read_tokens": 1000, "cache_creation_tokens": 500, "request_id": "req_1", "duration_ms": 400});
    let mcp = json!({"mcp_server_name": "git", "mcp_tool_name": "log"}).to_string();
    let records = [
        claude(0, "user_prompt", json!({"prompt": "Fix it"})),
        claude(100, "api_error", json!({"error": "Overloaded", "status_code": "529", "duration_ms": 50})),
        claude(900, "api_request", usage.clone()),
        claude(950, "tool_decision", json!({"decision": "accept"})),
        claude(
            990,
            "tool_result",
            json!({"tool_name": "mcp_tool", "success": "true", "tool_parameters": mcp}),
        ),
    ];
    let outcome = run(records.clone().into_iter().chain(records.clone()));
    let [ledger] = &outcome.ledgers[..] else { panic!("one trace") };
    assert_eq!(
        (ledger.trace.session_key().as_str(), ledger.trace.has_root, ledger.trace.totals.spans),
        ("s1", true, 4)
    );
    assert_eq!(
        (outcome.text(ledger.trace.question.unwrap()), outcome.only_call().start),
        ("Fix it", at(500))
    );
    assert_eq!(outcome.events(EventKind::Retry)[0].message.as_deref(), Some("529 Overloaded"));
    let tool = outcome.events(EventKind::ToolCall)[0];
    assert_eq!((tool.name.as_str(), tool.mcp_server.as_deref()), ("log", Some("git")));

    let repeat = span(1, usage).named("claude_code.llm_request").during(498, 899);
    assert_eq!(counts(records.into_iter().chain([repeat.clone()])), [4500, 1000, 500, 20, 0]);
    assert_eq!(counts([repeat]), [4500, 1000, 500, 20, 0]);
}

#[test]
fn codex_bills_only_the_completed_event_that_has_counts() {
    let event = |time, name: &str, fields| {
        log(
            time,
            "event src/otel.rs:1",
            json!({"event.name": name, "conversation.id": "c1", "model": "gpt-5"}),
        )
        .with(fields)
    };
    let usage = json!({"event.kind": "response.completed", "input_token_count": "5000", "output_token_count": "300", "cached_token_count": 4000, "reasoning_token_count": 200, "tool_token_count": 5300});
    let records = [
        event(0, "codex.api_request", json!({"http.response.status_code": 429})),
        event(100, "codex.api_request", json!({"http.response.status_code": 200})),
        event(200, "codex.sse_event", json!({"event.kind": "response.output_text.delta"})),
        event(300, "codex.sse_event", json!({"event.kind": "response.completed"})),
        event(301, "codex.sse_event", usage),
    ];
    let outcome = run(records.clone());
    assert_eq!(
        (outcome.totals().retries, outcome.only_call().context.session_id.as_deref()),
        (1, Some("c1"))
    );
    let repeat = span(1, json!({"u.input_tokens": 5000, "u.output_tokens": 300})).during(100, 300);
    assert_eq!(counts(records.into_iter().chain([repeat])), [5000, 4000, 0, 300, 200]);
}

#[test]
fn gemini_cli_thoughts_are_billed_though_its_spans_and_details_omit_them() {
    let response = log(
        500,
        "",
        json!({
            "event.name": "gemini_cli.api_response", "session.id": "s1", "model": "gemini-2.5-pro", "duration_ms": 400,
            "input_token_count": 5000, "output_token_count": 300, "cached_content_token_count": 4000,
            "thoughts_token_count": 200, "tool_token_count": 0, "total_token_count": 5500
        }),
    );
    let usage = json!({"g.request.model": "gemini-2.5-pro", "u.input_tokens": 5000, "u.output_tokens": 300});
    let details =
        log(500, "", json!({"event.name": "gen_ai.client.inference.operation.details"})).with(usage.clone());
    let repeat = span(1, usage).with(json!({"g.operation.name": "llm_call"})).during(99, 501);
    let expected = [5000, 4000, 0, 500, 200];
    assert_eq!(counts([response.clone(), details.clone(), repeat.clone()]), expected);
    assert_eq!(counts([response.clone(), details.clone()]), expected);
    assert_eq!(counts([response.pointing_at(1), details.pointing_at(1), repeat]), expected);
}

#[test]
fn claude_codes_user_is_the_account_and_not_the_install() {
    let request = |install: &str| {
        let fields =
            json!({"user.id": install, "user.account_uuid": "ada", "input_tokens": 10, "output_tokens": 1});
        run([claude(0, "api_request", fields)]).only_call().context.user_id.clone()
    };
    assert_eq!([request("laptop"), request("desktop")], [Some("ada".to_owned()), Some("ada".to_owned())]);
}

#[test]
fn an_error_after_three_attempts_is_two_retries_and_an_error() {
    let totals =
        run([claude(0, "api_error", json!({"error": "Overloaded", "status_code": 529, "attempt": 3}))])
            .totals();
    assert_eq!((totals.retries, totals.errors, totals.model_calls), (2, 1, 0));
}
