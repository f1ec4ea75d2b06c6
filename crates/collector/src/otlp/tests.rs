use std::sync::Arc;

use spanledger_model::{RawEvent, RawLink, RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};

use super::*;

const ENCODINGS: [Encoding; 2] = [Encoding::Protobuf, Encoding::Json];
const IDS: &str = r#""traceId":"0A0B0C0D0E0F10111213141516171819","spanId":"0a0b0c0d0e0f1011""#;
const TIMES: &str = r#""startTimeUnixNano":"10","endTimeUnixNano":20"#;

fn sample_span() -> RawSpan {
    let attributes = vec![
        ("text".into(), Value::String("東京 \"quoted\"\n\u{1}😀".into())),
        ("".into(), Value::String(String::new())),
        ("none".into(), Value::Empty),
        ("list".into(), Value::Array(vec![Value::Int(i64::MIN), Value::Int(0), Value::Bool(false)])),
        ("map".into(), Value::Map(vec![("bytes".into(), Value::Bytes(vec![0, 255, 254, 7]))])),
        ("doubles".into(), Value::Array([0.1, 0.0, f64::NEG_INFINITY].map(Value::Double).into())),
    ];
    let source = RawSource {
        resource: attributes.clone(),
        resource_schema_url: "resource schema".into(),
        scope_name: "scope".into(),
        scope_version: "1.2".into(),
        scope_attributes: attributes.clone(),
        scope_schema_url: "scope schema".into(),
    };
    let (trace_id, span_id, trace_state) = (TraceId([1; 16]), SpanId([2; 8]), String::from("a=b"));
    RawSpan {
        source: Arc::new(source),
        trace_id,
        span_id,
        parent_span_id: Some(SpanId([3; 8])),
        trace_state: trace_state.clone(),
        flags: 257,
        name: "chat".into(),
        kind: 3,
        start: Timestamp(1_790_000_000_000_000_001),
        end: Timestamp(1_790_000_000_000_000_002),
        status_code: 2,
        status_message: "failed".into(),
        events: vec![RawEvent { time: Timestamp(5), name: "event".into(), attributes: attributes.clone() }],
        links: vec![RawLink { trace_id, span_id, trace_state, attributes: attributes.clone() }],
        attributes,
        dropped_attributes: 1,
        dropped_events: 2,
        dropped_links: 3,
        log_body: None,
    }
}

fn decode_spans(spans: &str) -> Decoded {
    let request = format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#);
    decode_traces(request.as_bytes(), Encoding::Json).unwrap()
}

