//! A call's input by segment, and the text of the segment that is open.

use leptos::prelude::*;
use spanledger_api::ApiResult;
use spanledger_model::{Call, Money, SegmentKind};
use spanledger_query::replay::{Paging, fill_passages, load_call, prompt_parts, segment_totals};

use super::{PREVIEW_BYTES, cache, findings_at, text_heading};
use crate::content::{self, Style};
use crate::replay::{Replay, findings};
use crate::widgets::{self, div, paragraph, span};
use crate::{Link, format};

const PARTS_PER_PAGE: usize = 40;

pub(super) async fn tab(replay: &Replay<'_>, call: &Call) -> ApiResult<AnyView> {
    let query = replay.query;
    let text =
        if query.whole || query.segment.is_some() { Some(open_text(replay, call).await?) } else { None };
    let mut sections = vec![segment_table(replay, call)];
    let opened = format!("{:?} {:?} {:?}", query.segment, query.label, query.part_page);
    sections.extend(text.map(|text| view! { <div data-reveal=opened>{text}</div> }.into_any()));
    sections.extend(cache::diagnosis(replay, call));
    sections.extend(findings_at(replay, replay.selection.step));
    sections.extend(call.notices.iter().map(|notice| findings::notice(*notice, call, None)));
    Ok(div("stack", sections))
}

/// One line of the table.
struct Line {
    name: AnyView,
    color: String,
    tokens: Option<u64>,
    cached: Option<u64>,
    cost: Option<Money>,
}

impl Line {
    /// With a `target`, it opens or closes a text.
    fn view(self, input_tokens: Option<u64>, class: &str, target: Option<(Link, bool)>) -> AnyView {
        let share = self.tokens.zip(input_tokens).map(|(tokens, all)| tokens as f64 / all.max(1) as f64);
        let cached = self
            .cached
            .zip(self.tokens)
            .filter(|(_, tokens)| *tokens > 0)
            .map(|(cached, tokens)| cached as f64 / tokens as f64);
        let cells = vec![
            self.name,
            share.map_or_else(|| span("", ""), |share| widgets::meter(&self.color, share)),
            span("number", format::tokens(self.tokens)),
            span("number muted", cached.map(|share| format::percent(Some(share))).unwrap_or_default()),
            span(
                "number",
                self.tokens.map_or_else(|| format::UNKNOWN.to_owned(), |_| format::cost(self.cost)),
            ),
        ];
        let class = format!("segment-line {class}");
        match target {
            Some((target, is_open)) => {
                view! { <a class=class href=target.href() aria-current=is_open.then_some("true")>{cells}</a> }
                    .into_any()
            }
            None => div(class, cells),
        }
    }
}

fn segment_table(replay: &Replay, call: &Call) -> AnyView {
    let (query, input) = (replay.query, call.usage.input_tokens);
    let closed = replay.page.here().without_all(&["segment", "label", "whole", "part_page", "text"]);
    let toggle = |is_open: bool, open: Link| Some((if is_open { closed.clone() } else { open }, is_open));
    let cached = |tokens| call.usage.reports_cache().then_some(tokens);
    let headings = [
        span("", "Segment"),
        span("", ""),
        span("number", "Tokens"),
        span("number", "Cached"),
        span("number", "Cost"),
    ];
    let mut lines = vec![div("segment-line headings", headings)];
    for total in segment_totals([call]) {
        let (kind, color) = (total.kind, format::segment_class(total.kind));
        let (is_open, open) = (query.segment == Some(kind), closed.clone().with("segment", kind));
        let line = Line {
            name: widgets::segment_name(kind),
            color: color.clone(),
            tokens: Some(total.tokens),
            cached: cached(total.cache_read_tokens),
            cost: total.cost_usd,
        };
        lines.push(line.view(input, "", toggle(is_open && query.label.is_none(), open.clone())));
        let mut labelled: Vec<_> = call
            .segments
            .iter()
            .filter(|segment| is_open && segment.kind == kind && segment.label.is_some())
            .collect();
        labelled.sort_by_key(|segment| std::cmp::Reverse(segment.tokens));
        for segment in labelled {
            let name: Vec<&str> =
                [&segment.label, &segment.mcp_server].into_iter().flatten().map(String::as_str).collect();
            let line = Line {
                name: span("clip", name.join(" · ")),
                color: color.clone(),
                tokens: Some(segment.tokens),
                cached: cached(segment.cache_read_tokens),
                cost: segment.cost,
            };
            let is_chosen = query.label == segment.label;
            let target = open.clone().with_some("label", segment.label.as_ref().filter(|_| !is_chosen));
            lines.push(line.view(input, "labelled", Some((target, is_chosen))));
        }
    }
    let input_cost = call.cost.map(|cost| cost - call.output_cost.unwrap_or_default());
    let whole = Line {
        name: span("", "Whole prompt"),
        color: String::new(),
        tokens: input,
        cached: call.usage.cache_read_tokens,
        cost: input_cost,
    };
    lines.push(whole.view(None, "total", toggle(query.whole, closed.clone().with("whole", true))));
    let output = Line {
        name: span("", "Output"),
        color: String::new(),
        tokens: call.usage.output_tokens,
        cached: None,
        cost: call.output_cost,
    };
    lines.extend(
        (!call.is_embedding)
            .then(|| output.view(None, "", Some((replay.page.here().with("tab", "output"), false)))),
    );
    div("segments", lines)
}

async fn open_text(replay: &Replay<'_>, outline: &Call) -> ApiResult<AnyView> {
    let (state, page, query) = (replay.state, replay.page, replay.query);
    let mut parts = prompt_parts(&load_call(&state.reader, &page.project, outline.reference()).await?);
    if query.segment.is_some() {
        parts.retain(|part| {
            part.segment == query.segment && (query.label.is_none() || part.label == query.label)
        });
    }
    if parts.is_empty() {
        let reason = match query.segment {
            Some(SegmentKind::Unattributed) => {
                "The provider billed these tokens, but the telemetry shows no text for them."
            }
            Some(_) => "This call has no text in that segment.",
            None => "The prompt of this call was not recorded.",
        };
        return Ok(div("callout neutral", [paragraph(reason)]));
    }
    let paging = Paging::new(parts.len(), PARTS_PER_PAGE, query.part_page);
    let parts = &mut parts[paging.range()];
    fill_passages(
        &state.reader,
        &page.project,
        parts.iter_mut().map(|part| &mut part.content).collect(),
        PREVIEW_BYTES,
    )
    .await?;
    let style = query.style.unwrap_or(Style::Exact);
    let title = query.segment.map_or_else(|| "Whole prompt, in order".to_owned(), format::label);
    let cards =
        parts.iter().map(|part| content::part_card(part, None, content::part_body(page, part, style)));
    let pager = || widgets::pager(paging, "parts", &page.here(), "part_page");
    Ok(div(
        "parts",
        [text_heading(replay, &title, style)].into_iter().chain(pager()).chain(cards).chain(pager()),
    ))
}
