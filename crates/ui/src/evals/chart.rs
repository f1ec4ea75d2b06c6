//! A score over time: each step's mean or its share of each label, with a bar for its confidence interval.

use std::time::Duration;

use leptos::prelude::*;
use spanledger_evals::Estimate;
use spanledger_model::{ScoreSource, Timestamp};
use spanledger_query::scores::{ScoreKind, ScoreSummary};

use super::parts::{amount, block, interval, origin};
use crate::widgets::span;
use crate::{Link, format};

const TOP: f64 = 10.0;
const HEIGHT: f64 = 170.0;
const MAX_TICKS: i64 = 8;
const MAX_SERIES: usize = 8;

struct Scale {
    first: i64,
    step: i64,
    steps: i64,
    low: f64,
    high: f64,
    is_rate: bool,
}

impl Scale {
    /// `nudge` keeps the series of one step apart.
    fn x(&self, time: i64, nudge: f64) -> String {
        let place = ((time - self.first) / self.step) as f64 + 0.5 + nudge;
        format!("{:.2}%", 5.0 + 94.0 * place / self.steps as f64)
    }

    fn y(&self, value: f64) -> String {
        format!(
            "{:.1}",
            TOP + HEIGHT * (self.high - value.clamp(self.low, self.high)) / (self.high - self.low)
        )
    }

    fn label(&self, time: i64) -> String {
        let pattern = if self.step < Duration::from_secs(86_400).as_nanos() as i64 {
            "%b %-d, %H:%M"
        } else {
            "%b %-d"
        };
        Timestamp(time).to_jiff().strftime(pattern).to_string()
    }
}

struct Series {
    name: String,
    source: ScoreSource,
    is_rate: bool,
    /// The ends of the score's own scale.
    ends: Vec<f64>,
    /// In order of time, each with a mean.
    points: Vec<(i64, Estimate)>,
}

/// One for each of `totals`, or for each of its most frequent labels.
fn series_of(totals: &[ScoreSummary], steps: &[ScoreSummary]) -> Vec<Series> {
    let mut all = Vec::new();
    for total in totals {
        let series = |name: String, figure: &dyn Fn(&ScoreSummary) -> Estimate| {
            let point =
                |step: &ScoreSummary| Some((step.key.as_ref()?.parse::<Timestamp>().ok()?.0, figure(step)));
            let points = steps.iter().filter(|step| step.has_origin_of(total)).filter_map(point);
            Series {
                name,
                source: total.source,
                is_rate: total.kind != ScoreKind::Scale,
                ends: total.scale.iter().flat_map(|scale| scale.0).collect(),
                points: points.filter(|(_, estimate)| estimate.mean.is_some()).collect(),
            }
        };
        match total.kind {
            ScoreKind::PassFail => all.push(series(origin(total, totals), &ScoreSummary::figure)),
            ScoreKind::Scale => all.push(series(origin(total, totals), &|step| step.estimate)),
            ScoreKind::Label => all.extend(total.labels.iter().take(MAX_SERIES).map(|wanted| {
                let share = |step: &ScoreSummary| {
                    let none =
                        Estimate::of_share(0.0, step.labels.first().map_or(0, |label| label.share.samples));
                    step.labels
                        .iter()
                        .find(|label| label.label == wanted.label)
                        .map_or(none, |label| label.share)
                };
                let by =
                    if totals.len() > 1 { format!(" ({})", origin(total, totals)) } else { String::new() };
                series(format!("{}{by}", wanted.label), &share)
            })),
        }
    }
    all.retain(|series| !series.points.is_empty());
    all
}

/// Rates and numbers have a chart each. Each point leads to `link` with its stretch of time.
pub fn over_time(
    totals: &[ScoreSummary],
    steps: &[ScoreSummary],
    step: Duration,
    link: &Link,
) -> Vec<AnyView> {
    let (rates, numbers): (Vec<Series>, Vec<Series>) =
        series_of(totals, steps).into_iter().partition(|series| series.is_rate);
    [numbers, rates].iter().filter_map(|series| chart(series, step, link)).collect()
}

