use std::future::pending;
use std::time::Duration;

use opentelemetry::trace::{SpanId, Status};
use opentelemetry_sdk::trace::SpanData;
use serde_json::json;
use tracing_subscriber::prelude::*;

use crate::testing::{attributes, check, record};
use crate::*;

fn block_on(future: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
        .block_on(future);
}

fn id(span: &SpanData) -> SpanId {
    span.span_context.span_id()
}

#[test]
fn concurrent_sessions_pass_down_across_await_and_spawn_without_mixing() {
    let turn = |session: &'static str| {
        AgentSpan::start(session).session(session).user("ana").run(async move {
            tokio::task::yield_now().await;
            spawn(async move { ToolSpan::start(session).end() }).await
        })
    };
    let spans = record(|| block_on(async { assert!(tokio::try_join!(turn("a"), turn("b")).is_ok()) }));
    for session in ["a", "b"] {
        let named =
            |operation| spans.iter().find(|span| span.name == format!("{operation} {session}")).unwrap();
        check(named("execute_tool"), json!({"gen_ai.conversation.id": session, "user.id": "ana"}));
        assert_eq!(named("execute_tool").parent_span_id, id(named("invoke_agent")));
    }
}

#[test]
fn headers_carry_the_trace_and_awkward_ids_to_another_service() {
    let session = "50%25, a=b; 東京+\r\n!";
    let spans = record(|| {
        let agent = AgentSpan::start("caller").session(session).user("ana@example.com");
        let headers: http::HeaderMap =
            (&agent.scope().headers().into_iter().collect::<std::collections::HashMap<_, _>>())
                .try_into()
                .unwrap();
        std::thread::spawn(move || {
            Scope::from_headers(&headers).run_sync(|| ToolSpan::start("remote").end())
        })
        .join()
        .unwrap();
        agent.end();
    });
    check(&spans[0], json!({"session.id": session, "user.id": "ana@example.com"}));
    assert_eq!(spans[0].parent_span_id, id(&spans[1]));
    assert!(Scope::from_headers([("traceparent", "00-zz"), ("baggage", "%%%")]).reference().is_none());
}

#[test]
fn a_panic_a_cancellation_and_an_error_each_fail_the_span() {
    let spans = record(|| {
        block_on(async {
            async fn broken() -> Result<(), String> {
                panic!("broken tool")
            }
            assert!(spawn(ToolSpan::start("panics").run(broken())).await.is_err());
            let hanging = ToolSpan::start("hangs").run(pending::<Result<(), String>>());
            assert!(tokio::time::timeout(Duration::from_millis(1), hanging).await.is_err());
            assert!(ToolSpan::start("fails").run(async { "x".parse::<u8>() }).await.is_err());
        });
    });
    for (span, error_type) in spans.iter().zip(["panic", "cancelled", "core::num::error::ParseIntError"]) {
        check(span, json!({"error.type": error_type}));
        assert!(matches!(span.status, Status::Error { .. }));
    }
    assert_eq!(spans.len(), 3);
}

#[test]
fn a_retry_and_a_fallback_are_siblings_of_the_failed_attempt() {
    let request = |model| json!({"model": model, "messages": [{"role": "user", "content": "Hi"}]});
    let spans = record(|| {
        let call = ModelSpan::start(Api::Anthropic, &request("first")).session("s").prompt("greet", "2");
        let call = call.retry("429", "slow down").start();
        call.retry("timeout", "no answer").fall_back(Api::OpenAiChat, &request("second")).end();
    });
    check(&spans[0], json!({"error.type": "429", "http.response.status_code": 429}));
    let messages = attributes(&spans[0].attributes)["gen_ai.input.messages"].clone();
    check(&spans[1], json!({"gen_ai.request.model": "first", "gen_ai.input.messages": messages}));
    check(
        &spans[2],
        json!({"gen_ai.provider.name": "openai", "session.id": "s", "gen_ai.prompt.version": "2"}),
    );
    assert!(spans.iter().all(|span| span.parent_span_id == spans[0].parent_span_id));
    assert_eq!(spans[2].status, Status::Unset);
}

#[test]
fn tools_retrievals_and_guardrails_use_the_conventions() {
    let spans = record(|| {
        ToolSpan::mcp("files", "read")
            .call_id("c1")
            .arguments(&json!({"path": "a"}))
            .end_with(&json!({"isError": true}));
        RetrievalSpan::start("docs")
            .query("q")
            .attribute("top", 3)
            .end_with([Document::new("d").score(0.5).text("t")]);
        GuardrailSpan::start("sandbox").end_with(Verdict::Deny, "outside");
    });
    check(
        &spans[0],
        json!({
            "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read", "spanledger.mcp.server": "files",
            "gen_ai.tool.call.id": "c1", "gen_ai.tool.call.arguments": {"path": "a"}, "error.type": "tool_error",
        }),
    );
    check(
        &spans[1],
        json!({"gen_ai.retrieval.documents": [{"id": "d", "score": 0.5, "content": "t"}], "top": 3}),
    );
    check(
        &spans[2],
        json!({
            "gen_ai.operation.name": "run_guardrail", "gen_ai.security.guardrail.name": "sandbox",
            "gen_ai.security.verdict.type": "deny", "gen_ai.security.verdict.reason": "outside", "error.type": null,
        }),
    );
}

