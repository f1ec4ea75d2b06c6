//! Request bodies in each encoding and compression.

use std::io::Write;

use serde_json::json;
use spanledger_collector::{Encoding, decode_traces, encode_traces};

use super::{SpanBuilder, request};

pub fn json_body(spans: &[SpanBuilder]) -> Vec<u8> {
    request(spans).to_string().into_bytes()
}

pub fn protobuf_body(spans: &[SpanBuilder]) -> Vec<u8> {
    encode_traces(&decode_traces(&json_body(spans), Encoding::Json).unwrap().spans, Encoding::Protobuf)
}

/// A coding agent's usage event in the session `logged`, as a JSON request.
pub fn usage_log(number: u64) -> Vec<u8> {
    let attributes = [
        ("event.name", "api_request"),
        ("session.id", "logged"),
        ("model", "claude-sonnet-4-5"),
        ("input_tokens", "100"),
        ("output_tokens", &number.to_string()),
    ]
    .map(|(key, text)| json!({"key": key, "value": {"stringValue": text}}));
    let time = (1_772_407_800 + number * 60) * 1_000_000_000;
    let record = json!({"timeUnixNano": time, "body": {"stringValue": "claude_code.api_request"}, "attributes": attributes});
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}).to_string().into_bytes()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}