fn decode_value(value: &str) -> Value {
    let mut decoded =
        decode_spans(&format!(r#"{{"attributes":[{{"key":"k","value":{value}}}],{IDS},{TIMES}}}"#));
    decoded.spans.remove(0).attributes.remove(0).1
}

/// A length-delimited protobuf field.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encoding::encode_varint(content.len() as u64, &mut bytes);
    [&bytes, content].concat()
}

fn protobuf_span(fields: &[u8]) -> Vec<u8> {
    field(1, &field(2, &field(2, &[&field(1, &[1; 16]), &field(2, &[2; 8]), fields].concat())))
}

#[test]
fn spans_and_logs_survive_both_encodings() {
    let spans = [sample_span(), RawSpan { source: Arc::default(), parent_span_id: None, ..sample_span() }];
    let RawSpan { source, attributes, name, status_message, start, .. } = sample_span();
    let log_body = Some(Value::Map(attributes.clone()));
    let record = RawSpan {
        source,
        attributes,
        name,
        status_message,
        start,
        end: start,
        log_body,
        ..RawSpan::default()
    };
    let records =
        [RawSpan { trace_id: TraceId([1; 16]), span_id: SpanId([2; 8]), kind: 9, ..record.clone() }, record];
    let mixed = [&spans[..], &records].concat();
    for encoding in ENCODINGS {
        let traces = decode_traces(&encode_traces(&mixed, encoding), encoding).unwrap();
        let logs = decode_logs(&encode_logs(&mixed, encoding), encoding).unwrap();
        assert_eq!((&traces.spans[..], &logs.spans[..]), (&spans[..], &records[..]));
        assert_eq!([traces.reasons, logs.reasons].concat(), [""; 0]);
    }
}

#[test]
fn json_values_are_read_as_they_were_meant() {
    let text = |text: &str| Value::String(text.into());
    for (json, expected) in [
        (r#"{"intValue":"42"}"#, Value::Int(42)),
        (r#"{"int_value":42}"#, Value::Int(42)),
        (r#"{"intValue":4.2e1}"#, Value::Int(42)),
        (r#"{"intValue":9007199254740993}"#, Value::Int(9_007_199_254_740_993)),
        (r#"{"intValue":"1.5"}"#, Value::Double(1.5)),
        (r#"{"intValue":"18446744073709551616"}"#, Value::Double(2_f64.powi(64))),
        (r#"{"intValue":"many"}"#, Value::Empty),
        (r#"{"intValue":{"low":1,"high":[0]}}"#, Value::Empty),
        (r#"{"doubleValue":null}"#, Value::Empty),
        (r#"{"doubleValue":-Infinity}"#, Value::Double(f64::NEG_INFINITY)),
        (r#"{"boolValue":"true"}"#, Value::Bool(true)),
        (r#"{"stringValue":7,"intValue":null}"#, text("7")),
        (r#"{"stringValue":"cut \ud83d"}"#, text("cut \u{fffd}")),
        (r#"{"stringValue":"\ude00\ud83d\ud83d\ude00\u00e9\/"}"#, text("\u{fffd}\u{fffd}😀é/")),
        ("{\"stringValue\":\"C:\\users\traw\"}", text("C:\\users\traw")),
        (r#"{"bytesValue":"-_8"}"#, Value::Bytes(vec![251, 255])),
        (r#"{"arrayValue":{}}"#, Value::Array(Vec::new())),
        (r#"{"futureValue":[{"a":"]"}]}"#, Value::Empty),
        ("[1]", Value::Empty),
    ] {
        assert_eq!(decode_value(json), expected, "{json}");
    }
    for json in [r#"{"doubleValue":"NaN"}"#, r#"{"doubleValue":NaN}"#] {
        assert!(matches!(decode_value(json), Value::Double(number) if number.is_nan()));
    }
}

#[test]
fn plain_proto3_json_reads_like_otlp_json() {
    let standard = decode_spans(&format!(r#"{{{IDS},{TIMES},"kind":3,"status":{{"code":2}}}}"#));
    let request = r#"{"resource_spans":[{"scope_spans":[{"spans":[{"trace_id":"CgsMDQ4PEBESExQVFhcYGQ==",
        "span_id":"CgsMDQ4PEBE=","parent_span_id":"","kind":"SPAN_KIND_CLIENT","start_time_unix_nano":1e1,
        "end_time_unix_nano":"20","status":{"code":"STATUS_CODE_ERROR"}}]}]}]}"#;
    assert_eq!(decode_traces(request.as_bytes(), Encoding::Json).unwrap().spans, standard.spans);
    assert_eq!(standard.spans[0].trace_id.to_string(), "0a0b0c0d0e0f10111213141516171819");
}

#[test]
fn a_resource_may_follow_its_records() {
    let request = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"severityNumber":"SEVERITY_NUMBER_WARN2",
        "observedTimeUnixNano":"7","traceId":"xyz"}],"scope":{"name":"late"}}],"resource":{"attributes":[{"key":"k"}]}}]}"#;
    let record = decode_logs(request.as_bytes(), Encoding::Json).unwrap().spans.remove(0);
    assert_eq!((&*record.source.scope_name, record.source.resource.len()), ("late", 1));
    assert_eq!((record.kind, record.start, record.trace_id), (14, Timestamp(7), TraceId::default()));
}

#[test]
fn a_bad_id_costs_its_span_and_a_bad_parent_only_the_link() {
    let bad_ids = ["", "0a0b", &"0".repeat(32), &"a".repeat(22), &"a".repeat(24), &"z".repeat(32)];
    let bad = bad_ids.map(|id| format!(r#"{{"traceId":"{id}","spanId":"0a0b0c0d0e0f1011"}}"#)).join(",");
    let decoded = decode_spans(&format!(r#"{bad},7,{{{IDS},{TIMES},"parentSpanId":"abc"}}"#));
    assert_eq!((decoded.rejected, decoded.spans.len(), decoded.spans[0].parent_span_id), (7, 1, None));
    assert!(decoded.reasons[0].contains("trace id of 16 bytes"));
}

#[test]
fn a_missing_or_absurd_time_is_taken_from_the_other_end() {
    for (start, end, expected) in [
        ("0", "20", 20),
        ("10", "0", 10),
        ("30", "20", 30),
        ("-5", "20", 20),
        ("10", "18446744073709551615", 10),
    ] {
        let decoded =
            decode_spans(&format!(r#"{{{IDS},"startTimeUnixNano":{start},"endTimeUnixNano":{end}}}"#));
        assert_eq!((decoded.spans[0].start.0, decoded.spans[0].end.0), (expected, expected));
    }
    let before = Timestamp::now();
    assert!(decode_spans(&format!("{{{IDS}}}")).spans[0].start >= before);
}

#[test]
fn invalid_utf8_costs_only_its_bytes() {
    let decoded = decode_traces(&protobuf_span(&field(5, b"caf\xe9!")), Encoding::Protobuf).unwrap();
    assert_eq!(decoded.spans[0].name, "caf\u{fffd}!");
}

#[test]
fn deep_nesting_is_cut_and_the_span_kept() {
    let depth = |value: &Value| {
        std::iter::successors(
            Some(value),
            |value| if let Value::Array(items) = value { items.first() } else { None },
        )
        .count()
    };
    let json = format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(100_000), "]}}".repeat(100_000));
    assert_eq!(depth(&decode_value(&json)), 65);
    let nested = (0..5_000).fold(Vec::new(), |inner, _| field(5, &field(1, &inner)));
    let decoded = decode_traces(&protobuf_span(&field(9, &field(2, &nested))), Encoding::Protobuf).unwrap();
    assert_eq!(depth(&decoded.spans[0].attributes[0].1), 65);
    assert!(decoded.reasons[0].contains("64 levels"));
}

#[test]
fn a_small_request_cannot_decode_into_unbounded_memory() {
    let empty_spans = field(1, &field(2, &field(2, &[]).repeat(200_000)));
    let large_resource = field(1, &field(1, &field(1, &[b'k'; 1 << 20])));
    let span = field(2, &[field(1, &[1; 16]), field(2, &[2; 8])].concat());
    let shared_widely = field(1, &[large_resource, field(2, &span).repeat(1_000)].concat());
    for request in [empty_spans, shared_widely] {
        assert_eq!(
            decode_traces(&request, Encoding::Protobuf).unwrap_err(),
            DecodeError::TooManyValues { limit_mib: 256 }
        );
    }
}

#[test]
fn broken_framing_is_refused_with_its_place() {
    let error = decode_traces(br#"{"resourceSpans":[{} {}]}"#, Encoding::Json).unwrap_err();
    assert_eq!(error.to_string(), "not valid OTLP/JSON: expected a comma or a closing bracket at byte 21");
    for json in ["[]", "hello", r#"{"resourceSpans":"x"}"#, r#"{"a":[[["#, r#"{"a":"b"#, r#"{"a":b}"#, "{} x"]
    {
        assert!(decode_traces(json.as_bytes(), Encoding::Json).is_err(), "{json}");
    }
    for encoding in ENCODINGS {
        let request = encode_traces(&[sample_span()], encoding);
        assert!((1..request.len()).all(|length| decode_traces(&request[..length], encoding).is_err()));
        assert!(decode_traces(&[], encoding).unwrap().spans.is_empty());
    }
}

#[test]
fn another_signal_gets_a_warning() {
    let decoded = decode_traces(br#"{"resourceLogs":[]}"#, Encoding::Json).unwrap();
    assert!(decoded.reasons[0].contains("/v1/logs"));
}

fn mutate(request: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const PIECES: [&str; 14] = [
        "\"",
        "\\",
        "\\u",
        "\\ud83d",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "null",
        "-1e999",
        "99999999999999999999",
        "\0",
    ];
    let start = random.usize(..request.len());
    let end = request.len().min(start + random.usize(..24));
    match random.u8(..4) {
        0 => request[start] = random.u8(..),
        1 => drop(request.drain(start..end)),
        2 => drop(request.splice(start..start, request[start..end].to_vec())),
        _ => drop(request.splice(start..start, PIECES[random.usize(..PIECES.len())].bytes())),
    }
}

/// Whatever is accepted must be storable, and come through an export unchanged.
#[test]
fn mutated_requests_are_refused_or_read_soundly() {
    let mut random = fastrand::Rng::with_seed(4318);
    for encoding in ENCODINGS {
        let original = encode_traces(&[sample_span()], encoding);
        let mut accepted = 0;
        for _ in 0..3_000 {
            let mut request = original.clone();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut request, &mut random));
            decode_logs(&request, encoding).ok();
            let Ok(Decoded { spans, .. }) = decode_traces(&request, encoding) else { continue };
            accepted += spans.len();
            assert!(spans.iter().all(|span| span.start <= span.end && span.end < Timestamp::MAX));
            let again = decode_traces(&encode_traces(&spans, encoding), encoding).unwrap().spans;
            // Compared as text, since NaN is not equal to itself.
            assert_eq!(format!("{again:?}"), format!("{spans:?}"));
        }
        assert!(accepted > 100, "only {accepted} mutants got past the framing");
    }
}

#[test]
fn json_strings_read_as_serde_reads_them() {
    const PIECES: [&str; 10] =
        ["a", "é", "😀", "\\\\", "\\\"", "\\n", "\\b", "\\u0000", "\\u6771", "\\uD83D\\uDE00"];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..1_000 {
        let content: String = (0..random.u8(..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
        let literal = format!("\"{content}\"");
        assert_eq!(unquote_json(&literal).unwrap(), serde_json::from_str::<String>(&literal).unwrap());
    }
}
