use serde_json::{Value, json};
use spanledger_model::{Project, RawSpan, SpanKind};

use super::*;
use crate::{TokenCache, normalise};

fn event(kind: &str, second: u32, body: Value) -> LangfuseUpdate {
    let event =
        json!({"id": "e", "type": kind, "timestamp": format!("2026-03-02T00:00:{second:02}Z"), "body": body});
    LangfuseUpdate::read(&event.to_string()).unwrap()
}

fn conversation() -> Vec<LangfuseUpdate> {
    let call = |more: Value| {
        let mut body = json!({"id": "call #1", "traceId": "order-7"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    };
    vec![
        event(
            "trace-create",
            1,
            json!({"id": "order-7", "name": "draft", "tags": ["a"], "metadata": {"plan": "free", "city": "Oslo"}}),
        ),
        event(
            "trace-create",
            9,
            json!({"id": "order-7", "name": "refund", "sessionId": "s", "tags": ["b"], "metadata": {"plan": "pro"}}),
        ),
        // Dated after its updates, as when the SDK first uploads an image.
        event(
            "generation-create",
            8,
            call(
                json!({"name": "chat", "model": "gpt-4", "startTime": "2026-03-01T23:59:58Z", "input": "Hi", "usage": {"promptTokens": 10}}),
            ),
        ),
        event("generation-update", 3, call(json!({"model": "gpt-4o", "output": "Hel", "input": null}))),
        event(
            "span-update",
            4,
            call(
                json!({"output": "Hello", "endTime": "2026-03-02T00:00:02Z", "usage": {"completionTokens": 5, "totalTokens": 5}}),
            ),
        ),
    ]
}

/// As the server does, one request after another.
fn stored_after(requests: Vec<Vec<LangfuseUpdate>>) -> Vec<RawSpan> {
    let mut stored: Vec<RawSpan> = Vec::new();
    for updates in requests {
        let times =
            stored.iter().map(|span| ((span.trace_id, span.span_id), (span.start, span.end))).collect();
        stored = merge_langfuse_updates(stored, times, updates);
    }
    stored
}

#[test]
fn events_merge_into_one_call() {
    let batch = normalise(Project::default(), stored_after(vec![conversation()]), &TokenCache::default());
    let span = |name| batch.records.iter().map(|record| &record.span).find(|span| span.name == name).unwrap();
    let (root, call) = (span("refund"), span("chat"));
    let facts = call.model.as_ref().unwrap();
    assert_eq!((call.kind, call.parent_span_id), (SpanKind::Model, Some(root.span_id)));
    assert_eq!((facts.usage.input_tokens, facts.usage.output_tokens), (Some(10), Some(5)));
    assert_eq!(facts.response_model.as_deref(), Some("gpt-4o"));
    assert_eq!((call.prompt[0].text.bytes, call.reply[0].text.bytes), (2, 5));
    assert_eq!((root.duration().as_secs(), call.known_duration()), (4, Some(root.duration())));
    assert_eq!(root.tags, ["a", "b"]);
    for (key, value) in
        [("metadata.plan", "pro"), ("metadata.city", "Oslo"), ("langfuse.trace.id", "order-7")]
    {
        assert!(root.attributes.contains(&(key.into(), value.into())), "{key}");
    }
}

#[test]
fn any_order_any_split_and_any_repeat_give_the_same_spans() {
    let (expected, mut random) = (stored_after(vec![conversation()]), fastrand::Rng::with_seed(17));
    for _ in 0..300 {
        let mut events = conversation();
        events.extend(conversation().into_iter().filter(|_| random.bool()));
        random.shuffle(&mut events);
        assert_eq!(stored_after(events.chunks(random.usize(1..4)).map(<[_]>::to_vec).collect()), expected);
    }
}

#[test]
fn a_call_that_never_ends_has_no_duration() {
    let batch = normalise(
        Project::default(),
        stored_after(vec![conversation()[2..3].to_vec()]),
        &TokenCache::default(),
    );
    assert_eq!(batch.records[0].span.known_duration(), None);
}

#[test]
fn a_bad_event_is_told_what_it_lacks() {
    for (event, cause) in [
        (json!({"type": "span-create"}), "`body`"),
        (json!({"type": "span-update", "body": {"traceId": "t"}}), "`id`"),
        (json!({"type": "span-create", "body": {"id": "s", "startTime": "noon"}}), "`startTime`"),
        (json!({"type": "span-delete", "body": {}}), "`span-delete`"),
    ] {
        assert!(LangfuseUpdate::read(&event.to_string()).unwrap_err().contains(cause), "{event}");
    }
}
