//! What a change of prices or rules touches, so that no more history is settled again than needs to be.

use serde::{Deserialize, Serialize};

use crate::prices::BUILT_IN_LIST;
use crate::{ConfigError, Ledger, LedgerConfig, ModelNames, PriceConfig};

/// All that decides a ledger's results, besides the spans.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LedgerRules {
    pub(crate) version: u32,
    pub(crate) config: LedgerConfig,
    pub(crate) price_list: String,
}

/// A change of prices alone.
pub struct RulesChange<'l> {
    before: Ledger,
    after: &'l Ledger,
}

impl Ledger {
    pub fn rules(&self) -> &LedgerRules {
        &self.rules
    }

    pub fn prices(&self) -> &PriceConfig {
        &self.rules.config.prices
    }

    /// The same list and findings, with other prices of the user's own.
    pub fn with_prices(&self, prices: PriceConfig) -> Result<Self, ConfigError> {
        let list = Some(self.rules.price_list.as_str()).filter(|list| *list != BUILT_IN_LIST);
        Self::new(LedgerConfig { prices, findings: self.findings.clone() }, list)
    }

    /// `None` where every trace may come out differently.
    pub fn change_since(&self, earlier: LedgerRules) -> Option<RulesChange<'_>> {
        if (earlier.version, &earlier.config.findings) != (self.rules.version, &self.findings) {
            return None;
        }
        Some(RulesChange { before: Self::new(earlier.config, Some(&earlier.price_list)).ok()?, after: self })
    }
}

impl RulesChange<'_> {
    /// Whether calls with these names are priced or judged differently now.
    pub fn touches(&self, names: ModelNames) -> bool {
        let (before, after) = (&self.before.catalog, &self.after.catalog);
        let (old_days, new_days) = (before.alias_days(), after.alias_days());
        old_days.union(&new_days).any(|day| before.resolve_on(names, *day) != after.resolve_on(names, *day))
    }

    /// The same, for calls of which only the resolved provider and the model are known.
    pub fn may_touch(&self, provider: Option<&str>, model: Option<&str>) -> bool {
        // The request's name decides for a model with no price, and for Bedrock's regions.
        let names = ModelNames { provider, model, ..ModelNames::default() };
        let request_decides = provider == Some("aws") || !self.after.catalog.resolve(names).is_priced();
        request_decides || self.touches(names) || self.touches(ModelNames { provider: None, ..names })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn ledger(config: Value, list: Option<&str>) -> Ledger {
        Ledger::new(serde_json::from_value(config).unwrap(), list).unwrap()
    }

    #[test]
    fn a_new_price_touches_only_its_model() {
        let before = ledger(serde_json::json!({}), None);
        let touched = |after: &Ledger| {
            let change = after.change_since(before.rules().clone()).unwrap();
            ["gpt-4o-2024-11-20", "claude-2", "own-model"].map(|model| {
                change.touches(ModelNames {
                    provider: None,
                    model: Some(model),
                    request_model: None,
                    endpoint: None,
                })
            })
        };
        let configured = serde_json::json!({"prices": {"models": [{"name": "gpt-4o", "input": 1.0}]}});
        assert_eq!(touched(&ledger(configured, None)), [true, false, false]);
        let aliased = serde_json::json!({"prices": {"aliases": {"own-model": "gpt-4o"}}});
        assert_eq!(touched(&ledger(aliased, None)), [false, false, true]);
        let list = BUILT_IN_LIST.replacen(r#""input_mtok":8.0"#, r#""input_mtok":9.0"#, 1);
        assert_eq!(touched(&ledger(serde_json::json!({}), Some(&list))), [false, true, false]);
    }

    #[test]
    fn a_change_to_the_findings_touches_everything() {
        let after = ledger(serde_json::json!({"findings": {"context_near_limit_percent": 50}}), None);
        assert!(after.change_since(ledger(serde_json::json!({}), None).rules().clone()).is_none());
    }
}
