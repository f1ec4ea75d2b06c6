//! Billed beside traced, for each day and model.

use std::collections::BTreeSet;

use serde::Serialize;
use spanledger_model::{Money, Timestamp};
use spanledger_query::spreadsheet::{csv_file, dollars, guarded, headings, number};
use spanledger_query::wire;
use utoipa::ToSchema;

use super::Invoice;
use super::causes::{Cause, CauseKind, Causes};
use super::lines::Provider;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Reconciliation {
    /// The uploads that it draws on, the latest first.
    pub invoices: Vec<Invoice>,
    /// The workspaces or projects that they name.
    pub workspaces: BTreeSet<String>,
    /// Of the rows whose billed cost is known.
    pub billed_usd: Money,
    /// Some of `billed_usd` is billed tokens at our prices, since no cost export covers them.
    pub billed_is_estimate: bool,
    pub traced_usd: Money,
    pub gap_usd: Money,
    /// Of all the rows.
    pub causes: Vec<Cause>,
    pub rounding_usd: Money,
    /// By day, and then the most expensive first.
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = InvoiceRow)]
pub struct Row {
    /// Such as `2026-03-01`.
    pub day: String,
    pub provider: Provider,
    /// Null for fees, and for a day whose export is not grouped by model.
    pub model: Option<String>,
    pub billed: Billed,
    pub traced: wire::Totals,
    /// Billed less traced.
    pub gap_usd: Option<Money>,
    /// With `rounding_usd`, they add up to `gap_usd`.
    pub causes: Vec<Cause>,
    /// Anthropic's CSV rounds each line to cents.
    pub rounding_usd: Money,
    /// The filter and the time that find the traced calls.
    pub q: String,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// It has the fields of totals. What the exports don't say is null.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Billed {
    pub spans: Option<u64>,
    pub model_calls: Option<u64>,
    pub tool_calls: Option<u64>,
    pub retries: Option<u64>,
    pub guardrail_hits: Option<u64>,
    pub usage: wire::Usage,
    pub cost_usd: Option<Money>,
    /// No cost export covers it, so it is the billed tokens at our prices.
    pub cost_is_estimate: bool,
    pub unpriced_calls: Option<u64>,
}

impl Reconciliation {
    pub(super) fn add_up(&mut self) {
        self.rows.sort_by(|left, right| {
            let cost = |row: &Row| row.billed.cost_usd.unwrap_or_default().max(row.traced.cost_usd);
            left.day.cmp(&right.day).then(cost(right).cmp(&cost(left)))
        });
        let mut causes = Causes::default();
        for row in &self.rows {
            self.billed_usd += row.billed.cost_usd.unwrap_or_default();
            self.billed_is_estimate |= row.billed.cost_is_estimate;
            self.traced_usd += row.traced.cost_usd;
            self.rounding_usd += row.rounding_usd;
            row.causes
                .iter()
                .for_each(|cause| causes.add(cause.kind, cause.usd, cause.is_estimate, String::new()));
        }
        self.gap_usd = self.billed_usd - self.traced_usd;
        // A fee may be billed in one row and traced in another.
        causes.0.retain(|cause| cause.kind != CauseKind::Fees || cause.usd != Some(Money::ZERO));
        self.causes =
            causes.0.into_iter().map(|cause| Cause { message: cause.kind.title().into(), ..cause }).collect();
    }

    pub fn to_csv(&self) -> Vec<u8> {
        use CauseKind::*;
        let kinds = [UntracedRequests, CallsWithoutUsage, MissingCacheCounts, Price, Fees, Unexplained];
        let mut names = headings(&[
            "day",
            "provider",
            "model",
            "billed_usd",
            "billed_is_estimate",
            "traced_usd",
            "gap_usd",
            "billed_requests",
            "traced_calls",
            "billed_input_tokens",
            "traced_input_tokens",
            "billed_output_tokens",
            "traced_output_tokens",
            "rounding_usd",
        ]);
        names.extend(kinds.map(|kind| format!("{kind}_usd")));
        let cells = |row: &Row| {
            let (billed, traced) = (&row.billed, &row.traced);
            let mut cells = vec![
                row.day.clone(),
                row.provider.to_string(),
                guarded(row.model.as_deref().unwrap_or_default()).into_owned(),
                number(billed.cost_usd.map(dollars)),
                billed.cost_is_estimate.to_string(),
                dollars(traced.cost_usd),
                number(row.gap_usd.map(dollars)),
                number(billed.model_calls),
                traced.model_calls.to_string(),
                number(billed.usage.input_tokens),
                number(traced.usage.input_tokens),
                number(billed.usage.output_tokens),
                number(traced.usage.output_tokens),
                dollars(row.rounding_usd),
            ];
            let of_kind = |kind| {
                row.causes
                    .iter()
                    .find(|cause| cause.kind == kind)
                    .map_or(Some(Money::ZERO), |cause| cause.usd)
            };
            cells.extend(kinds.map(|kind| number(of_kind(kind).map(dollars))));
            cells
        };
        csv_file([names].into_iter().chain(self.rows.iter().map(cells)))
    }
}
