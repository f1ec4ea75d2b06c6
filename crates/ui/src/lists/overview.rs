//! The histogram, whose bars narrow the time, and the facets, whose values narrow the filter.

use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::Filter;
use spanledger_query::Selection;
use spanledger_query::lists::{self, Facet, FacetValue, Facets, Histogram, HistogramBar, List};

use super::{Names, names};
use crate::time_picker::at_any_time;
use crate::{Link, Page, format, widgets};

const VALUES_SHOWN: usize = 6;

pub(super) async fn fragment(
    state: &AppState,
    page: &Page,
    list: List,
    selection: &Selection,
) -> ApiResult<Response> {
    let counted = lists::histogram(&state.reader, list, selection).await?;
    let Facets { items, counted_from } = lists::facets(&state.reader, list, selection, &counted).await?;
    let note = counted_from
        .map(|from| view! { <p class="muted">"Counts since " {widgets::time(from)}</p> }.into_any());
    let here = page.here().without("part").without("cursor");
    let facets: Vec<AnyView> =
        items.iter().map(|found| facet(&here, &selection.filter, found, counted.count)).collect();
    let body = view! {
        <aside id="facets" aria-label="Facets">{note}{facets}</aside>
        <div id="histogram" class="card">{histogram(&here, names(list), &counted)}</div>
    };
    Ok(crate::fragment(body.into_any()))
}

fn histogram(here: &Link, names: Names, counted: &Histogram) -> AnyView {
    let tallest = counted.bars.iter().map(|bar| bar.count).max().unwrap_or(0);
    let bars: Vec<AnyView> = counted.bars.iter().map(|counted| bar(here, names, counted, tallest)).collect();
    let failed: u64 = counted.bars.iter().map(|bar| bar.failed).sum();
    let failed = (failed > 0)
        .then(|| widgets::span("swatch failed muted", format!("{} with an error", format::count(failed))));
    let ends = counted.bars.first().zip(counted.bars.last());
    let width = ends.map(|(first, _)| format!("Each bar is {}. Click or drag to narrow.", bar_width(first)));
    let axis = ends.map(|(first, last)| vec![widgets::time(first.from), widgets::time(last.to)]);
    view! {
        <div class="row">
            <strong id="count">{format::plural(counted.count, names.one, names.many)}</strong>
            {failed}
            {widgets::span("muted push", width.unwrap_or_default())}
        </div>
        <div class="bars">{bars}</div>
        <div class="axis muted">{axis}</div>
    }
    .into_any()
}

fn bar_width(bar: &HistogramBar) -> String {
    let seconds = bar.to.since(bar.from).as_secs();
    let units = [(86_400, "day", "days"), (3600, "hour", "hours"), (60, "minute", "minutes")];
    let (length, one, many) =
        units.into_iter().find(|(length, ..)| seconds >= *length).unwrap_or((1, "second", "seconds"));
    format::plural(seconds / length, one, many)
}

/// Bars are out of the tab order: the time picker does the same from the keyboard.
fn bar(here: &Link, names: Names, bar: &HistogramBar, tallest: u64) -> AnyView {
    let column = |class: &'static str, count: u64| {
        let height = if count == 0 { 0.0 } else { (count as f64 * 100.0 / tallest as f64).max(3.0) };
        view! { <rect class=class width="100%" y=format!("{:.1}%", 100.0 - height) height=format!("{height:.1}%")/> }.into_any()
    };
    let failed =
        if bar.failed > 0 { format!(", {} with an error", format::count(bar.failed)) } else { String::new() };
    let label = format!("{}{failed}", format::plural(bar.count, names.one, names.many));
    let target = at_any_time(here.clone()).without("live").with("from", bar.from).with("to", bar.to);
    let is_link = bar.count > 0;
    view! {
        <a href=is_link.then(|| target.href()) tabindex="-1" draggable="false" aria-label=is_link.then_some(label)
            data-from=bar.from.to_string() data-to=bar.to.to_string()>
            <svg aria-hidden="true">{column("all", bar.count)}{column("failed", bar.failed)}</svg>
        </a>
    }
    .into_any()
}

fn facet(here: &Link, filter: &Filter, facet: &Facet, rows: u64) -> AnyView {
    let mut values: Vec<AnyView> =
        facet.values.iter().map(|found| facet_value(here, filter, &facet.field, found, rows)).collect();
    let folded = values.split_off(values.len().min(VALUES_SHOWN));
    let others = (facet.other_values > 0).then(|| {
        let advice = format!(
            "{} more values. Type `{}:` to find them.",
            format::count(facet.other_values as u64),
            facet.field
        );
        view! { <p class="muted">{widgets::prose(&advice)}</p> }.into_any()
    });
    let more = (!folded.is_empty()).then(|| {
        let label = format!("{} more", folded.len() + facet.other_values);
        view! { <details><summary class="muted">{label}</summary>{folded}{others}</details> }.into_any()
    });
    view! { <section data-facet=facet.field.clone()><h2 class="eyebrow">{facet.field.trim_start_matches("attr.").to_owned()}</h2>{values}{more}</section> }
        .into_any()
}

fn facet_value(here: &Link, filter: &Filter, field: &str, found: &FacetValue, rows: u64) -> AnyView {
    let term = Filter::term(field, &found.value);
    let without = filter.without(&term);
    let is_chosen = without.is_some();
    let toggled = here.clone().with("q", without.unwrap_or_else(|| filter.and(&term)));
    let exclude = (!is_chosen && found.count < rows).then(|| {
        let target = here.clone().with("q", filter.and(&format!("-{term}"))).href();
        let label = format!("Leave out {}", found.value);
        view! { <a class="exclude" href=target aria-label=label data-tip="Leave out">"−"</a> }.into_any()
    });
    view! {
        <div class="facet-value">
            <a href=toggled.href() title=found.value.clone() aria-current=is_chosen.then_some("true")>
                {widgets::span("clip", found.value.clone())} {widgets::span("muted", format::compact(found.count))}
            </a>
            {exclude}
        </div>
    }
    .into_any()
}
