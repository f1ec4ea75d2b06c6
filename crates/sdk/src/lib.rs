#![doc = include_str!("../README.md")]
#![warn(missing_docs, missing_debug_implementations)]
// No type of the `opentelemetry` crates appears in the public API, because each of their releases is a breaking one.

mod content;
mod context_builder;
mod export;
mod prompts;
mod providers;
mod scope;
mod score;
mod spans;
#[cfg(test)]
mod testing;
mod usage;

pub use content::Content;
pub use context_builder::{ContextBuilder, SegmentKind};
pub use export::{InitError, Protocol, Stats, Telemetry, TelemetryBuilder, init};
pub use prompts::{Prompt, PromptError, Prompts};
pub use providers::Api;
pub use scope::{Scope, spawn};
pub use score::{ParseSpanRefError, Score, SpanRef};
pub use spans::{AgentSpan, Document, GuardrailSpan, ModelSpan, RetrievalSpan, Retry, ToolSpan, Verdict};
pub use usage::Usage;