fn chart(series: &[Series], step: Duration, link: &Link) -> Option<AnyView> {
    let points = || series.iter().flat_map(|series| &series.points);
    let (first, last) = (points().map(|point| point.0).min()?, points().map(|point| point.0).max()?);
    let ends = |series: &Series| if series.ends.is_empty() { vec![0.0, 1.0] } else { series.ends.clone() };
    let values = || points().filter_map(|point| point.1.mean).chain(series.iter().flat_map(ends));
    let scale = Scale {
        first,
        step: step.as_nanos() as i64,
        steps: (last - first) / step.as_nanos() as i64 + 1,
        low: values().reduce(f64::min)?.floor(),
        high: values().reduce(f64::max)?.ceil(),
        is_rate: series[0].is_rate,
    };
    // A source keeps its colour from page to page, unless it has several series here.
    let has_own_sources = series.windows(2).all(|pair| pair[0].source != pair[1].source);
    let (mut drawn, mut legend) = (Vec::new(), Vec::new());
    for (index, one) in series.iter().enumerate() {
        let colour =
            if has_own_sources { [2, 4, 1, 7, 3][one.source as usize] } else { index % MAX_SERIES + 1 };
        let nudge = (index as f64 - (series.len() - 1) as f64 / 2.0) * (0.7 / series.len() as f64).min(0.12);
        drawn.push(
            view! { <g class=format!("series-{colour}")>{draw(one, &scale, nudge, link)}</g> }.into_any(),
        );
        legend.push(span(format!("swatch series-{colour}"), &one.name));
    }
    legend.push(span("", "Bars are 95% confidence intervals. Times are UTC."));
    let svg = view! { <svg class="score-chart" role="group" aria-label="The score over time">{axes(&scale)} {drawn}</svg> };
    Some(block("card-body", vec![svg.into_any(), block("legend", legend)]))
}

pub fn line(class: &'static str, (x1, y1): (String, String), (x2, y2): (String, String)) -> AnyView {
    view! { <line class=class x1=x1 y1=y1 x2=x2 y2=y2/> }.into_any()
}

pub fn label(x: String, y: String, anchor: &'static str, words: String) -> AnyView {
    view! { <text x=x y=y dy="4" text-anchor=anchor>{words}</text> }.into_any()
}

fn axes(scale: &Scale) -> Vec<AnyView> {
    let mut parts = Vec::new();
    for value in (0..=4).map(|quarter| scale.low + (scale.high - scale.low) * f64::from(quarter) / 4.0) {
        parts.push(line("grid", ("5%".into(), scale.y(value)), ("100%".into(), scale.y(value))));
        parts.push(label("4%".into(), scale.y(value), "end", amount(Some(value), scale.is_rate)));
    }
    for step in (0..scale.steps).step_by((1 + (scale.steps - 1) / MAX_TICKS) as usize) {
        let time = scale.first + step * scale.step;
        parts.push(label(scale.x(time, 0.0), (TOP + HEIGHT + 16.0).to_string(), "middle", scale.label(time)));
    }
    parts
}

fn draw(series: &Series, scale: &Scale, nudge: f64, link: &Link) -> Vec<AnyView> {
    let at = |time, value| (scale.x(time, nudge), scale.y(value));
    let middle = |(time, estimate): (i64, Estimate)| at(time, estimate.mean.unwrap_or_default());
    let mut parts: Vec<AnyView> =
        series.points.windows(2).map(|pair| line("trend", middle(pair[0]), middle(pair[1]))).collect();
    for (time, estimate) in &series.points {
        let (time, mean) = (*time, estimate.mean.unwrap_or_default());
        let (when, sample) = (scale.label(time), format::plural(estimate.samples, "score", "scores"));
        let tip = format!(
            "{}\n{when}: {} of {sample}\n95% interval: {}",
            series.name,
            amount(Some(mean), scale.is_rate),
            interval(estimate, scale.is_rate)
        );
        let range =
            line("range", at(time, estimate.low.unwrap_or(mean)), at(time, estimate.high.unwrap_or(mean)));
        let target = link.clone().with("from", Timestamp(time)).with("to", Timestamp(time + scale.step));
        let dot = view! { <circle cx=scale.x(time, nudge) cy=scale.y(mean) r="4"/> }.into_any();
        parts.push(
            view! { <a href=target.href() aria-label=tip.clone() data-tip=tip.clone()>{range} {dot}</a> }
                .into_any(),
        );
    }
    parts
}
