//! What explains a change in cost.

use leptos::prelude::*;
use spanledger_model::Money;
use spanledger_query::dashboards::{Column, CostChange, CostChanges, CostDriver};
use spanledger_query::{Measure, Source, Unit};

use super::names;
use super::panels::{Painter, note, only};
use super::table::number;
use crate::charts::Figure;
use crate::format;
use crate::widgets::{self, Tone};

const HEADINGS: [&str; 7] = [
    "What changed",
    "#Before",
    "#Now",
    "#Change",
    "Size",
    "#From the number of calls",
    "#From the cost of a call",
];

pub(super) fn changes(painter: &Painter, changes: &CostChanges) -> AnyView {
    let Some(whole) = changes.whole else {
        return note("Nothing was recorded before this period. Choose a shorter one to compare.");
    };
    let largest = changes.drivers.iter().map(|driver| difference(driver.change).abs()).fold(0.0, f64::max);
    let rows: Vec<AnyView> = changes.drivers.iter().map(|driver| row(painter, driver, largest)).collect();
    let table = (!rows.is_empty()).then(|| widgets::table(&HEADINGS, rows));
    view! { <p class="panel-lead">{summary(whole, changes.cache_lost_change_usd)}</p> {table} }.into_any()
}

fn difference(change: CostChange) -> f64 {
    change.cost_usd - change.previous_cost_usd
}

fn dollars(usd: f64) -> String {
    format::money(Money::from_usd(usd))
}

fn signed(usd: f64) -> String {
    format!("{}{}", if Money::from_usd(usd) > Money::ZERO { "+" } else { "" }, dollars(usd))
}

fn summary(whole: CostChange, cache_lost_change: f64) -> String {
    let mut words =
        format!("Cost went from {} to {}.", dollars(whole.previous_cost_usd), dollars(whole.cost_usd));
    if let Some((calls, each)) = whole.from_calls_usd.zip(whole.from_cost_per_call_usd) {
        words += &format!(
            " The number of calls explains {}, and the cost of a call {}.",
            signed(calls),
            signed(each)
        );
    }
    if Money::from_usd(cache_lost_change) != Money::ZERO {
        let direction = if cache_lost_change > 0.0 { "more" } else { "less" };
        words += &format!(" Cache misses cost {} {direction} than before.", dollars(cache_lost_change.abs()));
    }
    words
}

fn row(painter: &Painter, driver: &CostDriver, largest: f64) -> AnyView {
    let (change, difference) = (driver.change, difference(driver.change));
    let tone = if difference > 0.0 { Tone::Bad } else { Tone::Good }.class();
    let (cost, key) = (
        Column { measure: Measure::Cost, unit: Unit::Usd, source: Source::Calls },
        only(&driver.group_by, Some(&driver.key)),
    );
    let figure = painter.figure(cost, Some(&key), Some(change.cost_usd));
    let part = |usd: Option<f64>| number(widgets::span("muted", usd.map_or_else(|| "–".to_owned(), signed)));
    let cells = vec![
        number(dollars(change.previous_cost_usd).into_any()),
        number(dollars(change.cost_usd).into_any()),
        number(widgets::span(format!("toned {tone}"), signed(difference))),
        view! { <td class="size">{widgets::meter(tone, difference.abs() / largest)}</td> }.into_any(),
        part(change.from_calls_usd),
        part(change.from_cost_per_call_usd),
    ];
    let (kind, name) = (names::dimension(&driver.group_by), names::key(&driver.group_by, Some(&driver.key)));
    view! { <tr data-row=""><td class="clip key">{widgets::span("kind muted", kind)} {Figure::anchor(figure, "", name.into_any())}</td>{cells}</tr> }
        .into_any()
}
