//! All about the selected call or event.

mod cache;
mod context;
mod event;

use leptos::prelude::*;
use serde::Deserialize;
use spanledger_api::ApiResult;
use spanledger_model::{BlockKind, Call, CostSource, FindingKind, Notice};
use spanledger_query::replay::{
    Step, fill_passages, load_call, prompt_changes, reply_parts, score_target, span_records,
};

use super::selection::key;
use super::{Figure, Replay, findings};
use crate::content::{self, Style};
use crate::evals::score_panel;
use crate::widgets::{self, div, span};
use crate::{format, playground};

/// How much of each text comes with the page. A link loads the rest.
const PREVIEW_BYTES: usize = 6_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Tab {
    #[default]
    Context,
    Changes,
    Output,
    Attributes,
    Scores,
}

pub(super) async fn inspector(replay: &Replay<'_>) -> ApiResult<Option<AnyView>> {
    if !replay.page.wants("inspector") {
        return Ok(None);
    }
    let step = replay.selection.step;
    let (head, body) = match step {
        Step::Call(index) => {
            let body = call_tab(replay, index).await?;
            (call_head(replay, index), body)
        }
        Step::Event(index) => event::inspect(replay, index).await?,
        Step::Turn(index) => {
            let trace = replay.page.trace(replay.session.trace_of(step));
            let as_case = replay.page.link("/evals/case").with("trace_id", replay.session.trace_of(step));
            let title = div(
                "inspector-title",
                [
                    widgets::title(format!("Turn {}", index + 1)),
                    widgets::link("button small push", &trace, "Trace"),
                    replay.page.for_writers(widgets::link("button small", &as_case, "Add to a dataset")),
                ],
            );
            let no_calls = findings::unread_calls(replay.page, replay.session.trace_of_turn(index))
                .unwrap_or_else(|| {
                    widgets::empty(
                        "No model calls",
                        "This trace has spans, but none of them is a request to a model.",
                    )
                });
            (title, div("stack", [no_calls, scores_at(replay, step)]))
        }
    };
    let opened = content::opened_text(replay.state, replay.page).await?;
    let body = if opened.is_some() { div("stack", opened.into_iter().chain([body])) } else { body };
    let inspector = view! {
        <section id="inspector" class="card panel" aria-label="Inspector" data-selected=key(step) data-swap="inspector" data-base=replay.page.here().href()>
            {head}
            <div id=format!("inspected-{:?}", replay.query.tab) class="panel-body padded" tabindex="0" data-scrolls="" data-keep-scroll="">
                {body}
            </div>
            {neighbours(replay, step)}
        </section>
    };
    Ok(Some(inspector.into_any()))
}

/// Links to the calls before and after a step, for the keys and the player.
fn neighbours(replay: &Replay, step: Step) -> AnyView {
    let session = replay.session;
    let calls_before = |start| session.calls.partition_point(|call| call.start < start);
    let (before, after) = match step {
        Step::Call(index) => (index, index + 1),
        Step::Event(index) => [calls_before(session.events[index].start); 2].into(),
        Step::Turn(index) => [calls_before(session.turns()[index].start); 2].into(),
    };
    let next = (after < session.calls.len()).then_some(after);
    let links = [(before.checked_sub(1), "previous"), (next, "next")]
        .map(|(index, class)| Some(replay.selection.anchor(Step::Call(index?), class, class)));
    // In a running session, the next call may come after this was drawn.
    view! { <div hidden=true data-next=key(Step::Call(after))>{Vec::from(links)}</div> }.into_any()
}

fn call_head(replay: &Replay, index: usize) -> AnyView {
    let call = &replay.session.calls[index];
    let about = [&call.model, &call.context.agent].into_iter().flatten().map(|name| span("clip", name));
    let title = [
        widgets::title(format!("Call {}", index + 1)),
        div("dotted", about),
        widgets::link("button small push", &replay.page.span(call.trace_id, call.id), "Trace"),
    ];
    let tabs = [
        (Tab::Context, "Context", ""),
        (Tab::Changes, "Changes", "changes"),
        (Tab::Output, "Output", "output"),
        (Tab::Attributes, "Attributes", "attributes"),
        (Tab::Scores, "Scores", "scores"),
    ];
    let here = replay.page.here().without_all(&["part_page", "text"]);
    let tabs = tabs.map(|(tab, label, value)| {
        (label.to_owned(), here.clone().with("tab", value), tab == replay.query.tab)
    });
    let tabs = view! { <div data-sets="tab part_page text">{widgets::choices("tabs", "About the call", tabs)}</div> };
    div(
        "inspector-head",
        [div("inspector-title", title), call_figures(call), call_actions(replay, call), tabs.into_any()],
    )
}

