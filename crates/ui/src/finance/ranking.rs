//! The changes that would save most, for each agent.

use leptos::prelude::*;
use spanledger_query::what_if::{AgentSavings, Ranking, Saving};

use super::changes::with_changes;
use super::what_if::{fit_in_words, interval, is_poor};
use super::{Framed, csv_link};
use crate::evals::parts::{block, card, hint, padded, table, text};
use crate::format;
use crate::widgets::{self, Tone, span};

pub(super) fn cards(framed: &Framed, ranking: &Ranking) -> Vec<AnyView> {
    if ranking.agents.is_empty() {
        let advice = "No call with a cost is in this period. Choose a longer time, or change the filter.";
        return vec![block("card", vec![widgets::empty("Nothing to rank", advice)])];
    }
    let more =
        if ranking.has_more { " The most expensive agents are shown. Filter to see others." } else { "" };
    let lead = format!(
        "Each change is simulated alone, so the savings don't add up. The model is taken to answer as it did. Eval runs are left out.{more}"
    );
    let download = csv_link(framed.selecting(framed.page.link("/api/v1/what-if/ranking")));
    let lead = block("row", vec![hint(&lead), block("push", vec![download])]);
    [lead].into_iter().chain(ranking.agents.iter().map(|agent| agent_card(framed, agent))).collect()
}

fn agent_card(framed: &Framed, agent: &AgentSavings) -> AnyView {
    let names: Vec<&str> = [&agent.agent, &agent.service].into_iter().flatten().map(String::as_str).collect();
    let facts = vec![
        span(
            "muted",
            format!(
                "{} in {}",
                format::money(agent.actual_usd),
                format::plural(agent.calls, "call", "calls")
            ),
        ),
        widgets::badge(
            if is_poor(agent.fit) { Tone::Warn } else { Tone::Neutral },
            format!("Replay: {}", fit_in_words(agent.fit)),
        ),
    ];
    let row = |saving: &Saving, prefix: &str| {
        let target = with_changes(
            framed.selecting(framed.page.link("/finance/what-if")).with("q", &agent.q),
            &saving.changes,
        );
        let share = saving.saving_usd.usd() / agent.actual_usd.usd();
        let left_out = (saving.calls_left_out > 0)
            .then(|| format!("Leaves out {}.", format::plural(saving.calls_left_out, "call", "calls")));
        let sampled = interval(saving.sample).map(|range| format!("From a sample: {range}."));
        let remarks: Vec<String> =
            [saving.trade_off.map(str::to_owned), left_out, sampled].into_iter().flatten().collect();
        vec![
            widgets::link("", &target, format!("{prefix}{}", saving.title)),
            span("muted", remarks.join(" ")),
            text(format::money(saving.saving_usd)),
            text(format::percent(Some(share))),
            widgets::meter("good", share),
        ]
    };
    let alone = agent.savings.iter().map(|saving| row(saving, ""));
    let rows: Vec<_> = alone.chain(agent.together.iter().map(|saving| row(saving, "Together: "))).collect();
    let body = match rows.is_empty() {
        true => padded(vec![hint("None of the usual changes saves anything here.")]),
        false => block("savings", vec![table(&["Change", "Trade-off", "#Saves", "#Share", "Size"], rows)]),
    };
    card(
        if names.is_empty() { "Calls with no agent or service".to_owned() } else { names.join(" · ") },
        facts,
        body,
    )
}
