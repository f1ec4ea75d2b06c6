//! Whose session it is, and its totals.

use std::time::Duration;

use leptos::prelude::*;
use spanledger_model::{Filter, Money, Score, Timestamp};
use spanledger_query::replay::Session;

use super::Replay;
use crate::format;
use crate::widgets::{self, Tone, div, span};

/// A user who pauses between turns for less than this finds the page still following.
const WATCHED_AFTER_LAST_SPAN: Duration = Duration::from_secs(15 * 60);

/// A label, a value, and a tooltip.
pub(super) struct Figure(pub &'static str, pub String, pub Option<String>);

impl Figure {
    pub fn view(self) -> AnyView {
        let Self(label, value, tip) = self;
        view! { <div class="figure" data-figure=label data-tip=tip><dt>{label}</dt><dd>{value}</dd></div> }
            .into_any()
    }
}

/// The totals of a session or a trace.
pub(crate) fn figures(session: &Session) -> AnyView {
    let (totals, gaps) = (session.totals, session.gaps());
    let leaves_out = |calls: u64, lacking: &str| {
        (calls > 0)
            .then(|| format!("Leaves out {} with no {lacking}", format::plural(calls, "call", "calls")))
    };
    let cache = format!(
        "{} tokens read, {} written",
        format::count(totals.cache_read_tokens),
        format::count(totals.cache_write_tokens)
    );
    let figures = [
        Figure(
            "Cost",
            format::total_cost(totals.cost, gaps.cost),
            leaves_out(gaps.cost, "price or no usage"),
        ),
        Figure("Calls", format::count(totals.model_calls), None),
        Figure(
            "Input",
            format::total_tokens(totals.input_tokens, gaps.input),
            leaves_out(gaps.input, "input count"),
        ),
        Figure(
            "Output",
            format::total_tokens(totals.output_tokens, gaps.output),
            leaves_out(gaps.output, "output count"),
        ),
        Figure(
            "Cache hits",
            format::percent(totals.cache_hit_rate()),
            totals.cache_hit_rate().map(|_| cache),
        ),
    ];
    view! { <dl class="figures">{Vec::from(figures.map(Figure::view))}</dl> }.into_any()
}

/// Changes whenever the chart or the pane would.
pub(crate) fn version(session: &Session) -> String {
    let totals = session.totals;
    format!(
        "{}-{}-{}-{:?}",
        totals.spans,
        totals.cost.0,
        totals.avoidable.0,
        seconds_between_refreshes(session)
    )
}

pub(crate) fn seconds_between_refreshes(session: &Session) -> Option<u32> {
    let is_watched =
        session.traces.iter().any(|trace| trace.received_at + WATCHED_AFTER_LAST_SPAN > Timestamp::now());
    is_watched.then(|| if session.is_running() { 2 } else { 5 })
}

pub(super) fn head(replay: &Replay) -> AnyView {
    let session = replay.session;
    let avoidable = (session.totals.avoidable > Money::ZERO).then(|| {
        let target = replay.page.here().without("find").with("view", "findings");
        view! {
            <a class="avoidable" href=target.href() data-swap="pane chart" data-sets="view find">
                {span("", "Avoidable")} <strong>{format::money(session.totals.avoidable)}</strong>
            </a>
        }
        .into_any()
    });
    view! {
        <header id="session-head" class="workbench-head" data-live=seconds_between_refreshes(session) data-version=version(session)>
            {div("identity", [title(replay), facts(replay)])} {figures(session)} {avoidable}
        </header>
    }
    .into_any()
}

fn title(replay: &Replay) -> AnyView {
    let (session, totals) = (replay.session, replay.session.totals);
    let counted =
        |count, tone, one, many| (count > 0).then(|| widgets::badge(tone, format::plural(count, one, many)));
    let parts = [
        Some(view! { <h1 class="clip">{span("muted", "Session ")}{session.id.clone()}</h1> }.into_any()),
        session.is_running().then(|| widgets::badge(Tone::Good, "running")),
        counted(totals.errors, Tone::Bad, "error", "errors"),
        counted(totals.retries, Tone::Warn, "retry", "retries"),
        counted(totals.guardrail_hits, Tone::Accent, "guardrail hit", "guardrail hits"),
        scores_link(replay),
        Some(widgets::copy_button("Copy id", &session.id)),
        Some(widgets::link(
            "button quiet small",
            &replay.page.link("/compare").with("a", &session.id),
            "Compare",
        )),
    ];
    div("row", parts.into_iter().flatten())
}

fn scores_link(replay: &Replay) -> Option<AnyView> {
    let badge = scores_badge(&replay.scores)?;
    let target = replay.page.here().with("tab", "scores");
    Some(view! { <a href=target.href() data-swap="inspector" data-sets="tab">{badge}</a> }.into_any())
}

pub(crate) fn scores_badge(scores: &[Score]) -> Option<AnyView> {
    let count = |passed: bool| scores.iter().filter(|score| score.verdict() == Some(passed)).count();
    let all = format::plural(scores.len() as u64, "score", "scores");
    Some(match (count(false), count(true)) {
        _ if scores.is_empty() => return None,
        (0, 0) => widgets::badge(Tone::Neutral, all),
        (0, _) => widgets::badge(Tone::Good, all),
        (failed, _) => widgets::badge(Tone::Bad, format!("{all}, {failed} failed")),
    })
}

fn facts(replay: &Replay) -> AnyView {
    let (session, context) = (replay.session, &replay.session.traces[0].context);
    let user = session.user_id().map(|user| {
        widgets::link("clip", &replay.page.link("/sessions").with("q", Filter::term("user", user)), user)
    });
    let is_of_agent = session.calls.iter().any(|call| call.facts.from_coding_agent);
    // An agent's folder and branch say more than its version, and need the room.
    let app = [&context.service, &context.release, &context.environment]
        .into_iter()
        .take(if is_of_agent { 1 } else { 3 })
        .flatten()
        .map(|name| span("clip", name));
    let extent = [
        widgets::time(session.start()),
        span("", format::duration(session.end().since(session.start()))),
        span("", format::plural(session.turns().len() as u64, "turn", "turns")),
    ];
    let metadata = &session.traces[0].labels.metadata;
    let place = ["folder", "branch"].into_iter().filter(|_| is_of_agent).filter_map(|key| {
        let (value, field) = (metadata.get(key)?, format!("attr.metadata.{key}"));
        Some(widgets::link(
            "clip",
            &replay.page.link("/sessions").with("q", Filter::term(&field, value)),
            value,
        ))
    });
    let prices = is_of_agent.then(|| {
        view! { <span data-tip="Costs are at API prices, whatever the subscription.">"API prices"</span> }
            .into_any()
    });
    div("dotted", user.into_iter().chain(app).chain(place).chain(extent).chain(prices))
}
