//! Which spans make one call, and whose call it is.

use serde_json::json;
use spanledger_model::{Notice, TraceId};

use super::build::{Raw, at, billed, chat, counts, id, run, span, tool};

fn agent(number: u64, input: u64) -> Raw {
    span(number, json!({"g.operation.name": "invoke_agent", "u.input_tokens": input}))
}

#[test]
fn usage_on_a_parent_counts_only_when_nothing_below_has_any() {
    let step = span(2, json!({})).under(1);
    assert_eq!(run([agent(1, 300), step, billed(3, 100).under(2), billed(4, 200).under(2)]).bill(), (2, 300));
    assert_eq!(run([billed(1, 100), billed(2, 100).under(1)]).bill(), (1, 100));
    assert_eq!(run([agent(1, 300)]).bill(), (1, 300));
    assert_eq!(
        run([agent(1, 300), chat(2, json!({})).under(1), chat(3, json!({})).under(1)]).bill(),
        (1, 300)
    );
    assert_eq!(run([billed(1, 300), billed(2, 100).under(1), billed(3, 200).under(1)]).bill(), (2, 300));
}

#[test]
fn a_call_within_a_tool_is_a_call_of_its_own() {
    assert_eq!(run([billed(1, 100), tool(2, "ask").under(1), billed(3, 100).under(2)]).bill(), (2, 200));
}

#[test]
fn a_span_over_two_accounts_of_one_request_is_no_wrapper() {
    let duplicate = |number, scope| billed(number, 100).under(1).by(scope).during(110, 140);
    let outcome = run([billed(1, 100), duplicate(2, "a"), duplicate(3, "b")]);
    assert_eq!(outcome.only_call().span_ids, [id(1), id(2), id(3)]);
    assert!(outcome.only_call().notices.contains(&Notice::ReportedTwice));
}

#[test]
fn one_response_id_is_one_call_unless_it_comes_again_later() {
    let answer =
        |number, start| billed(number, 100).with(json!({"g.response.id": "r1"})).during(start, start + 50);
    assert_eq!(run([answer(1, 0), answer(2, 1000).in_trace(2)]).bill(), (1, 100));
    assert_eq!(run([answer(1, 0), answer(2, 1100)]).bill(), (2, 200));
}

#[test]
fn parallel_requests_pair_one_to_one() {
    let parallel = |scope: &'static str, first: u64, count: u64| {
        (first..first + count).map(move |number| billed(number, 100).by(scope).during(0, 50))
    };
    assert_eq!(run(parallel("a", 1, 3)).bill(), (3, 300));
    assert_eq!(run(parallel("a", 1, 3).chain(parallel("b", 10, 2))).bill(), (3, 300));
    assert_eq!(
        run(parallel("a", 1, 600).chain(parallel("b", 1000, 600)).chain(parallel("", 2000, 600))).bill(),
        (600, 60_000)
    );
    let nested = billed(3, 100).by("b").under(1).during(0, 50);
    assert_eq!(run(parallel("a", 1, 2).chain([nested])).bill(), (2, 200));
}

#[test]
fn spans_of_two_scopes_must_agree_in_time_model_and_usage() {
    let first = billed(1, 100).by("a").during(0, 50).with(json!({"g.response.id": "msg_1"}));
    let second = billed(2, 100).by("b").during(10, 60).in_trace(2);
    let calls = |second: Raw| run([first.clone(), second]).bill().0;
    assert_eq!(calls(second.clone().with(json!({"g.request.model": "openai/gpt-4o-2024-08-06"}))), 1);
    assert_eq!(calls(second.clone().with(json!({"g.response.id": "chatcmpl-made-up"}))), 1);
    assert_eq!(calls(second.clone().with(json!({"g.response.id": "msg_2"}))), 2);
    assert_eq!(calls(second.clone().with(json!({"g.request.model": "gpt-4o-mini"}))), 2);
    assert_eq!(calls(second.clone().with(json!({"u.output_tokens": 11}))), 2);
    assert_eq!(calls(second.during(50, 90)), 2);
}

