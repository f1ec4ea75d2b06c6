//! The menu that sets `range`, or `from` and `to`. `assets/time-picker.js` converts from the viewer's zone.

use leptos::prelude::*;
use spanledger_model::Timestamp;

use crate::{Link, Page, widgets};

const RANGES: [(&str, &str); 9] = [
    ("15m", "Last 15 minutes"),
    ("1h", "Last hour"),
    ("6h", "Last 6 hours"),
    ("24h", "Last 24 hours"),
    ("3d", "Last 3 days"),
    ("7d", "Last 7 days"),
    ("30d", "Last 30 days"),
    ("90d", "Last 90 days"),
    ("all", "All time"),
];

/// A link without its stretch of time, and so without its place in a list.
pub fn at_any_time(link: Link) -> Link {
    link.without("range").without("from").without("to").without("cursor")
}

/// `default_range` is what the page shows when its URL names no time.
pub fn time_picker(page: &Page, default_range: &str) -> AnyView {
    let instant = |name| page.parameter(name).and_then(|text| text.parse::<Timestamp>().ok());
    let (from, to) = (instant("from"), instant("to"));
    let range = from.or(to).is_none().then(|| page.parameter("range").unwrap_or(default_range));
    let label = match (from, to, range) {
        (Some(from), Some(to), _) => (widgets::time(from), " – ", widgets::time(to)).into_any(),
        (Some(from), None, _) => ("Since ", widgets::time(from)).into_any(),
        (None, Some(to), _) => ("Until ", widgets::time(to)).into_any(),
        (None, None, range) => {
            let known =
                RANGES.iter().find(|(name, _)| Some(*name) == range).map(|(_, label)| (*label).to_owned());
            known.unwrap_or_else(|| format!("Last {}", range.unwrap_or_default())).into_any()
        }
    };
    let base = at_any_time(page.here());
    let choices =
        RANGES.map(|(name, label)| (label.to_owned(), base.clone().with("range", name), Some(name) == range));
    view! {
        <details class="menu right" id="time-picker">
            <summary class="button"><span>{label}</span></summary>
            <div class="menu-body">{widgets::choices("menu-list", "Time range", choices)} {custom_range(page, &base, from, to)}</div>
        </details>
    }
    .into_any()
}

fn custom_range(page: &Page, base: &Link, from: Option<Timestamp>, to: Option<Timestamp>) -> AnyView {
    let field = |label: &'static str, name: &'static str, instant: Option<Timestamp>| {
        let instant = instant.map(|instant| format!("{:.0}", instant.to_jiff()));
        view! { <label class="field">{label}<input type="datetime-local" step="1" data-parameter=name data-instant=instant/></label> }
            .into_any()
    };
    view! {
        <form class="menu-form" id="custom-range" action=page.path().to_owned()>
            {base.hidden_fields()} {field("From", "from", from)} {field("To", "to", to)}
            <button class="button" type="submit">"Apply"</button>
        </form>
    }
    .into_any()
}
