//! The schema of trace and log requests.

use std::sync::Arc;

use spanledger_model::{RawEvent, RawLink, RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};

use super::json::JsonReader;
use super::outcome::{DecodeError, Decoded, MAX_FOOTPRINT, Meter};
use super::protobuf::ProtobufReader;
use super::reader::{FieldNames, Read, Reader};
use super::values::{Decoder, read_count};
use super::{Encoding, Signal};

/// About what a span takes, besides its values, until it is stored.
const SPAN_FOOTPRINT: usize = 1536;

// Number 0 is no protobuf field. Those names let JSON sent to the wrong path be told so.
const TRACES_REQUEST: &FieldNames = &[(1, "resourceSpans"), (0, "resourceLogs"), (0, "resourceMetrics")];
const LOGS_REQUEST: &FieldNames = &[(1, "resourceLogs"), (0, "resourceSpans"), (0, "resourceMetrics")];
// Tempo still writes the names that scopes had before OTLP 0.15.
const RESOURCE_SPANS: &FieldNames =
    &[(1, "resource"), (2, "scopeSpans"), (3, "schemaUrl"), (1000, "instrumentationLibrarySpans")];
const RESOURCE_LOGS: &FieldNames = &[(1, "resource"), (2, "scopeLogs"), (3, "schemaUrl")];
const SCOPE_SPANS: &FieldNames =
    &[(1, "scope"), (2, "spans"), (3, "schemaUrl"), (0, "instrumentationLibrary")];
const SCOPE_LOGS: &FieldNames = &[(1, "scope"), (2, "logRecords"), (3, "schemaUrl")];
const RESOURCE: &FieldNames = &[(1, "attributes")];
const SCOPE: &FieldNames = &[(1, "name"), (2, "version"), (3, "attributes")];
const STATUS: &FieldNames = &[(2, "message"), (3, "code")];
const EVENT: &FieldNames = &[(1, "timeUnixNano"), (2, "name"), (3, "attributes")];
const LINK: &FieldNames = &[(1, "traceId"), (2, "spanId"), (3, "traceState"), (4, "attributes")];
const SPAN: &FieldNames = &[
    (9, "attributes"),
    (1, "traceId"),
    (2, "spanId"),
    (3, "traceState"),
    (4, "parentSpanId"),
    (5, "name"),
    (6, "kind"),
    (7, "startTimeUnixNano"),
    (8, "endTimeUnixNano"),
    (10, "droppedAttributesCount"),
    (11, "events"),
    (12, "droppedEventsCount"),
    (13, "links"),
    (14, "droppedLinksCount"),
    (15, "status"),
    (16, "flags"),
];
const LOG_RECORD: &FieldNames = &[
    (6, "attributes"),
    (1, "timeUnixNano"),
    (2, "severityNumber"),
    (3, "severityText"),
    (5, "body"),
    (7, "droppedAttributesCount"),
    (8, "flags"),
    (9, "traceId"),
    (10, "spanId"),
    (11, "observedTimeUnixNano"),
    (12, "eventName"),
];

const BAD_SPAN_ID: &str = "a span was rejected: it needs a trace id of 16 bytes and a span id of 8, neither all \
                           zero (32 and 16 hex digits in JSON)";
const BAD_REFERENCE: &str = "the id of a parent, a link or a log record's span was invalid, and was ignored";
const NO_TIME: &str = "a span or log record had no valid timestamp, so its arrival time was used";
const BACKWARDS: &str = "a span had no end time, or ended before it began, so its duration was set to zero";
const WRONG_TYPE: &str = "a field had a value of the wrong type";
pub(super) const WRONG_SIGNAL: &str =
    "data of another signal was ignored: traces go to /v1/traces, and logs to /v1/logs";

pub fn decode_traces(bytes: &[u8], encoding: Encoding) -> Result<Decoded, DecodeError> {
    decode(bytes, encoding, Signal::Traces, &mut |_| true)
}

pub fn decode_logs(bytes: &[u8], encoding: Encoding) -> Result<Decoded, DecodeError> {
    decode(bytes, encoding, Signal::Logs, &mut |_| true)
}

/// `reserve` is asked for the memory that decoding takes, and may refuse it. Metrics are not read.
pub(crate) fn decode(
    bytes: &[u8],
    encoding: Encoding,
    signal: Signal,
    reserve: &mut dyn FnMut(usize) -> bool,
) -> Result<Decoded, DecodeError> {
    decode_within(Meter::new(MAX_FOOTPRINT, reserve), bytes, encoding, signal)
}

pub(super) fn decode_within(meter: Meter, bytes: &[u8], encoding: Encoding, signal: Signal) -> Read<Decoded> {
    let mut decoder = Decoder { decoded: Decoded::default(), meter };
    if signal == Signal::Metrics {
        decoder
            .decoded
            .warn("Spanledger does not store metrics; set OTEL_METRICS_EXPORTER=none to stop sending them");
        return Ok(decoder.decoded);
    }
    if encoding == Encoding::Protobuf {
        let mut reader = ProtobufReader::new(bytes);
        decoder.request(&mut reader, signal)?;
        return decoder.finish(&reader);
    }
    let mut reader = JsonReader::new(bytes);
    while reader.has_request()? {
        decoder.request(&mut reader, signal)?;
    }
    decoder.finish(&reader)
}

