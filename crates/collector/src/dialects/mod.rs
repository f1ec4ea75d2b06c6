//! What each library's attributes mean. Nothing outside this module knows their names.
//!
//! One span may carry several conventions, so every dialect that recognises it reads it, in the order of [`DIALECTS`].
//! A dialect looks at one span alone, follows a library's conventions and never a single export, and loses no more than
//! the value that is bad.

mod anthropic_sdk;
mod braintrust;
mod coding_agents;
mod common;
mod control_flow;
mod endpoints;
mod genai;
mod genkit;
mod google_adk;
mod haystack;
mod labels;
mod langfuse;
mod langsmith;
mod litellm;
mod logfire;
mod logs;
mod mastra;
mod mlflow;
mod openinference;
mod openlit;
mod openllmetry;
mod openrouter;
mod reading;
mod shared;
mod spanledger;
mod spring_ai;
mod strands;
mod unread;
mod vector_stores;
mod vercel;

use spanledger_model::SpanKind;

pub(crate) use self::coding_agents::{CodingAgent, TRANSCRIPT_SCOPE};
pub(crate) use self::common::context_of_resource;
pub use self::common::project_of;
pub(crate) use self::labels::{add_labels, sort_labels};
pub(crate) use self::logs::{LogPlacement, read_log};
pub(crate) use self::reading::{Reading, message};
pub use self::shared::TokenCache;
pub(crate) use self::shared::{Json, Object, SEGMENT_KEY, TextReader, added_by_agent, quoted};
pub(crate) use self::spanledger::{PROMPT_BASE_LINK, STARTS_TURN, prompt_base};

/// Raise this when the same raw span would read differently. Stored spans are then read again in the background.
pub const DIALECTS_REVISION: u16 = 5;

struct Dialect {
    recognises: fn(&Reading) -> bool,
    /// The first dialect with an opinion decides, before any of them reads.
    kind: fn(&Reading) -> Option<SpanKind>,
    read: fn(&mut Reading),
}

/// The more specific first.
const DIALECTS: &[Dialect] = &[
    spanledger::DIALECT,
    coding_agents::DIALECT,
    anthropic_sdk::DIALECT,
    vercel::DIALECT,
    mastra::DIALECT,
    strands::DIALECT,
    litellm::DIALECT,
    langfuse::DIALECT,
    langsmith::DIALECT,
    logfire::DIALECT,
    mlflow::DIALECT,
    google_adk::DIALECT,
    haystack::DIALECT,
    genkit::DIALECT,
    braintrust::DIALECT,
    spring_ai::DIALECT,
    openrouter::DIALECT,
    openlit::DIALECT,
    openllmetry::DIALECT,
    openinference::DIALECT,
    genai::DIALECT,
    vector_stores::DIALECT,
    coding_agents::CORRECTIONS,
];

pub(crate) fn read(reading: &mut Reading) {
    let recognised: Vec<&Dialect> = DIALECTS.iter().filter(|dialect| (dialect.recognises)(reading)).collect();
    let kind = recognised.iter().find_map(|dialect| (dialect.kind)(reading));
    reading.span.kind = kind.unwrap_or(reading.span.kind);
    reading.is_kind_known = kind.is_some();
    common::read_failure(reading);
    common::read_identity(reading);
    for dialect in &recognised {
        (dialect.read)(reading);
    }
    common::read_the_rest(reading);
}
