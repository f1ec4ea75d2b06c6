//! Draws each kind of panel.

use std::collections::HashMap;

use leptos::prelude::*;
use spanledger_model::Money;
use spanledger_query::dashboards::{self, Column, Content, Dashboard, Panel, Stat};
use spanledger_query::{Dimension, KeySelection, Measure, Source};

use super::{changes, findings, names, notices, table};
use crate::charts::{self, Chart, Figure, Mark, Series, Shape, Timeline};
use crate::finance::csv_link;
use crate::finance::usage_table::usage_table;
use crate::forms::{self, hidden};
use crate::lists::drill_down;
use crate::{Link, Page, format, widgets};

/// What the narrowest tile holds at full size.
const MAX_TILE_CHARACTERS: usize = 8;

pub(super) struct Painter<'a> {
    pub page: &'a Page,
    pub dashboard: &'a Dashboard,
    /// That of the panel that is being drawn.
    pub filter: String,
    timeline: Timeline,
    /// The keys of each dimension in the order that they were first drawn, so that each keeps its colour.
    drawn: HashMap<Dimension, Vec<String>>,
}

impl<'a> Painter<'a> {
    pub fn new(page: &'a Page, dashboard: &'a Dashboard) -> Self {
        let timeline = Timeline { from: dashboard.from, to: dashboard.to, bucket: dashboard.bucket };
        Self { page, dashboard, filter: String::new(), timeline, drawn: HashMap::new() }
    }

    pub fn panel(&mut self, panel: &Panel) -> AnyView {
        self.filter.clone_from(&panel.filter);
        let body = match &panel.content {
            Content::Stats(stats) => {
                let tiles: Vec<AnyView> = stats.stats.iter().map(|stat| self.stat(stat)).collect();
                let title = panel.title.clone().map(|title| view! { <h2>{title}</h2> }.into_any());
                let class = format!("stack width-{}", panel.width);
                return view! { <section class=class>{title}<div class="stats">{tiles}</div></section> }
                    .into_any();
            }
            Content::Bars(chart) => self.chart(Shape::Bars, chart),
            Content::Lines(chart) => self.chart(Shape::Lines, chart),
            Content::Table(found) => table::table(self, found),
            Content::Usage(report) if report.rows.is_empty() => nothing(),
            Content::Usage(report) => usage_table(self.page, report),
            Content::CostChanges(found) => changes::changes(self, found),
            Content::Findings(found) => findings::findings(self, found),
            Content::Notices(found) => notices::notices(self, found),
        };
        card(panel, self.tools(panel), body)
    }

    fn tools(&self, panel: &Panel) -> Vec<AnyView> {
        let (page, dashboard, title) = (self.page, self.dashboard, panel.title.clone().unwrap_or_default());
        let number =
            dashboard.panels.iter().position(|known| std::ptr::eq(known, panel)).map(|index| index + 1);
        let source =
            page.link("/api/v1/dashboards").segment(&dashboard.name).with_some("q", page.parameter("q"));
        let download =
            panel.content.has_csv().then(|| csv_link(self.within_period(source).with_some("panel", number)));
        let removal = panel.is_saved.then(|| {
            let fields = vec![hidden("dashboard", &dashboard.name), hidden("title", &title)];
            forms::destructive(
                page,
                "Remove",
                &page.link("/finance/views"),
                format!("Remove “{title}”?"),
                fields,
            )
        });
        download.into_iter().chain(removal).collect()
    }

    /// The sessions that made the calls of this period that match a filter.
    pub fn calls(&self, filter: &str) -> Link {
        self.within_period(drill_down::link(self.page, filter, Source::Calls, Measure::ModelCalls, None))
    }

    pub fn within_period(&self, link: Link) -> Link {
        self.timeline.whole(link)
    }

    fn link(&self, column: Column, part: Option<&KeySelection>) -> Link {
        drill_down::link(self.page, &self.filter, column.source, column.measure, part)
    }

    /// A figure of this panel, over the whole period.
    pub fn figure(&self, column: Column, part: Option<&KeySelection>, value: Option<f64>) -> Option<Figure> {
        Figure::new(self.within_period(self.link(column, part)), value)
    }

    fn stat(&self, stat: &Stat) -> AnyView {
        let column = stat.column;
        let value = figure(column, stat.value, stat.unpriced_calls);
        let class =
            if value.chars().count() > MAX_TILE_CHARACTERS { "stat-value long" } else { "stat-value" };
        let note = charts::change(column.unit, stat.previous, stat.value, names::rise(column));
        let note =
            note.map(|change| (change, format!(" from {}", charts::value(column.unit, stat.previous))));
        let content = view! {
            {widgets::span("stat-label clip", names::measure(column))} {widgets::span(class, value)}
            <span class="stat-note">{note}</span> {charts::sparkline(&stat.over_time)}
        };
        Figure::anchor(self.figure(column, None, stat.value), "stat", content.into_any())
    }

