//! From OTLP to calls, without the engine.

mod build;
mod coding_agents;
mod content;
mod events;
mod formats;
mod frameworks;
mod libraries;
mod merging;
mod prices;
mod properties;
mod recordings;
mod snapshot;
mod transcripts;
mod unread;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use spanledger_ledger::{Ledger, LedgerConfig, find_calls};
use spanledger_model::{
    Block, Call, ContentHash, Event, EventKind, Project, RawSpan, Span, TextRef, Totals, TraceLedger,
};

use super::{TokenCache, normalise};

static TOKENS: LazyLock<TokenCache> = LazyLock::new(TokenCache::default);
static LEDGER: LazyLock<Ledger> = LazyLock::new(|| Ledger::new(LedgerConfig::default(), None).unwrap());

struct Normalised {
    spans: Vec<Span>,
    ledgers: Vec<TraceLedger>,
    texts: HashMap<ContentHash, Arc<str>>,
}

/// Normalises each request, keeps one of each span as the store does, and prices the calls.
fn settle(requests: impl IntoIterator<Item = Vec<RawSpan>>) -> Normalised {
    let mut spans = BTreeMap::new();
    let mut texts = HashMap::new();
    for raws in requests {
        let batch = normalise(Project::default(), raws, &TOKENS);
        texts.extend(batch.texts.iter().map(|(hash, text)| (hash, Arc::clone(text))));
        spans.extend(
            batch
                .records
                .into_iter()
                .map(|record| ((record.span.trace_id, record.span.span_id), record.span)),
        );
    }
    let spans: Vec<Span> = spans.into_values().collect();
    assert!(spans.iter().flat_map(Span::text_hashes).all(|hash| texts.contains_key(&hash)));
    let mut ledgers = find_calls(&spans);
    LEDGER.price_calls(&mut ledgers);
    ledgers.iter_mut().for_each(TraceLedger::add_up);
    Normalised { spans, ledgers, texts }
}

impl Normalised {
    /// Runs the rest of the ledger: segments, cache diagnoses and findings.
    fn explained(mut self) -> Self {
        LEDGER.split_prompts(&mut self.ledgers, &self.spans, &self.texts);
        LEDGER.explain(&mut self.ledgers, &[], &self.texts);
        self
    }

    fn calls(&self) -> Vec<&Call> {
        self.ledgers.iter().flat_map(|ledger| &ledger.calls).collect()
    }

    fn events(&self, kind: EventKind) -> Vec<&Event> {
        self.ledgers.iter().flat_map(|ledger| &ledger.events).filter(|event| event.kind == kind).collect()
    }

    fn totals(&self) -> Totals {
        self.ledgers.iter().map(|ledger| ledger.trace.totals).sum()
    }

    fn text(&self, text: TextRef) -> &str {
        &self.texts[&text.hash]
    }

    /// One line for each block: its role, kind, name and text.
    fn show(&self, blocks: &[Block]) -> Vec<String> {
        let line = |block: &Block| {
            let name = block.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            format!("{} {}{name}: {}", block.role, block.kind, self.text(block.text))
        };
        blocks.iter().map(line).collect()
    }
}
