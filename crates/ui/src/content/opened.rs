//! The one text that `text=HASH` opens, with the phrase of `find` marked.

use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::ContentHash;
use spanledger_query::QueryError;
use spanledger_query::replay::{Passage, load_text, passage_around};

use super::{Style, escaped, passage, plain_text_link};
use crate::Page;
use crate::widgets::{self, div, span};

const PREVIEW_BYTES: usize = 6_000;

pub(crate) async fn opened_text(state: &AppState, page: &Page) -> ApiResult<Option<AnyView>> {
    let Some(hash) = page.parameter("text").and_then(|hash| hash.parse::<ContentHash>().ok()) else {
        return Ok(None);
    };
    let body = match body(state, page, hash).await {
        Err(QueryError::NotFound(_)) => div("passage muted", [span("", "This text is not kept.")]),
        body => body?,
    };
    let close = view! { <a href=page.here().without("text").href() data-swap="inspector" data-sets="text">"Close"</a> };
    let title =
        if page.parameter("find").is_some() { "The text that was found" } else { "The tool's result" };
    let head = [
        span("part-name", title),
        widgets::link("push", &plain_text_link(page, hash), "Open all as plain text"),
        close.into_any(),
    ];
    Ok(Some(div("part opened", [div("part-head", head), body])))
}

async fn body(state: &AppState, page: &Page, hash: ContentHash) -> Result<AnyView, QueryError> {
    if let Some(phrase) = page.parameter("find").filter(|phrase| !phrase.trim().is_empty())
        && let Some([before, found, after]) =
            passage_around(&state.reader, &page.project, hash, phrase).await?
    {
        let piece = |text: &str| view! { <span inner_html=escaped(text)></span> }.into_any();
        let mark = view! { <mark data-reveal=format!("{hash} {phrase}") inner_html=escaped(&found)></mark> };
        return Ok(div("passage exact", [piece(&before), mark.into_any(), piece(&after)]));
    }
    let text = load_text(&state.reader, &page.project, hash).await?;
    let mut whole = Passage::new(hash, 0, text.len());
    whole.fill(&text, PREVIEW_BYTES);
    Ok(view! { <div data-reveal=hash.to_string()></div>{passage(page, &whole, Style::Exact)} }.into_any())
}
