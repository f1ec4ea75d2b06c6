//! The way in: OTLP receivers, file formats, redaction, and the dialects that turn each library's attributes into our terms.

mod config;
mod dialects;
mod formats;
mod normalise;
mod otlp;
mod ports;
mod privacy;
mod receive;

pub use config::CollectorConfig;
pub use dialects::{DIALECTS_REVISION, TokenCache, project_of};
pub use formats::{
    LangfuseUpdate, SpanTimes, Surroundings, Transcript, TranscriptSpan, looks_like, merge_langfuse_updates,
    read_json,
};
pub use normalise::{normalise, reread};
pub use otlp::{
    DecodeError, Decoded, Encoding, Signal, decode_logs, decode_saved, decode_traces, encode_logs,
    encode_traces,
};
pub use ports::{BoxFuture, Denied, Gate, OpenGate, Sink, Unavailable};
pub use privacy::{Pattern, RedactionConfig};
pub use receive::{Collector, Counters, MAX_DAYS_PER_REQUEST, NOT_STORED_HEADER, PROJECT_HEADER};
