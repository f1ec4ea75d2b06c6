//! What a user may change, and whether it makes sense.

use serde::{Deserialize, Serialize};
use spanledger_ledger::{CacheLifetime, Compaction, Ledger, Scenario};
use spanledger_model::Timestamp;
use utoipa::ToSchema;

use crate::{QueryError, Result};

const MAX_TOOLS: usize = 10_000;

/// Any of these, alone or together. With none, the calls are replayed as they were.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_lifetime: Option<Lifetime>,
    /// Breakpoints after the stable parts, no clock or id in the system prompt, and the tools in a steady order.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fix_cache_misses: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tool_result_tokens: Option<u64>,
    /// A name that ends in `*` stands for all that begin with the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compact_at_tokens: Option<u64>,
    /// The length of a compaction's summary. 1,000 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_tier: Option<Tier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
pub enum Lifetime {
    #[serde(rename = "5m")]
    #[strum(serialize = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    #[strum(serialize = "1h")]
    OneHour,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    Batch,
    Flex,
    #[serde(alias = "default")]
    Standard,
}

impl Changes {
    pub(super) fn scenario(&self, ledger: &Ledger) -> Result<Scenario> {
        let model = self.model.as_deref().map(str::trim).filter(|name| !name.is_empty());
        if let Some(name) = model
            && !ledger.has_price(name, Timestamp::now())
        {
            return Err(QueryError::invalid(format!(
                "The model `{name}` has no price. Check its name, or give it a price under Finance, Prices."
            )));
        }
        let sizes = [self.max_tool_result_tokens, self.compact_at_tokens, self.summary_tokens];
        if sizes.iter().flatten().any(|tokens| !(1..=1 << 32).contains(tokens)) {
            return Err(QueryError::invalid("Give each size in tokens as a number from 1 to 4 billion."));
        }
        if self.without_tools.len() > MAX_TOOLS {
            return Err(QueryError::invalid(format!("`without_tools` takes at most {MAX_TOOLS} names.")));
        }
        let summary_tokens = self.summary_tokens.unwrap_or(Compaction::USUAL_SUMMARY_TOKENS);
        Ok(Scenario {
            model: model.map(str::to_owned),
            cache_lifetime: self.cache_lifetime.map(|lifetime| match lifetime {
                Lifetime::FiveMinutes => CacheLifetime::FiveMinutes,
                Lifetime::OneHour => CacheLifetime::OneHour,
            }),
            fix_cache_misses: self.fix_cache_misses,
            max_tool_result_tokens: self.max_tool_result_tokens,
            without_tools: self.without_tools.clone(),
            compaction: self.compact_at_tokens.map(|at_tokens| Compaction { at_tokens, summary_tokens }),
            service_tier: self.service_tier.map(|tier| tier.to_string()),
        })
    }

    /// In a sentence with no full stop.
    pub fn describe(&self) -> String {
        let tools = match &self.without_tools[..] {
            [] => None,
            few @ ([_] | [_, _] | [_, _, _]) => Some(format!("remove {}", few.join(", "))),
            many => Some(format!("remove {} tools", many.len())),
        };
        let parts = [
            self.model.as_ref().map(|model| format!("use {model}")),
            self.fix_cache_misses.then(|| "fix the cache misses".into()),
            self.cache_lifetime.map(|lifetime| match lifetime {
                Lifetime::FiveMinutes => "cache for 5 minutes".into(),
                Lifetime::OneHour => "cache for 1 hour".into(),
            }),
            self.max_tool_result_tokens.map(|tokens| format!("cap tool results at {tokens} tokens")),
            tools,
            self.compact_at_tokens.map(|tokens| format!("compact at {tokens} tokens")),
            self.service_tier.map(|tier| format!("use the {tier} tier")),
        ];
        let mut words = parts.into_iter().flatten().collect::<Vec<String>>().join("; ");
        match words.get_mut(..1) {
            Some(first) => first.make_ascii_uppercase(),
            None => words = "Change nothing".into(),
        }
        words
    }

    /// What it may cost besides money.
    pub fn trade_off(&self) -> Option<&'static str> {
        match self {
            Self { model: Some(_), .. } => Some("The answers may be worse."),
            Self { service_tier: Some(Tier::Batch), .. } => Some("An answer may take up to a day."),
            Self { service_tier: Some(Tier::Flex), .. } => Some("Answers are slower, and may be refused."),
            _ if self.max_tool_result_tokens.or(self.compact_at_tokens).is_some() => {
                Some("The model sees less.")
            }
            _ => None,
        }
    }
}

impl From<Scenario> for Changes {
    fn from(scenario: Scenario) -> Self {
        let summary_tokens = scenario.compaction.map(|compaction| compaction.summary_tokens);
        Self {
            model: scenario.model,
            cache_lifetime: scenario.cache_lifetime.map(|lifetime| match lifetime {
                CacheLifetime::FiveMinutes => Lifetime::FiveMinutes,
                CacheLifetime::OneHour => Lifetime::OneHour,
            }),
            fix_cache_misses: scenario.fix_cache_misses,
            max_tool_result_tokens: scenario.max_tool_result_tokens,
            without_tools: scenario.without_tools,
            compact_at_tokens: scenario.compaction.map(|compaction| compaction.at_tokens),
            summary_tokens: summary_tokens.filter(|tokens| *tokens != Compaction::USUAL_SUMMARY_TOKENS),
            service_tier: scenario.service_tier.and_then(|tier| tier.parse().ok()),
        }
    }
}
