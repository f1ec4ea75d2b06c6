//! Charts over time, as SVG. A page that draws one loads [`ASSETS`].
//!
//! Places are percentages, so a chart fits any width with no script and no stretched text. The drawing is hidden from
//! screen readers and from the Tab key; the legend has each series with its figure and its link.

mod axes;
mod plot;
mod values;

use leptos::prelude::*;
use spanledger_model::Timestamp;
use spanledger_query::{Bucket, Unit};
pub use values::{change, value};

use self::axes::Scale;
use crate::{Link, widgets};

pub const ASSETS: [&str; 2] = ["charts.css", "charts.js"];
const COLOURS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Stacked, the first series at the bottom.
    Bars,
    Lines,
}

/// The time that a chart covers.
#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    pub from: Timestamp,
    pub to: Timestamp,
    pub bucket: Bucket,
}

impl Timeline {
    /// A series has one value for each.
    pub fn starts(&self) -> Vec<Timestamp> {
        self.bucket.starts(self.from, self.to).collect()
    }

    /// A link to all of this time.
    pub fn whole(&self, link: Link) -> Link {
        link.with("from", self.from).with("to", self.to)
    }

    /// The part of a bucket that lies within this time.
    fn part(&self, start: Timestamp) -> Self {
        Self { from: start.max(self.from), to: self.bucket.end_of(start).min(self.to), ..*self }
    }
}

pub struct Series {
    pub label: String,
    /// A class that sets `--color`, such as [`colour`] gives.
    pub class: String,
    /// `None` is unknown, and leaves a gap.
    pub values: Vec<Option<f64>>,
    /// Its figure for the whole time, for the legend.
    pub overall: String,
    /// Where it leads. The chart adds `from` and `to`.
    pub link: Link,
    /// The number of `overall`.
    pub value: Option<f64>,
}

/// A moment that a chart points out, such as a release.
#[derive(Clone)]
pub struct Mark {
    pub time: Timestamp,
    /// `mark-release` or `mark-prompt`.
    pub class: &'static str,
    pub label: String,
    pub link: Link,
}

pub struct Chart {
    pub shape: Shape,
    pub unit: Unit,
    pub timeline: Timeline,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
    /// Where a click beside the series leads, if they are parts of one figure. The chart adds `from` and `to`.
    pub link: Option<Link>,
}

/// A link to the rows that make up a figure.
pub struct Figure {
    pub link: Link,
    pub value: f64,
}

impl Figure {
    /// A figure of nothing has no rows to open.
    pub fn new(link: Link, value: Option<f64>) -> Option<Self> {
        value.filter(|value| *value > 0.0).map(|value| Self { link, value })
    }

    /// `data-value` lets a test hold the figure against the page that it opens.
    pub fn anchor(figure: Option<Self>, class: &'static str, content: AnyView) -> AnyView {
        let (href, value) = figure.map(|figure| (figure.link.href(), figure.value.to_string())).unzip();
        view! { <a class=class href=href data-value=value>{content}</a> }.into_any()
    }
}

/// The class of the palette's colour at this position, counted from zero.
pub fn colour(position: usize) -> String {
    format!("series-{}", position % COLOURS + 1)
}

pub fn chart(chart: &Chart) -> AnyView {
    let starts = chart.timeline.starts();
    let height = |position: usize| {
        let values = chart.series.iter().filter_map(|series| *series.values.get(position)?);
        if chart.shape == Shape::Bars { values.sum() } else { values.fold(0.0, f64::max) }
    };
    let scale = Scale::new((0..starts.len()).map(height).fold(0.0, f64::max), chart.unit);
    let lines = (chart.shape == Shape::Lines).then(|| plot::lines(&chart.series, scale));
    let drawing = view! {
        <svg class="chart-plot" aria-hidden="true">
            {axes::values(scale, chart.unit)} {axes::times(chart.timeline.bucket, &starts)} {lines}
            {plot::columns(chart, &starts, scale)} {plot::marks(chart, &starts)}
        </svg>
    };
    view! { <figure class="chart">{drawing.into_any()} {legend(chart)}</figure> }.into_any()
}

fn legend(chart: &Chart) -> AnyView {
    let entry = |series: &Series| {
        let name = widgets::span(format!("swatch clip {}", series.class), series.label.clone());
        let figure = Figure::new(chart.timeline.whole(series.link.clone()), series.value);
        Figure::anchor(figure, "", (name, widgets::strong(series.overall.clone())).into_any())
    };
    let entries: Vec<AnyView> = chart.series.iter().map(entry).collect();
    view! { <figcaption class="legend">{entries}</figcaption> }.into_any()
}

/// The course of a figure, with no axes.
pub fn sparkline(values: &[Option<f64>]) -> AnyView {
    let top = values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let path = plot::path(values, Scale::up_to(top), plot::Gaps::Bridged);
    view! { <svg class="sparkline" aria-hidden="true" viewBox="0 0 100 100" preserveAspectRatio="none"><path d=path/></svg> }
        .into_any()
}

fn percent(number: f64) -> String {
    format!("{number:.2}%")
}
