//! Whether a call used the prompt cache, and if not, why.

use leptos::prelude::*;
use spanledger_model::{CacheOutcome, Call, FindingKind, PrefixChange};

use crate::format;
use crate::replay::{Replay, findings};
use crate::widgets::{self, Tone, div, paragraph, span};

pub(super) fn diagnosis(replay: &Replay, call: &Call) -> Option<AnyView> {
    let cache = &call.cache;
    let (tone, title) = match cache.outcome {
        _ if call.is_embedding => return None,
        CacheOutcome::Hit => (Tone::Good, "Cache hit"),
        CacheOutcome::Cold => (Tone::Neutral, "Cold cache: no earlier prompt to reuse"),
        CacheOutcome::BelowMinimum => (Tone::Neutral, "Too short to be cached"),
        CacheOutcome::NotRequested => (Tone::Warn, "Caching was not requested"),
        CacheOutcome::ModelChanged => (Tone::Bad, "✕ Cache miss: the model changed"),
        CacheOutcome::Expired => (Tone::Bad, "✕ Cache miss: the entry had expired"),
        CacheOutcome::PrefixChanged => (Tone::Bad, "✕ Cache miss: the prefix changed"),
        CacheOutcome::Unknown => (Tone::Neutral, "Cache use is unknown"),
    };
    let lost = cache.lost_tokens.filter(|tokens| *tokens > 0).map(|tokens| {
        let cost = cache.lost.map(|lost| format!(", {}", format::money(lost))).unwrap_or_default();
        span("push cost", format!("Lost {} tokens{cost}", format::count(tokens)))
    });
    let mut misses = replay.session.findings.iter().filter(|finding| finding.kind == FindingKind::CacheMiss);
    let miss = misses.find(|finding| finding.span_ids.contains(&call.id)).filter(|_| lost.is_some());
    let changes = replay.page.here().with("tab", "changes").without("part_page");
    let parts = [
        Some(div("row", [widgets::strong(title)].into_iter().chain(lost))),
        cache.explanation.as_deref().map(paragraph),
        cache.change.as_ref().and_then(excerpts),
        miss.map(|finding| findings::fix(&finding.fix)),
        cache.change.as_ref().map(|_| div("row", [widgets::link("", &changes, "Open the changed prompt")])),
    ];
    Some(div(format!("callout cache {}", tone.class()), parts.into_iter().flatten()))
}

/// Both sides of the change, with what differs marked.
fn excerpts(change: &PrefixChange) -> Option<AnyView> {
    let (before, after) =
        (change.before.as_deref().unwrap_or_default(), change.after.as_deref().unwrap_or_default());
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(old, _)| old.len_utf8()).sum()
    };
    let head = shared(&mut before.chars().zip(after.chars()));
    let tail = shared(&mut before[head..].chars().rev().zip(after[head..].chars().rev()));
    let line = |(class, text): (&'static str, &str)| {
        let pieces = [
            ("", &text[..head]),
            ("differs", &text[head..text.len() - tail]),
            ("", &text[text.len() - tail..]),
        ];
        div(
            class,
            pieces
                .into_iter()
                .filter(|(_, piece)| !piece.is_empty())
                .map(|(class, piece)| span(class, piece)),
        )
    };
    let lines: Vec<AnyView> = [("before", before), ("after", after)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(line)
        .collect();
    (!lines.is_empty()).then(|| div("excerpts", lines))
}
