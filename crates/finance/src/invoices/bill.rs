//! One model's day at the provider, from the lines of the exports.

use std::collections::BTreeSet;

use spanledger_ledger::{Ledger, Quote, TokenRates};
use spanledger_model::{Billing, Money, Timestamp};

use super::lines::{Amounts, Item, LineKey, Provider, TokenKind, Tokens};

/// Above every provider's threshold for a long context.
const LONG_CONTEXT_TOKENS: u64 = 500_000;
const HALF_A_CENT: Money = Money(5_000_000);

/// What the tokens of some lines are, and what they cost at our prices.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PricedTokens {
    pub tokens: Tokens,
    /// `None` where the model has no price.
    pub at_our_prices: Option<Money>,
}

/// How well the billed tokens are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// Dollars, divided by our prices. Another price would pass for other tokens.
    Dollars,
    /// Dollars at list prices, divided by those.
    ListDollars,
    Counts,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Bill {
    /// As the usage export spells it.
    pub model: Option<String>,
    pub rates: Option<TokenRates>,
    pub requests: Option<u64>,
    of_usage: Option<PricedTokens>,
    of_cost: Option<(PricedTokens, Evidence)>,
    /// Some cost is of tokens that cannot be counted.
    has_opaque_cost: bool,
    /// From the cost export.
    pub token_cost: Option<Money>,
    pub fees: Money,
    pub fee_names: BTreeSet<String>,
    /// From the usage export, at our prices.
    pub search_fees: Money,
    /// How far `token_cost` may be off.
    pub rounding: Money,
}

impl Bill {
    pub fn add_usage(&mut self, key: &LineKey, amounts: Amounts, rates: Option<TokenRates>) {
        self.model.get_or_insert_with(|| key.model.clone());
        self.requests = amounts.requests.map(|requests| requests + self.requests.unwrap_or(0));
        self.of_usage.get_or_insert_default().add(amounts.tokens.unwrap_or_default(), rates);
        self.search_fees +=
            Money::from_usd(rates.map_or(0.0, |rates| rates.web_search) * amounts.web_searches as f64);
    }

    pub fn add_cost(&mut self, key: &LineKey, amounts: Amounts, rates: Option<TokenRates>, is_rounded: bool) {
        let cost = amounts.cost.unwrap_or_default();
        self.rounding += Money(HALF_A_CENT.0 * amounts.rows as i64 * i64::from(is_rounded));
        let kind = match &key.item {
            Item::Fee(name) => {
                self.fees += cost;
                self.fee_names.insert(name.clone());
                return;
            }
            Item::Tokens(kind) => Some(*kind),
            Item::Unnamed => None,
        };
        *self.token_cost.get_or_insert_default() += cost;
        let implied = || {
            let (kind, rates) = kind.zip(rates).filter(|(kind, rates)| rate_of(*kind, rates) > 0.0)?;
            let (dollars, evidence) = match amounts.list_cost {
                Some(on_list) => (on_list.usd() * rates.share_of_list_price, Evidence::ListDollars),
                None => (cost.usd(), Evidence::Dollars),
            };
            Some((Tokens::default().with(kind, (dollars / rate_of(kind, &rates)).round() as u64), evidence))
        };
        let Some((tokens, evidence)) =
            amounts.tokens.map(|tokens| (tokens, Evidence::Counts)).or_else(implied)
        else {
            self.has_opaque_cost |= cost != Money::ZERO;
            return;
        };
        let (sum, weakest) = self.of_cost.get_or_insert((PricedTokens::default(), evidence));
        sum.add(tokens, rates);
        *weakest = evidence.min(*weakest);
    }

    /// `None` where only dollars are known, and not what they are for.
    pub fn tokens(&self) -> Option<(PricedTokens, Evidence)> {
        let of_cost = self.of_cost.filter(|_| !self.has_opaque_cost);
        let nothing = PricedTokens { tokens: Tokens::default(), at_our_prices: Some(Money::ZERO) };
        let of_nothing = (!self.has_opaque_cost).then_some((nothing, Evidence::Counts));
        self.of_usage.map(|usage| (usage, Evidence::Counts)).or(of_cost).or(of_nothing)
    }

    pub fn has_lines(&self) -> bool {
        self.of_usage.is_some() || self.token_cost.is_some()
    }
}

impl PricedTokens {
    fn add(&mut self, tokens: Tokens, rates: Option<TokenRates>) {
        self.tokens += tokens;
        let price = |rates: TokenRates| {
            TokenKind::ALL.iter().map(|kind| tokens.of(*kind) as f64 * rate_of(*kind, &rates)).sum()
        };
        self.at_our_prices =
            rates.map(|rates| self.at_our_prices.unwrap_or_default() + Money::from_usd(price(rates)));
    }
}

pub(super) fn rate_of(kind: TokenKind, rates: &TokenRates) -> f64 {
    match kind {
        TokenKind::Uncached => rates.input,
        TokenKind::CacheRead => rates.cache_read,
        TokenKind::CacheWrite => rates.cache_write,
        TokenKind::LongCacheWrite => rates.long_cache_write,
        TokenKind::Output => rates.output,
        TokenKind::AudioInput => rates.audio_input,
        TokenKind::AudioOutput => rates.audio_output,
    }
}

pub(super) fn quote_line(ledger: &Ledger, provider: Provider, key: &LineKey) -> Quote {
    quote(
        ledger,
        provider,
        &key.model,
        key.start,
        &key.billing(),
        if key.is_long_context { LONG_CONTEXT_TOKENS } else { 1 },
    )
}

/// `model` may be a display name, such as `claude opus 4.6`. Older models have their version before their line.
pub(super) fn quote(
    ledger: &Ledger,
    provider: Provider,
    model: &str,
    at: Timestamp,
    billing: &Billing,
    input: u64,
) -> Quote {
    let of_name = |name: &str| ledger.quote(Some(&provider.to_string()), name, at, billing, input);
    let words: Vec<String> = model.split_whitespace().map(|word| word.replace('.', "-")).collect();
    let [maker, line, version, ..] = &words[..] else { return of_name(model) };
    let usual = of_name(&format!("{maker}-{line}-{version}"));
    let older = || Some(of_name(&format!("{maker}-{version}-{line}"))).filter(|quote| quote.rates.is_some());
    if usual.rates.is_some() { usual } else { older().unwrap_or(usual) }
}
