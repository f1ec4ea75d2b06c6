//! Small views that the pages of evals share.

use std::ops::Range;

use leptos::prelude::*;
use serde_json::Value;
use spanledger_evals::{Estimate, Message, value_text};
use spanledger_model::{Score, ScoreSource, ScoreTarget, TargetKind};
use spanledger_query::scores::ScoreSummary;

use crate::widgets::{self, Tone, badge, span};
use crate::{Link, Page, format, forms};

pub const RANGES: [(&str, &str); 4] =
    [("24h", "The last day"), ("7d", "The last week"), ("30d", "The last 30 days"), ("all", "All time")];

pub fn text(text: impl Into<String>) -> AnyView {
    text.into().into_any()
}

pub fn block(class: &'static str, children: Vec<AnyView>) -> AnyView {
    view! { <div class=class>{children}</div> }.into_any()
}

pub fn hint(sentence: &str) -> AnyView {
    view! { <p class="muted">{widgets::prose(sentence)}</p> }.into_any()
}

/// Text as it was written. A long one scrolls.
pub fn verbatim(content: impl Into<String>) -> AnyView {
    view! { <pre class="verbatim" tabindex="0" data-scrolls="">{content.into()}</pre> }.into_any()
}

/// A page's title, with `tools` at its right.
pub fn head(title: &str, tools: Vec<AnyView>) -> AnyView {
    view! { <div class="evals-head"><h1 class="clip">{title.to_owned()}</h1><div class="row">{tools}</div></div> }.into_any()
}

pub fn card(title: impl Into<String>, tools: Vec<AnyView>, body: AnyView) -> AnyView {
    view! {
        <section class="card">
            <div class="card-head"><h2>{title.into()}</h2><div class="row push">{tools}</div></div>
            {body}
        </section>
    }
    .into_any()
}

pub fn padded(children: Vec<AnyView>) -> AnyView {
    block("card-body stack", children)
}

/// A table whose headings may begin with `#` for numbers, or with `~` for text that is clipped to one line.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<AnyView>>) -> AnyView {
    let cell = |(content, heading): (AnyView, &&str)| {
        let class =
            [('#', "number"), ('~', "clip wide")].into_iter().find(|(mark, _)| heading.starts_with(*mark));
        view! { <td class=class.map(|(_, class)| class)>{content}</td> }.into_any()
    };
    let row = |cells: Vec<AnyView>| {
        view! { <tr data-row="">{cells.into_iter().zip(headings).map(cell).collect::<Vec<_>>()}</tr> }
            .into_any()
    };
    let titles: Vec<&str> = headings.iter().map(|heading| heading.trim_start_matches('~')).collect();
    widgets::table(&titles, rows.into_iter().map(row).collect())
}

/// A card with a table, or with advice where there are no rows.
pub fn listing(headings: &[&str], rows: Vec<Vec<AnyView>>, (title, advice): (&str, &str)) -> AnyView {
    block("card", vec![if rows.is_empty() { widgets::empty(title, advice) } else { table(headings, rows) }])
}

/// The rows that the parameter `offset` selects, and links to the others.
pub fn paged<'a, T>(page: &Page, all: &'a [T]) -> (&'a [T], Vec<AnyView>) {
    let (rows, links) = page_of(page, all.len());
    (&all[rows], links)
}

/// As [`paged`], for rows that are yet to be read.
pub fn page_of(page: &Page, total: usize) -> (Range<usize>, Vec<AnyView>) {
    const ROWS: usize = 100;
    let first = page.parameter("offset").and_then(|offset| offset.parse().ok()).unwrap_or(0).min(total);
    let end = total.min(first + ROWS);
    let go = |label, offset: usize| widgets::link("button small", &page.here().with("offset", offset), label);
    let place = (total > ROWS)
        .then(|| span("muted", format!("{} to {end} of {}", first + 1, format::count(total as u64))));
    let links = [
        place,
        (first > 0).then(|| go("Previous", first.saturating_sub(ROWS))),
        (end < total).then(|| go("Next", end)),
    ];
    (first..end, links.into_iter().flatten().collect())
}

/// A case's input on one line. A conversation shows its last message.
pub fn input_excerpt(input: &Value, characters: usize) -> AnyView {
    match Message::list(input).as_deref() {
        Some(all @ [_, .., last]) => {
            let count = badge(Tone::Neutral, format!("{} messages", all.len()));
            (count, " ", format::excerpt(&last.content, characters)).into_any()
        }
        _ => text(format::excerpt(&value_text(input), characters)),
    }
}

/// A pass rate as a percentage, and any other mean as a number.
pub fn amount(value: Option<f64>, is_rate: bool) -> String {
    value.filter(|_| !is_rate).map_or_else(|| format::percent(value), |value| format!("{value:.2}"))
}

pub fn number(value: Option<f64>) -> String {
    // Adding zero takes the sign off a negative zero.
    value.map_or("–".to_owned(), |value| ((value * 1000.0).round() / 1000.0 + 0.0).to_string())
}

/// `low to high`
pub fn between(estimate: &Estimate, write: impl Fn(f64) -> String) -> String {
    estimate
        .low
        .zip(estimate.high)
        .map_or("–".to_owned(), |(low, high)| format!("{} to {}", write(low), write(high)))
}

