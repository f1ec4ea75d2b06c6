//! The runs of one dataset by score and cost, to show which gives the most for its money.

use std::collections::BTreeSet;

use leptos::prelude::*;
use spanledger_evals::{Estimate, Run};
use spanledger_model::Money;

use super::chart::{label, line};
use super::parts::{amount, block, card, interval};
use super::run_scores::gaps;
use crate::widgets::{self, span};
use crate::{Page, format};

const TOP: f64 = 14.0;
const HEIGHT: f64 = 160.0;
const MAX_RUNS: usize = 200;
const MAX_CHOICES: usize = 8;
/// More names would cover each other.
const MAX_NAMED: usize = 4;

struct Point<'a> {
    run: &'a Run,
    cost: f64,
    mean: f64,
    estimate: Estimate,
    is_rate: bool,
}

impl<'a> Point<'a> {
    /// `score` is a name, or else the pass rate.
    fn of(run: &'a Run, score: Option<&str>) -> Option<Self> {
        // A few easy cases would make a run that ended early look the best.
        let summary = run.summary.as_ref().filter(|summary| gaps(run, summary).is_none())?;
        let (estimate, is_rate) = match score {
            Some(name) => summary.score(name).map(|score| (score.estimate, score.is_share))?,
            None => (summary.pass_rate, true),
        };
        Some(Self { run, cost: summary.mean_cost_usd()?, mean: estimate.mean?, estimate, is_rate })
    }

    fn beats(&self, other: &Self) -> bool {
        self.cost <= other.cost
            && self.mean >= other.mean
            && (self.cost, self.mean) != (other.cost, other.mean)
    }
}

/// For the dataset of the latest run. `None` with fewer than two runs that have a cost.
pub fn score_against_cost(page: &Page, all: &[Run]) -> Option<AnyView> {
    let dataset = &all.iter().find(|run| !run.dataset.is_empty())?.dataset;
    let runs = Vec::from_iter(
        all.iter().filter(|run| run.dataset == *dataset && run.summary.is_some()).take(MAX_RUNS),
    );
    let scores = runs.iter().filter_map(|run| Some(run.telling(&run.summary.as_ref()?.scores))).flatten();
    let names: BTreeSet<&str> = scores.map(|score| score.name.as_str()).collect();
    let points_of = |score| Vec::from_iter(runs.iter().filter_map(|run| Point::of(run, score)));
    let choices = [None].into_iter().chain(names.into_iter().map(Some));
    let choices = Vec::from_iter(choices.filter(|score| points_of(*score).len() > 1).take(MAX_CHOICES));
    let score = *choices.iter().find(|score| **score == page.parameter("score")).or(choices.first())?;
    let points = points_of(score);

    let choice = |other: &Option<&str>| {
        (other.unwrap_or("Pass rate").to_owned(), page.here().with_some("score", *other), *other == score)
    };
    let switch = (choices.len() > 1).then(|| widgets::choices("switch", "Score", choices.iter().map(choice)));
    let mut notes = vec![
        span("swatch series-1", "No other run is both cheaper and higher"),
        span("", "Bars are 95% confidence intervals."),
    ];
    let left_out = (runs.len() - points.len()) as u64;
    notes.extend((left_out > 0).then(|| {
        span(
            "",
            format!(
                "Runs that are not shown, since they are partial or lack a cost or this score: {left_out}."
            ),
        )
    }));
    let versions: BTreeSet<u32> = points.iter().map(|point| point.run.dataset_version).collect();
    notes.extend((versions.len() > 1).then(|| span("", "The runs used different versions of the dataset.")));
    let svg = view! { <svg class="score-chart" role="group" aria-label="Each run's score against its cost">{draw(page, &points)}</svg> };
    let title = format!("{} against the cost of a trial, on {dataset}", score.unwrap_or("Pass rate"));
    Some(card(
        title,
        vec![switch.into_any()],
        block("card-body", vec![svg.into_any(), block("legend", notes)]),
    ))
}

fn draw(page: &Page, points: &[Point]) -> Vec<AnyView> {
    let is_rate = points.iter().all(|point| point.is_rate);
    let means = || points.iter().map(|point| point.mean);
    let (low, high) = (means().fold(0.0, f64::min).floor(), means().fold(1.0, f64::max).ceil());
    let max_cost = points.iter().map(|point| point.cost).fold(1e-9, f64::max) * 1.15;
    let x = |cost: f64| format!("{:.2}%", 5.0 + 92.0 * cost / max_cost);
    let y = |value: f64| format!("{:.1}", TOP + HEIGHT * (high - value.clamp(low, high)) / (high - low));

    let mut parts = Vec::new();
    for share in (0..=4).map(|quarter| f64::from(quarter) / 4.0) {
        let (value, cost) = (low + (high - low) * share, max_cost * share);
        parts.push(line("grid", ("5%".into(), y(value)), ("100%".into(), y(value))));
        parts.push(label("4%".into(), y(value), "end", amount(Some(value), is_rate)));
        parts.push(label(
            x(cost),
            (TOP + HEIGHT + 16.0).to_string(),
            "middle",
            format::money(Money::from_usd(cost)),
        ));
    }
    let is_best = |point: &Point| !points.iter().any(|other| other.beats(point));
    let mut best = Vec::from_iter(points.iter().filter(|point| is_best(point)));
    best.sort_by(|left, right| left.cost.total_cmp(&right.cost));
    best.dedup_by(|later, first| later.cost == first.cost);
    let frontier =
        Vec::from_iter(best.windows(2).map(|pair| {
            line("trend", (x(pair[0].cost), y(pair[0].mean)), (x(pair[1].cost), y(pair[1].mean)))
        }));
    parts.push(view! { <g class="series-1">{frontier}</g> }.into_any());
    for point @ Point { run, cost, mean, estimate, .. } in points.iter().rev() {
        let tip = format!(
            "{}: {} at {} a trial\n95% interval: {}",
            run.name,
            amount(Some(*mean), is_rate),
            format::money(Money::from_usd(*cost)),
            interval(estimate, is_rate)
        );
        let range = line(
            "range",
            (x(*cost), y(estimate.low.unwrap_or(*mean))),
            (x(*cost), y(estimate.high.unwrap_or(*mean))),
        );
        let is_named = best.iter().rev().take(MAX_NAMED).any(|named| named.run.id == run.id);
        let name = is_named.then(|| {
            view! { <text x=x(*cost) y=y(*mean) dx="8" dy="14">{format::excerpt(&run.name, 28)}</text> }
                .into_any()
        });
        let dot = view! { <circle cx=x(*cost) cy=y(*mean) r="4.5"/> }.into_any();
        let (target, class) = (
            page.link("/evals/runs").segment(&run.id).href(),
            if is_best(point) { "series-1" } else { "beaten" },
        );
        parts.push(view! { <a href=target class=class aria-label=tip.clone() data-tip=tip.clone()>{range} {dot} {name}</a> }.into_any());
    }
    parts
}
