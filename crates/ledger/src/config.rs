//! The `[prices]` and `[findings]` tables of the configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spanledger_model::FindingKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerConfig {
    pub prices: PriceConfig,
    pub findings: FindingsConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PriceConfig {
    /// A price list in the `genai-prices` v2 format, to use in place of the built-in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_file: Option<PathBuf>,
    /// From a name in the telemetry to a name that has a price.
    pub aliases: BTreeMap<String, String>,
    /// These win over the list.
    pub models: Vec<ModelPrice>,
    /// These win over `aliases`.
    pub dated_aliases: Vec<DatedAlias>,
    pub discounts: Vec<Discount>,
}

/// For a name that stands for another model from some day on, as a deployment's may.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatedAlias {
    pub name: String,
    pub model: String,
    /// In UTC.
    pub since: Option<jiff::civil::Date>,
}

/// Of several that fit a call, one applies: the model's before the provider's, and then the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Discount {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub percent: f64,
    /// In UTC.
    pub since: Option<jiff::civil::Date>,
}

/// US dollars per million tokens. A price that is left out keeps the proportion that it has in the price list.
/// For a model that the list lacks, it defaults to `input` or `output`, and `cache_write_1h` to `cache_write`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelPrice {
    pub name: String,
    /// Only for calls to this provider.
    pub provider: Option<String>,
    /// The first day of this price, in UTC.
    pub since: Option<jiff::civil::Date>,
    pub input: f64,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    /// A write with the default lifetime, such as 5 minutes.
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    pub input_audio: Option<f64>,
    pub output_audio: Option<f64>,
    pub input_image: Option<f64>,
    pub output_image: Option<f64>,
    /// US dollars per hour of audio.
    pub audio_hour: Option<f64>,
    /// US dollars per thousand searches.
    pub web_search: Option<f64>,
    pub context_window: Option<u64>,
    #[serde(default)]
    pub tiers: Vec<PriceTier>,
}

/// The prices of a whole request whose input is above a number of tokens. A cache price that is left out rises with
/// the input price, and an output price stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceTier {
    pub above: u64,
    pub input: f64,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FindingsConfig {
    /// A tool result of more tokens is oversized.
    pub oversized_tool_result_tokens: u32,
    /// A prompt that fills this much of the model's window is near the limit.
    pub context_near_limit_percent: u8,
    /// A tool is unused once this many sessions have carried it and none has called it.
    pub unused_tools_sessions: u64,
    pub mute: Vec<Mute>,
}

impl Default for FindingsConfig {
    fn default() -> Self {
        Self {
            oversized_tool_result_tokens: 5_000,
            context_near_limit_percent: 80,
            unused_tools_sessions: 10,
            mute: Vec::new(),
        }
    }
}

/// Silences a kind of finding: everywhere, or only for the tool and agent that it names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    pub kind: FindingKind,
    pub tool: Option<String>,
    pub agent: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(
        "`prices.list_file` is not a genai-prices v2 list ({0}); download `prices/new_data/v2/data.json` from that project again"
    )]
    PriceList(String),
    #[error(
        "a price of `{0}` in `prices.models` is out of range; give US dollars per million tokens, from 0 to 1000000"
    )]
    PriceOutOfRange(String),
    #[error("`prices.models` has `{0}` twice; remove one, or tell them apart by `provider` or `since`")]
    DuplicateModel(String),
    #[error(
        "the alias `{alias}` points at `{target}`, which has no price; check the name, or add it to `prices.models`"
    )]
    UnpricedAlias { alias: String, target: String },
    #[error("a discount is {0}%; give a percentage from 0 to 100")]
    DiscountOutOfRange(f64),
    #[error("a discount names no `provider` and no `model`; give one or both")]
    DiscountOfNothing,
    #[error("`findings.context_near_limit_percent` is {0}; give a number from 1 to 100")]
    PercentOutOfRange(u8),
}