pub fn interval(estimate: &Estimate, is_rate: bool) -> String {
    between(estimate, |end| amount(Some(end), is_rate))
}

/// A rate and its interval on a scale from none to all.
pub fn interval_bar(estimate: &Estimate) -> AnyView {
    let at = |share: f64| format!("{:.1}%", share.clamp(0.0, 1.0) * 100.0);
    let Some(((mean, low), high)) = estimate.mean.zip(estimate.low).zip(estimate.high) else {
        return ().into_any();
    };
    view! {
        <svg class="interval-bar" aria-hidden="true">
            <rect class="track" y="5" width="100%" height="2"/>
            <rect class="range" x=at(low) y="2" width=at(high - low) height="8" rx="4"/>
            <circle cx=at(mean) cy="6" r="3.5"/>
        </svg>
    }
    .into_any()
}

/// Made-up feedback is never shown as an end user's.
pub fn source_name(source: ScoreSource, synthetic: bool) -> &'static str {
    match source {
        _ if synthetic => "Synthetic",
        ScoreSource::App => "App",
        ScoreSource::User => "End user",
        ScoreSource::Code => "Code grader",
        ScoreSource::Judge => "Model judge",
        ScoreSource::Human => "Person",
    }
}

pub fn author(score: &Score) -> String {
    let source = source_name(score.source, score.synthetic);
    let author = score.author.as_ref().map_or(source.into(), |author| format!("{source}: {author}"));
    score.rule.as_ref().map_or(author.clone(), |rule| format!("{author} · {rule}"))
}

pub fn outcome(passed: Option<bool>) -> AnyView {
    match passed {
        Some(true) => badge(Tone::Good, "pass"),
        Some(false) => badge(Tone::Bad, "fail"),
        None => badge(Tone::Warn, "error"),
    }
}

pub fn verdict(score: &Score) -> AnyView {
    if score.error.is_some() {
        return outcome(None);
    }
    let tone = match score.verdict() {
        Some(true) => Tone::Good,
        Some(false) => Tone::Bad,
        None => Tone::Neutral,
    };
    let top = score.scale.map(|scale| format!(" of {}", scale.max())).unwrap_or_default();
    let number = score.value.map(|value| number(Some(value)) + &top);
    let passed = score.passed.map(|passed| Score::verdict_label(passed).to_owned());
    // A grader's plain pass may be written as 1.
    let is_plain = score.scale.is_none() && score.passed.map(f64::from) == score.value;
    let number = if is_plain { passed.or(number) } else { number.or(passed) };
    score.label.clone().or(number).map(|shown| badge(tone, shown)).into_any()
}

/// Who gave these scores, with as much as tells them from the others of their name.
pub fn origin(summary: &ScoreSummary, all: &[ScoreSummary]) -> String {
    let mut words = vec![source_name(summary.source, summary.synthetic).to_owned()];
    words.extend(summary.rule.clone());
    let is_other_version = |other: &ScoreSummary| {
        (&other.name, other.source, &other.rule) == (&summary.name, summary.source, &summary.rule)
            && !other.has_origin_of(summary)
    };
    let others = all.iter().filter(|other| is_other_version(other)).map(|other| other.last_given_at).max();
    if let Some(others) = others {
        let version = summary
            .grader_version
            .as_ref()
            .map_or("no version".into(), |version| format!("version {version}"));
        words.push(if summary.last_given_at > others { format!("{version}, the latest") } else { version });
    }
    words.join(" · ")
}

pub fn reason(score: &Score) -> String {
    let words = score.text.iter().chain(score.error.as_ref().or(score.explanation.as_ref()));
    Vec::from_iter(words.map(String::as_str)).join("\n")
}

/// The replay, at the place that was judged.
pub fn transcript(page: &Page, target: &ScoreTarget) -> Link {
    match (target.kind, &target.session_id) {
        (TargetKind::Session, Some(session_id)) => page.session(session_id),
        _ => page.session(target.trace_id).with_some("span", target.span_id),
    }
}

pub fn target_link(page: &Page, target: &ScoreTarget) -> AnyView {
    let session = target.session_id.clone().filter(|_| target.kind == TargetKind::Session);
    let id =
        session.map_or_else(|| target.trace_id.to_string()[..8].to_owned(), |id| format::excerpt(&id, 24));
    widgets::link("nowrap", &transcript(page, target), format!("{} {id}", format::label(target.kind)))
}

pub fn score_table(page: &Page, scores: &[Score]) -> AnyView {
    let row = |score: &Score| {
        let reason = reason(score);
        vec![
            target_link(page, &score.target),
            block("nowrap muted", vec![widgets::time(score.target.start_time)]),
            span("", score.name.clone()),
            verdict(score),
            view! { <span data-tip=format::excerpt(&reason, 600)>{reason.clone()}</span> }.into_any(),
            span("nowrap muted", author(score)),
        ]
    };
    table(&["Transcript", "Time", "Score", "Result", "~Reason", "Given by"], scores.iter().map(row))
}

/// A form with its Save button, and a column beside it.
pub fn editor_beside(page: &Page, controls: Vec<AnyView>, beside: Vec<AnyView>) -> AnyView {
    let save = block("row", vec![forms::button("button primary", "", "Save")]);
    block("pair", vec![forms::editor(page, "card card-body stack", controls, save), block("stack", beside)])
}
