//! The bodies of OTLP's answers.

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::json;

use super::ExportError;
use crate::{Decoded, Encoding, Signal};

pub(super) fn success(decoded: &Decoded, signal: Signal, encoding: Encoding) -> Vec<u8> {
    let partial_success = (!decoded.reasons.is_empty()).then(|| ExportTracePartialSuccess {
        rejected_spans: decoded.rejected.cast_signed(),
        error_message: decoded.reasons.join("; "),
    });
    if encoding == Encoding::Protobuf {
        // The answers of the three signals differ in their names alone.
        return ExportTraceServiceResponse { partial_success }.encode_to_vec();
    }
    let rejected = match signal {
        Signal::Traces => "rejectedSpans",
        Signal::Logs => "rejectedLogRecords",
        Signal::Metrics => "rejectedDataPoints",
    };
    let answer = partial_success.map_or(json!({}), |partial| {
        json!({"partialSuccess": {rejected: partial.rejected_spans.to_string(), "errorMessage": partial.error_message}})
    });
    answer.to_string().into_bytes()
}

/// A `google.rpc.Status`.
pub(super) fn failure(refusal: &ExportError, encoding: Encoding) -> Vec<u8> {
    let (code, message) = (refusal.statuses().1 as i32, refusal.to_string());
    match encoding {
        Encoding::Protobuf => tonic_types::Status { code, message, details: Vec::new() }.encode_to_vec(),
        Encoding::Json => json!({"code": code, "message": message}).to_string().into_bytes(),
    }
}
