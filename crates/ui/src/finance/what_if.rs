//! What would it save: the form, and one scenario's answer.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::Money;
use spanledger_query::Selection;
use spanledger_query::usage::{UsageParameters, usage_report};
use spanledger_query::what_if::{self, Changes, Fit, Note, Sample, Side, WhatIf};

use super::changes::{self, with_changes};
use super::{Framed, Tab, ranking, signed};
use crate::evals::parts::{block, card, hint, padded, table, text};
use crate::widgets::{self, Tone, stat};
use crate::{Page, format};

/// Beyond this, the page warns that the replay is off.
const MAX_TRUSTED_ERROR: f64 = 0.02;
const SESSIONS_SHOWN: usize = 5;

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let framed = Framed::new(&state, &page, Tab::WhatIf, "What if", None).await?;
    let mut tools = Vec::new();
    let content = async {
        let (selection, changes) = (framed.wanted.selection(&page.project)?, changes::of_address(&page)?);
        if changes == Changes::default() {
            return Ok(ranking::cards(&framed, &what_if::rank(&state.reader, &selection).await?));
        }
        tools.push(widgets::link(
            "button",
            &framed.selecting(page.link("/finance/what-if")),
            "Rank the changes",
        ));
        let answer = what_if::what_if(&state.reader, &selection, &changes).await?;
        if answer.calls == 0 {
            return Ok(vec![block(
                "card",
                vec![widgets::empty("No calls to simulate", "Choose a longer time, or change the filter.")],
            )]);
        }
        let (sessions, experiment) = match page.may(Permission::Read) {
            true => tokio::try_join!(
                sessions(&state, &page, &selection, &changes),
                experiment(&state, &page, &selection, &changes)
            )?,
            false => (().into_any(), ().into_any()),
        };
        let details = block("pair", vec![card("Tokens", Vec::new(), tokens(&answer)), sessions]);
        Ok(vec![
            widgets::title(changes.describe()),
            figures(&answer),
            experiment,
            notes(&answer, &changes),
            details,
        ])
    };
    let content = content.await;
    framed.render(tools, block("card card-body", vec![changes::form(&page)]), content)
}

/// `2.3% too low`
pub(super) fn fit_in_words(fit: Fit) -> String {
    match fit.error {
        None => "no call can be replayed".to_owned(),
        Some(error) if error.abs() < 0.0005 => "within 0.1% of the real cost".to_owned(),
        Some(error) => format!(
            "{:.1}% {} the real cost",
            error.abs() * 100.0,
            if error < 0.0 { "below" } else { "above" }
        ),
    }
}

pub(super) fn is_poor(fit: Fit) -> bool {
    fit.error.is_some_and(|error| error.abs() > MAX_TRUSTED_ERROR)
}

pub(super) fn interval(sample: Option<Sample>) -> Option<String> {
    let Sample { saving_low_usd, saving_high_usd, .. } = sample?;
    Some(format!("{} to {}", format::money(saving_low_usd?), format::money(saving_high_usd?)))
}

pub(crate) fn figures(answer: &WhatIf) -> AnyView {
    let share = format::percent(Some(answer.saving_usd.usd().abs() / answer.replayed_usd.usd()));
    let spread = interval(answer.sample).map(|range| format!(", 95% interval {range}")).unwrap_or_default();
    let (label, saving) = match answer.saving_usd {
        _ if answer.calls_left_out == answer.calls => ("Saves", format::UNKNOWN.to_owned()),
        saving if saving < Money::ZERO => ("Costs more", format::money(Money::ZERO - saving)),
        saving => ("Saves", format::money(saving)),
    };
    let tiles = vec![
        stat(
            "Real cost",
            format::money(answer.actual_usd),
            Some(text(format::plural(answer.calls, "call", "calls"))),
        ),
        stat("Replayed unchanged", format::money(answer.replayed_usd), Some(text(fit_in_words(answer.fit)))),
        stat("With the changes", format::money(answer.scenario_usd), None),
        stat(label, saving, (answer.calls_left_out < answer.calls).then(|| text(format!("{share}{spread}")))),
    ];
    block("stats", tiles)
}

