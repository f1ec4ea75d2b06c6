//! What is drawn between the axes.

use std::collections::BTreeMap;
use std::fmt::Write;

use leptos::prelude::*;
use spanledger_model::Timestamp;
use spanledger_query::Bucket;

use super::axes::{self, Scale};
use super::{Chart, Figure, Mark, Series, Shape, Timeline, percent, value};
use crate::{Link, format};

/// Of a bucket's width.
const BAR_WIDTH: f64 = 0.78;
/// In percent of the chart, so that a lone bar is no wall.
const WIDEST_BAR: f64 = 9.0;
const LABEL_CHARACTERS: usize = 48;
const MAX_MARKS_IN_A_TIP: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gaps {
    Left,
    Bridged,
}

/// In a box of 100 by 100. A point with no neighbour is a line of no length, which its round cap shows.
pub(super) fn path(values: &[Option<f64>], scale: Scale, gaps: Gaps) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (position, value) in values.iter().enumerate() {
        let Some(value) = value else {
            is_drawing &= gaps == Gaps::Bridged;
            continue;
        };
        let (x, y) = ((position as f64 + 0.5) / values.len() as f64 * 100.0, scale.place(*value));
        let _ = if is_drawing { write!(path, "L{x:.2} {y:.2}") } else { write!(path, "M{x:.2} {y:.2}h0") };
        is_drawing = true;
    }
    path
}

pub(super) fn lines(series: &[Series], scale: Scale) -> AnyView {
    let line = |series: &Series| {
        let (bridged, known) =
            (path(&series.values, scale, Gaps::Bridged), path(&series.values, scale, Gaps::Left));
        view! { <g class=series.class.clone()><path class="bridge" d=bridged/><path d=known/></g> }.into_any()
    };
    let lines: Vec<AnyView> = series.iter().rev().map(line).collect();
    view! { <svg class="lines" viewBox="0 0 100 100" preserveAspectRatio="none">{lines}</svg> }.into_any()
}

/// For each bucket, a strip that holds its tooltip and its link, and its bars or points.
pub(super) fn columns(chart: &Chart, starts: &[Timestamp], scale: Scale) -> AnyView {
    let width = 100.0 / starts.len() as f64;
    let column = |(position, start): (usize, &Timestamp)| {
        let (part, middle) = (chart.timeline.part(*start), (position as f64 + 0.5) * width);
        let known = chart.series.iter().filter_map(|series| Some((series, (*series.values.get(position)?)?)));
        let values: Vec<(&Series, f64)> =
            known.filter(|(_, value)| chart.shape == Shape::Lines || *value > 0.0).collect();
        let shapes = match chart.shape {
            Shape::Bars => bars(&values, part, scale, middle, (width * BAR_WIDTH).min(WIDEST_BAR)),
            Shape::Lines => points(&values, part, scale, middle),
        };
        let strip = view! { <rect class="strip" x=percent(middle - width / 2.0) width=percent(width) height="100%"/> };
        let is_sum = chart.shape == Shape::Bars && chart.link.is_some();
        let strip = match values.iter().find(|(_, value)| *value > 0.0) {
            None => strip.into_any(),
            Some((first, _)) => {
                let sum = is_sum.then(|| values.iter().map(|(_, value)| value).sum());
                linked(&part.whole(chart.link.as_ref().unwrap_or(&first.link).clone()), sum, strip.into_any())
            }
        };
        let local = |time: Timestamp| (part.bucket < Bucket::Day).then(|| time.to_string());
        view! {
            <g class="column" data-tip=tooltip(chart, part, &values) data-from=local(part.from) data-to=local(part.to)>
                {strip} {shapes}
            </g>
        }
        .into_any()
    };
    starts.iter().enumerate().map(column).collect::<Vec<_>>().into_any()
}

fn linked(link: &Link, value: Option<f64>, shape: AnyView) -> AnyView {
    view! { <a href=link.href() tabindex="-1" data-value=value.map(|value| value.to_string())>{shape}</a> }
        .into_any()
}

fn bars(values: &[(&Series, f64)], part: Timeline, scale: Scale, middle: f64, width: f64) -> Vec<AnyView> {
    let mut below = 0.0;
    let bar = |(series, value): &(&Series, f64)| {
        let (bottom, top) = (scale.place(below), scale.place(below + value));
        below += value;
        let (class, left) = (format!("bar {}", series.class), percent(middle - width / 2.0));
        let bar = view! { <rect class=class x=left y=percent(top) width=percent(width) height=percent(bottom - top)/> };
        linked(&part.whole(series.link.clone()), Some(*value), bar.into_any())
    };
    values.iter().map(bar).collect()
}

fn points(values: &[(&Series, f64)], part: Timeline, scale: Scale, middle: f64) -> Vec<AnyView> {
    let point = |(series, value): &(&Series, f64)| {
        let class = format!("point {}", series.class);
        let point = view! { <circle class=class cx=percent(middle) cy=percent(scale.place(*value)) r="4"/> };
        match Figure::new(part.whole(series.link.clone()), Some(*value)) {
            Some(figure) => linked(&figure.link, Some(figure.value), point.into_any()),
            None => point.into_any(),
        }
    };
    values.iter().map(point).collect()
}

fn tooltip(chart: &Chart, part: Timeline, values: &[(&Series, f64)]) -> String {
    let line = |label: &str, number: f64| {
        format!("{}: {}", format::excerpt(label, LABEL_CHARACTERS), value(chart.unit, Some(number)))
    };
    let mut lines = vec![axes::name_of(part)];
    lines.extend(values.iter().map(|(series, number)| line(&series.label, *number)));
    match (chart.shape, values.len()) {
        (_, 0) => lines.push("Nothing".to_owned()),
        (Shape::Bars, 2..) => lines.push(line("Total", values.iter().map(|(_, number)| number).sum())),
        _ => {}
    }
    lines.join("\n")
}

/// The marks of one bucket are drawn as one, where the first of them lies.
pub(super) fn marks(chart: &Chart, starts: &[Timestamp]) -> AnyView {
    let mut by_bucket: BTreeMap<usize, Vec<&Mark>> = BTreeMap::new();
    for mark in &chart.marks {
        if let Ok(position) = starts.binary_search(&chart.timeline.bucket.start_of(mark.time)) {
            by_bucket.entry(position).or_default().push(mark);
        }
    }
    let draw = |(position, marks): (usize, Vec<&Mark>)| {
        let first = marks[0];
        let within = first.time.since(starts[position]).div_duration_f64(chart.timeline.bucket.length());
        let place = percent((position as f64 + within) / starts.len() as f64 * 100.0);
        let mut lines: Vec<String> =
            marks.iter().take(MAX_MARKS_IN_A_TIP).map(|mark| mark.label.clone()).collect();
        lines.extend(
            (marks.len() > lines.len()).then(|| format!("and {} more", marks.len() - MAX_MARKS_IN_A_TIP)),
        );
        let head = view! { <circle cx=place.clone() cy="-7" r="4"/> };
        view! {
            <g class=format!("mark {}", first.class) data-tip=lines.join("\n")>
                <line x1=place.clone() x2=place y1="-3" y2="100%"/> {linked(&first.link, None, head.into_any())}
            </g>
        }
        .into_any()
    };
    by_bucket.into_iter().map(draw).collect::<Vec<_>>().into_any()
}
