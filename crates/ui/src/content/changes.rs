//! The difference between two prompts.

use leptos::prelude::*;
use spanledger_query::replay::{DiffPiece, Edit, PartChange, PromptChanges};

use super::{Style, part_body, part_card, plain_text_link};
use crate::widgets::{self, Tone, div, span};
use crate::{Page, format};

pub(crate) fn changes(page: &Page, changes: &PromptChanges) -> AnyView {
    let pager = widgets::pager(changes.paging, "changes", &page.here(), "part_page");
    div("parts", changes.changes.iter().map(|each| change(page, each)).chain(pager))
}

fn change(page: &Page, change: &PartChange) -> AnyView {
    let (tone, label, part, body) = match change {
        PartChange::Unchanged { parts, tokens } => {
            let parts = format::plural(*parts as u64, "part", "parts");
            return span("unchanged", format!("{parts} unchanged, about {} tokens", format::count(*tokens)));
        }
        PartChange::Added { part } => (Tone::Good, "Added", part, part_body(page, part, Style::Exact)),
        PartChange::Removed { part } => (Tone::Bad, "Removed", part, part_body(page, part, Style::Exact)),
        PartChange::Edited { part, diff, .. } if diff.is_empty() => {
            (Tone::Warn, "Edited", part, div("passage muted", [span("", "The texts are not kept.")]))
        }
        PartChange::Edited { part, previous_hash, diff } => {
            let old = widgets::link("", &plain_text_link(page, *previous_hash), "Whole text before");
            let new = widgets::link("", &plain_text_link(page, part.content.hash), "Whole text after");
            (
                Tone::Warn,
                "Edited",
                part,
                div("passage exact", diff.iter().map(piece).chain([div("more", [old, new])])),
            )
        }
    };
    part_card(part, Some(widgets::badge(tone, label)), body)
}

pub(crate) fn difference(pieces: &[DiffPiece]) -> AnyView {
    div("passage exact", pieces.iter().map(piece))
}

fn piece(piece: &DiffPiece) -> AnyView {
    let text = (!piece.text.is_empty()).then(|| piece.text.clone());
    let skipped = (piece.skipped_characters > 0).then(|| {
        span("skipped", format!("… {} characters …", format::count(piece.skipped_characters as u64)))
    });
    match piece.edit {
        Edit::Same => view! { <span>{text}{skipped}</span> }.into_any(),
        Edit::Added => view! { <ins>{text}{skipped}</ins> }.into_any(),
        Edit::Removed => view! { <del>{text}{skipped}</del> }.into_any(),
    }
}