pub(crate) fn notes(answer: &WhatIf, changes: &Changes) -> AnyView {
    let calls = |note: &Note| format::plural(note.calls, "call", "calls");
    let left_out = answer
        .left_out
        .iter()
        .map(|note| format!("Left out, at their real cost: {}. {}", calls(note), note.message));
    let mut warnings: Vec<String> = left_out
        .chain(answer.caveats.iter().map(|note| format!("{}: {}", calls(note), note.message)))
        .collect();
    if is_poor(answer.fit) {
        warnings.insert(0, "The replay misses the real cost by more than 2%, so the saving is less certain. The provider missed its cache where the prompts don't show why.".into());
    }
    if !answer.unknown_tools.is_empty() {
        warnings.push(format!("No recorded prompt has the tool {}.", answer.unknown_tools.join(", ")));
    }
    let method = [
        Some("The model is taken to answer as it did.".to_owned()),
        changes.trade_off().map(str::to_owned),
        (answer.compactions > 0).then(|| {
            format!(
                "The cost includes {}.",
                format::plural(answer.compactions, "request for a summary", "requests for a summary")
            )
        }),
        answer.fit.predicted_read_share.map(|share| {
            format!(
                "The simulated cache predicts {} of the real cache reads, and takes the others as recorded.",
                format::percent(Some(share))
            )
        }),
        answer.sample.map(|sample| {
            format!(
                "The figures are scaled up from {}.",
                format::plural(sample.sessions, "session", "sessions")
            )
        }),
    ];
    let warnings: Vec<AnyView> =
        warnings.into_iter().map(|words| view! { <p>{words}</p> }.into_any()).collect();
    let warnings = (!warnings.is_empty()).then(|| widgets::callout(Tone::Warn, warnings.into_any()));
    (warnings, hint(&method.into_iter().flatten().collect::<Vec<_>>().join(" "))).into_any()
}

fn tokens(answer: &WhatIf) -> AnyView {
    let kinds = |side: Side| {
        let uncached = side.input_tokens.saturating_sub(side.cache_read_tokens + side.cache_write_tokens);
        [uncached, side.cache_write_tokens, side.cache_read_tokens, side.output_tokens].map(format::count)
    };
    let names = ["Uncached input", "Cache writes", "Cache reads", "Output"];
    let counts = kinds(answer.replayed).into_iter().zip(kinds(answer.scenario));
    let rows = names
        .into_iter()
        .zip(counts)
        .map(|(name, (before, after))| vec![text(name), text(before), text(after)]);
    let (before, after) = (answer.replayed.cost_usd, answer.scenario.cost_usd);
    let cost = vec![
        text("Cost"),
        text(format::money(before)),
        text(format!("{} ({})", format::money(after), signed(after - before))),
    ];
    table(&["Of the simulated calls", "#Unchanged", "#With the changes"], rows.chain([cost]))
}

async fn most_expensive(
    state: &AppState,
    selection: &Selection,
    key: &str,
    count: usize,
) -> ApiResult<Vec<(String, Money)>> {
    let parameters = UsageParameters { group_by: Some(key.into()), limit: Some(count), tz: None };
    let rows = usage_report(&state.reader, selection, &parameters)
        .await?
        .rows
        .into_iter()
        .filter(|row| !row.is_remainder);
    Ok(rows.filter_map(|row| Some((row.key?, row.totals.cost_usd))).collect())
}

async fn sessions(
    state: &AppState,
    page: &Page,
    selection: &Selection,
    changes: &Changes,
) -> ApiResult<AnyView> {
    let row = |(id, cost): (String, Money)| {
        let target = with_changes(page.session(&id).with("view", "what_if"), changes);
        vec![widgets::link("", &target, id), text(format::money(cost))]
    };
    let rows = most_expensive(state, selection, "session", SESSIONS_SHOWN).await?.into_iter().map(row);
    Ok(card("Replay a session both ways", Vec::new(), table(&["The most expensive", "#Real cost"], rows)))
}

async fn experiment(
    state: &AppState,
    page: &Page,
    selection: &Selection,
    changes: &Changes,
) -> ApiResult<AnyView> {
    let Some(model) = &changes.model else { return Ok(().into_any()) };
    let first = async |key| {
        Ok::<_, spanledger_api::ApiError>(
            most_expensive(state, selection, key, 1).await?.pop().map(|(name, _)| name),
        )
    };
    let target = page.link("/evals/experiment").with_some("prompt", first("prompt_name").await?);
    let target = target.with_some("model_a", first("model").await?).with("model_b", model);
    let question = widgets::strong(format!("Is {model} good enough?"));
    let words = widgets::span(
        "muted",
        "A simulation can't tell. Run both models on a dataset, and compare their scores.",
    );
    Ok(block(
        "card",
        vec![padded(vec![block(
            "row wrap",
            vec![question, words, widgets::link("button push", &target, "Start an experiment")],
        )])],
    ))
}
