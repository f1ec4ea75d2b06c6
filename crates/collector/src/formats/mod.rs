//! The files that `spanledger import` reads. Each becomes spans that take the same way in as any other.
//!
//! A format is told by its keys, never by a file's name. Nothing here touches the disk.

mod jaeger;
mod langfuse;
mod looks;
mod span_dump;
mod transcripts;
mod values;

pub(crate) use self::langfuse::FIELD_ORDER_KEY;
pub use self::langfuse::{LangfuseUpdate, SpanTimes, merge_langfuse_updates};
pub use self::looks::looks_like;
pub use self::transcripts::{Surroundings, Transcript, TranscriptSpan};
use crate::dialects::Json;
use crate::{DecodeError, Decoded, Encoding, Signal, decode_saved};

/// How deep within an envelope a request or a span is looked for.
const MAX_ENVELOPE_DEPTH: usize = 4;

type Signals = Vec<(Signal, Decoded)>;

/// Reads one JSON object of a file. There are no signals if it is in no known format.
pub fn read_json(bytes: &[u8]) -> Result<Signals, DecodeError> {
    let mut signals = decode_saved(bytes, Encoding::Json)?;
    if signals.is_empty()
        && let Some(json) = Json::container(&String::from_utf8_lossy(bytes))
    {
        read_value(json, 0, &mut signals)?;
    }
    Ok(signals)
}

fn read_value(json: Json, depth: usize, signals: &mut Signals) -> Result<(), DecodeError> {
    let fields = json.object();
    let otlp = |text: &str| decode_saved(text.as_bytes(), Encoding::Json);
    if fields
        .any(&["resourceSpans", "resourceLogs", "resourceMetrics", "resource_spans", "resource_logs"])
        .is_some()
    {
        signals.extend(otlp(json.raw())?);
    } else if let Some(batches) = fields.get("batches").filter(|batches| is_tempos(*batches)) {
        signals.extend(otlp(&format!(r#"{{"resourceSpans":{}}}"#, batches.raw()))?);
    } else if fields.get("spanId").is_some() && fields.get("startTimeUnixNano").is_some() {
        signals.extend(otlp(&format!(
            r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{}]}}]}}]}}"#,
            json.raw()
        ))?);
    } else if let Some(decoded) =
        jaeger::read(&fields).or_else(|| langfuse::read(&fields)).or_else(|| span_dump::read_span(&fields))
    {
        signals.push((Signal::Traces, decoded));
    } else if let Some(decoded) = span_dump::read_log_record(&fields) {
        signals.push((Signal::Logs, decoded));
    } else if depth < MAX_ENVELOPE_DEPTH {
        for inner in json.items().chain(fields.members().iter().map(|(_, value)| *value)) {
            // A queue or a log shipper may hold the request as a string.
            let text = inner.string().unwrap_or(inner.raw().into());
            if let Some(inner) = Json::container(&text).filter(|inner| !inner.is_cut) {
                read_value(inner, depth + 1, signals)?;
            }
        }
    }
    Ok(())
}

fn is_tempos(batches: Json) -> bool {
    let batch = batches.first().map(Json::object).unwrap_or_default();
    batch.any(&["scopeSpans", "instrumentationLibrarySpans"]).is_some()
}
