//! The conversation, with each call, tool, retry and guardrail hit where it happened.

use std::collections::HashMap;

use leptos::prelude::*;
use spanledger_api::ApiResult;
use spanledger_model::{BlockKind, Event, EventKind, FindingKind, Role, SegmentKind, SpanId};
use spanledger_query::replay::{
    self, PromptPart, STEPS_PER_PAGE, Session, Step, SubAgent, ToolUse, TranscriptEntry, TranscriptItem,
};
use spanledger_query::wire;

use super::Replay;
use super::chart::broke_cache;
use crate::content::{self, Style};
use crate::format;
use crate::widgets::{self, Tone, div, span};

struct Rows<'a> {
    replay: &'a Replay<'a>,
    /// Each finding, at the first step of its evidence.
    findings: HashMap<Step, Vec<FindingKind>>,
}

pub(super) async fn transcript(replay: &Replay<'_>) -> ApiResult<AnyView> {
    let place = replay.session.steps.iter().position(|step| *step == replay.selection.step).unwrap_or(0);
    let page = replay.query.page.unwrap_or(place / STEPS_PER_PAGE + 1);
    let transcript = replay::transcript(&replay.state.reader, replay.session, Some(page)).await?;

    let mut rows = Rows { replay, findings: HashMap::new() };
    for finding in replay
        .session
        .findings
        .iter()
        .filter(|finding| !matches!(finding.kind, FindingKind::CacheMiss | FindingKind::UnusedTools))
        .filter(|finding| !finding.kind.is_minor(finding.wasted, 1))
    {
        if let Some(step) =
            finding.span_ids.iter().find_map(|span_id| replay.selection.step_of_span(*span_id))
        {
            rows.findings.entry(step).or_default().push(finding.kind);
        }
    }
    let pager = || super::pane_pager(replay, transcript.paging, "steps", "page");
    let groups = transcript
        .entries
        .chunk_by(|first, next| first.sub_agent.is_some() && first.sub_agent == next.sub_agent);
    let body = groups.map(|entries| match entries[0].sub_agent {
        Some(position) => rows.sub_agent(&transcript.sub_agents[position], entries),
        None => rows.entry(&entries[0]),
    });
    let switch = content::style_switch(replay.page, rows.reply_style(), "pane inspector");
    let switch = div("row style-bar", [switch]);
    Ok(div("transcript", [switch].into_iter().chain(pager()).chain(body).chain(pager())))
}