#[test]
fn a_later_score_is_an_instant_beneath_the_judged_span() {
    let spans = record(|| {
        let agent = AgentSpan::start("support");
        agent.score(Score::category("tone", "polite"));
        let stored = agent.reference().unwrap().to_string();
        agent.end();
        stored.parse::<SpanRef>().unwrap().score(Score::feedback(false).explanation("wrong"));
    });
    assert_eq!(attributes(&spans[0].events[0].attributes)["gen_ai.evaluation.score.label"], "polite");
    assert_eq!((spans[1].parent_span_id, spans[1].start_time), (id(&spans[0]), spans[1].end_time));
    assert_eq!(
        attributes(&spans[1].events[0].attributes),
        json!({
            "gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.value": 0.0,
            "gen_ai.evaluation.explanation": "wrong", "spanledger.score.source": "user",
        })
    );
    assert!("00-zz".parse::<SpanRef>().is_err());
}

/// Puts a secret in every place that takes content, and returns the model's span first.
fn record_secrets(policy: Content) -> Vec<SpanData> {
    let secret = "a SECRET";
    let mut context = ContextBuilder::new();
    let request = json!({
        "system": context.text(SegmentKind::Memory, "notes", secret),
        "tools": [{"name": "f", "description": secret, "input_schema": {"title": secret}}],
        "messages": [{"role": "user", "content": [{"type": "tool_result", "content": [{"text": secret}]}, {"odd": secret}]}],
    });
    let work = || {
        let mut call = ModelSpan::start(Api::Anthropic, &request).context(&context);
        for piece in ["a SEC", "RET"] {
            call.stream_event(&json!({"type": "content_block_delta", "index": 0, "delta": {"text": piece}}));
        }
        call.end_with(&json!({"usage": {"input_tokens": 9}, "error": {"message": secret}}));
        let agent = AgentSpan::start("a").input(secret);
        agent.score(Score::number("n", 1.0).explanation(secret));
        agent.reference().unwrap().score(Score::feedback(true).explanation(secret));
        agent.end_with(secret);
        ToolSpan::start("t").arguments(&json!({"id": secret})).end_with(secret);
        ToolSpan::start("t").fail("io", secret);
        RetrievalSpan::start("r").query(secret).end_with([Document::new("d").text(secret)]);
        GuardrailSpan::start("g").end_with(Verdict::Warn, secret);
    };
    record(|| Scope::current().content(policy).run_sync(work))
}

#[test]
fn content_passes_through_the_hook_everywhere() {
    let count = |spans: &[SpanData], word| format!("{spans:?}").matches(word).count();
    let redacted = record_secrets(Content::redacted(|text| text.replace("SECRET", "HIDDEN")));
    assert_eq!(count(&redacted, "SECRET"), 0);
    assert_eq!((count(&redacted, "HIDDEN"), count(&record_secrets(Content::full()), "SECRET")), (18, 18));
}

#[test]
fn with_content_off_only_sizes_and_usage_leave() {
    let spans = record_secrets(Content::off());
    assert!(!format!("{spans:?}").contains("SEC"));
    check(
        &spans[0],
        json!({
            "spanledger.segments": [{"kind": "memory", "label": "notes", "tokens": 2}], "gen_ai.usage.input_tokens": 9,
        }),
    );
}

#[test]
fn spans_nest_with_those_of_tracing_in_both_directions() {
    let spans = record(|| {
        let layer = tracing_opentelemetry::layer().with_tracer(opentelemetry::global::tracer("app"));
        let _subscriber = tracing_subscriber::registry().with(layer).set_default();
        tracing::info_span!("request").in_scope(|| {
            let agent = AgentSpan::start("support").session("s");
            agent.scope().run_sync(|| tracing::info_span!("step").in_scope(|| ToolSpan::start("t").end()));
            agent.end();
        });
    });
    let names: Vec<_> = spans.iter().map(|span| &*span.name).collect();
    assert_eq!(names, ["execute_tool t", "step", "invoke_agent support", "request"]);
    assert!(spans.windows(2).all(|pair| pair[0].parent_span_id == id(&pair[1])));
    check(&spans[0], json!({"session.id": "s"}));
}
