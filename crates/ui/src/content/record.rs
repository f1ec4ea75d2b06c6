//! A span as it was received.

use leptos::prelude::*;
use spanledger_query::replay::{RecordAttribute, SpanRecord};

use super::{json, media};
use crate::widgets::{self, Tone, div, heading, span};
use crate::{Link, Page, format};

const MAX_INLINE_BYTES: usize = 160;
/// A longer value, or a longer list, is left to the JSON that a link opens.
const MAX_VALUE_BYTES: usize = 30_000;
const MAX_ITEMS: usize = 500;

pub(crate) fn records(page: &Page, records: &[SpanRecord]) -> AnyView {
    if records.is_empty() {
        return widgets::empty("No span to show", "The span as it was received is no longer kept.");
    }
    div("stack records", records.iter().map(|each| record(page, each)))
}

fn record(page: &Page, record: &SpanRecord) -> AnyView {
    let whole = page.link("/api/v1/traces").segment(record.trace_id).segment("spans").segment(record.span_id);
    let scope = span("muted clip", format!("{} {}", record.scope, record.scope_version));
    let title = div(
        "row",
        [
            span("part-name clip", &record.name),
            scope,
            widgets::link("button small push", &whole, "Open as JSON"),
        ],
    );
    let mut sections = vec![title, attributes(&record.attributes, &whole)];
    let texts = record.attributes.iter().filter_map(|attribute| attribute.value.as_str());
    sections.extend(media::named_in(page, &Vec::from_iter(texts).join("\n")));
    if record.dropped_attributes > 0 {
        let text = format!(
            "The exporter dropped {} attributes. Raise `OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT`.",
            record.dropped_attributes
        );
        sections.push(widgets::callout(Tone::Warn, widgets::paragraph(&text)));
    }
    sections.extend(record.log_body.iter().flat_map(|body| [heading("Body"), value(body, &whole)]));
    sections.extend((!record.events.is_empty()).then(|| heading("Events")));
    for event in record.events.iter().take(MAX_ITEMS) {
        let offset = span("muted", format!("+{}", format::duration(event.time.since(record.start_time))));
        sections.extend([
            div("row", [span("part-name clip", &event.name), offset]),
            attributes(&event.attributes, &whole),
        ]);
    }
    sections.extend(left_out(record.events.len(), &whole));
    sections.extend((!record.links.is_empty()).then(|| heading("Links")));
    for link in record.links.iter().take(MAX_ITEMS) {
        let label = format!("{} / {}", link.trace_id, link.span_id);
        let target = view! { <a class="mono" data-swap="" href=page.span(link.trace_id, link.span_id).href()>{label}</a> };
        sections.extend([target.into_any(), attributes(&link.attributes, &whole)]);
    }
    sections.extend(left_out(record.links.len(), &whole));
    sections.extend([heading("Resource"), attributes(&record.resource, &whole)]);
    div("record", sections)
}

fn left_out(length: usize, whole: &Link) -> Option<AnyView> {
    (length > MAX_ITEMS)
        .then(|| widgets::link("", whole, format!("{} more are in the JSON", length - MAX_ITEMS)))
}

fn attributes(attributes: &[RecordAttribute], whole: &Link) -> AnyView {
    let shown = attributes
        .iter()
        .take(MAX_ITEMS)
        .map(|attribute| (attribute.key.clone(), value(&attribute.value, whole)));
    div("attributes", [widgets::facts(shown)].into_iter().chain(left_out(attributes.len(), whole)))
}

fn value(value: &serde_json::Value, whole: &Link) -> AnyView {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if text.len() <= MAX_INLINE_BYTES {
        return span("exact", text);
    }
    let size = format::bytes(text.len() as u64);
    let shown = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    let rest = (shown.len() < text.len())
        .then(|| div("more", [widgets::link("", whole, format!("Open all {size} as JSON"))]));
    let body = json::tree(shown).unwrap_or_else(|| div("exact", [span("", shown)]));
    view! { <details><summary class="clip">{span("muted", format!("{size} "))}{format::excerpt(shown, 80)}</summary>{body}{rest}</details> }
        .into_any()
}
