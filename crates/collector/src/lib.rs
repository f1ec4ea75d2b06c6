//! The way in: OTLP receivers, redaction, and the dialects that turn each library's attributes into our terms.

mod otlp;

pub use otlp::{
    DecodeError, Decoded, Encoding, Signal, decode_logs, decode_traces, encode_logs, encode_traces,
};