#[test]
fn a_duplicate_trace_is_linked_and_takes_the_session() {
    let outer = billed(1, 100).by("a").during(0, 50).with(json!({"session.id": "s1", "user.id": "u1"}));
    let outcome = run([outer, billed(2, 100).by("b").during(10, 40).in_trace(2)]);
    let [first, second] = &outcome.ledgers[..] else { panic!("two traces") };
    assert_eq!((first.calls.len(), second.calls.len(), second.trace.totals.spans), (1, 0, 1));
    assert_eq!(
        (&first.trace.linked_traces[..], &second.trace.linked_traces[..]),
        (&[TraceId([2; 16])][..], &[TraceId([1; 16])][..])
    );
    assert_eq!(second.trace.context.session_id.as_deref(), Some("s1"));
}

#[test]
fn the_providers_sdk_has_the_last_word_and_the_others_fill_gaps() {
    let sdk = billed(1, 2000).by("com.anthropic.sdk.python");
    let inner =
        billed(2, 2000).under(1).with(json!({"u.output_tokens": 12, "u.cache_read.input_tokens": 1500}));
    assert_eq!(counts([sdk, inner]), [2000, 1500, 0, 10, 0]);
}

#[test]
fn context_and_attributes_come_from_the_nearest_span() {
    let root = span(
        1,
        json!({"session.id": "s1", "tenant": "acme", "tier": "free", "g.operation.name": "invoke_agent", "g.agent.name": "boss"}),
    );
    let helper =
        span(2, json!({"tier": "pro", "g.operation.name": "invoke_agent", "g.agent.name": "helper"}))
            .under(1);
    let outcome =
        run([root, helper, billed(3, 100).under(2).with(json!({"session.id": "s2", "g.response.id": "r"}))]);
    let call = outcome.only_call();
    assert_eq!(
        (call.context.session_id.as_deref(), call.context.agent.as_deref()),
        (Some("s1"), Some("helper"))
    );
    assert_eq!(call.agent_span_id, Some(id(2)));
    let own: Vec<_> = call
        .attributes
        .iter()
        .filter(|(key, _)| key.starts_with('t') || key.contains("usage") || key.contains("response"))
        .collect();
    assert_eq!(own, [&("tenant".to_owned(), "acme".to_owned()), &("tier".to_owned(), "pro".to_owned())]);

    let from_child = run([span(1, json!({})), billed(2, 100).under(1).with(json!({"session.id": "s1"}))]);
    assert_eq!(from_child.ledgers[0].trace.session_key(), "s1");
}

#[test]
fn any_parent_graph_is_counted() {
    let orphan = run([billed(1, 100).under(0xaa)]);
    assert_eq!((orphan.bill(), orphan.ledgers[0].trace.has_root), ((1, 100), false));
    let cycle = [
        span(1, json!({})).under(2),
        span(2, json!({})).under(1),
        billed(3, 100).under(2),
        billed(4, 5).under(4),
    ];
    assert_eq!(run(cycle).bill(), (2, 105));
}

#[test]
fn huge_and_deep_traces_add_up() {
    let wide = (2..25_002).map(|number| billed(number, 1).under(1).during(0, 50));
    assert_eq!(run(wide.chain([span(1, json!({}))])).bill(), (25_000, 25_000));
    assert_eq!(run((1..=5000).map(|number| billed(number, 1).under(number - 1))).bill(), (1, 1));
    let steps = (1..=5000)
        .flat_map(|number| [agent(number, 9).under(number - 1), billed(number + 5000, 1).under(number)]);
    assert_eq!(run(steps).bill(), (5000, 5000));
}

#[test]
fn a_late_score_does_not_stretch_its_trace() {
    let score = json!({"g.evaluation.name": "thumbs", "g.evaluation.score.value": 1, "spanledger.score.source": "user"});
    let outcome =
        run([billed(1, 100), span(900, json!({})).under(1).event("gen_ai.evaluation.result", score)]);
    assert_eq!(outcome.ledgers[0].trace.end, at(150));
    let score = &outcome.spans[1].scores[0];
    assert_eq!(
        (score.name.as_str(), score.value, score.source.as_deref()),
        ("thumbs", Some(1.0), Some("user"))
    );
}
