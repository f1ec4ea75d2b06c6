//! Other tools' exports.

use serde_json::{Value, json};
use spanledger_model::{EventKind, RawSpan};

use super::build::at;
use super::{Normalised, settle};
use crate::{looks_like, read_json};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn spans(document: &Value) -> Vec<RawSpan> {
    let signals = read_json(document.to_string().as_bytes()).unwrap();
    assert!(signals.iter().all(|(_, decoded)| decoded.rejected == 0));
    signals.into_iter().flat_map(|(_, decoded)| decoded.spans).collect()
}

fn read(documents: &[Value]) -> Normalised {
    settle(documents.iter().map(spans))
}

fn assert_one_call(outcome: &Normalised) {
    let [call] = outcome.calls()[..] else { panic!("{:?}", outcome.calls()) };
    assert_eq!((call.usage.input_tokens, call.usage.output_tokens), (Some(120), Some(7)));
    assert_eq!((call.trace_id.to_string().as_str(), call.model.as_deref()), (TRACE, Some("gpt-4o")));
    assert_eq!((call.start, call.end), (at(0), at(1500)));
}

fn attributes() -> Value {
    json!({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 7})
}

fn otlp_span() -> Value {
    let attributes = json!([
        {"key": "gen_ai.request.model", "value": {"stringValue": "gpt-4o"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": 120}},
        {"key": "gen_ai.usage.output_tokens", "value": {"intValue": "7"}},
    ]);
    json!({"traceId": TRACE, "spanId": "00000000000000a1", "name": "chat", "startTimeUnixNano": at(0).0, "endTimeUnixNano": at(1500).0, "attributes": attributes})
}

#[test]
fn otlp_is_found_in_tempos_export_and_in_envelopes() {
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [otlp_span()]}]}]});
    let old_names = json!([{"instrumentationLibrarySpans": [{"instrumentationLibrary": {"name": "app"}, "spans": [otlp_span()]}]}]);
    assert_eq!(spans(&json!({"batches": old_names}))[0].source.scope_name, "app");
    for document in [
        json!({"batches": old_names}),
        json!({"trace": request}),
        json!({"timestamp": 1, "data": request}),
        json!({"records": [{"body": request.to_string()}]}),
        json!({"spans": [otlp_span()]}),
    ] {
        assert_one_call(&read(&[document]));
    }
}

#[test]
fn jaegers_tags_give_back_the_scope_the_status_and_the_parent() {
    let tags = |fields: Value| -> Value {
        fields.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
    };
    let span = |id: &str, fields: Value, references: Value| json!({"traceID": &TRACE[1..], "spanID": id, "operationName": id, "startTime": at(0).0 / 1000, "duration": 1_500_000, "tags": tags(fields), "references": references, "processID": "p1"});
    let failure = json!({"error": true, "otel.status_description": "No answer", "otel.scope.name": "app"});
    let under_root = json!([{"refType": "CHILD_OF", "traceID": &TRACE[1..], "spanID": "a1"}]);
    let trace = json!({"spans": [span("a1", failure, json!([])), span("a2", attributes(), under_root)], "processes": {"p1": {"serviceName": "shop"}}});
    let outcome = read(&[json!({"data": [trace]})]);
    assert_one_call(&outcome);
    assert_eq!(outcome.events(EventKind::Error)[0].message.as_deref(), Some("No answer"));
    let [root, child] = &outcome.spans[..] else { panic!("two spans") };
    assert_eq!((root.scope.as_str(), root.context.service.as_deref()), ("app", Some("shop")));
    assert_eq!(child.parent_span_id, Some(root.span_id));
}

#[test]
fn a_span_dump_may_write_its_ids_and_times_in_several_ways() {
    let console = json!({
        "name": "chat", "context": {"trace_id": format!("0x{TRACE}"), "span_id": "0x00000000000000a1"}, "kind": "SpanKind.CLIENT",
        "parent_id": null, "start_time": at(0), "end_time": at(1500), "status": {"status_code": "UNSET"}, "attributes": attributes(),
        "resource": {"attributes": {"service.name": "shop"}, "schema_url": ""},
    });
    assert_eq!(read(std::slice::from_ref(&console)).calls()[0].context.service.as_deref(), Some("shop"));
    assert_one_call(&read(&[console]));
    for unit in [1, 1000, 1_000_000] {
        let dump = json!({"trace_id": TRACE, "span_id": "a1", "start_time": at(0).0 / unit, "end_time": at(1500).0 / unit, "attributes": attributes()});
        assert_one_call(&read(&[dump]));
    }
    let timeless = json!({"trace_id": TRACE, "span_id": "a1", "start_time": "yesterday"}).to_string();
    assert_eq!(read_json(timeless.as_bytes()).unwrap()[0].1.rejected, 1);
}

#[test]
fn langfuses_download_and_its_batch_export_give_the_same_call() {
    let uuid = "0af76519-16cd-43dd-8448-eb211c80319c";
    let input = json!([{"role": "user", "content": "Hello"}]);
    let observation = json!({
        "id": "gen-1", "traceId": uuid, "type": "GENERATION", "startTime": at(0), "endTime": at(1500), "model": "gpt-4o",
        "input": input, "usageDetails": {"input": 100, "input_cached_tokens": 20, "output": 7, "total": 127},
    });
    let scores = json!([{"name": "helpful", "value": 0.5, "observationId": "gen-1"}]);
    let trace = json!({"id": uuid, "timestamp": at(0), "sessionId": "s1", "tags": ["beta"], "bookmarked": false, "scores": scores});
    let download = read(&[json!({"trace": trace, "observations": [observation]})]);
    assert_eq!(download.spans[0].scores[0].value, Some(0.5));

    let without_zone = |time: i64| at(time).to_string().replace('T', " ").replace('Z', "");
    let row = json!({
        "id": "gen-1", "trace_id": uuid, "type": "GENERATION", "start_time": without_zone(0), "end_time": without_zone(1500),
        "parent_observation_id": "", "provided_model_name": "gpt-4o", "input": input.to_string(), "usage_details": observation["usageDetails"],
    });
    let batch = read(&[row, trace]);
    for outcome in [download, batch] {
        assert_one_call(&outcome);
        let trace = &outcome.ledgers[0].trace;
        assert_eq!((trace.session_key().as_str(), trace.labels.tags.len()), ("s1", 1));
        assert_eq!(outcome.show(&outcome.calls()[0].prompt), ["user text: Hello"]);
    }
}

#[test]
fn a_file_that_is_not_read_is_named_for_what_it_is() {
    for (head, words) in [
        (&b"PK\x03\x04"[..], "a zip archive. Unpack"),
        (b"id,traceId,name,startTime\n1,2,3,4", "a CSV table. Export"),
        (b"<!doctype html>", "HTML"),
        (br#"{"traceId":"a","id":"b","timestamp":1,"duration":2}"#, "Zipkin"),
        (br#"{"display":"hi","project":"/shop"}"#, "~/.claude/projects"),
        (br#"{"colour":1,"size":2}"#, r#"JSON with the keys "colour", "size""#),
    ] {
        assert!(looks_like(head).contains(words), "{}", looks_like(head));
    }
    let log_line =
        json!({"trace_id": TRACE, "span_id": "a1", "timestamp": at(0), "name": "app", "message": "hi"});
    assert!(spans(&log_line).is_empty());
}
