//! The answer to "did the model ever see this?".

use leptos::prelude::*;
use spanledger_query::replay::{CallRun, SearchAnswer, SearchDoubt, SessionSearch, Sighting};

use super::Replay;
use crate::widgets::{self, Tone, div, paragraph, span};
use crate::{content, format};

const MAX_LISTED: usize = 8;

pub(super) fn results(replay: &Replay, search: &SessionSearch) -> AnyView {
    let more = (search.total_sightings > search.sightings.len()).then(|| {
        span(
            "muted",
            format!(
                "The first {} of {} texts. Search for a longer phrase.",
                search.sightings.len(),
                search.total_sightings
            ),
        )
    });
    let sightings = search.sightings.iter().map(|each| sighting(replay, each));
    div("stack padded", [verdict(replay, search)].into_iter().chain(sightings).chain(more))
}

fn verdict(replay: &Replay, search: &SessionSearch) -> AnyView {
    let doubts = search.doubts.iter().map(doubt);
    let Some(first) = search.carried_by.first() else {
        let (class, title) = match search.answer {
            SearchAnswer::No => ("callout neutral verdict", "No, the model never saw it"),
            _ => ("callout warn verdict", "Can't tell: no recorded prompt holds it"),
        };
        let elsewhere = (search.total_sightings > 0).then(|| {
            paragraph("It appears only in replies, in tools' data, or in text that the provider had cleared.")
        });
        let beyond = (search.answer == SearchAnswer::No && search.unattributed_tokens > 0).then(|| {
            paragraph(&format!(
                "That goes for the messages. A call was billed {} more, which may be the provider's own text, or tool definitions that were not recorded.",
                format::plural(search.unattributed_tokens, "token", "tokens")
            ))
        });
        return div(class, [widgets::strong(title)].into_iter().chain(doubts).chain(beyond).chain(elsewhere));
    };
    let carriers: usize = search.carried_by.iter().map(|run| run.last - run.first + 1).sum();
    let drops =
        search.dropped_at.iter().take(MAX_LISTED).map(|number| replay.selection.call_anchor(number - 1));
    let dropped = match search.dropped_at.len() {
        0 if search.doubts.is_empty() => span("", "never"),
        0 => span("", "can't tell"),
        count => div(
            "row wrap",
            drops.chain((count > MAX_LISTED).then(|| span("", format!("and {} more", count - MAX_LISTED)))),
        ),
    };
    let kept = (!search.kept_by_provider.is_empty())
        .then(|| ("Kept by the provider for".to_owned(), span("", runs(&search.kept_by_provider))));
    let facts = [
        Some(("Entered at".to_owned(), replay.selection.call_anchor(first.first - 1))),
        Some(("Carried by".to_owned(), span("", runs(&search.carried_by)))),
        kept,
        Some(("Dropped at".to_owned(), dropped)),
    ];
    let facts = widgets::facts(facts.into_iter().flatten());
    let title = widgets::strong(format!(
        "Yes, in {carriers} of {}",
        format::plural(replay.session.calls.len() as u64, "call", "calls")
    ));
    div(format!("callout verdict {}", Tone::Accent.class()), [title, facts].into_iter().chain(doubts))
}

fn doubt(doubt: &SearchDoubt) -> AnyView {
    match doubt.calls.is_empty() {
        true => paragraph(doubt.reason),
        false => paragraph(&format!("{}: {}", format::label(runs(&doubt.calls)), doubt.reason)),
    }
}

/// `calls 3–9, 12`
fn runs(runs: &[CallRun]) -> String {
    let run = |run: &CallRun| {
        if run.first == run.last { run.first.to_string() } else { format!("{}–{}", run.first, run.last) }
    };
    let listed: Vec<String> = runs.iter().take(MAX_LISTED).map(run).collect();
    let noun = if matches!(runs, [only] if only.first == only.last) { "call" } else { "calls" };
    format!("{noun} {}{}", listed.join(", "), if runs.len() > MAX_LISTED { ", …" } else { "" })
}

fn sighting(replay: &Replay, sighting: &Sighting) -> AnyView {
    let name = content::part_name(sighting.role, sighting.kind, sighting.name.as_deref());
    let carried = match &sighting.carried_by[..] {
        [] => "in no prompt".to_owned(),
        carried_by => format!("in the prompt of {}", runs(carried_by)),
    };
    let title = div(
        "row",
        [
            replay.selection.text_anchor(sighting.step, Some(sighting.hash), "clip", name),
            span("muted push nowrap", carried),
        ],
    );
    let (before, found, after) = (sighting.before.clone(), sighting.found.clone(), sighting.after.clone());
    let excerpt = view! { <p class="mono">{before}<mark>{found}</mark>{after}</p> }.into_any();
    replay.selection.row(sighting.step, "finding sighting", vec![title, excerpt])
}
