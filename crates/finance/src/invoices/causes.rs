//! Splits the gap between one model's day at the provider and in the traces. What the counts don't prove is unexplained.

use serde::Serialize;
use spanledger_model::{Money, Totals};
use utoipa::ToSchema;

use super::bill::{Bill, Evidence, rate_of};
use super::lines::{TokenKind, Tokens};

/// Each call's cost is rounded, and so is each line's.
const NEGLIGIBLE: Money = Money(10_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CauseKind {
    UntracedRequests,
    CallsWithoutUsage,
    MissingCacheCounts,
    Price,
    Fees,
    Unexplained,
}

impl CauseKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::UntracedRequests => "Requests that were never traced",
            Self::CallsWithoutUsage => "Calls without usage",
            Self::MissingCacheCounts => "Cache counts that a library left out",
            Self::Price => "Another price, or a discount",
            Self::Fees => "Fees",
            Self::Unexplained => "Unexplained",
        }
    }

    fn fix(self) -> &'static str {
        match self {
            Self::UntracedRequests => {
                "Find the app, script or batch job that uses these keys, and send its spans to this project. If it has a workspace of its own, compare one workspace at a time."
            }
            Self::CallsWithoutUsage => {
                "Have the library record usage. For OpenAI's streams, set `stream_options.include_usage`. The Libraries page names each library's setting."
            }
            Self::MissingCacheCounts => {
                "Upgrade the instrumentation library, or send the provider's usage object in `spanledger.usage.raw`. The Libraries page shows which library leaves them out."
            }
            Self::Price => {
                "Enter your price or discount under Prices, with the day on which it began. If the calls ran in another tier, record the response's `service_tier` on their spans."
            }
            Self::Fees => {
                "Fees other than web searches are in no span, so budget for them apart. A search is traced only where the library records the response's count."
            }
            Self::Unexplained => {
                "Narrow the traces with a filter, or the invoice to one workspace, so that both cover the same keys. If the usage or the cost export is missing, upload it, grouped by model."
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = GapCause)]
pub struct Cause {
    pub kind: CauseKind,
    /// Its part of billed less traced. Null where the model has no price and the export no cost.
    pub usd: Option<Money>,
    /// The counts don't say exactly how much of the gap is this cause's.
    pub is_estimate: bool,
    pub message: String,
    pub fix: &'static str,
}

#[derive(Default)]
pub(super) struct Causes(pub Vec<Cause>);

