//! Pure functions from spans to calls, prices, segments, cache diagnoses, findings and what-ifs.

mod advice;
mod cache;
mod calls;
mod config;
mod findings;
mod ledger;
mod models;
mod notices;
mod parts;
mod prices;
mod prompt_change;
mod rules;
#[cfg(test)]
mod scenario;
mod secrets;
mod segments;
mod stable_hash;
mod text;
mod timeline;
mod tokens;
mod what_if;
mod wording;

pub use advice::{LibraryAdvice, library_advice};
pub use cache::cache_miss_title;
pub use calls::find_calls;
pub use config::{
    ConfigError, DatedAlias, Discount, FindingsConfig, LedgerConfig, ModelPrice, Mute, PriceConfig, PriceTier,
};
pub use findings::{ToolUsage, unused_tools};
pub use ledger::{LEDGER_RULES_VERSION, Ledger};
pub use notices::{NoticeText, describe_notice, describe_notice_from};
pub use parts::{Division, MAX_WHOLE_SPANS, MAX_WHOLE_WEIGHT, take_part};
pub use prices::{ModelNames, Quote, TokenRates};
pub use prompt_change::{CacheWarning, PromptChange, RecordedCall, Spending, cache_warnings};
pub use rules::{LedgerRules, RulesChange};
pub use secrets::{Secret, find_secrets};
pub use segments::{BlockCost, is_side_pass, user_words};
pub use timeline::{FAMILY_LOOKBACK, SESSION_LOOKBACK};
pub use tokens::count_tokens;
pub use what_if::{CacheLifetime, Caveat, Compaction, LeftOut, Outcome, Scenario, SimulatedCall, Simulation};
