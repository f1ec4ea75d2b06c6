//! A model's rates, for usage that is no call of ours, such as a line of an invoice.

use spanledger_model::{Billing, Call, ModelFacts, Timestamp, Usage};

use super::{Pricer, listed, rates};
use crate::Ledger;

#[derive(Clone, Debug, PartialEq)]
pub struct Quote {
    /// The same for every spelling of one model.
    pub model: String,
    pub rates: Option<TokenRates>,
}

/// In US dollars for each token or search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenRates {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub long_cache_write: f64,
    pub output: f64,
    pub audio_input: f64,
    pub audio_output: f64,
    pub web_search: f64,
    /// What the user's own price and discount make of a dollar on the price list.
    pub share_of_list_price: f64,
}

impl Ledger {
    /// At any provider.
    pub fn has_price(&self, model: &str, at: Timestamp) -> bool {
        let is_configured =
            self.prices().models.iter().any(|price| price.name.trim().eq_ignore_ascii_case(model));
        is_configured || self.quote(None, model, at, &Billing::default(), 1).rates.is_some()
    }

    pub fn knows_provider(&self, name: &str) -> bool {
        let mut own = self.prices().models.iter().filter_map(|price| price.provider.as_deref());
        own.any(|provider| provider.eq_ignore_ascii_case(name.trim())) || self.catalog.lists_provider(name)
    }

    /// For a request of `input_tokens`, with the tier, speed and region of `billing`.
    pub fn quote(
        &self,
        provider: Option<&str>,
        model: &str,
        at: Timestamp,
        billing: &Billing,
        input_tokens: u64,
    ) -> Quote {
        let usage = Usage { input_tokens: Some(input_tokens), ..Usage::default() };
        let facts = ModelFacts { provider: provider.map(str::to_owned), ..ModelFacts::default() };
        let mut call = Call { start: at, model: Some(model.to_owned()), facts, ..Call::default() };
        let model = Pricer::new(&self.catalog).model(&call);
        let standard = rates(&model, &call, usage).map(|(rates, ..)| rates.input);
        let on_list =
            model.listed.map(|entry| entry.rates(model.family, listed::in_utc(at), input_tokens).input);
        let share_of_list_price = standard.zip(on_list).filter(|(_, on_list)| *on_list > 0.0);
        call.facts.billing = billing.clone();
        let rates = rates(&model, &call, usage).map(|(rates, ..)| TokenRates {
            input: rates.input / 1e6,
            cache_read: rates.cache_read / 1e6,
            cache_write: rates.cache_write / 1e6,
            long_cache_write: rates.long_cache_write / 1e6,
            output: rates.output / 1e6,
            audio_input: rates.audio.input / 1e6,
            audio_output: rates.audio.output / 1e6,
            web_search: rates.web_search,
            share_of_list_price: share_of_list_price.map_or(1.0, |(own, on_list)| own / on_list),
        });
        Quote { model: model.identity.clone(), rates }
    }
}
