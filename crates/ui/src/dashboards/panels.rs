//! Draws each kind of panel.

use std::collections::HashMap;

use leptos::prelude::*;
use spanledger_model::Money;
use spanledger_query::dashboards::{self, Column, Content, Dashboard, Panel, Stat};
use spanledger_query::{Dimension, Measure, Unit};

use super::{changes, findings, names, notices, table};
use crate::charts::{self, Chart, Mark, Series, Shape, Timeline};
use crate::{Link, Page, format, widgets};

pub(super) struct Painter<'a> {
    pub page: &'a Page,
    dashboard: &'a Dashboard,
    timeline: Timeline,
    /// The keys of each dimension in the order that they were first drawn, so that each keeps its colour.
    drawn: HashMap<Dimension, Vec<String>>,
}

impl<'a> Painter<'a> {
    pub fn new(page: &'a Page, dashboard: &'a Dashboard) -> Self {
        let timeline = Timeline { from: dashboard.from, to: dashboard.to, bucket: dashboard.bucket };
        Self { page, dashboard, timeline, drawn: HashMap::new() }
    }

    pub fn panel(&mut self, panel: &Panel) -> AnyView {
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
            Content::CostChanges(found) => changes::changes(self, found),
            Content::Findings(found) => findings::findings(self, found),
            Content::Notices(found) => notices::notices(self, found),
        };
        card(panel, body)
    }

    /// The sessions of this period that match a filter.
    pub fn sessions(&self, filter: &str) -> Link {
        self.timeline.whole(self.sessions_at_any_time(filter, None))
    }

    pub fn sessions_at_any_time(&self, filter: &str, column: Option<Column>) -> Link {
        let sort = column.and_then(|column| match column.unit {
            Unit::Usd => Some("cost"),
            Unit::Tokens => Some("tokens"),
            _ => None,
        });
        self.page.link("/sessions").with("q", filter).with_some("sort", sort)
    }

    /// In the order that suits the figure.
    pub fn sessions_behind(&self, filter: &str, column: Option<Column>) -> Link {
        self.timeline.whole(self.sessions_at_any_time(filter, column))
    }

    fn stat(&self, stat: &Stat) -> AnyView {
        let column = stat.column;
        let value = figure(column, stat.value, stat.unpriced_calls);
        let note = charts::change(column.unit, stat.previous, stat.value, names::rise(column));
        let note =
            note.map(|change| (change, format!(" from {}", charts::value(column.unit, stat.previous))));
        view! {
            <a class="stat" href=self.sessions_behind(&stat.q, Some(column)).href()>
                {widgets::span("stat-label clip", names::measure(column))} {widgets::span("stat-value", value)}
                <span class="stat-note">{note}</span> {charts::sparkline(&stat.over_time)}
            </a>
        }
        .into_any()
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
            let link = self.sessions_at_any_time(&found.q, Some(found.column));
            series.push(Series {
                label,
                class,
                values: found.over_time.clone(),
                overall: figure(found.column, found.value, found.unpriced_calls),
                link,
            });
        }
        let mark = |mark: &dashboards::Mark| {
            let (class, kind) = names::mark(mark.kind);
            Mark {
                time: mark.time,
                class,
                label: format!("{kind}: {}", mark.name),
                link: self.sessions(&mark.q),
            }
        };
        let marks = self.dashboard.marks.iter().map(mark).collect();
        let link = self.sessions_at_any_time(&chart.q, Some(first.column));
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

/// A cost says when it is incomplete.
pub(super) fn figure(column: Column, value: Option<f64>, unpriced_calls: u64) -> String {
    match (column.measure, value) {
        (Measure::Cost, Some(usd)) => format::total_cost(Money::from_usd(usd), unpriced_calls),
        _ => charts::value(column.unit, value),
    }
}

fn card(panel: &Panel, body: AnyView) -> AnyView {
    let head = panel.title.clone().map(|title| {
        view! { <header class="card-head"><h2>{title}</h2><p class="muted">{panel.description.clone()}</p></header> }.into_any()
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
