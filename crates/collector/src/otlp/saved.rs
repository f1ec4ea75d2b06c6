//! Requests saved to files, where no path says which signal they carry.

use super::decode::decode_within;
use super::json::JsonReader;
use super::outcome::{MAX_SAVED_FOOTPRINT, Meter};
use super::protobuf::ProtobufReader;
use super::reader::{FieldNames, Read, Reader};
use super::{DecodeError, Decoded, Encoding, Signal};

const JSON_REQUEST: &FieldNames = &[(0, "resourceSpans"), (0, "resourceLogs"), (0, "resourceMetrics")];

/// Decodes each signal that the request carries: none if it is empty, and in JSON perhaps several.
pub fn decode_saved(bytes: &[u8], encoding: Encoding) -> Result<Vec<(Signal, Decoded)>, DecodeError> {
    let signals = match encoding {
        Encoding::Protobuf => protobuf_signal(bytes)?.into_iter().collect(),
        Encoding::Json => json_signals(bytes)?,
    };
    let decode = |signal| {
        let mut decoded =
            decode_within(Meter::new(MAX_SAVED_FOOTPRINT, &mut |_| true), bytes, encoding, signal)?;
        decoded.reasons.retain(|reason| reason != super::decode::WRONG_SIGNAL);
        Ok((signal, decoded))
    };
    signals.into_iter().map(decode).collect()
}

fn json_signals(bytes: &[u8]) -> Read<Vec<Signal>> {
    let mut signals = Vec::new();
    JsonReader::new(bytes).message(JSON_REQUEST, |reader, field| {
        let signal = match field {
            "resourceSpans" => Signal::Traces,
            "resourceLogs" => Signal::Logs,
            _ => Signal::Metrics,
        };
        if !signals.contains(&signal) {
            signals.push(signal);
        }
        reader.skip()
    })?;
    Ok(signals)
}

/// The three signals nest their records alike, and differ in the types of a record's fields. Field 1 is a span's
/// trace id, a metric's name and a log record's time; only a span has a time in field 7 or a span id in field 2.
fn protobuf_signal(bytes: &[u8]) -> Read<Option<Signal>> {
    let (mut has_records, mut has_name_or_id, mut has_span_field) = (false, false, false);
    let mut record = |reader: &mut ProtobufReader| {
        has_records = true;
        let (mut has_trace_id, mut has_span_id) = (false, false);
        reader.message(&[(1, "first"), (2, "second"), (7, "seventh")], |reader, field| {
            match field {
                "first" => {
                    (has_name_or_id, has_trace_id) = (reader.is_delimited(), reader.id::<16>()?.is_some())
                }
                "second" => has_span_id = reader.id::<8>()?.is_some(),
                _ => has_span_field |= !reader.is_delimited(),
            }
            Ok(())
        })?;
        has_span_field |= has_trace_id && has_span_id;
        Ok(())
    };
    ProtobufReader::new(bytes).message(&[(1, "resources")], |reader, _| {
        reader.message(&[(2, "scopes")], |reader, _| {
            reader.message(&[(2, "records")], |reader, _| record(reader))
        })
    })?;
    Ok(has_records.then_some(match (has_name_or_id, has_span_field) {
        (false, _) => Signal::Logs,
        (true, true) => Signal::Traces,
        (true, false) => Signal::Metrics,
    }))
}
