//! Usage by up to three keys, on Explore and on a dashboard.

use leptos::prelude::*;
use spanledger_model::Money;
use spanledger_query::usage::{UsageReport, UsageRow};
use spanledger_query::{Dimension, Measure, Source, wire};

use crate::dashboards::names;
use crate::dashboards::table::number;
use crate::lists::drill_down;
use crate::{Page, format, widgets};

const FIGURES: [&str; 7] = ["#Cost", "#Share", "#Calls", "#Input", "#Cache hits", "#Output", "#Avoidable"];

pub(super) fn grouping_name(name: &str) -> String {
    name.parse::<Dimension>().map_or_else(|_| format::label(name), |dimension| names::dimension(&dimension))
}

pub(crate) fn usage_table(page: &Page, report: &UsageReport) -> AnyView {
    let keys: Vec<String> =
        report.group_by.iter().map(|name| grouping_name(name).replace('#', "＃")).collect();
    let headings: Vec<&str> = keys.iter().map(String::as_str).chain(FIGURES).collect();
    let whole = report.totals.cost_usd;
    let mut rows = Vec::new();
    // Traces without a call make a row of zeros.
    let has_figures = |row: &&UsageRow| {
        let wire::Totals { model_calls, usage, cost_usd, .. } = &row.totals;
        *model_calls > 0 || *cost_usd > Money::ZERO || usage.input_tokens.max(usage.output_tokens) > Some(0)
    };
    let mut above: &[Option<String>] = &[];
    for row in report.rows.iter().filter(has_figures) {
        let repeated = row.keys.iter().zip(above).take_while(|(own, above)| own == above).count();
        above = &row.keys;
        let key = |(position, label): (usize, &Option<String>)| {
            let class = if position < repeated { "key muted" } else { "key" };
            view! { <td class=class>{widgets::span("", label.as_deref().unwrap_or("(none)"))}</td> }
                .into_any()
        };
        let keys: Vec<AnyView> = row.labels.iter().enumerate().map(key).collect();
        rows.push(
            view! { <tr data-row="">{keys}{figures(cost(page, row), &row.totals, whole)}</tr> }.into_any(),
        );
    }
    let total = figures(widgets::total_cost(whole, report.totals.unpriced_calls), &report.totals, whole);
    rows.push(view! { <tr class="total"><td colspan=keys.len()>"Total"</td>{total}</tr> }.into_any());
    widgets::div("usage-table", [widgets::table(&headings, rows)])
}

fn cost(page: &Page, row: &UsageRow) -> AnyView {
    let sessions = row.calls.as_ref().map(|calls| {
        let link = drill_down::link(page, &calls.q, Source::Calls, Measure::Cost, None);
        link.with_some("from", calls.from)
            .with_some("to", calls.to)
            .with_some("range", calls.from.is_none().then_some("all"))
    });
    super::linked_cost(page, row.totals.cost_usd, row.totals.unpriced_calls, sessions)
}

fn figures(cost: AnyView, totals: &wire::Totals, whole: Money) -> Vec<AnyView> {
    let tokens = |count: Option<u64>| format::total_tokens(count.unwrap_or(0), totals.calls_without_usage);
    let others = [
        if whole > Money::ZERO {
            format::percent(Some(totals.cost_usd.usd() / whole.usd()))
        } else {
            "–".into()
        },
        format::count(totals.model_calls),
        tokens(totals.usage.input_tokens),
        totals.cache_hit_rate.map_or("–".into(), |rate| format::percent(Some(rate))),
        tokens(totals.usage.output_tokens),
        format::money(totals.avoidable_usd),
    ];
    [cost].into_iter().chain(others.map(IntoAny::into_any)).map(number).collect()
}
