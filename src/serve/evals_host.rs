use std::sync::Arc;

use spanledger_collector::Collector;
use spanledger_evals::{Host, Recorded};
use spanledger_ledger::Ledger;
use spanledger_model::{Call, ModelFacts, Money, Project, RawSpan, Timestamp, TraceLedger, Usage};

pub struct EvalsHost {
    pub collector: Collector,
    pub ledger: tokio::sync::watch::Receiver<Arc<Ledger>>,
}

impl Host for EvalsHost {
    fn record(&self, project: Project, spans: Vec<RawSpan>) -> Recorded<'_> {
        Box::pin(
            async move { self.collector.ingest(project, spans).await.map_err(|error| error.to_string()) },
        )
    }

    fn price(&self, provider: Option<&str>, model: &str, usage: Usage) -> Option<Money> {
        let (provider, model) = (provider.map(str::to_owned), Some(model.to_owned()));
        let facts = ModelFacts {
            provider: provider.clone(),
            request_model: model.clone(),
            usage,
            ..ModelFacts::default()
        };
        let call = Call { start: Timestamp::now(), provider, model, usage, facts, ..Call::default() };
        let mut ledgers = [TraceLedger { calls: vec![call], ..TraceLedger::default() }];
        self.ledger.borrow().price_calls(&mut ledgers);
        ledgers[0].calls[0].cost
    }
}
