//! What is taken out of telemetry before anything is stored.
//!
//! A redacted value becomes `[REDACTED:kind:6hex]`. Within a project the same value always gets the same marker, so
//! prompts that were equal stay equal and prompts that differed still differ. JSON text stays valid, markers are
//! never redacted again, and token counts stay those of the text that the model saw.

mod config;
mod detect;
mod json_text;
mod no_content;
mod redact;
#[cfg(test)]
mod tests;

pub use config::{Pattern, RedactionConfig};
pub(crate) use no_content::strip_content;
pub(crate) use redact::Redactor;
