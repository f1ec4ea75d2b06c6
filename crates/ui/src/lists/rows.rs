//! One row of each list. A cell has a main line and a quieter one.

use leptos::prelude::*;
use spanledger_model::{Filter, Money, Timestamp};
use spanledger_query::lists::{SessionRow, SpanRow, Summary, TraceRow};
use spanledger_query::wire::Status;

use crate::content::plain_words;
use crate::widgets::{self, Tone};
use crate::{Link, Page, format};

const LINE_CHARACTERS: usize = 200;

pub(super) struct RowWriter<'a> {
    page: &'a Page,
    filter: &'a Filter,
    /// Where only the calls of a period count, when that begins.
    from: Option<Timestamp>,
    /// The longest literal piece of each word or phrase that the filter looks for.
    sought: Vec<&'a str>,
}

fn cell(class: &'static str, main: AnyView, quiet: AnyView) -> AnyView {
    view! { <td class=class><div class="clip">{main}</div><div class="clip muted">{quiet}</div></td> }
        .into_any()
}

fn text_cell(class: &'static str, main: Option<String>, quiet: Option<String>) -> AnyView {
    cell(class, main.unwrap_or_default().into_any(), quiet.unwrap_or_default().into_any())
}

fn row(time: Timestamp, cells: [AnyView; 6], last: Option<AnyView>) -> AnyView {
    let when = cell("when", widgets::time_ago(time), widgets::day_and_clock(time));
    view! { <tr data-row="">{when}{Vec::from(cells)}{last}</tr> }.into_any()
}

fn cached(rate: Option<f64>) -> Option<String> {
    rate.map(|_| format!("{} cached", format::percent(rate)))
}

fn badges(summary: &Summary) -> Vec<AnyView> {
    let totals = &summary.totals;
    let counted = [
        (Tone::Bad, totals.errors, "error", "errors"),
        (Tone::Warn, totals.retries, "retry", "retries"),
        (Tone::Accent, totals.guardrail_hits, "guardrail", "guardrails"),
    ];
    let counted = counted.into_iter().filter(|(_, count, ..)| *count > 0);
    let counted =
        counted.map(|(tone, count, one, many)| widgets::badge(tone, format::plural(count, one, many)));
    summary
        .running
        .then(|| widgets::span("badge good running", "running"))
        .into_iter()
        .chain(counted)
        .collect()
}

fn cost_cell(summary: &Summary) -> AnyView {
    let totals = &summary.totals;
    let avoidable = (totals.avoidable_usd > Money::ZERO).then(|| {
        let kinds = summary.finding_kinds.iter().map(format::label);
        let tip: Vec<String> = [format!("{} was avoidable", format::money(totals.avoidable_usd))]
            .into_iter()
            .chain(kinds)
            .collect();
        let share = format::percent(Some(
            totals.avoidable_usd.usd() / totals.cost_usd.max(totals.avoidable_usd).usd(),
        ));
        view! { <span class="warn toned" data-tip=tip.join("\n")>{format!("{share} waste")}</span> }
            .into_any()
    });
    let cost = (totals.model_calls > 0).then(|| widgets::total_cost(totals.cost_usd, totals.unpriced_calls));
    cell("number", cost.into_any(), avoidable.into_any())
}

impl<'a> RowWriter<'a> {
    pub fn new(page: &'a Page, filter: &'a Filter, from: Option<Timestamp>) -> Self {
        let longest = filter
            .searches()
            .into_iter()
            .filter_map(|pattern| pattern.pieces().iter().max_by_key(|piece| piece.len()));
        Self { page, filter, from, sought: longest.map(String::as_str).collect() }
    }

    /// The page opens at what the filter found.
    fn at_match(&self, link: Link) -> Link {
        link.with("match", self.filter).with_some("at", self.from)
    }

    /// `last` is one more cell.
    pub fn session(&self, session: &SessionRow, last: Option<AnyView>) -> AnyView {
        let target = self.at_match(self.page.session(&session.session_id));
        let traces = format::plural(session.traces as u64, "trace", "traces");
        row(session.last_trace_time, self.summary(&target, &session.summary, traces), last)
    }

    pub fn trace(&self, trace: &TraceRow) -> AnyView {
        let target = self.at_match(self.page.trace(trace.trace_id));
        let spans = format::plural(trace.summary.totals.spans, "span", "spans");
        row(trace.summary.start_time, self.summary(&target, &trace.summary, spans), None)
    }