    fn chart(&mut self, shape: Shape, chart: &dashboards::Chart) -> AnyView {
        let is_drawn = |value: &f64| shape == Shape::Lines || *value > 0.0;
        let Some(first) = chart.series.iter().find(|series| series.over_time.iter().flatten().any(is_drawn))
        else {
            return nothing();
        };
        let mut series = Vec::new();
        for (position, found) in chart.series.iter().enumerate() {
            let (label, class) = match &chart.group_by {
                None => (names::measure(found.column), charts::colour(position)),
                Some(_) if found.is_remainder => ("All others".to_owned(), "series-other".to_owned()),
                Some(dimension) => (
                    names::key(dimension, found.key.as_deref()),
                    self.colour(dimension, found.key.as_deref()),
                ),
            };
            let part = chart.group_by.as_ref().map(|dimension| match found.is_remainder {
                true => all_but(dimension, &chart.series),
                false => only(dimension, found.key.as_deref()),
            });
            let link = self.link(found.column, part.as_ref());
            series.push(Series {
                label,
                class,
                values: found.over_time.clone(),
                overall: figure(found.column, found.value, found.unpriced_calls),
                link,
                value: found.value,
            });
        }
        let mark = |mark: &dashboards::Mark| {
            let (class, kind) = names::mark(mark.kind);
            Mark {
                time: mark.time,
                class,
                label: format!("{kind}: {}", mark.name),
                link: self.calls(&mark.q),
            }
        };
        let marks = self.dashboard.marks.iter().map(mark).collect();
        let link =
            chart.group_by.as_ref().map(|dimension| self.link(first.column, Some(&all_but(dimension, &[]))));
        let drawing = charts::chart(&Chart {
            shape,
            unit: first.column.unit,
            timeline: self.timeline,
            series,
            marks,
            link,
        });
        let is_cut = chart.has_more && !chart.series.iter().any(|series| series.is_remainder);
        (drawing, is_cut.then(|| more(chart.series.len()))).into_any()
    }

    fn colour(&mut self, dimension: &Dimension, key: Option<&str>) -> String {
        let Some(key) = key else { return "series-none".to_owned() };
        if *dimension == Dimension::Segment {
            return format!("segment-{key}");
        }
        let drawn = self.drawn.entry(dimension.clone()).or_default();
        let position = drawn.iter().position(|known| known == key).unwrap_or_else(|| {
            drawn.push(key.to_owned());
            drawn.len() - 1
        });
        charts::colour(position)
    }
}

pub(super) fn only(dimension: &Dimension, key: Option<&str>) -> KeySelection {
    KeySelection {
        dimension: dimension.clone(),
        keys: vec![key.unwrap_or_default().to_owned()],
        is_excluded: false,
    }
}

fn all_but(dimension: &Dimension, series: &[dashboards::Series]) -> KeySelection {
    let named = series
        .iter()
        .filter(|series| !series.is_remainder)
        .map(|series| series.key.clone().unwrap_or_default());
    let keys = named.chain(dashboards::hides_null_key(dimension).then(String::new)).collect();
    KeySelection { dimension: dimension.clone(), keys, is_excluded: true }
}

/// A cost says when it is incomplete.
pub(crate) fn figure(column: Column, value: Option<f64>, unpriced_calls: u64) -> String {
    match (column.measure, value) {
        (Measure::Cost, Some(usd)) => format::total_cost(Money::from_usd(usd), unpriced_calls),
        _ => charts::value(column.unit, value),
    }
}

fn card(panel: &Panel, tools: Vec<AnyView>, body: AnyView) -> AnyView {
    let head = panel.title.clone().map(|title| {
        view! { <header class="card-head"><h2>{title}</h2><p class="muted">{panel.description.clone()}</p><div class="row push tools">{tools}</div></header> }.into_any()
    });
    let id = matches!(panel.content, Content::Notices(_)).then_some("notices");
    view! { <section class=format!("card panel width-{}", panel.width) id=id>{head}{body}</section> }
        .into_any()
}

pub(super) fn note(words: impl Into<String>) -> AnyView {
    view! { <p class="panel-note">{words.into()}</p> }.into_any()
}

pub(super) fn nothing() -> AnyView {
    note("Nothing in this period.")
}

pub(super) fn more(shown: usize) -> AnyView {
    view! { <p class="panel-foot">{format!("The first {shown} are shown. Filter to see others.")}</p> }
        .into_any()
}
