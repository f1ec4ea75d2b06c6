//! The context of each call as a stacked bar. All the bars of one colour are one path, so that a long session stays light.

use std::collections::BTreeMap;
use std::fmt::Write;

use leptos::prelude::*;
use serde::Deserialize;
use spanledger_model::{CacheOutcome, Call, Money};
use spanledger_query::replay::{Session, SessionSearch, Step, segment_totals};

use super::selection::key;
use super::{Replay, head};
use crate::format;
use crate::widgets::{self, div, span};

/// With fewer calls, the bars grow no wider.
const MIN_SLOTS: usize = 12;
/// With more calls, a bar stands for the largest of several.
const MAX_BARS: usize = 1_200;
const MAX_LABELS: usize = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ChartUnit {
    #[default]
    Tokens,
    Dollars,
}

impl ChartUnit {
    fn size(self, call: &Call) -> f64 {
        match self {
            Self::Tokens => call.usage.input_tokens.unwrap_or(0) as f64,
            Self::Dollars => call.cost.unwrap_or_default().0 as f64,
        }
    }

    fn label(self, size: f64) -> String {
        match self {
            Self::Tokens => format::compact(size as u64),
            Self::Dollars => format::money(Money(size as i64)),
        }
    }

    /// Each layer's classes and size, from the bottom up: in tokens, the cached prefix first.
    fn layers(self, call: &Call) -> Vec<(String, f64)> {
        let totals = segment_totals([call]);
        let class = format::segment_class;
        if self == Self::Dollars {
            let mut layers: Vec<_> = totals
                .iter()
                .map(|total| (class(total.kind), total.cost_usd.unwrap_or_default().0 as f64))
                .collect();
            let rest = self.size(call) - layers.iter().map(|(_, size)| size).sum::<f64>();
            layers.push(("segment-output".to_owned(), rest));
            return layers;
        }
        let cached = totals
            .iter()
            .map(|total| (format!("{} cached", class(total.kind)), total.cache_read_tokens as f64));
        let fresh = totals
            .iter()
            .map(|total| (class(total.kind), total.tokens.saturating_sub(total.cache_read_tokens) as f64));
        cached.chain(fresh).collect()
    }
}

struct Plot<'a> {
    calls: &'a [Call],
    unit: ChartUnit,
    calls_per_bar: usize,
    /// The index of the call that each bar shows.
    bars: Vec<usize>,
    slots: usize,
    top: f64,
}

impl<'a> Plot<'a> {
    /// On a scale that `others` fit too.
    fn new(calls: &'a [Call], others: &[Call], unit: ChartUnit) -> Self {
        let longest = calls.len().max(others.len());
        let calls_per_bar = longest.div_ceil(MAX_BARS).max(1);
        let largest = |first: usize| {
            let indexes = first..(first + calls_per_bar).min(calls.len());
            indexes.max_by(|left, right| unit.size(&calls[*left]).total_cmp(&unit.size(&calls[*right])))
        };
        let bars = (0..calls.len()).step_by(calls_per_bar).filter_map(largest).collect();
        let highest = calls.iter().chain(others).map(|call| unit.size(call)).fold(2.0, f64::max);
        let magnitude = 10_f64.powf(highest.log10().floor());
        let mut round_tops =
            [1.0, 1.2, 1.6, 2.0, 2.4, 3.0, 4.0, 5.0, 6.0, 8.0].into_iter().map(|step| step * magnitude);
        let top = round_tops.find(|top| *top >= highest).unwrap_or(10.0 * magnitude);
        Self { calls, unit, calls_per_bar, bars, slots: longest.div_ceil(calls_per_bar).max(MIN_SLOTS), top }
    }

    fn across(&self, slots: f64) -> String {
        format!("{:.3}%", slots / self.slots as f64 * 100.0)
    }

    fn stacks(&self) -> AnyView {
        let gap = if self.slots > 300 { 0.0 } else { 0.1 };
        let mut paths: BTreeMap<String, String> = BTreeMap::new();
        for (slot, index) in self.bars.iter().enumerate() {
            let mut base = 100.0;
            for (class, size) in
                self.unit.layers(&self.calls[*index]).into_iter().filter(|(_, size)| *size > 0.0)
            {
                let (left, right, top) =
                    (slot as f64 + gap, (slot + 1) as f64 - gap, base - size / self.top * 100.0);
                let _ = write!(
                    paths.entry(class).or_default(),
                    "M{left:.1} {base:.2}V{top:.2}H{right:.1}V{base:.2}z"
                );
                base = top;
            }
        }
        let paths: Vec<AnyView> = paths
            .into_iter()
            .map(|(class, outline)| view! { <path class=class d=outline/> }.into_any())
            .collect();
        view! { <svg class="stacks" viewBox=format!("0 0 {} 100", self.slots) preserveAspectRatio="none">{paths}</svg> }.into_any()
    }

