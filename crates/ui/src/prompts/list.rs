//! `/prompts`: the prompts in the registry, and below them each version that the traffic shows.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState, QueryParams};
use spanledger_evals::{LATEST, RegisteredPrompt};
use spanledger_model::Money;
use spanledger_query::prompts::{self, PromptVersion, PromptVersions, SeenVersion};
use spanledger_query::{SelectionParams, Unit};

use super::{MAX_VERSIONS, family, label_badge, link, score_means, sessions, with_side};
use crate::dashboards::frame::{Frame, same_selection};
use crate::evals::parts::{card, paged, table, text};
use crate::widgets::{self, div, span};
use crate::{Link, Page, charts, format};

const TITLE: &str = "Prompts";

/// A version in traffic, with its name and number in the registry.
struct Seen<'a> {
    version: &'a PromptVersion,
    registered: Option<(&'a str, u32)>,
}

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    QueryParams(mut wanted): QueryParams<SelectionParams>,
) -> ApiResult<Response> {
    let frame = Frame::new(&state, &page, None, &mut wanted).await?;
    let versions =
        async { prompts::list(&state.reader, &wanted.selection(&page.project)?, Some(MAX_VERSIONS)).await };
    let PromptVersions { mut items, has_more } = match versions.await {
        Ok(versions) => versions,
        Err(error) => return frame.refuse(TITLE, error.into()),
    };
    // The sort is stable, so each prompt's newest version stays first.
    items.sort_by(|left, right| family(left).cmp(family(right)));
    let (known, mut seen) = (state.registry.as_seen(&page.project), Vec::new());
    for version in &items {
        let is_it = |seen: &SeenVersion| seen.name == version.name && seen.version == version.version;
        let registered =
            known.iter().find(|(seen, ..)| is_it(seen)).map(|(_, name, number)| (&**name, *number));
        seen.push(Seen { version, registered });
    }
    let more = has_more
        .then(|| span("muted", format!("The newest {MAX_VERSIONS} are shown. Filter to see others.")));
    let cards = [registry(&page, &state.registry.list(&page.project), &seen), traffic(&page, &seen)];
    Ok(frame.render(TITLE, None, div("stack prompts", cards.into_iter().chain(more))))
}

fn registry(page: &Page, prompts: &[RegisteredPrompt], seen: &[Seen]) -> AnyView {
    let row = |prompt: &RegisteredPrompt| {
        let own = || {
            seen.iter()
                .filter(|seen| seen.registered.is_some_and(|(name, _)| name == prompt.name))
                .map(|seen| seen.version)
        };
        let calls: u64 = own().map(|version| version.model_calls).sum();
        let cost = widgets::total_cost(
            own().map(|version| version.cost_usd).sum(),
            own().map(|version| version.unpriced_calls).sum(),
        );
        let labels = prompt.labels.iter().filter(|(label, _)| *label != LATEST);
        vec![
            widgets::link("", &same_selection(page, link(page, &prompt.name)), prompt.name.clone()),
            text(format::label(&prompt.kind)),
            div("row wrap", labels.map(|(label, number)| label_badge(label, format!("{label}: {number}")))),
            text(format::count(prompt.versions.len() as u64)),
            text(format::count(calls)),
            if calls > 0 { cost } else { span("muted", "–") },
            widgets::time_ago(prompt.updated_at),
        ]
    };
    let (shown, mut tools) = paged(page, prompts);
    let new = page.link("/prompts/edit");
    tools.push(page.for_writers(button(&new, "New text prompt")));
    tools.push(page.for_writers(button(&new.with("type", "chat"), "New chat prompt")));
    let advice = "Apps fetch a prompt from here by its label, so it can change without a release. Make one, or save one from the traffic.";
    let body = match prompts.is_empty() {
        true => widgets::empty("The registry is empty", advice),
        false => table(
            &["~Prompt", "Type", "Labels", "#Versions", "#Calls", "#Cost", "#Changed"],
            shown.iter().map(row),
        ),
    };
    card("Registry", tools, body)
}

fn traffic(page: &Page, seen: &[Seen]) -> AnyView {
    let headings = [
        "~Prompt",
        "Version",
        "#Last seen",
        "#Calls",
        "#Cost",
        "#Per call",
        "#Input",
        "#Cache hits",
        "#Latency p50",
        "~Scores",
        "#Compare",
        "#Open",
    ];
    let row = |(position, Seen { version, registered }): (usize, &Seen)| {
        let earlier = seen
            .get(position + 1)
            .map(|earlier| earlier.version)
            .filter(|earlier| family(earlier) == family(version));
        let figure = |unit, value| charts::value(unit, value).into_any();
        vec![
            text(family(version)),
            widgets::link("mono version", &sessions(page, version), version.version.clone()),
            widgets::time_ago(version.last_seen),
            text(format::count(version.model_calls)),
            widgets::total_cost(version.cost_usd, version.unpriced_calls),
            figure(Unit::Usd, version.cost_per_call_usd.map(Money::usd)),
            figure(Unit::Tokens, version.input_tokens_per_call),
            figure(Unit::Ratio, version.cache_hit_rate),
            figure(Unit::Milliseconds, version.latency_p50_ms),
            score_means(version),
            comparisons(page, version, earlier),
            actions(page, version, *registered),
        ]
    };
    let advice = "A version is detected from each system prompt. Turn on content capture, or widen the filter and the time.";
    let body = match seen.is_empty() {
        true => widgets::empty("No prompt versions here", advice),
        false => div("versions", [table(&headings, seen.iter().enumerate().map(row))]),
    };
    card(
        "Seen in traffic",
        vec![span("muted", "Named by the app, or detected from the system prompt.")],
        body,
    )
}

fn button(target: &Link, words: &str) -> AnyView {
    widgets::link("button small", target, words)
}

/// Any two can be compared: the first choice is kept in the URL until the second is made.
fn comparisons(page: &Page, version: &PromptVersion, earlier: Option<&PromptVersion>) -> AnyView {
    let comparison = with_side(same_selection(page, page.link("/prompts/compare")), "b", version);
    match (page.parameter("a"), page.parameter("a_name")) {
        (Some(chosen), name) if chosen == version.version && name == version.name.as_deref() => {
            button(&page.here().without("a").without("a_name"), "Cancel")
        }
        (Some(chosen), name) => {
            button(&comparison.with("a", chosen).with_some("a_name", name), &format!("With {chosen}"))
        }
        (None, _) => {
            let with_earlier =
                earlier.map(|earlier| button(&with_side(comparison, "a", earlier), "With previous"));
            (with_earlier, " ", button(&with_side(page.here(), "a", version), "With…")).into_any()
        }
    }
}

fn actions(page: &Page, version: &PromptVersion, registered: Option<(&str, u32)>) -> AnyView {
    let registry = match registered {
        Some((name, number)) => {
            button(&same_selection(page, link(page, name)).with("version", number), "Registry")
        }
        None => page.for_writers(button(&with_side(page.link("/prompts/edit"), "seen", version), "Save…")),
    };
    (registry, " ", button(&with_side(page.link("/prompts/try"), "seen", version), "Playground")).into_any()
}
