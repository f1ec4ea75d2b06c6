//! Findings across sessions.

use leptos::prelude::*;
use spanledger_model::{FindingKind, Money};
use spanledger_query::findings::{FindingGroup, FindingGroups};

use super::panels::{Painter, more, note};
use super::table::number;
use crate::format;
use crate::widgets::{self, Tone};

const HEADINGS: [&str; 6] = ["Finding", "Where", "#Sessions", "#Last seen", "#Wasted", "Size"];

pub(super) fn findings(painter: &Painter, groups: &FindingGroups) -> AnyView {
    if groups.items.is_empty() {
        return note("Nothing was found in this period.");
    }
    let largest = groups.items.iter().filter_map(|group| group.wasted_usd).max().unwrap_or_default();
    let table = |is_minor: bool| {
        let rows: Vec<AnyView> = groups
            .items
            .iter()
            .filter(|group| group.is_minor == is_minor)
            .map(|group| row(painter, group, largest))
            .collect();
        (!rows.is_empty()).then(|| (rows.len(), widgets::table(&HEADINGS, rows)))
    };
    let major = table(false)
        .map_or_else(|| note("Nothing worth fixing was found in this period."), |(_, table)| table);
    let minor = table(true).map(|(count, table)| widgets::minor_findings(count, table));
    (major, minor, groups.has_more.then(|| more(groups.items.len()))).into_any()
}

fn row(painter: &Painter, group: &FindingGroup, largest: Money) -> AnyView {
    let share = group.wasted_usd.map(|wasted| widgets::meter("warn", wasted.usd() / largest.usd()));
    let place = group.agent.clone().or(group.service.clone()).unwrap_or_default();
    let cells = vec![
        view! { <td class="where">{widgets::span("clip", place)}</td> }.into_any(),
        number(format::count(group.sessions).into_any()),
        number(widgets::time_ago(group.last_seen)),
        number(group.wasted_usd.map_or_else(|| "–".to_owned(), format::money).into_any()),
        view! { <td class="size">{share}</td> }.into_any(),
    ];
    view! { <tr class="finding" data-row="">{description(painter, group)}{cells}</tr> }.into_any()
}

fn description(painter: &Painter, group: &FindingGroup) -> AnyView {
    let tone = if group.kind == FindingKind::SecretInContext { Tone::Bad } else { Tone::Neutral };
    let example = group.example.as_ref().map(|example| {
        let target = painter.page.session(&example.session_id).with_some("span", example.span_ids.first());
        view! { " " <a class="nowrap" href=target.href() data-tip=group.message.clone()>"Replay an example"</a> }.into_any()
    });
    view! {
        <td>
            <div class="row wrap">
                {widgets::link("summary", &painter.sessions(&group.q), group.summary.clone())}
                {widgets::badge(tone, format::label(group.kind))} {group.is_guess.then(|| widgets::badge(Tone::Warn, "A guess"))}
            </div>
            <p class="muted">{widgets::prose(&group.fix)} {example}</p>
        </td>
    }
    .into_any()
}
