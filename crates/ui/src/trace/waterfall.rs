//! One page of a trace's rows.

use leptos::prelude::*;
use spanledger_model::{EventKind, SpanId};
use spanledger_query::replay::{SpanTree, TreeQuery, TreeRow};
use spanledger_query::wire::{Status, milliseconds};

use crate::widgets::{self, Tone, div, span};
use crate::{Page, format};

const INDENT_PIXELS: usize = 14;
/// A row further in than this tells its depth in figures.
const DEEPEST_INDENT: usize = 10;

pub(super) fn waterfall(
    page: &Page,
    tree: &SpanTree,
    query: &TreeQuery,
    selected: Option<SpanId>,
) -> AnyView {
    let ticks =
        div("ticks", [0.0, 0.5, 1.0].map(|share| span("", format::milliseconds(tree.duration_ms * share))));
    let headings = div(
        "span-row headings",
        [
            span("", "Span"),
            span("number", "Tokens"),
            span("number", "Cost"),
            span("number", "Duration"),
            ticks,
        ],
    );
    let shallowest = tree.rows.iter().map(|row| row.depth).min().unwrap_or(0);
    let mut rows: Vec<AnyView> = Vec::new();
    for row in &tree.rows {
        let [tokens, cost] = match row.model_calls {
            0 => [String::new(), String::new()],
            _ => [
                format::total_tokens(row.tokens, row.calls_without_usage),
                format::total_cost(row.cost_usd, row.unpriced_calls),
            ],
        };
        let numbers =
            [tokens, cost, row.span.duration_ms.map_or(format::UNKNOWN.to_owned(), format::milliseconds)]
                .map(|text| span("number", text));
        let cells: Vec<AnyView> = [name(page, row, query, row.depth - shallowest)]
            .into_iter()
            .chain(numbers)
            .chain([bar(tree, row)])
            .collect();
        let class = format!(
            "span-row kind-{}{}",
            row.span.kind,
            if matches!(row.span.status, Status::Error) { " failed" } else { "" }
        );
        let is_selected = (selected == Some(row.span.span_id)).then_some("true");
        rows.push(view! { <div class=class data-step=row.span.span_id.to_string() aria-current=is_selected>{cells}</div> }.into_any());
    }
    rows.extend(
        rows.is_empty()
            .then(|| widgets::empty("No span matches", "Search for another phrase, or show all spans.")),
    );
    let pager = widgets::pager(tree.paging, "spans", &page.here(), "page");
    view! {
        <div id="spans" class="panel-body" data-keep-scroll="">{headings}{rows}</div>
        <div data-swap="pane" data-sets="page">{pager}</div>
    }
    .into_any()
}

fn name(page: &Page, row: &TreeRow, query: &TreeQuery, indent: usize) -> AnyView {
    let id = row.span.span_id.to_string();
    let target = page.here().without_all(&["page", "text"]).with("span", &id);
    let label = if row.span.name.is_empty() { "unnamed".to_owned() } else { row.span.name.clone() };
    let model =
        row.model.as_ref().filter(|model| !label.contains(*model)).map(|model| span("muted clip", model));
    let mut parts = vec![
        view! { <svg class="indent" width=indent.min(DEEPEST_INDENT) * INDENT_PIXELS height="1" aria-hidden="true"></svg> }.into_any(),
        fold(page, row, query),
        view! { <a class="clip swatch" href=target.href() data-select=id>{label}</a> }.into_any(),
    ];
    parts.extend(model);
    parts.extend(
        (indent > DEEPEST_INDENT || indent < row.depth)
            .then(|| span("muted nowrap", format!("depth {}", format::count(row.depth as u64)))),
    );
    parts.extend(
        row.is_closed
            .then(|| widgets::badge(Tone::Neutral, format!("+{}", format::count(row.descendants as u64)))),
    );
    parts.extend(matches!(row.span.status, Status::Error).then(|| widgets::badge(Tone::Bad, "error")));
    let tone = |kind: EventKind| if kind == EventKind::GuardrailHit { Tone::Accent } else { Tone::Warn };
    parts.extend(
        row.events.iter().map(|kind| widgets::badge(tone(*kind), format::label(kind).to_lowercase())),
    );
    div("span-name", parts)
}

/// Closing a span selects it, since the selected span is never hidden.
fn fold(page: &Page, row: &TreeRow, query: &TreeQuery) -> AnyView {
    if row.descendants == 0 || query.find.is_some() {
        return span("toggle", "");
    }
    let id = row.span.span_id.to_string();
    let others = query.closed.iter().flat_map(|ids| ids.split('.')).filter(|other| *other != id);
    let closed: Vec<&str> = others.chain((!row.is_closed).then_some(id.as_str())).collect();
    let target = page.here().without("page").with("closed", closed.join(".")).with("span", &id);
    let (class, label) = if row.is_closed { ("toggle closed", "Open") } else { ("toggle open", "Close") };
    view! { <a class=class href=target.href() aria-label=label tabindex="-1" data-swap="pane inspector" data-sets="closed span page"></a> }.into_any()
}

fn bar(tree: &SpanTree, row: &TreeRow) -> AnyView {
    let share = |milliseconds: f64| milliseconds / tree.duration_ms.max(f64::MIN_POSITIVE) * 100.0;
    let offset = milliseconds(row.span.start_time.since(tree.start_time));
    let (left, width) = (share(offset).min(99.2), share(row.span.duration_ms.unwrap_or(0.0)).max(0.8));
    let waiting = row.time_to_first_token_ms.map_or(0.0, share).clamp(0.0, width);
    let piece = |class: &'static str, left: f64, width: f64| {
        view! { <rect class=class x=format!("{left:.2}%") width=format!("{width:.2}%") height="100%" rx="2"/> }.into_any()
    };
    let mut tip = format!("{} · begins at {}", format::label(row.span.kind), format::milliseconds(offset));
    tip.extend(
        row.time_to_first_token_ms.map(|wait| format!("\nFirst token after {}", format::milliseconds(wait))),
    );
    let pieces = vec![piece("waiting", left, width), piece("working", left + waiting, width - waiting)];
    view! { <svg class="span-bar" aria-hidden="true" data-tip=tip>{pieces}</svg> }.into_any()
}
