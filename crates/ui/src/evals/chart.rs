//! A score over time: each step's mean, with a bar for its confidence interval.

use std::time::Duration;

use leptos::prelude::*;
use spanledger_model::{ScoreSource, Timestamp};
use spanledger_query::scores::ScoreSummary;

use super::parts::{amount, block, interval, source_name};
use crate::widgets::span;
use crate::{Link, format};

const TOP: f64 = 10.0;
const HEIGHT: f64 = 170.0;
const MAX_LABELS: i64 = 8;

struct Scale {
    first: i64,
    step: i64,
    steps: i64,
    low: f64,
    high: f64,
    is_rate: bool,
}

impl Scale {
    /// `nudge` keeps the sources of one step apart.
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

type Point<'a> = (i64, f64, &'a ScoreSummary);

/// `summaries` are in order of source and time. Each point leads to `link` with its stretch of time.
pub fn over_time(summaries: &[ScoreSummary], step: Duration, link: &Link) -> Option<AnyView> {
    let start = |summary: &ScoreSummary| summary.key.as_ref()?.parse::<Timestamp>().ok();
    let points: Vec<Point> = summaries
        .iter()
        .filter_map(|summary| Some((start(summary)?.0, summary.estimate.mean?, summary)))
        .collect();
    let (first, last) =
        (points.iter().map(|point| point.0).min()?, points.iter().map(|point| point.0).max()?);
    let means = || points.iter().map(|point| point.1);
    let scale = Scale {
        first,
        step: step.as_nanos() as i64,
        steps: (last - first) / step.as_nanos() as i64 + 1,
        low: means().fold(0.0, f64::min).floor(),
        high: means().fold(1.0, f64::max).ceil(),
        is_rate: points.iter().all(|point| point.2.binary),
    };
    let series: Vec<&[Point]> = points.chunk_by(|left, right| left.2.source == right.2.source).collect();
    let nudge = |index: usize| (index as f64 - (series.len() - 1) as f64 / 2.0) * 0.12;
    let drawn: Vec<AnyView> =
        series.iter().enumerate().map(|(index, points)| draw(points, &scale, nudge(index), link)).collect();
    let name = |points: &&[Point]| {
        span(
            format!("swatch {}", colour(points[0].2.source)),
            source_name(points[0].2.source, points[0].2.synthetic),
        )
    };
    let legend = series
        .iter()
        .map(name)
        .chain([span("", "Bars are 95% confidence intervals. Times are UTC.")])
        .collect();
    let svg = view! { <svg class="score-chart" role="group" aria-label="The score over time">{axes(&scale)} {drawn}</svg> };
    Some(block("card-body", vec![svg.into_any(), block("legend", legend)]))
}

fn colour(source: ScoreSource) -> String {
    format!("series-{}", [2, 4, 1, 7, 3][source as usize])
}

fn line(class: &'static str, (x1, y1): (String, String), (x2, y2): (String, String)) -> AnyView {
    view! { <line class=class x1=x1 y1=y1 x2=x2 y2=y2/> }.into_any()
}

fn label(x: String, y: String, anchor: &'static str, words: String) -> AnyView {
    view! { <text x=x y=y dy="4" text-anchor=anchor>{words}</text> }.into_any()
}

fn axes(scale: &Scale) -> Vec<AnyView> {
    let mut parts = Vec::new();
    for value in (0..=4).map(|quarter| scale.low + (scale.high - scale.low) * f64::from(quarter) / 4.0) {
        parts.push(line("grid", ("5%".into(), scale.y(value)), ("100%".into(), scale.y(value))));
        parts.push(label("4%".into(), scale.y(value), "end", amount(Some(value), scale.is_rate)));
    }
    for step in (0..scale.steps).step_by((1 + (scale.steps - 1) / MAX_LABELS) as usize) {
        let time = scale.first + step * scale.step;
        parts.push(label(scale.x(time, 0.0), (TOP + HEIGHT + 16.0).to_string(), "middle", scale.label(time)));
    }
    parts
}

fn draw(points: &[Point], scale: &Scale, nudge: f64, link: &Link) -> AnyView {
    let at = |time, value| (scale.x(time, nudge), scale.y(value));
    let mut parts: Vec<AnyView> = points
        .windows(2)
        .map(|pair| line("trend", at(pair[0].0, pair[0].1), at(pair[1].0, pair[1].1)))
        .collect();
    for &(time, mean, ScoreSummary { estimate, .. }) in points {
        let (when, sample) = (scale.label(time), format::plural(estimate.samples, "score", "scores"));
        let tip = format!(
            "{when}: {} of {sample}\n95% interval: {}",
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
    view! { <g class=colour(points[0].2.source)>{parts}</g> }.into_any()
}
