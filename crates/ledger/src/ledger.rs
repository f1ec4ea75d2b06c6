//! The steps that follow finding the calls: price them, split their prompts, explain them.
//!
//! Each step is deterministic, ignores the order of its input, and overwrites its own earlier results.

use foldhash::HashMap;
use spanledger_model::{Call, FindingKind, Span, TextSource, TraceLedger};

use crate::LedgerRules;
use crate::config::{ConfigError, FindingsConfig, LedgerConfig, Mute};
use crate::findings::unchanged_calls;
use crate::findings::{Explainer, Explanation};
use crate::prices::{BUILT_IN_LIST, Catalog, ModelNames, Pricer};
use crate::segments::PromptSplitter;
use crate::segments::keep_segments;
use crate::stable_hash::StableHash;
use crate::timeline::CallTimeline;

/// Raise this when the same spans would give another result. History is then settled again.
pub const LEDGER_RULES_VERSION: u32 = 6;

#[derive(Debug)]
pub struct Ledger {
    pub(crate) catalog: Catalog,
    pub(crate) findings: FindingsConfig,
    pub(crate) rules: LedgerRules,
    fingerprint: u64,
}

impl Ledger {
    /// `price_list_json` is the content of `prices.list_file`.
    pub fn new(mut config: LedgerConfig, price_list_json: Option<&str>) -> Result<Self, ConfigError> {
        if !(1..=100).contains(&config.findings.context_near_limit_percent) {
            return Err(ConfigError::PercentOutOfRange(config.findings.context_near_limit_percent));
        }
        let catalog = Catalog::new(&config.prices, price_list_json)?;
        // Where the list lies changes no price.
        config.prices.list_file = None;
        let fingerprint = StableHash::of(serde_json::to_vec(&config).unwrap_or_default())
            .and(price_list_json.unwrap_or(BUILT_IN_LIST))
            .and_number(LEDGER_RULES_VERSION.into())
            .finish();
        let price_list = price_list_json.unwrap_or(BUILT_IN_LIST).to_owned();
        let findings = config.findings.clone();
        let rules = LedgerRules { version: LEDGER_RULES_VERSION, config, price_list };
        Ok(Self { catalog, findings, rules, fingerprint })
    }

    /// Changes whenever history must be settled again.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Sets each call's provider and cost, and the cost of failed attempts.
    pub fn price_calls(&self, ledgers: &mut [TraceLedger]) {
        let mut pricer = Pricer::new(&self.catalog);
        for ledger in ledgers {
            pricer.price_trace(ledger);
        }
    }

    /// Sets each call's segments, output cost, prompt version and family keys.
    pub fn split_prompts(&self, ledgers: &mut [TraceLedger], spans: &[Span], texts: &dyn TextSource) {
        let mut splitter = PromptSplitter::new(Pricer::new(&self.catalog), spans, texts);
        for ledger in ledgers {
            splitter.split_trace(ledger);
        }
    }

    /// Sets each call's cache diagnosis and avoidable cost, and each trace's findings and totals.
    ///
    /// `earlier` are settled calls of other traces, with their prompts: the last [`SESSION_LOOKBACK`](crate::SESSION_LOOKBACK)
    /// of each session, and the latest that share a family key.
    pub fn explain(&self, ledgers: &mut [TraceLedger], earlier: &[Call], texts: &dyn TextSource) {
        self.explain_keeping(ledgers, &HashMap::default(), earlier, texts);
    }

    /// Like [`Self::explain`], where some ledgers' texts have expired. `stored` has those as they were last settled, by
    /// index. What came of their texts stays, and only the money follows the prices.
    pub fn explain_keeping(
        &self,
        ledgers: &mut [TraceLedger],
        stored: &HashMap<usize, TraceLedger>,
        earlier: &[Call],
        texts: &dyn TextSource,
    ) {
        let mut pricer = Pricer::new(&self.catalog);
        for (index, stored) in stored {
            let unchanged = unchanged_calls(&ledgers[*index], stored);
            for (call, stored) in ledgers[*index].calls.iter_mut().zip(unchanged) {
                if let Some(stored) = stored {
                    let charge = pricer.charge(call);
                    keep_segments(call, stored, charge);
                }
            }
        }
        let explanations: Vec<Explanation> = {
            let timeline = CallTimeline::new(ledgers, earlier, pricer);
            let mut explainer = Explainer::new(self, &timeline, texts);
            ledgers
                .iter()
                .enumerate()
                .map(|(index, ledger)| explainer.explain(ledger, stored.get(&index)))
                .collect()
        };
        for (ledger, explanation) in ledgers.iter_mut().zip(explanations) {
            explanation.write_to(ledger);
        }
    }

    pub fn mutes(&self, kind: FindingKind, tool: Option<&str>, agent: Option<&str>) -> bool {
        let covers = |muted: &Option<String>, name: Option<&str>| muted.is_none() || muted.as_deref() == name;
        let applies =
            |mute: &Mute| mute.kind == kind && covers(&mute.tool, tool) && covers(&mute.agent, agent);
        self.findings.mute.iter().any(applies)
    }

    /// In tokens.
    pub fn context_window(&self, provider: Option<&str>, model: &str) -> Option<u64> {
        self.catalog
            .resolve(ModelNames { provider, model: Some(model), ..ModelNames::default() })
            .context_window
    }
}
