//! Pure functions from spans to calls, prices, segments, cache diagnoses and findings.

mod secrets;
mod tokens;

pub use secrets::{Secret, find_secrets};
pub use tokens::count_tokens;
