//! Findings across sessions. The rows of the first table add up to its total.

use leptos::prelude::*;
use spanledger_model::{Filter, FindingKind, Money};
use spanledger_query::findings::{FindingGroup, FindingGroups};
use spanledger_query::{Dimension, Measure, Source};

use super::frame::same_selection;
use super::panels::{Painter, more, note, only};
use super::table::number;
use crate::charts::Figure;
use crate::finance::changes::with_changes;
use crate::format;
use crate::lists::drill_down;
use crate::widgets::{self, Tone};

const WASTE_DASHBOARD: &str = "waste";

pub(super) fn findings(painter: &Painter, groups: &FindingGroups) -> AnyView {
    let total = groups.cache_lost_usd.unwrap_or_default().max(groups.avoidable_usd);
    if groups.items.is_empty() && total == Money::ZERO {
        return note("Nothing was found in this period.");
    }
    let (minor, major): (Vec<&FindingGroup>, Vec<&FindingGroup>) =
        groups.items.iter().partition(|group| group.is_minor);
    let (counted, uncounted): (Vec<_>, Vec<_>) =
        major.into_iter().partition(|group| group.avoidable_usd > Money::ZERO);
    let counted = (total > Money::ZERO).then(|| counted_table(painter, groups, &counted));
    let heading = match ["", Filter::LIVE].contains(&painter.filter.as_str()) {
        true => "Not in the total: estimates, overlaps, and problems with no cost",
        false => {
            "Not in the total. Each amount is for the whole trace, also for calls that the filter leaves out."
        }
    };
    let uncounted = (!uncounted.is_empty()).then(|| table_apart(painter, heading, &uncounted));
    let minor = (!minor.is_empty())
        .then(|| widgets::minor_findings(minor.len(), table_apart(painter, "Finding", &minor)));
    let more = groups.has_more.then(|| {
        if painter.dashboard.name == WASTE_DASHBOARD {
            return more(groups.items.len());
        }
        let all = same_selection(painter.page, painter.page.link("/dashboards").segment(WASTE_DASHBOARD));
        view! { <p class="panel-foot">{widgets::link("", &all, "All findings")}</p> }.into_any()
    });
    (counted, uncounted, minor, more).into_any()
}

fn counted_table(painter: &Painter, groups: &FindingGroups, counted: &[&FindingGroup]) -> AnyView {
    let largest = counted.iter().map(|group| group.avoidable_usd).max().unwrap_or_default();
    let mut rows: Vec<AnyView> =
        counted.iter().map(|group| row(painter, group, Some(group.avoidable_usd), largest)).collect();
    let sum = |class: &'static str, label: &'static str, amount: Money| {
        view! {
            <tr class=class data-usd=amount.usd().to_string()>
                <td colspan="4">{label}</td>{number(format::money(amount).into_any())}<td></td>
            </tr>
        }
        .into_any()
    };
    let others = groups.avoidable_usd - counted.iter().map(|group| group.avoidable_usd).sum();
    rows.extend((others > Money::ZERO).then(|| sum("muted", "Other findings in these calls", others)));
    match groups.cache_lost_usd {
        Some(lost) => {
            let rest = lost - groups.avoidable_usd;
            let label = "Misses that no fix would have prevented, or whose tokens another finding counts";
            rows.extend((rest > Money::ZERO).then(|| sum("muted", label, rest)));
            rows.push(sum("total", "Lost to cache misses", lost));
        }
        None if groups.has_all_kinds => rows.push(sum("total", "Avoidable cost", groups.avoidable_usd)),
        None => rows.push(sum("total", "Their part of the avoidable cost", groups.avoidable_usd)),
    }
    widgets::table(&["Finding", "Where", "#Sessions", "#Last seen", "#Avoidable", "Size"], rows)
}

fn table_apart(painter: &Painter, heading: &str, groups: &[&FindingGroup]) -> AnyView {
    let largest = groups.iter().filter_map(|group| group.wasted_usd).max().unwrap_or_default();
    let rows = groups.iter().map(|group| row(painter, group, group.wasted_usd, largest)).collect();
    widgets::div(
        "apart",
        [widgets::table(&[heading, "Where", "#Sessions", "#Last seen", "#By itself", "Size"], rows)],
    )
}

fn row(painter: &Painter, group: &FindingGroup, amount: Option<Money>, largest: Money) -> AnyView {
    let share = amount.map(|amount| widgets::meter("warn", amount.usd() / largest.usd()));
    let place = group.agent.clone().or(group.service.clone()).unwrap_or_default();
    let cells = vec![
        view! { <td class="where">{widgets::span("clip", place)}</td> }.into_any(),
        number(format::count(group.sessions).into_any()),
        number(widgets::time_ago(group.last_seen)),
        number(amount.map_or_else(|| "–".to_owned(), format::money).into_any()),
        view! { <td class="size">{share}</td> }.into_any(),
    ];
    let usd = amount.map(|amount| amount.usd().to_string());
    view! { <tr class="finding" data-row="" data-usd=usd>{description(painter, group)}{cells}</tr> }
        .into_any()
}

/// The panel's filter, narrowed to the finding's service and agent.
fn of_its_agent(painter: &Painter, group: &FindingGroup) -> String {
    let owners = [("service", &group.service), ("agent", &group.agent)];
    let owners =
        owners.map(|(field, name)| Filter::term(field, name.as_deref().unwrap_or_default())).join(" ");
    painter.filter.parse().map_or(owners.clone(), |filter: Filter| filter.and(&owners))
}

/// The sessions that have it, each with its part of the avoidable cost where there is one.
fn sessions(painter: &Painter, group: &FindingGroup) -> AnyView {
    let filter = of_its_agent(painter, group);
    let link = |filter: &str, source, measure, part| {
        painter.within_period(drill_down::link(painter.page, filter, source, measure, part))
    };
    let part = only(&Dimension::Finding, Some(&group.kind.key(&group.subject)));
    let target = match group.kind {
        _ if group.avoidable_usd > Money::ZERO => {
            let figure = Figure::new(
                link(&filter, Source::Calls, Measure::AvoidableCost, Some(&part)),
                Some(group.avoidable_usd.usd()),
            );
            return Figure::anchor(figure, "summary", widgets::prose(&group.summary));
        }
        FindingKind::UnusedTools => painter.calls(&group.q),
        _ => link(&group.q, Source::Findings, Measure::Count, None),
    };
    view! { <a class="summary" href=target.href()>{widgets::prose(&group.summary)}</a> }.into_any()
}

fn description(painter: &Painter, group: &FindingGroup) -> AnyView {
    let tone = if group.kind == FindingKind::SecretInContext { Tone::Bad } else { Tone::Neutral };
    let example = group.example.as_ref().map(|example| {
        let target = painter.page.session(&example.session_id).with_some("span", example.span_ids.first());
        view! { " " <a class="nowrap" href=target.href() data-tip=group.message.clone()>"Replay an example"</a> }.into_any()
    });
    let what_if = group.what_if.as_ref().map(|changes| {
        let target = painter.page.link("/finance/what-if").with("q", of_its_agent(painter, group));
        (
            " · ",
            widgets::link(
                "nowrap",
                &with_changes(painter.within_period(target), changes),
                "What would it save?",
            ),
        )
    });
    view! {
        <td>
            <div class="row wrap">
                {sessions(painter, group)}
                {widgets::badge(tone, format::label(group.kind))} {group.is_guess.then(|| widgets::badge(Tone::Warn, "A guess"))}
            </div>
            <p class="muted">{widgets::prose(&group.fix)} {example}{what_if}</p>
        </td>
    }
    .into_any()
}
