//! Retries, fallbacks, tool calls, guardrails and errors.

use serde_json::json;
use spanledger_model::EventKind;

use super::build::{Raw, at, billed, chat, id, run, span, tool};

fn refused(number: u64) -> Raw {
    chat(number, json!({"error.type": "RateLimitError", "http.response.status_code": 429}))
        .failing("Slow down")
}

#[test]
fn a_retry_has_its_cause_and_lasts_until_the_next_attempt() {
    let outcome = run([refused(1), refused(2), billed(5, 100)]);
    assert_eq!((outcome.bill(), outcome.totals().retries, outcome.totals().errors), ((1, 100), 2, 0));
    let retry = outcome.events(EventKind::Retry)[1];
    assert_eq!((retry.message.as_deref(), retry.start, retry.end), (Some("429 Slow down"), at(200), at(500)));
}

#[test]
fn another_model_makes_a_fallback_and_a_billed_failure_costs_money() {
    let next = billed(2, 100).with(json!({"g.request.model": "claude-haiku-4-5"}));
    let outcome = run([billed(1, 1000).failing("Stream broke"), next]);
    let fallback = outcome.events(EventKind::Fallback)[0];
    assert_eq!(
        (fallback.name.as_str(), fallback.next_model.as_deref()),
        ("gpt-4o", Some("claude-haiku-4-5"))
    );
    assert_eq!((outcome.bill(), outcome.totals().retries), ((2, 1100), 1));
    assert!(fallback.cost.is_some() && fallback.cost == outcome.calls()[0].cost);
}

#[test]
fn attempts_within_one_span_are_each_counted_once() {
    let resent = billed(1, 100).during(0, 900).with(json!({"http.request.resend_count": 2}));
    assert_eq!(run([resent.clone()]).totals().retries, 2);
    let post = |number, status: u16| span(number, json!({"http.status_code": status})).named("POST").under(1);
    let outcome = run([resent, post(2, 429).failing(""), post(3, 503).failing(""), post(4, 200)]);
    let causes: Vec<_> =
        outcome.events(EventKind::Retry).iter().map(|retry| retry.message.as_deref()).collect();
    assert_eq!((causes, outcome.totals().errors), (vec![Some("429"), Some("503")], 0));
    let nested = run([billed(1, 100).during(0, 900), refused(2).under(1), billed(3, 100).under(1)]);
    assert_eq!((nested.bill(), nested.totals().retries), ((1, 100), 1));
}

#[test]
fn a_failure_is_listed_once_on_the_deepest_span() {
    let root = span(1, json!({})).during(0, 900).failing("Slow down");
    let outcome =
        run([root, refused(2).under(1), refused(3).under(1), span(4, json!({})).under(3).failing("")]);
    assert_eq!((outcome.bill().0, outcome.totals().retries), (0, 1));
    let errors: Vec<_> =
        outcome.events(EventKind::Error).iter().map(|error| error.span_ids.clone()).collect();
    assert_eq!(errors, [[id(3)]]);
}

#[test]
fn an_mcp_call_is_one_tool_call_with_its_server() {
    let mcp = |number| {
        span(
            number,
            json!({"mcp.method.name": "tools/call", "g.tool.name": "read", "server.address": "files.internal"}),
        )
    };
    let listing = span(4, json!({"mcp.method.name": "tools/list"}));
    let outcome = run([tool(1, "files_read"), mcp(2).under(1), mcp(3).under(2), listing]);
    let [call] = outcome.events(EventKind::ToolCall)[..] else { panic!("one tool call") };
    assert_eq!((call.span_ids.len(), call.mcp_server.as_deref()), (3, Some("files.internal")));
    let named = run([mcp(1).with(json!({"spanledger.mcp.server": "files"})), tool(2, "mcp__git__log")]);
    let servers: Vec<_> =
        named.events(EventKind::ToolCall).iter().map(|call| call.mcp_server.as_deref()).collect();
    assert_eq!(servers, [Some("files"), Some("git")]);
}

#[test]
fn a_tool_is_retried_only_with_the_same_arguments() {
    let read = |number, path: &str| tool(number, "read").with(json!({"g.tool.call.arguments": path}));
    let totals =
        run([read(1, "a").failing("Busy"), read(2, "a"), read(3, "b").failing("No such file"), read(4, "c")])
            .totals();
    assert_eq!((totals.tool_calls, totals.retries, totals.errors), (4, 1, 1));
}

#[test]
fn a_guardrail_hits_by_its_verdict() {
    let check = |number, verdict| {
        let fields = json!({"g.operation.name": "run_guardrail", "g.security.guardrail.name": "pii", "g.security.verdict.reason": "An address"});
        span(number, fields).with(json!({"g.security.verdict.type": verdict}))
    };
    let outcome = run((1..)
        .zip(["allow", "approve", "deny", "modify", "warn"])
        .map(|(number, verdict)| check(number, verdict)));
    let hits = outcome.events(EventKind::GuardrailHit);
    assert_eq!(
        hits.iter().map(|hit| hit.verdict.as_deref().unwrap()).collect::<Vec<_>>(),
        ["deny", "modify", "warn"]
    );
    assert_eq!((hits[0].name.as_str(), hits[0].message.as_deref()), ("pii", Some("An address")));

    let plain = |number| span(number, json!({"openinference.span.kind": "GUARDRAIL"}));
    let flagged = plain(2).with(json!({"output.value": r#"{"passed": false}"#}));
    let totals =
        run([plain(1), flagged, plain(3).failing("Toxic"), plain(4).failing("Connection refused")]).totals();
    assert_eq!((totals.guardrail_hits, totals.errors), (2, 1));
}