    /// The calls' numbers below the bars, and a mark above each that missed the cache or has no size.
    fn marks(&self) -> Vec<AnyView> {
        let every =
            [1, 2, 5, 10, 20, 50].into_iter().find(|every| self.slots <= every * MAX_LABELS).unwrap_or(100);
        let mut marks = Vec::new();
        for (slot, index) in self.bars.iter().enumerate() {
            let (call, x) = (&self.calls[*index], self.across(slot as f64 + 0.5));
            let text = |class: &'static str, y: String, text: String| {
                view! { <text class=class x=x.clone() y=y>{text}</text> }.into_any()
            };
            if (slot + 1) % every == 0 {
                marks.push(text("call-number", "100%".into(), (index + 1).to_string()));
            }
            let is_unknown = if self.unit == ChartUnit::Tokens {
                call.usage.input_tokens.is_none()
            } else {
                call.cost.is_none()
            };
            let above = format!("{:.1}%", 100.0 - self.unit.size(call) / self.top * 100.0);
            if broke_cache(call) {
                marks.push(text("miss", above, "✕".into()));
            } else if is_unknown && every == 1 {
                marks.push(text("unknown", above, "?".into()));
            }
        }
        marks
    }

    fn view(&self, targets: Vec<AnyView>) -> AnyView {
        let axis = div(
            "axis",
            [self.top, self.top / 2.0]
                .map(|size| span("", self.unit.label(size)))
                .into_iter()
                .chain([span("", "0")]),
        );
        let canvas = view! {
            <svg class="canvas" role="group" aria-label="The context of each call">
                <g class="targets">{targets}</g>
                {self.stacks()}
                <g class="marks" aria-hidden="true">{self.marks()}</g>
            </svg>
        };
        div("plot", [axis, canvas.into_any()])
    }

    /// A column behind a bar, which takes the pointer.
    fn target(&self, slot: usize, href: String, class: Option<&'static str>) -> AnyView {
        let index = self.bars[slot];
        let tip = describe(index, &self.calls[index]);
        let label = tip.replace('\n', ", ");
        view! {
            <a href=href class=class tabindex="-1" aria-label=label data-tip=tip data-select=key(Step::Call(index))>
                <rect x=self.across(slot as f64) width=self.across(1.0) height="100%"/>
            </a>
        }
        .into_any()
    }

    /// What the marks mean, beside the colours.
    fn notes(&self) -> Vec<AnyView> {
        let has_cached = self.unit == ChartUnit::Tokens
            && self.calls.iter().any(|call| call.usage.cache_read_tokens > Some(0));
        let notes = [
            has_cached.then(|| span("swatch cached", "Lighter parts were read from the cache")),
            self.calls.iter().any(broke_cache).then(|| span("miss-key", "Cache miss")),
            (self.calls_per_bar > 1)
                .then(|| span("", format!("Each bar is the largest of {} calls", self.calls_per_bar))),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// The chart's colours, each with what it cost over the whole session.
fn breakdown(session: &Session) -> AnyView {
    let is_priced = session.totals.cost > Money::ZERO;
    let totals = session.totals;
    let line = |name: AnyView, tokens: u64, cost: Option<Money>| {
        let share =
            cost.filter(|_| is_priced).map(|cost| format::percent(Some(cost.usd() / totals.cost.usd())));
        let amount = match (is_priced, totals.calls_without_usage) {
            (true, _) => cost.map_or_else(|| format::UNKNOWN.to_owned(), format::money),
            (false, 0) => format::compact(tokens),
            (false, missing) => format::total_tokens(tokens, missing),
        };
        let cells = vec![name, span("number muted", share.unwrap_or_default()), span("number", amount)];
        let tip = format!("Tokens: {}", format::total_tokens(tokens, totals.calls_without_usage));
        view! { <div data-tip=tip>{cells}</div> }.into_any()
    };
    let segments = segment_totals(&session.calls).into_iter().filter(|total| total.tokens > 0);
    let mut lines: Vec<AnyView> =
        segments.map(|total| line(widgets::segment_name(total.kind), total.tokens, total.cost_usd)).collect();
    let counted = session.calls.iter().filter(|call| !call.lacks_output_count());
    let output_cost = counted.filter_map(|call| call.output_cost).reduce(|sum, cost| sum + cost);
    lines.push(line(span("swatch segment-output", "Output"), totals.output_tokens, output_cost));
    let title = widgets::heading(if is_priced { "Where the money went" } else { "Where the tokens went" });
    div("breakdown", [title, div("breakdown-lines", lines)])
}

/// A prompt that was there to reuse was paid for again.
pub(super) fn broke_cache(call: &Call) -> bool {
    matches!(
        call.cache.outcome,
        CacheOutcome::PrefixChanged | CacheOutcome::Expired | CacheOutcome::ModelChanged
    )
}

fn describe(index: usize, call: &Call) -> String {
    let cached = call.usage.cache_hit_rate().map(|rate| format!(" ({} cached)", format::percent(Some(rate))));
    format!(
        "Call {} · {}\n{} in{} · {} out\n{}",
        index + 1,
        call.model.as_deref().unwrap_or("unknown model"),
        format::tokens(call.usage.input_tokens),
        cached.unwrap_or_default(),
        format::tokens(call.usage.output_tokens),
        format::call_cost(call),
    )
}

/// The chart of one session, on a scale that it shares with another.
pub(crate) fn comparison_chart(calls: &[Call], others: &[Call], replay: &crate::Link) -> AnyView {
    let plot = Plot::new(calls, others, ChartUnit::Tokens);
    let link = |index: usize| {
        replay.clone().with("span", calls[index].id).with("trace", calls[index].trace_id).href()
    };
    let targets =
        plot.bars.iter().enumerate().map(|(slot, index)| plot.target(slot, link(*index), None)).collect();
    let colors = segment_totals(calls)
        .into_iter()
        .filter(|total| total.tokens > 0)
        .map(|total| widgets::segment_name(total.kind));
    div("chart", [plot.view(targets), div("legend", colors.chain(plot.notes()))])
}

pub(super) fn chart(replay: &Replay, search: Option<&SessionSearch>) -> AnyView {
    let plot = Plot::new(&replay.session.calls, &[], replay.query.unit);
    let target = |(slot, index): (usize, &usize)| {
        let mut runs = search.iter().flat_map(|search| &search.carried_by);
        let class = runs.any(|run| (run.first..=run.last).contains(&(index + 1))).then_some("carries");
        plot.target(slot, replay.selection.link(Step::Call(*index)).href(), class)
    };
    let targets = plot.bars.iter().enumerate().map(target).collect();
    let title =
        widgets::heading(if plot.unit == ChartUnit::Tokens { "Context per call" } else { "Cost per call" });
    let bar = div("row", [title, div("legend", plot.notes()), controls(replay, plot.bars.len())]);
    view! {
        <section
            id="chart"
            class="card"
            aria-label="Context per call"
            hidden=plot.calls.is_empty()
            data-version=head::version(replay.session)
        >
            {div("chart", [bar, plot.view(targets)])} {breakdown(replay.session)}
        </section>
    }
    .into_any()
}

fn controls(replay: &Replay, bars: usize) -> AnyView {
    let (here, query) = (replay.page.here(), replay.query);
    let units = [(ChartUnit::Tokens, "Tokens", ""), (ChartUnit::Dollars, "Dollars", "dollars")];
    let units = units
        .map(|(unit, label, value)| (label.to_owned(), here.clone().with("unit", value), unit == query.unit));
    let button = |id: &'static str, label: &'static str| {
        view! { <button type="button" id=id class="button quiet icon" aria-label=label data-tip=label></button> }.into_any()
    };
    let follow = (query.follow || replay.session.is_running()).then(|| {
        view! { <button type="button" id="follow" class="button small">"Follow live"</button> }.into_any()
    });
    let scrubber = view! { <input id="scrubber" type="range" min="1" max=bars value="1" aria-label="Call"/> };
    let units = view! { <div class="row" data-swap="chart" data-sets="unit">{widgets::choices("switch", "Unit", units)}</div> };
    let player = [
        button("previous-call", "Previous call"),
        button("play", "Play or pause"),
        button("next-call", "Next call"),
    ];
    div("player push", follow.into_iter().chain(player).chain([scrubber.into_any(), units.into_any()]))
}
