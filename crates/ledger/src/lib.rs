//! Pure functions from spans to calls, prices, segments, cache diagnoses and findings.

mod calls;
mod secrets;
mod tokens;

pub use calls::find_calls;
pub use secrets::{Secret, find_secrets};
pub use tokens::count_tokens;
