//! Traced content on a page. It is hostile, so it stays text, and nothing in it makes the browser fetch or run anything.

mod changes;
mod json;
mod markdown;
mod media;
mod opened;
mod record;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;

pub(crate) use changes::{changes, difference};
use leptos::prelude::*;
pub(crate) use markdown::plain_words;
pub(crate) use media::named_in as media_named_in;
pub(crate) use opened::opened_text;
pub(crate) use record::records;
use serde::Deserialize;
use spanledger_api::{ApiResult, AppState, PathParams, QueryParams};
use spanledger_model::{BlockKind, ContentHash, Role};
use spanledger_query::replay::{Passage, PromptPart, load_text};

use crate::widgets::{self, Tone, div, span};
use crate::{Link, Page, format, fragment};

/// The most that one click adds to a page.
const CHUNK_BYTES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Style {
    /// Character for character.
    #[default]
    Exact,
    /// JSON that folds, or else Markdown.
    Formatted,
}

/// The switch between the styles. It replaces the `panels`.
pub(crate) fn style_switch(page: &Page, current: Style, panels: &'static str) -> AnyView {
    let styles = [(Style::Exact, "As sent", "exact"), (Style::Formatted, "Formatted", "formatted")];
    let styles = styles
        .map(|(style, label, value)| (label.to_owned(), page.here().with("style", value), style == current));
    view! { <div class="row push" data-swap=panels data-sets="style">{widgets::choices("switch", "Style of the text", styles)}</div> }
        .into_any()
}

pub(crate) fn routes() -> Router<AppState> {
    Router::new().route("/texts/{hash}", get(more_text))
}

#[derive(Deserialize)]
struct MoreQuery {
    start: usize,
    end: usize,
    #[serde(default)]
    style: Style,
    /// The answer goes on where the page's text stops, instead of replacing it.
    #[serde(default)]
    append: bool,
}

async fn more_text(
    State(state): State<AppState>,
    page: Page,
    PathParams(hash): PathParams<ContentHash>,
    QueryParams(query): QueryParams<MoreQuery>,
) -> ApiResult<Response> {
    let text = load_text(&state.reader, &page.project, hash).await?;
    let mut wanted = Passage::new(hash, query.start.min(text.len()), query.end.min(text.len()));
    wanted.fill(&text, CHUNK_BYTES);
    Ok(fragment(match (query.append, wanted.is_partial) {
        (true, _) => exact_run(&page, &wanted),
        (false, true) => passage(&page, &wanted, Style::Exact),
        (false, false) => passage(&page, &wanted, query.style),
    }))
}

fn plain_text_link(page: &Page, hash: ContentHash) -> Link {
    page.link("/api/v1/texts").segment(hash)
}

fn escaped(text: &str) -> String {
    // A parser would turn a carriage return into a line feed, and drop a NUL.
    text.replace('&', "&amp;").replace('<', "&lt;").replace('\r', "&#13;").replace('\0', "␀")
}

/// The text, and a link that loads what follows.
fn exact_run(page: &Page, passage: &Passage) -> AnyView {
    let text = passage.text.as_deref().unwrap_or_default();
    let rest = passage.is_partial.then(|| {
        let next = passage.start + text.len();
        let remaining = passage.end.saturating_sub(next);
        let target = page.link("/texts").segment(passage.hash).with("start", next).with("end", passage.end);
        let label = match (remaining > CHUNK_BYTES, format::bytes(remaining as u64)) {
            (true, size) => format!("Show {} of the remaining {size}", format::bytes(CHUNK_BYTES as u64)),
            (false, size) => format!("Show the remaining {size}"),
        };
        let whole = widgets::link("", &plain_text_link(page, passage.hash), "Open all as plain text");
        view! { <span class="more"><a href=target.with("append", true).href() data-more=".more">{label}</a>{whole}</span> }
            .into_any()
    });
    view! { <span class="run" inner_html=escaped(text)></span>{media::named_in(page, text)}{rest} }.into_any()
}

pub(crate) fn passage(page: &Page, passage: &Passage, style: Style) -> AnyView {
    let Some(text) = &passage.text else { return div("passage muted", [span("", "This text is not kept.")]) };
    if style == Style::Exact {
        return div("passage exact", [exact_run(page, passage)]);
    }
    let looks_like_json = text.trim_start().starts_with('{') || text.trim_start().starts_with("[{");
    let markdown = || view! { <div class="markdown" inner_html=markdown::to_html(text)></div> }.into_any();
    formatted(page, passage, json::tree(text).or_else(|| (!looks_like_json).then(markdown)))
}

/// With no `body`, the text as it is.
fn formatted(page: &Page, passage: &Passage, body: Option<AnyView>) -> AnyView {
    let Some(body) = body else { return div("passage exact", [exact_run(page, passage)]) };
    let rest = passage.is_partial.then(|| {
        let target = page.link("/texts").segment(passage.hash).with("start", passage.start).with("end", passage.end);
        let label = format!("Show more ({} in all)", format::bytes((passage.end - passage.start) as u64));
        view! { <span class="more"><a href=target.with("style", "formatted").href() data-more=".passage">{label}</a></span> }
            .into_any()
    });
    let media = media::named_in(page, passage.text.as_deref().unwrap_or_default());
    div("passage", [body].into_iter().chain(media).chain(rest))
}

/// A tool's data or a user's words, in which Markdown would be an accident.
pub(crate) fn data(page: &Page, content: &Passage, style: Style) -> AnyView {
    match content.text.as_deref() {
        Some(text) if style == Style::Formatted => formatted(page, content, json::tree(text)),
        _ => passage(page, content, Style::Exact),
    }
}

/// One line of a tool's arguments or result.
pub(crate) fn summary(content: Option<&Passage>) -> String {
    let text = content.and_then(|content| content.text.as_deref()).unwrap_or_default();
    format::excerpt(&json::one_line(text).unwrap_or_else(|| text.to_owned()), 200)
}

pub(crate) fn part_body(page: &Page, part: &PromptPart, style: Style) -> AnyView {
    match part.kind {
        BlockKind::Media => media::block(page, &part.content),
        BlockKind::ToolDefinition | BlockKind::ToolCall | BlockKind::ToolResult => {
            data(page, &part.content, style)
        }
        _ if part.role == Role::User => data(page, &part.content, style),
        BlockKind::Text | BlockKind::Reasoning | BlockKind::Compaction => passage(page, &part.content, style),
    }
}

/// `User`, `Tool result · read_file`
pub(crate) fn part_name(role: Role, kind: BlockKind, name: Option<&str>) -> String {
    let what = if kind == BlockKind::Text { format::label(role) } else { format::label(kind) };
    name.map_or_else(|| what.clone(), |name| format!("{what} · {name}"))
}

/// A part under a heading that says what it is. `lead` stands before the heading.
pub(crate) fn part_card(part: &PromptPart, lead: Option<AnyView>, body: AnyView) -> AnyView {
    let label = part.label.as_ref().filter(|label| part.name.as_ref() != Some(label));
    let heading = [
        lead,
        Some(span("part-name clip", part_name(part.role, part.kind, part.name.as_deref()))),
        label.map(|label| span("muted clip", label)),
        part.is_cache_breakpoint.then(|| widgets::badge(Tone::Good, "cache breakpoint")),
        part.is_cut_by_library.then(|| widgets::badge(Tone::Warn, "cut by the library")),
        Some(span("muted push nowrap", format::bytes((part.content.end - part.content.start) as u64))),
    ];
    let color = part.segment.map(format::segment_class).unwrap_or_default();
    div(format!("part {color}"), [div("part-head", heading.into_iter().flatten()), body])
}
