//! Pairs one provider's billed lines with its traced calls, by day and model.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use spanledger_ledger::Ledger;
use spanledger_model::{Billing, Filter, Money, Timestamp};
use spanledger_query::wire;
use spanledger_store::TracedDay;

use super::bill::{Bill, Evidence, quote, quote_line};
use super::causes::{CauseKind, Causes, Traced, explain};
use super::lines::{Export, ExportKind, Item, Provider, TokenKind};
use super::overlap::current_lines;
use super::report::{Billed, Row};

const DAY: Duration = Duration::from_hours(24);

pub(super) struct Comparison<'a> {
    pub ledger: &'a Ledger,
    pub provider: Provider,
    /// The latest first.
    pub exports: &'a [Export],
    pub filter: &'a Filter,
}

#[derive(Default)]
struct Pair {
    bill: Bill,
    traced: Traced,
    traced_names: BTreeSet<String>,
}

/// One day's pairs, by the model's identity. The empty one has the lines that name no model.
#[derive(Default)]
struct Day {
    pairs: BTreeMap<String, Pair>,
    has_cost_export: bool,
    /// The usage, or the cost, is not grouped by model.
    has_ungrouped_usage: bool,
    has_ungrouped_cost: bool,
}

impl Comparison<'_> {
    pub fn rows(&self, traced: &[TracedDay]) -> Vec<Row> {
        let mut days = self.billed_days();
        for found in traced {
            let quote = quote(self.ledger, self.provider, &found.model, found.start, &Billing::default(), 1);
            let pair = days.entry(found.start).or_default().pairs.entry(quote.model).or_default();
            pair.bill.rates = quote.rates;
            pair.traced.totals += found.totals;
            pair.traced.web_searches += found.web_searches;
            pair.traced.writes_of_assumed_lifetime += found.writes_of_assumed_lifetime;
            pair.traced_names.insert(found.model.clone());
        }
        let mut rows = Vec::new();
        for (start, day) in days {
            if day.has_ungrouped_cost || (day.has_ungrouped_usage && !day.has_cost_export) {
                rows.push(self.whole_day(start, day));
                continue;
            }
            let has_own_lines = |(model, pair): &(String, Pair)| {
                !(day.has_ungrouped_usage && model.is_empty() && pair.bill.fees == Money::ZERO)
            };
            let pairs = day.pairs.into_iter().filter(has_own_lines);
            rows.extend(pairs.map(|(model, pair)| self.row(start, model, &pair, day.has_cost_export)));
        }
        rows
    }

    fn billed_days(&self) -> BTreeMap<Timestamp, Day> {
        let mut identities: HashMap<&str, String> = HashMap::new();
        for (key, _) in self.exports.iter().flat_map(|export| &export.lines) {
            identities.entry(&key.model).or_insert_with(|| quote_line(self.ledger, self.provider, key).model);
        }
        let day_start = self.exports.first().map_or(0, |latest| latest.day_start.0);
        let mut days: BTreeMap<Timestamp, Day> = BTreeMap::new();
        for (export, key, amounts) in current_lines(self.exports, &identities) {
            let start = key.start.0 - (key.start.0 - day_start).rem_euclid(Timestamp::NANOSECONDS_PER_DAY);
            let (day, quote) =
                (days.entry(Timestamp(start)).or_default(), quote_line(self.ledger, self.provider, key));
            let bill = &mut day.pairs.entry(quote.model).or_default().bill;
            let is_ungrouped = key.model.is_empty() && !matches!(key.item, Item::Fee(_));
            if export.kind == ExportKind::Usage {
                bill.add_usage(key, amounts, quote.rates);
                day.has_ungrouped_usage |= is_ungrouped;
            } else {
                bill.add_cost(key, amounts, quote.rates, export.is_anthropic_csv);
                day.has_cost_export = true;
                day.has_ungrouped_cost |= is_ungrouped && amounts.cost != Some(Money::ZERO);
            }
        }
        days
    }

    fn row(&self, start: Timestamp, identity: String, pair: &Pair, has_cost_export: bool) -> Row {
        let bill = &pair.bill;
        let fees = if has_cost_export { bill.fees } else { bill.search_fees };
        let counted = bill.tokens();
        let token_cost = bill.token_cost.or(counted.and_then(|(priced, _)| priced.at_our_prices));
        let tokens =
            counted.filter(|(_, evidence)| *evidence == Evidence::Counts).map(|(priced, _)| priced.tokens);
        let billed = Billed {
            model_calls: bill.requests,
            usage: wire::Usage {
                input_tokens: tokens.map(|tokens| tokens.input()),
                cache_read_tokens: tokens.map(|tokens| tokens.of(TokenKind::CacheRead)),
                cache_write_tokens: tokens.map(|tokens| tokens.written()),
                output_tokens: tokens.map(|tokens| tokens.output()),
                reasoning_tokens: None,
            },
            cost_usd: token_cost.map(|cost| cost + fees),
            cost_is_estimate: bill.token_cost.is_none() && bill.has_lines(),
            ..Billed::default()
        };
        let model = bill.model.clone().or(pair.traced_names.first().cloned()).unwrap_or(identity);
        let names: Vec<String> = pair.traced_names.iter().map(|name| Filter::term("model", name)).collect();
        let models = if names.is_empty() {
            Filter::term("model", &model)
        } else {
            format!("({})", names.join(" OR "))
        };
        let causes = explain(bill, fees, &pair.traced);
        self.finish(
            start,
            Some(model).filter(|model| !model.is_empty()),
            billed,
            pair.traced.totals,
            causes,
            &models,
        )
    }

    /// For an export that doesn't name models. A usage export that does still explains its part.
    fn whole_day(&self, start: Timestamp, mut day: Day) -> Row {
        let unnamed = day.pairs.entry(String::new()).or_default().bill.clone();
        let mut billed =
            self.row(start, String::new(), &Pair { bill: unnamed.clone(), ..Pair::default() }, true).billed;
        let (mut traced, mut causes) = (spanledger_model::Totals::default(), Causes::default());
        let mut cost = unnamed.token_cost.map(|cost| cost + unnamed.fees);
        for (model, pair) in day.pairs.iter() {
            traced += pair.traced.totals;
            if model.is_empty() || !pair.bill.has_lines() {
                continue;
            }
            cost = cost.map(|cost| cost + pair.bill.token_cost.unwrap_or_default() + pair.bill.fees);
            for cause in explain(&pair.bill, pair.bill.search_fees, &pair.traced).0 {
                causes.add(cause.kind, cause.usd, cause.is_estimate, format!("{model}: {}", cause.message));
            }
        }
        billed.cost_usd = cost;
        let left = cost.map(|cost| cost - traced.cost - causes.0.iter().filter_map(|cause| cause.usd).sum());
        if left.is_none_or(|left| left.0.abs() > unnamed.rounding.0 + 10_000) {
            let (kind, message) = match traced.model_calls {
                0 => (CauseKind::UntracedRequests, "No call of this day is traced."),
                _ => (
                    CauseKind::Unexplained,
                    "The export is not grouped by model or line item, so the rest cannot be split.",
                ),
            };
            causes.add(kind, left, false, message.into());
        }
        self.finish(start, None, billed, traced, causes, "")
    }

    fn finish(
        &self,
        start: Timestamp,
        model: Option<String>,
        billed: Billed,
        traced: spanledger_model::Totals,
        Causes(causes): Causes,
        models: &str,
    ) -> Row {
        let gap_usd = billed.cost_usd.map(|cost| cost - traced.cost);
        let explained: Money = causes.iter().filter_map(|cause| cause.usd).sum();
        Row {
            // A day that begins in the evening is mostly the next one.
            day: (start + DAY / 2).to_jiff().strftime("%Y-%m-%d").to_string(),
            provider: self.provider,
            model,
            billed,
            traced: traced.into(),
            gap_usd,
            rounding_usd: gap_usd.map_or(Money::ZERO, |gap| gap - explained),
            causes,
            q: self.filter.and(format!("provider:{} {models}", self.provider).trim()),
            from: start,
            to: start + DAY,
        }
    }
}