    fn summary(&self, target: &Link, summary: &Summary, parts: String) -> [AnyView; 6] {
        let totals = &summary.totals;
        let title = summary
            .question
            .as_deref()
            .filter(|question| !question.trim().is_empty())
            .unwrap_or(&summary.name);
        let excerpt = summary.excerpt.as_deref().filter(|_| self.first_match(title).is_none());
        let calls = [(totals.model_calls, "call", "calls"), (totals.tool_calls, "tool", "tools")];
        let calls: Vec<String> = calls
            .into_iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, one, many)| format::plural(count, one, many))
            .collect();
        let tokens = totals.usage.input_tokens.unwrap_or(0) + totals.usage.output_tokens.unwrap_or(0);
        let tokens =
            (totals.model_calls > 0).then(|| format::total_tokens(tokens, totals.calls_without_usage));
        let models = view! { <span data-tip=(!summary.models.is_empty()).then(|| summary.models.join("\n"))>{summary.models.join(", ")}</span> };
        [
            self.subject(
                target,
                title,
                badges(summary),
                excerpt.or(summary.answer.as_deref().map(plain_words).as_deref()),
            ),
            text_cell("who", summary.service.clone(), summary.user_id.clone()),
            cell("model", models.into_any(), calls.join(", ").into_any()),
            text_cell("number", tokens, cached(totals.cache_hit_rate)),
            cost_cell(summary),
            text_cell("number", Some(format::milliseconds(summary.duration_ms)), Some(parts)),
        ]
    }

    pub fn span(&self, listed: &SpanRow) -> AnyView {
        let (span, usage) = (&listed.span, listed.usage);
        let failed = matches!(span.status, Status::Error).then(|| widgets::badge(Tone::Bad, "error"));
        let exchange: Vec<String> = [&listed.input, &listed.output]
            .into_iter()
            .flatten()
            .map(|text| format::excerpt(text, LINE_CHARACTERS))
            .collect();
        let detail =
            span.error.clone().filter(|error| !error.is_empty()).unwrap_or_else(|| exchange.join(" → "));
        let tokens = usage.map(|usage| {
            usage.input_tokens.into_iter().chain(usage.output_tokens).reduce(|sum, more| sum + more)
        });
        let cells = [
            self.subject(
                &self.page.span(listed.trace_id, span.span_id),
                &span.name,
                Vec::from_iter(failed),
                Some(&detail),
            ),
            text_cell("who", Some(span.kind.to_string()), listed.tool.clone()),
            text_cell("model", listed.model.clone(), None),
            text_cell("number", tokens.map(format::tokens), cached(listed.cache_hit_rate)),
            text_cell("number", usage.map(|_| format::cost(listed.cost_usd)), None),
            text_cell("number", span.duration_ms.map(format::milliseconds), None),
        ];
        row(span.start_time, cells, None)
    }

    fn subject(&self, target: &Link, title: &str, badges: Vec<AnyView>, detail: Option<&str>) -> AnyView {
        let title = self.marked(if title.trim().is_empty() { "(no name)" } else { title });
        view! {
            <td class="what">
                <div class="row"><a class="clip" href=target.href() data-open="">{title}</a>{badges}</div>
                <div class="clip muted">{detail.map(|detail| self.marked(detail))}</div>
            </td>
        }
        .into_any()
    }

    /// One line, with what was searched for marked.
    fn marked(&self, text: &str) -> AnyView {
        let line = format::excerpt(text, LINE_CHARACTERS);
        let (mut rest, mut parts) = (line.as_str(), Vec::new());
        while let Some((start, end)) = self.first_match(rest) {
            parts.push(
                view! { {rest[..start].to_owned()}<mark>{rest[start..end].to_owned()}</mark> }.into_any(),
            );
            rest = &rest[end..];
        }
        (parts, rest.to_owned()).into_any()
    }

    fn first_match(&self, text: &str) -> Option<(usize, usize)> {
        if self.sought.is_empty() {
            return None;
        }
        let is_at = |start: usize, word: &str| {
            text.get(start..start + word.len())
                .is_some_and(|found| found.to_lowercase() == word.to_lowercase())
        };
        text.char_indices().find_map(|(start, _)| {
            self.sought.iter().find(|word| is_at(start, word)).map(|word| (start, start + word.len()))
        })
    }
}
