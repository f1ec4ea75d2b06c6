//! What explains a change in cost.
//!
//! Releases and prompt versions are left out: each new one takes over from the last, and would always rank first.

use std::collections::BTreeSet;

use spanledger_store::{Dimension, Figures, Measure, MeasureQuery, Measured, Selection, Source};

use super::scans::{Scans, Ticket};
use super::shapes::{CostChange, CostChanges, CostDriver};
use super::terms;

const DIMENSIONS: [Dimension; 4] =
    [Dimension::Service, Dimension::Agent, Dimension::Model, Dimension::Segment];
const MAX_KEYS: usize = 1000;

/// The scans of this period and of the one before, by one dimension.
struct Breakdown {
    dimension: Dimension,
    current: Ticket,
    previous: Ticket,
}

pub(super) struct Tickets([Breakdown; 4]);

pub(super) fn ask(scans: &mut Scans, current: &Selection, previous: &Selection) -> Tickets {
    Tickets(DIMENSIONS.map(|dimension| {
        let measures = [Measure::Cost, Measure::ModelCalls, Measure::UnpricedCalls, Measure::CacheLostCost];
        let measures =
            measures.into_iter().filter(|measure| measure.applies(Source::Calls, Some(&dimension)));
        let query = MeasureQuery::new(Source::Calls, measures).by(dimension.clone(), MAX_KEYS);
        Breakdown {
            dimension,
            current: scans.ask(current, query.clone()),
            previous: scans.ask(previous, query),
        }
    }))
}

pub(super) fn explain(scans: &Scans, tickets: &Tickets, selection: &Selection, limit: usize) -> CostChanges {
    let Tickets([by_service, ..]) = tickets;
    let now = &scans.answer(by_service.current).whole.figures;
    let before = &scans.answer(by_service.previous).whole.figures;
    let whole = change(now, before);
    let mut drivers: Vec<CostDriver> = Vec::new();
    for Breakdown { dimension, current, previous } in &tickets.0 {
        let (current, previous) = (scans.answer(*current), scans.answer(*previous));
        let keys: BTreeSet<&str> =
            current.groups.iter().chain(&previous.groups).filter_map(|group| group.key.as_deref()).collect();
        for key in keys {
            let change = change(&figures_of(current, key), &figures_of(previous, key));
            // A service with one agent, or a project with one model, would say the same twice.
            let repeats = |other: &CostChange| {
                (other.cost_usd, other.previous_cost_usd) == (change.cost_usd, change.previous_cost_usd)
            };
            let mut others = drivers.iter().filter(|other| other.group_by != *dimension);
            if change.cost_usd == change.previous_cost_usd
                || repeats(&whole)
                || others.any(|other| repeats(&other.change))
            {
                continue;
            }
            let q = terms::of_key(&selection.filter, Source::Calls, Measure::Cost, dimension, Some(key));
            drivers.push(CostDriver { group_by: dimension.clone(), key: key.to_owned(), change, q });
        }
    }
    let size = |driver: &CostDriver| (driver.change.cost_usd - driver.change.previous_cost_usd).abs();
    drivers.sort_by(|left, right| size(right).total_cmp(&size(left)));
    drivers.truncate(limit);
    let cache_lost_change_usd = sum(now, Measure::CacheLostCost) - sum(before, Measure::CacheLostCost);
    CostChanges { whole: Some(whole), cache_lost_change_usd, drivers }
}

fn figures_of(measured: &Measured, key: &str) -> Figures {
    let group = measured.groups.iter().find(|group| group.key.as_deref() == Some(key));
    group.map(|group| group.figures.clone()).unwrap_or_default()
}

fn sum(figures: &Figures, measure: Measure) -> f64 {
    figures.get(measure).unwrap_or_default()
}

/// More calls count at the earlier cost of a call.
fn change(now: &Figures, before: &Figures) -> CostChange {
    let priced_calls = |figures| sum(figures, Measure::ModelCalls) - sum(figures, Measure::UnpricedCalls);
    let (cost_usd, previous_cost_usd) = (sum(now, Measure::Cost), sum(before, Measure::Cost));
    let from_calls_usd = match (priced_calls(now), priced_calls(before)) {
        (0.0, 0.0) => None,
        (_, 0.0) => Some(cost_usd),
        (calls, previous_calls) => Some((calls - previous_calls) * previous_cost_usd / previous_calls),
    };
    let from_cost_per_call_usd = from_calls_usd.map(|from_calls| cost_usd - previous_cost_usd - from_calls);
    CostChange { cost_usd, previous_cost_usd, from_calls_usd, from_cost_per_call_usd }
}
