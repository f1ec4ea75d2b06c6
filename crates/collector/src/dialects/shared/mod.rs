//! Readers that several dialects share: attribute lookup, usage, and the providers' and frameworks' message formats.

mod added_text;
mod attributes;
mod bodies;
mod counts;
mod flat;
mod json;
mod messages;
mod parts;
mod payloads;
mod provider_usage;
mod settings;
mod texts;
mod tool_definitions;
mod words;

pub(crate) use added_text::{SEGMENT_KEY, added_by_agent};
pub(crate) use attributes::{AttributeIndex, json_text, number, scalar_text};
pub(crate) use bodies::PromptParts;
pub(crate) use counts::{Counts, Inclusion, TIER_WORDS};
pub(crate) use flat::Flat;
pub(crate) use json::{Json, Object, quoted};
pub(crate) use messages::{holds_messages, role_named};
pub(crate) use parts::MessageWriter;
pub(crate) use provider_usage::ProviderUsage;
pub(crate) use settings::Settings;
pub use texts::TokenCache;
pub(crate) use texts::{BlockList, TextReader};
pub(crate) use words::{
    finish_reason, is_hit, is_placeholder, label, provider_name, shorten, snake_case, verdict_in,
};