fn position_in(names: &[&str], name: &str) -> Option<i32> {
    names.iter().position(|known| *known == name).map(|position| position as i32)
}

fn span_kind(name: &str) -> Option<i32> {
    position_in(&["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"], name)
}

fn status_code(name: &str) -> Option<i32> {
    position_in(&["UNSET", "OK", "ERROR"], name)
}

fn severity(name: &str) -> Option<i32> {
    if name == "UNSPECIFIED" {
        return Some(0);
    }
    let level = name.strip_suffix(['2', '3', '4']).unwrap_or(name);
    let step = name[level.len()..].parse().unwrap_or(1);
    Some(position_in(&["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"], level)? * 4 + step)
}

/// A scope, and where its records end among those decoded. Its resource may come later in the request.
struct DecodedScope {
    source: RawSource,
    end: usize,
    footprint: usize,
}

impl Decoder<'_> {
    fn request(&mut self, reader: &mut impl Reader, signal: Signal) -> Read {
        let (fields, own_field) = if signal == Signal::Logs {
            (LOGS_REQUEST, "resourceLogs")
        } else {
            (TRACES_REQUEST, "resourceSpans")
        };
        reader.message(fields, |reader, field| {
            if field != own_field {
                self.decoded.warn(WRONG_SIGNAL);
                return reader.skip();
            }
            reader.repeated(|reader| self.resource(reader, signal))
        })
    }

    fn finish<R: Reader>(mut self, reader: &R) -> Read<Decoded> {
        if let Some(offset) = reader.first_mismatch() {
            if self.decoded.spans.is_empty() && self.decoded.rejected == 0 {
                return Err(DecodeError::Malformed { format: R::FORMAT, problem: WRONG_TYPE, offset });
            }
            self.decoded.warn(&format!("{WRONG_TYPE} near byte {offset}, and was ignored"));
        }
        self.meter.reserve_used()?;
        Ok(self.decoded)
    }

    fn resource(&mut self, reader: &mut impl Reader, signal: Signal) -> Read {
        let mut start = self.decoded.spans.len();
        let (mut attributes, mut schema_url, mut scopes) = (Vec::new(), String::new(), Vec::new());
        let mut footprint = 0;
        reader.message(
            if signal == Signal::Logs { RESOURCE_LOGS } else { RESOURCE_SPANS },
            |reader, field| {
                let before = self.meter.used();
                match field {
                    "resource" => {
                        reader.message(RESOURCE, |reader, _| self.attributes(reader, &mut attributes))?
                    }
                    "schemaUrl" => schema_url = self.text(reader)?,
                    _ => {
                        return reader
                            .repeated(|reader| self.scope(reader, signal).map(|scope| scopes.push(scope)));
                    }
                }
                footprint += self.meter.used() - before;
                Ok(())
            },
        )?;
        for scope in scopes {
            if scope.end == start {
                continue;
            }
            // Each stored span gets its own copy of what it shares here.
            self.meter.charge((footprint + scope.footprint).saturating_mul(scope.end - start) / 2)?;
            let (resource, resource_schema_url) = (attributes.clone(), schema_url.clone());
            let source = Arc::new(RawSource { resource, resource_schema_url, ..scope.source });
            for span in &mut self.decoded.spans[start..scope.end] {
                span.source = Arc::clone(&source);
            }
            start = scope.end;
        }
        Ok(())
    }

    fn scope(&mut self, reader: &mut impl Reader, signal: Signal) -> Read<DecodedScope> {
        self.meter.charge(2 * size_of::<DecodedScope>())?;
        let (mut source, mut footprint) = (RawSource::default(), 0);
        reader.message(if signal == Signal::Logs { SCOPE_LOGS } else { SCOPE_SPANS }, |reader, field| {
            let before = self.meter.used();
            match field {
                "spans" => return reader.repeated(|reader| self.span(reader)),
                "logRecords" => return reader.repeated(|reader| self.log_record(reader)),
                "schemaUrl" => source.scope_schema_url = self.text(reader)?,
                _ => reader.message(SCOPE, |reader, field| {
                    match field {
                        "name" => source.scope_name = self.text(reader)?,
                        "version" => source.scope_version = self.text(reader)?,
                        _ => self.attributes(reader, &mut source.scope_attributes)?,
                    }
                    Ok(())
                })?,
            }
            footprint += self.meter.used() - before;
            Ok(())
        })?;
        Ok(DecodedScope { source, end: self.decoded.spans.len(), footprint })
    }

    fn span(&mut self, reader: &mut impl Reader) -> Read {
        self.meter.charge(SPAN_FOOTPRINT)?;
        let mut span = RawSpan::default();
        reader.message(SPAN, |reader, field| self.span_field(reader, field, &mut span))?;
        if span.trace_id == TraceId::default() || span.span_id == SpanId::default() {
            self.decoded.rejected += 1;
            self.decoded.warn(BAD_SPAN_ID);
            return Ok(());
        }
        self.fix_start(&mut span);
        if span.end < span.start {
            self.decoded.warn(BACKWARDS);
            span.end = span.start;
        }
        self.decoded.spans.push(span);
        Ok(())
    }

    fn span_field(&mut self, reader: &mut impl Reader, field: &str, span: &mut RawSpan) -> Read {
        match field {
            "attributes" => self.attributes(reader, &mut span.attributes)?,
            "traceId" => span.trace_id = TraceId(reader.id()?.unwrap_or_default()),
            "spanId" => span.span_id = SpanId(reader.id()?.unwrap_or_default()),
            "traceState" => span.trace_state = self.text(reader)?,
            "parentSpanId" => {
                span.parent_span_id =
                    Some(SpanId(self.reference(reader)?)).filter(|id| *id != SpanId::default());
            }
            "name" => span.name = self.text(reader)?,
            "kind" => span.kind = reader.enumeration(span_kind)?,
            "startTimeUnixNano" => span.start = self.time(reader)?,
            "endTimeUnixNano" => span.end = self.time(reader)?,
            "events" => reader.repeated(|reader| self.event(reader).map(|event| span.events.push(event)))?,
            "links" => reader.repeated(|reader| self.link(reader).map(|link| span.links.push(link)))?,
            "droppedAttributesCount" => span.dropped_attributes = read_count(reader)?,
            "droppedEventsCount" => span.dropped_events = read_count(reader)?,
            "droppedLinksCount" => span.dropped_links = read_count(reader)?,
            "flags" => span.flags = read_count(reader)?,
            _ => reader.message(STATUS, |reader, field| {
                match field {
                    "message" => span.status_message = self.text(reader)?,
                    _ => span.status_code = reader.enumeration(status_code)?,
                }
                Ok(())
            })?,
        }
        Ok(())
    }

    fn log_record(&mut self, reader: &mut impl Reader) -> Read {
        self.meter.charge(SPAN_FOOTPRINT)?;
        let mut record = RawSpan { log_body: Some(Value::Empty), ..RawSpan::default() };
        reader.message(LOG_RECORD, |reader, field| {
            match field {
                "timeUnixNano" => record.start = self.time(reader)?,
                "observedTimeUnixNano" => record.end = self.time(reader)?,
                "severityNumber" => record.kind = reader.enumeration(severity)?,
                "severityText" => record.status_message = self.text(reader)?,
                "eventName" => record.name = self.text(reader)?,
                "body" => record.log_body = Some(self.value(reader, 0)?),
                "traceId" => record.trace_id = TraceId(self.reference(reader)?),
                "spanId" => record.span_id = SpanId(self.reference(reader)?),
                // The attributes, their dropped count and the flags are read as a span's are.
                _ => self.span_field(reader, field, &mut record)?,
            }
            Ok(())
        })?;
        self.fix_start(&mut record);
        record.end = record.start;
        self.decoded.spans.push(record);
        Ok(())
    }

    fn event(&mut self, reader: &mut impl Reader) -> Read<RawEvent> {
        self.meter.charge(2 * size_of::<RawEvent>())?;
        let mut event = RawEvent::default();
        reader.message(EVENT, |reader, field| {
            match field {
                "timeUnixNano" => event.time = self.time(reader)?,
                "name" => event.name = self.text(reader)?,
                _ => self.attributes(reader, &mut event.attributes)?,
            }
            Ok(())
        })?;
        Ok(event)
    }

    fn link(&mut self, reader: &mut impl Reader) -> Read<RawLink> {
        self.meter.charge(2 * size_of::<RawLink>())?;
        let mut link = RawLink::default();
        reader.message(LINK, |reader, field| {
            match field {
                "traceId" => link.trace_id = TraceId(self.reference(reader)?),
                "spanId" => link.span_id = SpanId(self.reference(reader)?),
                "traceState" => link.trace_state = self.text(reader)?,
                _ => self.attributes(reader, &mut link.attributes)?,
            }
            Ok(())
        })?;
        Ok(link)
    }

    /// The id of another span, which the record can do without.
    fn reference<const LENGTH: usize>(&mut self, reader: &mut impl Reader) -> Read<[u8; LENGTH]> {
        Ok(reader.id()?.unwrap_or_else(|| {
            self.decoded.warn(BAD_REFERENCE);
            [0; LENGTH]
        }))
    }

    fn fix_start(&mut self, span: &mut RawSpan) {
        let mut times = [span.start, span.end].into_iter().chain(span.events.iter().map(|event| event.time));
        span.start = times.find(|time| *time != Timestamp::MIN).unwrap_or_else(|| {
            self.decoded.warn(NO_TIME);
            Timestamp::now()
        });
    }
}