/// The buttons that act on a call.
fn call_actions(replay: &Replay, call: &Call) -> AnyView {
    let request = replay
        .page
        .link("/api/v1/traces")
        .segment(call.trace_id)
        .segment("calls")
        .segment(call.id)
        .segment("request");
    let copy = |(label, format): (&'static str, &str)| {
        view! { <button type="button" class="button quiet" data-copy-url=request.clone().with("format", format).href()>{label}</button> }.into_any()
    };
    let formats = [
        ("For Anthropic Messages", "anthropic"),
        ("For OpenAI Chat Completions", "openai"),
        ("For OpenAI Responses", "responses"),
    ];
    let formats = div("menu-body", formats.map(copy));
    let copy_menu = view! { <details class="menu"><summary class="button small">"Copy request"</summary>{formats}</details> };
    let page = replay.page;
    let as_case = page.link("/evals/case").with("trace_id", call.trace_id).with("span_id", call.id);
    let edits = [
        ("Edit and run again", playground::link(page, call.trace_id, call.id)),
        ("Add to a dataset", as_case),
    ];
    let edits = edits.into_iter().filter(|_| page.may_write && !call.is_embedding);
    let edits = edits.map(|(label, target)| widgets::link("button small", &target, label));
    div("row call-actions", edits.chain([copy_menu.into_any()]))
}

fn call_figures(call: &Call) -> AnyView {
    let usage = call.usage;
    let other_cost = match call.cost_source {
        Some(CostSource::Reported) => {
            call.computed_cost.map(|cost| Figure("At list price", format::money(cost), None))
        }
        _ => call.facts.billing.reported_cost.map(|cost| Figure("Library's cost", format::money(cost), None)),
    };
    let other_cost = other_cost.filter(|Figure(_, other, _)| *other != format::cost(call.cost));
    let reasoning =
        usage.reasoning_tokens.map(|tokens| format!("{} of them reasoning", format::count(tokens)));
    let figures = [
        Some(Figure("Cost", format::call_cost(call), call.price_basis.clone())),
        other_cost,
        Some(Figure(
            "Input",
            format::tokens(usage.input_tokens),
            Some("Includes cache reads and writes".to_owned()),
        )),
        Some(Figure(
            "Cache read",
            format::tokens(usage.cache_read_tokens),
            usage.cache_hit_rate().map(|rate| format!("{} of the input", format::percent(Some(rate)))),
        )),
        usage.cache_write_tokens.map(|tokens| Figure("Cache write", format::count(tokens), None)),
        Some(Figure("Output", format::tokens(usage.output_tokens), reasoning)),
        Some(Figure(
            "Duration",
            call.known_duration().map_or(format::UNKNOWN.to_owned(), format::duration),
            None,
        )),
        call.facts.time_to_first_token_ms.map(|wait| Figure("First token", format::milliseconds(wait), None)),
    ];
    view! { <dl class="figures small">{figures.into_iter().flatten().map(Figure::view).collect::<Vec<_>>()}</dl> }.into_any()
}

async fn call_tab(replay: &Replay<'_>, index: usize) -> ApiResult<AnyView> {
    let (state, project, outline) = (replay.state, &replay.page.project, &replay.session.calls[index]);
    match replay.query.tab {
        Tab::Context => context::tab(replay, outline).await,
        Tab::Changes => changes_tab(replay, index).await,
        Tab::Output => output_tab(replay, outline).await,
        Tab::Scores => Ok(scores_at(replay, Step::Call(index))),
        Tab::Attributes => {
            let trace = replay.session.traces.iter().find(|trace| trace.trace_id == outline.trace_id);
            let trace_ids: Vec<_> = trace
                .iter()
                .flat_map(|trace| trace.linked_traces.clone())
                .chain([outline.trace_id])
                .collect();
            Ok(content::records(
                replay.page,
                &span_records(&state.reader, project, &trace_ids, &outline.span_ids).await?,
            ))
        }
    }
}