impl Rows<'_> {
    fn reply_style(&self) -> Style {
        self.replay.query.style.unwrap_or(Style::Formatted)
    }

    /// Only what a model wrote is formatted unasked.
    fn body(&self, part: &PromptPart) -> AnyView {
        let is_reply = part.role == Role::Assistant && part.kind != BlockKind::ToolCall;
        let style = if is_reply { self.reply_style() } else { self.replay.query.style.unwrap_or_default() };
        content::part_body(self.replay.page, part, style)
    }

    fn entry(&self, entry: &TranscriptEntry) -> AnyView {
        match (&entry.item, entry.step) {
            (TranscriptItem::Turn { number, name, start_time, cost_usd, unpriced_calls }, _) => {
                let trace = widgets::link(
                    "clip",
                    &self.replay.page.trace(entry.trace_id),
                    format!("Turn {number} · {name}"),
                );
                let cost = span("push", format::total_cost(*cost_usd, *unpriced_calls));
                div("turn", [trace, widgets::clock(*start_time), cost])
            }
            (TranscriptItem::Message { part }, _) => self.message(part),
            (TranscriptItem::Call { number, reply, .. }, _) => self.call(number - 1, reply),
            (TranscriptItem::Tool { tool }, _) => self.tool(tool),
            (TranscriptItem::Event { .. }, Step::Event(index)) => {
                let event = &self.replay.session.events[index];
                let (tone, label, text) = describe_event(event);
                let link = self.replay.selection.anchor(entry.step, "toned nowrap", label);
                let cost = event_cost(self.replay.session, event).map(|cost| span("push nowrap", cost));
                let cells =
                    [link, span("clip", text)].into_iter().chain(self.finding_badges(entry.step)).chain(cost);
                self.replay.selection.row(entry.step, format!("line event {}", tone.class()), cells.collect())
            }
            (TranscriptItem::Event { .. }, _) => ().into_any(),
            (TranscriptItem::ContextEdit { description }, _) => span("context-edit", description),
        }
    }

    fn finding_badges(&self, step: Step) -> impl Iterator<Item = AnyView> {
        let mut kinds = self.findings.get(&step).cloned().unwrap_or_default();
        kinds.sort_unstable();
        kinds.dedup();
        kinds.into_iter().map(|kind| widgets::badge(Tone::Warn, format::label(kind).to_lowercase()))
    }

    fn message(&self, part: &PromptPart) -> AnyView {
        let is_speech = matches!(part.kind, BlockKind::Text | BlockKind::Media) && part.role != Role::System;
        if !is_speech || pasted_in(part).is_some() || part.is_added_by_app {
            return div("line folded", [self.folded(part)]);
        }
        let speaker = span("speaker", format::label(part.role));
        div(format!("message {}", part.role), [speaker, self.body(part)])
    }

    fn folded(&self, part: &PromptPart) -> AnyView {
        let summary = [
            span(
                "nowrap",
                pasted_in(part).map_or_else(
                    || {
                        if part.is_added_by_app {
                            part.name.clone().unwrap_or_else(|| "Added by the app".to_owned())
                        } else {
                            content::part_name(part.role, part.kind, part.name.as_deref())
                        }
                    },
                    format::label,
                ),
            ),
            span("clip", content::summary(Some(&part.content))),
            span(
                "push nowrap",
                part.content
                    .tokens
                    .map(|tokens| format!("{} tok", format::count(tokens.into())))
                    .unwrap_or_default(),
            ),
        ];
        let body = self.body(part);
        view! { <details class="fold"><summary>{Vec::from(summary)}</summary>{body}</details> }.into_any()
    }

    fn call(&self, index: usize, reply: &[PromptPart]) -> AnyView {
        let (step, call) = (Step::Call(index), &self.replay.session.calls[index]);
        let mut facts = vec![span("clip", call.model.as_deref().unwrap_or("unknown model"))];
        facts.extend(broke_cache(call).then(|| widgets::badge(Tone::Bad, "✕ cache miss")));
        facts.extend(call.failed.then(|| widgets::badge(Tone::Bad, "failed")));
        facts.extend(self.finding_badges(step));
        let mut tokens = format!("{} in", format::tokens(call.usage.input_tokens));
        tokens.extend(
            (!call.is_embedding).then(|| format!(" · {} out", format::tokens(call.usage.output_tokens))),
        );
        facts.extend([span("push nowrap tokens", tokens), span("cost", format::call_cost(call))]);
        let reply = reply.iter().map(|part| match part.kind {
            BlockKind::Text | BlockKind::Media => self.body(part),
            _ => self.folded(part),
        });
        let link = self.replay.selection.anchor(step, "speaker", format!("Call {}", index + 1));
        let body = div("call-body", [div("call-facts", facts)].into_iter().chain(reply));
        self.replay.selection.row(step, "message call", vec![link, body])
    }

    fn tool(&self, tool: &ToolUse) -> AnyView {
        let selection = &self.replay.selection;
        let mut cells =
            vec![selection.tool_anchor(tool), span("clip", content::summary(tool.arguments.as_ref()))];
        cells.extend(
            matches!(tool.status, Some(wire::Status::Error)).then(|| widgets::badge(Tone::Bad, "failed")),
        );
        cells.extend(tool.span_id.into_iter().flat_map(|_| self.finding_badges(tool.step)));
        let tokens = tool.result.as_ref().and_then(|result| result.tokens);
        cells.extend(
            tokens.map(|tokens| span("push nowrap", format!("+{} tok", format::count(tokens.into())))),
        );
        if tool.span_id.is_some() {
            selection.row(tool.step, "line tool", cells)
        } else {
            div("line tool", cells)
        }
    }

    fn sub_agent(&self, agent: &SubAgent, entries: &[TranscriptEntry]) -> AnyView {
        let has_event = |is_wanted: fn(&Event) -> bool| {
            let events = &self.replay.session.events;
            entries.iter().any(|entry| matches!(entry.step, Step::Event(index) if is_wanted(&events[index])))
        };
        let summary = [
            Some(span("part-name clip", &agent.name)),
            Some(span(
                "nowrap",
                format!("sub-agent, {}", format::plural(agent.model_calls, "call", "calls")),
            )),
            has_event(|event| event.failed).then(|| widgets::badge(Tone::Warn, "has failures")),
            has_event(|event| event.kind == EventKind::GuardrailHit)
                .then(|| widgets::badge(Tone::Accent, "guardrail hit")),
            Some(span("push cost", format::total_cost(agent.cost_usd, agent.unpriced_calls))),
        ];
        let summary: Vec<AnyView> = summary.into_iter().flatten().collect();
        let is_open = entries.iter().any(|entry| entry.step == self.replay.selection.step);
        let id = format!("agent-{}-{}", entries[0].trace_id, agent.span_id);
        let rows: Vec<AnyView> = entries.iter().map(|entry| self.entry(entry)).collect();
        view! { <details class="fold sub-agent" id=id open=is_open><summary>{summary}</summary>{rows}</details> }.into_any()
    }
}

/// The segment of a text that the app put into a message, and that nobody said.
fn pasted_in(part: &PromptPart) -> Option<SegmentKind> {
    use SegmentKind::{Examples, Memory, Retrieved, Skills};
    part.segment
        .filter(|kind| part.role != Role::System && matches!(kind, Retrieved | Memory | Examples | Skills))
}

/// What a failed attempt or a guardrail cost. `None` for any other event.
pub(super) fn event_cost(session: &Session, event: &Event) -> Option<String> {
    let is_a_call = |id: &SpanId| session.calls.iter().any(|call| call.failed && call.span_ids.contains(id));
    match (event.kind, event.cost) {
        (_, Some(cost)) => Some(format::money(cost)),
        (EventKind::ToolCall | EventKind::Error, None) => None,
        _ if !event.model_span_ids.is_empty() || event.span_ids.iter().any(is_a_call) => {
            Some("cost unknown".to_owned())
        }
        _ => Some("not billed".to_owned()),
    }
}

/// A tone, a heading and a sentence.
pub(super) fn describe_event(event: &Event) -> (Tone, &'static str, String) {
    let cause = event
        .message
        .as_deref()
        .map(|message| format!(": {}", format::excerpt(message, 200)))
        .unwrap_or_default();
    let (name, wait) = (&event.name, format::duration(event.end.since(event.start)));
    match event.kind {
        EventKind::ToolCall => (Tone::Neutral, "Tool call", name.clone()),
        EventKind::Retry => (Tone::Warn, "Retry", format!("{name} was tried again after {wait}{cause}")),
        EventKind::Fallback => (
            Tone::Warn,
            "Fallback",
            format!("{name} gave way to {}{cause}", event.next_model.as_deref().unwrap_or("another model")),
        ),
        EventKind::GuardrailHit => (
            Tone::Accent,
            "Guardrail",
            format!("{name}, {}{cause}", event.verdict.as_deref().unwrap_or("hit")),
        ),
        EventKind::Error => (Tone::Bad, "Error", format!("{name}{cause}")),
    }
}
