//! Takes spans through the dialects and the ledger, and checks that the books balance.

use std::collections::HashMap;
use std::sync::LazyLock;

use spanledger_collector::{TokenCache, normalise};
use spanledger_ledger::{Ledger, LedgerConfig, find_calls};
use spanledger_model::{Call, Money, Project, RawSpan, Span};

static LEDGER: LazyLock<Ledger> =
    LazyLock::new(|| Ledger::new(LedgerConfig::default(), None).expect("the built-in prices load"));
static TOKENS: LazyLock<TokenCache> = LazyLock::new(TokenCache::default);

pub fn settle(raw: Vec<RawSpan>) {
    let batch = normalise(Project::default(), raw, &TOKENS);
    let texts: HashMap<_, _> = batch.texts.iter().map(|(hash, text)| (hash, text.clone())).collect();
    let mut spans: Vec<Span> = batch.records.into_iter().map(|record| record.span).collect();
    spans.sort_by_key(|span| (span.trace_id, span.span_id));
    spans.dedup_by_key(|span| (span.trace_id, span.span_id));
    let mut ledgers = find_calls(&spans);
    LEDGER.price_calls(&mut ledgers);
    LEDGER.split_prompts(&mut ledgers, &spans, &texts);
    LEDGER.explain(&mut ledgers, &[], &texts);
    ledgers.iter().flat_map(|ledger| &ledger.calls).for_each(check_sums);
}

fn check_sums(call: &Call) {
    let tokens: u64 = call.segments.iter().map(|segment| segment.tokens).sum();
    assert_eq!(tokens, call.usage.input_tokens.unwrap_or(0), "{call:#?}");
    let parts: Money =
        call.segments.iter().map(|segment| segment.cost).chain([call.output_cost]).flatten().sum();
    assert_eq!(parts, call.cost.unwrap_or_default(), "{call:#?}");
}
