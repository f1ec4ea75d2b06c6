//! What was wasted or went wrong, and what limits the telemetry.

use std::collections::BTreeMap;

use leptos::prelude::*;
use spanledger_model::{Call, Finding, Notice, Trace};
use spanledger_query::replay::{NoticeDetail, Step};

use super::Replay;
use crate::dashboards::notices::library_name;
use crate::finance::changes::with_changes;
use crate::widgets::{self, Tone, div, heading, paragraph, span};
use crate::{Page, format};
use spanledger_query::what_if::changes_for_finding;
use spanledger_query::wire::UnreadCalls;

const MAX_EVIDENCE_LINKS: usize = 12;

pub(super) fn list(replay: &Replay) -> AnyView {
    let (minor, major): (Vec<&Finding>, Vec<&Finding>) =
        replay.session.findings.iter().partition(|each| each.kind.is_minor(each.wasted, 1));
    let mut parts: Vec<AnyView> = major.iter().map(|each| finding(replay, each)).collect();
    if !minor.is_empty() {
        parts.push(widgets::minor_findings(
            minor.len(),
            div("stack", minor.iter().map(|each| finding(replay, each))),
        ));
    } else if parts.is_empty() {
        parts.push(widgets::empty("No findings", "This session has no findings."));
    }
    let mut notices: BTreeMap<Notice, (&Call, u64)> = BTreeMap::new();
    for call in &replay.session.calls {
        for each in &call.notices {
            notices.entry(*each).or_insert((call, 0)).1 += 1;
        }
    }
    let unread: Vec<AnyView> =
        replay.session.traces.iter().filter_map(|trace| unread_calls(replay.page, trace)).take(1).collect();
    parts.extend((!notices.is_empty() || !unread.is_empty()).then(|| heading("About the telemetry")));
    parts.extend(unread);
    parts.extend(notices.into_iter().map(|(each, (first, calls))| notice(each, first, Some(calls))));
    div("stack padded", parts)
}

fn finding(replay: &Replay, finding: &Finding) -> AnyView {
    let mut steps: Vec<Step> =
        finding.span_ids.iter().filter_map(|span_id| replay.selection.step_of_span(*span_id)).collect();
    steps.dedup();
    let link = |step: &Step| match *step {
        Step::Call(index) => replay.selection.call_anchor(index),
        Step::Event(index) => replay.selection.anchor(*step, "", &replay.session.events[index].name),
        Step::Turn(index) => replay.selection.anchor(*step, "", format!("turn {}", index + 1)),
    };
    let more = (steps.len() > MAX_EVIDENCE_LINKS)
        .then(|| span("muted", format!("and {} more", steps.len() - MAX_EVIDENCE_LINKS)));
    let links = steps.iter().take(MAX_EVIDENCE_LINKS).map(link);
    let evidence = (!steps.is_empty())
        .then(|| div("row wrap evidence", [span("muted", "Evidence")].into_iter().chain(links).chain(more)));
    let what_if = changes_for_finding(&replay.state.reader, finding.kind, &finding.subject, &finding.fix)
        .map(|changes| {
            let target = with_changes(replay.page.here().with("view", "what_if"), &changes);
            div("row", [widgets::link("", &target, "See this session with the fix")])
        });
    div("finding", summary(finding).into_iter().chain(what_if).chain(evidence))
}

/// Its heading, its message and its fix.
pub(super) fn summary(finding: &Finding) -> [AnyView; 3] {
    let title = [
        Some(widgets::strong(format::label(finding.kind))),
        finding.is_guess.then(|| widgets::badge(Tone::Neutral, "a guess, not in the total")),
        finding.wasted.map(|wasted| span("push cost", format::money(wasted))),
    ];
    [div("row", title.into_iter().flatten()), paragraph(&finding.message), fix(&finding.fix)]
}

pub(super) fn fix(advice: &str) -> AnyView {
    view! { <p class="fix">{span("part-name", "Fix ")}{widgets::prose(advice)}</p> }.into_any()
}

pub(crate) fn unread_calls(page: &Page, trace: &Trace) -> Option<AnyView> {
    let describe = |unread: UnreadCalls| {
        let keys: Vec<AnyView> =
            unread.keys.into_iter().map(|key| view! { <code>{key}</code>" " }.into_any()).collect();
        let example = unread
            .span_id
            .map(|span_id| widgets::link("", &page.span(trace.trace_id, span_id), "Open the span"));
        let words = format!(
            "{} sent a span that looks like a model call, but could not be read. The totals leave it out. Its keys: ",
            library_name(&unread.library)
        );
        view! { <p>{words}{keys}{example}" · "{widgets::link("", &page.link("/libraries"), "How to fix it")}</p> }.into_any()
    };
    let lines: Vec<AnyView> = UnreadCalls::of(trace).map(describe).collect();
    (!lines.is_empty()).then(|| widgets::callout(Tone::Warn, lines.into_any()))
}

/// What is particular to one call in a notice.
fn particulars(notice: Notice, call: &Call) -> Option<String> {
    match notice {
        Notice::PriceUncertain => Some(call.price_doubts.join(" ")),
        Notice::ContentNotRead | Notice::UsageNotRead => {
            Some(format!("The keys: {}.", call.unread_keys.join(", ")))
        }
        Notice::CostDiffers => {
            let (ours, theirs) = (format::cost(call.cost), format::cost(call.facts.billing.reported_cost));
            Some(format!("We make it {ours}, and the library {theirs}."))
        }
        _ => None,
    }
}

/// With `calls`, it stands for so many calls, of which this is the first.
pub(super) fn notice(notice: Notice, call: &Call, calls: Option<u64>) -> AnyView {
    let detail = NoticeDetail::new(notice, &call.scopes);
    let particulars = particulars(notice, call).map(|words| match calls > Some(1) {
        true => span("", format!("On the first of these calls: {words}")),
        false => span("", words),
    });
    let calls = calls.map(|calls| span("muted push", format::plural(calls, "call", "calls")));
    let setting = detail
        .setting
        .map(|setting| div("row", [span("mono", setting), widgets::copy_button("Copy", setting)]));
    let body = div(
        "callout-body",
        [paragraph(detail.explanation)]
            .into_iter()
            .chain(particulars)
            .chain(detail.fix.map(fix))
            .chain(setting),
    );
    // These leave a hole in the page, so their cause shows unasked.
    let is_open = calls.is_some()
        || matches!(
            notice,
            Notice::ContentNotCaptured
                | Notice::UsageMissing
                | Notice::StreamUsageMissing
                | Notice::Unpriced
                | Notice::StreamInterrupted
                | Notice::ContentNotRead
                | Notice::UsageNotRead
                | Notice::PriceUncertain
                | Notice::CostDiffers
        );
    view! { <details class="fold notice" open=is_open><summary>{span("part-name", detail.title)}{calls}</summary>{body}</details> }
        .into_any()
}