fn scores_at(replay: &Replay, step: Step) -> AnyView {
    score_panel(replay.page, &score_target(replay.session, step), &replay.scores)
}

async fn changes_tab(replay: &Replay<'_>, index: usize) -> ApiResult<AnyView> {
    let (state, page, session) = (replay.state, replay.page, replay.session);
    let call = load_call(&state.reader, &page.project, session.calls[index].reference()).await?;
    if call.prompt.is_empty() {
        return Ok(findings::notice(
            if call.unread_keys.is_empty() { Notice::ContentNotCaptured } else { Notice::ContentNotRead },
            &call,
            None,
        ));
    }
    let changes =
        prompt_changes(&state.reader, &page.project, &call, session.baseline(index), replay.query.part_page)
            .await?;
    let baseline = changes.compared_with.map(|earlier| {
        match session.call_index(spanledger_model::CallRef {
            start: earlier.start,
            trace_id: earlier.trace_id,
            id: earlier.id,
        }) {
            Some(earlier) => replay.selection.call_anchor(earlier),
            None => widgets::link(
                "",
                &page.session(earlier.trace_id).with("span", earlier.id),
                "a call of another session",
            ),
        }
    });
    let lead = match baseline {
        Some(baseline) => view! { <p class="muted">"Compared with "{baseline}"."</p> }.into_any(),
        None => span("muted", "There is no earlier call, so all of this prompt is new."),
    };
    Ok(div("stack", [lead, content::changes(page, &changes)]))
}

async fn output_tab(replay: &Replay<'_>, call: &Call) -> ApiResult<AnyView> {
    let mut parts = reply_parts(call);
    fill_passages(
        &replay.state.reader,
        &replay.page.project,
        parts.iter_mut().map(|part| &mut part.content).collect(),
        PREVIEW_BYTES,
    )
    .await?;
    let style = replay.query.style.unwrap_or(Style::Formatted);
    let mut reply: Vec<AnyView> = parts
        .iter()
        .map(|part| {
            let style =
                if part.kind == BlockKind::ToolCall { replay.query.style.unwrap_or_default() } else { style };
            content::part_card(part, None, content::part_body(replay.page, part, style))
        })
        .collect();
    if reply.is_empty() {
        reply.push(widgets::empty("No reply was recorded", "The span holds no output messages."));
    }
    let facts = [
        ("Finish reason", call.facts.finish_reason.clone()),
        ("Reasoning tokens", call.usage.reasoning_tokens.map(format::count)),
        ("Output cost", call.output_cost.map(format::money)),
        ("Price", call.price_basis.clone()),
        ("Endpoint", call.facts.endpoint.clone()),
        ("Provider", call.provider.clone()),
        ("Response id", call.facts.response_id.clone()),
        ("Prompt version", call.context.prompt_version.clone()),
        ("Settings", call.facts.settings.clone()),
    ];
    let facts = widgets::facts(
        facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), span("", value?)))),
    );
    Ok(div("stack", [text_heading(replay, "Reply", style), div("parts", reply), facts]))
}

/// A heading over texts, with the choice of their style.
fn text_heading(replay: &Replay, title: &str, current: Style) -> AnyView {
    div("row", [widgets::heading(title), content::style_switch(replay.page, current, "pane inspector")])
}

/// The findings that have a step as evidence. The diagnosis tells of a cache miss, and unused tools are no one step's.
fn findings_at(replay: &Replay, step: Step) -> Vec<AnyView> {
    let spans = replay.session.spans_of(step);
    let found = replay
        .session
        .findings
        .iter()
        .filter(|finding| !matches!(finding.kind, FindingKind::CacheMiss | FindingKind::UnusedTools));
    found
        .filter(|finding| finding.span_ids.iter().any(|span_id| spans.contains(span_id)))
        .map(|finding| div("callout warn", findings::summary(finding)))
        .collect()
}
