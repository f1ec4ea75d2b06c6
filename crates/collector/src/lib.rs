//! The way in: OTLP receivers, redaction, and the dialects that turn each library's attributes into our terms.

mod dialects;
mod normalise;
mod otlp;

pub use dialects::{TokenCache, project_of};
pub use normalise::normalise;
pub use otlp::{
    DecodeError, Decoded, Encoding, Signal, decode_logs, decode_traces, encode_logs, encode_traces,
};