impl Causes {
    /// In order of kind, with one cause for each.
    pub fn add(&mut self, kind: CauseKind, usd: Option<Money>, is_estimate: bool, message: String) {
        let position = self.0.partition_point(|cause| cause.kind < kind);
        match self.0.get_mut(position).filter(|known| known.kind == kind) {
            Some(known) => {
                known.usd = known.usd.into_iter().chain(usd).reduce(|sum, more| sum + more);
                known.is_estimate |= is_estimate;
                known.message = format!("{} {message}", known.message).trim().to_owned();
            }
            None => self.0.insert(position, Cause { kind, usd, is_estimate, message, fix: kind.fix() }),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traced {
    pub totals: Totals,
    pub web_searches: u64,
    pub writes_of_assumed_lifetime: u64,
}

/// Billed less traced, in tokens. Within the rounding of dollars, each is zero.
struct Shortfall {
    input: i64,
    cached: i64,
    output: i64,
}

struct Explainer<'a> {
    bill: &'a Bill,
    traced: &'a Traced,
    tolerance: Money,
    causes: Causes,
}

/// `fees` are the provider's, as billed or estimated.
pub(super) fn explain(bill: &Bill, fees: Money, traced: &Traced) -> Causes {
    let mut explainer =
        Explainer { bill, traced, tolerance: bill.rounding + NEGLIGIBLE, causes: Causes::default() };
    let traced_fees =
        Money::from_usd(bill.rates.map_or(0.0, |rates| rates.web_search) * traced.web_searches as f64);
    let names = Vec::from_iter(bill.fee_names.iter().map(String::as_str)).join(", ");
    let message = format!(
        "${:.2} of fees are billed here ({}), and ${:.2} are traced.",
        fees.usd(),
        if names.is_empty() { "web searches" } else { &names },
        traced_fees.usd()
    );
    explainer.add(CauseKind::Fees, fees - traced_fees, false, message);
    explainer.explain_tokens(traced.totals.cost - traced_fees);
    explainer.causes
}

impl Explainer<'_> {
    fn add(&mut self, kind: CauseKind, usd: Money, is_estimate: bool, message: String) {
        if usd.0.abs() > self.tolerance.0 {
            self.causes.add(kind, Some(usd), is_estimate, message);
        }
    }

    fn explain_tokens(&mut self, traced_cost: Money) {
        let (billed, calls) = (self.bill.token_cost, self.traced.totals.model_calls);
        let gap = billed.unwrap_or_default() - traced_cost;
        if !self.bill.has_lines() {
            let message = format!(
                "The export has no line for these {calls} calls. They may be on another account, key or subscription."
            );
            return self.add(CauseKind::Unexplained, gap, false, message);
        }
        let counted = self.bill.tokens();
        if calls == 0 {
            let usd = billed.or(counted.and_then(|(priced, _)| priced.at_our_prices));
            let requests = self
                .bill
                .requests
                .map_or("its requests".to_owned(), |requests| format!("its {requests} requests"));
            if usd.is_none_or(|usd| usd.0.abs() > NEGLIGIBLE.0) {
                self.causes.add(
                    CauseKind::UntracedRequests,
                    usd,
                    false,
                    format!("None of {requests} is traced."),
                );
            }
            return;
        }
        let Some((priced, evidence)) = counted.filter(|_| self.bill.rates.is_some()) else {
            return self.explain_without_prices(billed.map(|_| gap));
        };
        let at_our_prices = priced.at_our_prices.unwrap_or_default();
        if evidence == Evidence::Dollars
            && self.is_in_proportion(priced.tokens, at_our_prices.usd() / traced_cost.usd())
        {
            return self.explain_proportion(gap, traced_cost);
        }
        if let Some(billed) = billed {
            self.add(CauseKind::Price, billed - at_our_prices, false, price_message(billed, at_our_prices));
        }
        self.explain_counts(priced.tokens, at_our_prices, traced_cost, evidence != Evidence::Counts);
    }

    fn explain_without_prices(&mut self, gap: Option<Money>) {
        if self.traced.totals.unpriced_calls > self.traced.totals.calls_without_usage {
            let message = "The model has no price, so its traced calls cost nothing.".to_owned();
            return self.causes.add(CauseKind::Price, gap, false, message);
        }
        let message =
            "The export gives only dollars here, with no model or kind of token to compare.".to_owned();
        self.add(CauseKind::Unexplained, gap.unwrap_or_default(), false, message);
    }

    /// Whether each kind of token is billed at `ratio` times what is traced of it.
    fn is_in_proportion(&self, billed: Tokens, ratio: f64) -> bool {
        let (traced, Some(rates)) = (self.traced.totals, self.bill.rates) else { return false };
        let pairs = [
            (
                TokenKind::Uncached,
                billed.input() - billed.cached(),
                traced.input_tokens.saturating_sub(traced.cache_read_tokens + traced.cache_write_tokens),
            ),
            (TokenKind::CacheRead, billed.of(TokenKind::CacheRead), traced.cache_read_tokens),
            (TokenKind::CacheWrite, billed.written(), traced.cache_write_tokens),
            (TokenKind::Output, billed.output(), traced.output_tokens),
        ];
        let fits = |(kind, billed, traced): (TokenKind, u64, u64)| {
            let (rate, expected) = (rate_of(kind, &rates), traced as f64 * ratio);
            (billed as f64 - expected).abs() * rate <= self.tolerance.usd() + expected * rate * 0.005
        };
        traced.calls_without_usage == 0 && pairs.into_iter().all(fits)
    }

    /// Requests that were never traced cannot make a bill smaller, but they can make it larger.
    fn explain_proportion(&mut self, gap: Money, traced_cost: Money) {
        if gap < Money::ZERO {
            return self.add(CauseKind::Price, gap, true, price_message(traced_cost + gap, traced_cost));
        }
        let message = format!(
            "Every kind of token costs {:.1}% more than is traced. That is a higher price, or untraced requests of the same kind: only the usage export can tell.",
            gap.usd() / traced_cost.usd() * 100.0
        );
        self.add(CauseKind::Unexplained, gap, false, message);
    }

    fn shortfall(&self, billed: Tokens, is_implied: bool) -> Shortfall {
        let traced = self.traced.totals;
        let less = |billed: u64, traced: u64, kind: TokenKind| {
            let rate = self.bill.rates.map_or(0.0, |rates| rate_of(kind, &rates));
            let difference = billed as i64 - traced as i64;
            if is_implied && difference.abs() as f64 * rate <= self.tolerance.usd() { 0 } else { difference }
        };
        Shortfall {
            input: less(billed.input(), traced.input_tokens, TokenKind::CacheRead),
            cached: less(
                billed.cached(),
                traced.cache_read_tokens + traced.cache_write_tokens,
                TokenKind::CacheRead,
            ),
            output: less(billed.output(), traced.output_tokens, TokenKind::Output),
        }
    }

    fn explain_counts(&mut self, billed: Tokens, at_our_prices: Money, traced_cost: Money, is_implied: bool) {
        let (traced, short) = (self.traced.totals, self.shortfall(billed, is_implied));
        let untraced = self.bill.requests.map(|requests| requests.saturating_sub(traced.model_calls));
        // The cache changes no output, so output shows whether whole calls are missing.
        let lacks_tokens = if billed.output() > 0 { short.output > 0 } else { short.input > 0 };
        let lacks_calls = lacks_tokens && (untraced != Some(0) || traced.calls_without_usage > 0);
        let has_silent_calls = traced.input_tokens > traced.cache_reported_tokens;
        let lacks_cache = short.cached > 0 && short.output >= 0 && (has_silent_calls || !lacks_tokens);

        let long_writes = billed.of(TokenKind::LongCacheWrite).min(self.traced.writes_of_assumed_lifetime);
        let surcharge = self.bill.rates.map_or(0.0, |rates| rates.long_cache_write - rates.cache_write);
        let of_lifetime = Money::from_usd(long_writes as f64 * surcharge);
        let message = format!("{long_writes} tokens were cached for long, and their spans don't say so.");
        self.add(CauseKind::MissingCacheCounts, of_lifetime, is_implied, message);

        let mut left = at_our_prices - traced_cost - of_lifetime;
        if lacks_calls {
            let by_output =
                Money::from_usd(at_our_prices.usd() * short.output as f64 / billed.output().max(1) as f64);
            let missing = if lacks_cache { by_output } else { left.max(Money::ZERO) };
            self.explain_missing_calls(missing, untraced, traced_cost, &short, is_implied || lacks_cache);
            left = left - missing;
        }
        if lacks_cache {
            let message = format!(
                "{} tokens were read from the cache or written to it, and no span counts them so.",
                short.cached
            );
            self.add(CauseKind::MissingCacheCounts, left, is_implied || lacks_calls, message);
        } else if [short.input, short.cached, short.output] == [0; 3] {
            let message =
                "The tokens agree, but the spans were priced in another tier, region or size of context."
                    .to_owned();
            self.add(CauseKind::Price, left, is_implied, message);
        } else {
            let message = format!(
                "Against the traces, the bill has {:+} input and {:+} output tokens.",
                short.input, short.output
            );
            self.add(CauseKind::Unexplained, left, false, message);
        }
    }

    /// `untraced` is `None` where the export doesn't count requests.
    fn explain_missing_calls(
        &mut self,
        missing: Money,
        untraced: Option<u64>,
        traced_cost: Money,
        short: &Shortfall,
        is_estimate: bool,
    ) {
        let (calls, without_usage) = (self.traced.totals.model_calls, self.traced.totals.calls_without_usage);
        let of_calls_without_usage = match untraced {
            Some(untraced) => missing.usd() * without_usage as f64 / (without_usage + untraced) as f64,
            None if without_usage == calls => missing.usd(),
            // They are taken to cost as much as the others, unless twice that would explain it all.
            None => {
                let as_others = traced_cost.usd() * without_usage as f64 / (calls - without_usage) as f64;
                if missing.usd() <= 2.0 * as_others { missing.usd() } else { as_others }
            }
        };
        let of_calls_without_usage = Money::from_usd(of_calls_without_usage);
        let is_estimate = is_estimate || (without_usage > 0 && untraced != Some(0));
        let message = format!("{without_usage} of the {calls} traced calls have no token counts.");
        self.add(CauseKind::CallsWithoutUsage, of_calls_without_usage, is_estimate, message);
        let message = match untraced {
            Some(untraced) => format!("Of {} billed requests, the traces have {calls}.", calls + untraced),
            None => format!(
                "{} input and {} output tokens are billed that no span has.",
                short.input.max(0),
                short.output.max(0)
            ),
        };
        self.add(CauseKind::UntracedRequests, missing - of_calls_without_usage, is_estimate, message);
    }
}

fn price_message(billed: Money, at_our_prices: Money) -> String {
    match (billed.usd() / at_our_prices.usd() - 1.0) * 100.0 {
        percent if !percent.is_finite() => {
            "The provider billed for tokens that our prices make free.".to_owned()
        }
        percent => format!(
            "These tokens are billed at {:.1}% {} than our price.",
            percent.abs(),
            if percent < 0.0 { "less" } else { "more" }
        ),
    }
}
