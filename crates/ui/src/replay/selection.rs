//! Which step the URL selects, and the URL that selects a step.

use std::collections::HashMap;

use leptos::prelude::*;
use spanledger_model::{ContentHash, SpanId};
use spanledger_query::replay::{Session, Step, ToolUse};

use super::ReplayQuery;
use crate::{Link, Page};

/// The parameters that a new selection replaces.
const PARAMETERS: [&str; 7] = ["span", "trace", "event", "follow", "page", "part_page", "text"];

pub(super) struct Selection<'a> {
    session: &'a Session,
    pub step: Step,
    unselected: Link,
    /// What a span id selects when nothing else is said.
    by_span: HashMap<SpanId, Step>,
}

impl<'a> Selection<'a> {
    pub fn new(page: &Page, session: &'a Session, query: &ReplayQuery) -> Self {
        let mut by_span = HashMap::new();
        for step in (0..session.calls.len()).map(Step::Call).chain((0..session.events.len()).map(Step::Event))
        {
            for span_id in session.spans_of(step) {
                by_span.entry(*span_id).or_insert(step);
            }
        }
        let unselected = page.here().without_all(&PARAMETERS);
        Self { session, step: selected(session, query), unselected, by_span }
    }

    pub fn step_of_span(&self, span_id: SpanId) -> Option<Step> {
        self.by_span.get(&span_id).copied()
    }

    pub fn link(&self, step: Step) -> Link {
        let span_id = self.session.spans_of(step).first();
        let link = self.unselected.clone().with_some("span", span_id);
        match step {
            _ if span_id.and_then(|span_id| self.step_of_span(*span_id)) == Some(step) => link,
            Step::Event(index) => link.with("event", index + 1),
            Step::Call(_) | Step::Turn(_) => link.with("trace", self.session.trace_of(step)),
        }
    }

    /// A link that `replay.js` follows without a reload.
    pub fn anchor(&self, step: Step, class: &'static str, label: impl Into<String>) -> AnyView {
        self.text_anchor(step, None, class, label.into())
    }

    /// It also opens a text in the inspector.
    pub fn text_anchor(
        &self,
        step: Step,
        text: Option<ContentHash>,
        class: &'static str,
        label: String,
    ) -> AnyView {
        let target = self.link(step).with_some("text", text);
        view! { <a class=class href=target.href() data-select=key(step)>{label}</a> }.into_any()
    }

    /// A tool with no span of its own selects the call that asked for it, and opens its result.
    pub fn tool_anchor(&self, tool: &ToolUse) -> AnyView {
        let result = tool.result.as_ref().filter(|_| tool.span_id.is_none());
        self.text_anchor(tool.step, result.map(|result| result.hash), "tool-name", tool.name.clone())
    }

    pub fn call_anchor(&self, index: usize) -> AnyView {
        self.anchor(Step::Call(index), "", format!("call {}", index + 1))
    }

    /// A row of the pane that stands for a step.
    pub fn row(&self, step: Step, class: impl Into<String>, cells: Vec<AnyView>) -> AnyView {
        view! { <div class=class.into() data-step=key(step) aria-current=(step == self.step).then_some("true")>{cells}</div> }.into_any()
    }
}

/// A step's name in the page.
pub(super) fn key(step: Step) -> String {
    match step {
        Step::Turn(index) => format!("turn-{}", index + 1),
        Step::Call(index) => format!("call-{}", index + 1),
        Step::Event(index) => format!("event-{}", index + 1),
    }
}

fn selected(session: &Session, query: &ReplayQuery) -> Step {
    let latest = session.calls.len().checked_sub(1).filter(|_| query.follow).map(Step::Call);
    let event = query
        .event
        .filter(|number| (1..=session.events.len()).contains(number))
        .map(|number| Step::Event(number - 1));
    let of_span = || {
        let span_id = query.span?;
        session.step_of_span(query.trace, span_id).or_else(|| session.step_of_span(None, span_id))
    };
    let turn = query.trace.and_then(|trace_id| session.turn_of_trace(trace_id));
    let first_call = || {
        let is_wanted = |trace_id| turn.is_none() || Some(trace_id) == query.trace;
        let mut calls = session.calls.iter().enumerate().filter(|(_, call)| is_wanted(call.trace_id));
        let (index, _) = calls.clone().find(|(_, call)| !call.is_embedding).or_else(|| calls.next())?;
        Some(Step::Call(index))
    };
    latest.or(event).or_else(of_span).or_else(first_call).unwrap_or(Step::Turn(turn.unwrap_or(0)))
}
