//! The answer to "did the model ever see this?".

use leptos::prelude::*;
use spanledger_query::replay::{CallRun, SessionSearch, Sighting};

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
    let unknown = (search.calls_without_content > 0).then(|| {
        let calls = format::plural(search.calls_without_content as u64, "call", "calls");
        paragraph(&format!("The prompt of {calls} is missing or cut, and may have held it."))
    });
    let Some(first) = search.carried_by.first() else {
        let title =
            if unknown.is_some() { "No recorded prompt holds it" } else { "No, the model never saw it" };
        let elsewhere =
            (search.total_sightings > 0).then(|| paragraph("It appears only in replies or in tools' data."));
        return div(
            "callout neutral verdict",
            [widgets::strong(title)].into_iter().chain(elsewhere).chain(unknown),
        );
    };
    let carriers: usize = search.carried_by.iter().map(|run| run.last - run.first + 1).sum();
    let drops =
        search.dropped_at.iter().take(MAX_LISTED).map(|number| replay.selection.call_anchor(number - 1));
    let dropped = match search.dropped_at.len() {
        0 => span("", "never"),
        count => div(
            "row wrap",
            drops.chain((count > MAX_LISTED).then(|| span("", format!("and {} more", count - MAX_LISTED)))),
        ),
    };
    let facts = widgets::facts([
        ("Entered at".to_owned(), replay.selection.call_anchor(first.first - 1)),
        ("Carried by".to_owned(), span("", runs(&search.carried_by))),
        ("Dropped at".to_owned(), dropped),
    ]);
    let title = widgets::strong(format!(
        "Yes, in {carriers} of {}",
        format::plural(replay.session.calls.len() as u64, "call", "calls")
    ));
    div(format!("callout verdict {}", Tone::Accent.class()), [title, facts].into_iter().chain(unknown))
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
        [replay.selection.anchor(sighting.step, "clip", name), span("muted push nowrap", carried)],
    );
    let (before, found, after) = (sighting.before.clone(), sighting.found.clone(), sighting.after.clone());
    let excerpt = view! { <p class="mono">{before}<mark>{found}</mark>{after}</p> }.into_any();
    replay.selection.row(sighting.step, "finding sighting", vec![title, excerpt])
}
