//! OTLP's two encodings, to and from [`RawSpan`](spanledger_model::RawSpan).
//!
//! Generated decoders refuse a whole request over one bad string, so we read both encodings ourselves. Only broken
//! framing fails a request: a bad value costs that value, and a bad id costs its span. Decoding uses bounded stack
//! and bounded memory, whatever the input.

mod decode;
mod encode;
mod json;
mod outcome;
mod protobuf;
mod reader;
mod saved;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use decode::decode;
pub use decode::{decode_logs, decode_traces};
pub use encode::{encode_logs, encode_traces};
pub(crate) use json::unquote_json;
pub use outcome::{DecodeError, Decoded};
pub use saved::decode_saved;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

impl Signal {
    pub fn http_path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Logs => "/v1/logs",
            Self::Metrics => "/v1/metrics",
        }
    }
}
