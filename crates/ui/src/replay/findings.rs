//! What was wasted or went wrong, and what limits the telemetry.

use std::collections::BTreeMap;

use leptos::prelude::*;
use spanledger_model::{Finding, Notice};
use spanledger_query::replay::{NoticeDetail, Step};

use super::Replay;
use crate::format;
use crate::widgets::{self, Tone, div, heading, paragraph, span};

const MAX_EVIDENCE_LINKS: usize = 12;

pub(super) fn list(replay: &Replay) -> AnyView {
    let mut parts: Vec<AnyView> = replay.session.findings.iter().map(|each| finding(replay, each)).collect();
    if parts.is_empty() {
        parts.push(widgets::empty("No findings", "This session has no findings."));
    }
    let mut notices: BTreeMap<Notice, u64> = BTreeMap::new();
    for each in replay.session.calls.iter().flat_map(|call| &call.notices) {
        *notices.entry(*each).or_default() += 1;
    }
    parts.extend((!notices.is_empty()).then(|| heading("About the telemetry")));
    parts.extend(notices.into_iter().map(|(each, calls)| notice(each, Some(calls))));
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
    div("finding", summary(finding).into_iter().chain(evidence))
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

pub(super) fn notice(notice: Notice, calls: Option<u64>) -> AnyView {
    let detail = NoticeDetail::from(notice);
    let calls = calls.map(|calls| span("muted push", format::plural(calls, "call", "calls")));
    let setting = detail
        .setting
        .map(|setting| div("row", [span("mono", setting), widgets::copy_button("Copy", setting)]));
    let body = div(
        "callout-body",
        [paragraph(detail.explanation)].into_iter().chain(detail.fix.map(fix)).chain(setting),
    );
    // These leave a hole in the page, so their cause shows unasked.
    let is_open = calls.is_some()
        || matches!(
            notice,
            Notice::ContentNotCaptured | Notice::UsageMissing | Notice::StreamUsageMissing | Notice::Unpriced
        );
    view! { <details class="fold notice" open=is_open><summary>{span("part-name", detail.title)}{calls}</summary>{body}</details> }
        .into_any()
}
