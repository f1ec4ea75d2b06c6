//! A tool call, retry, fallback, guardrail hit or error.

use leptos::prelude::*;
use spanledger_api::ApiResult;
use spanledger_model::EventKind;
use spanledger_query::replay::{Passage, Step, fill_passages, span_records};

use super::{PREVIEW_BYTES, findings_at, text_heading};
use crate::content;
use crate::format;
use crate::replay::Replay;
use crate::replay::transcript::{describe_event, event_cost};
use crate::widgets::{self, Tone, div, span};

/// The inspector's head and body.
pub(super) async fn inspect(replay: &Replay<'_>, index: usize) -> ApiResult<(AnyView, AnyView)> {
    let (state, page, event) = (replay.state, replay.page, &replay.session.events[index]);
    let mut texts = [event.input, event.output].map(|text| text.map(Passage::from));
    let trace_ids = [event.trace_id];
    let ((), records) = tokio::try_join!(
        fill_passages(&state.reader, &page.project, texts.iter_mut().flatten().collect(), PREVIEW_BYTES),
        span_records(&state.reader, &page.project, &trace_ids, &event.span_ids)
    )?;

    let (tone, kind, _) = describe_event(event);
    let trace = page.trace(event.trace_id).with_some("span", event.span_ids.first());
    let title = [
        widgets::title(&event.name),
        widgets::badge(tone, kind),
        widgets::link("button small push", &trace, "Trace"),
    ];
    let facts = [
        ("Duration", Some(format::duration(event.end.since(event.start)))),
        ("Verdict", event.verdict.clone()),
        ("Next model", event.next_model.clone()),
        ("Agent", event.agent.clone()),
        ("MCP server", event.mcp_server.clone()),
        ("Cost", event_cost(replay.session, event)),
        ("Result", event.output.map(|text| format!("about {} tokens", format::count(text.tokens.into())))),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), span("", value?))));

    let message_tone = if event.failed { Tone::Bad } else { tone };
    let mut body = Vec::from_iter(
        event.message.as_ref().map(|message| widgets::callout(message_tone, span("exact", message))),
    );
    body.push(widgets::facts([("Began".to_owned(), widgets::time(event.start))].into_iter().chain(facts)));
    body.extend(findings_at(replay, Step::Event(index)));
    let style = replay.query.style.unwrap_or_default();
    let names = if event.kind == EventKind::ToolCall { ["Arguments", "Result"] } else { ["Input", "Output"] };
    for (position, (name, text)) in
        names.into_iter().zip(&texts).filter_map(|(name, text)| Some((name, text.as_ref()?))).enumerate()
    {
        let heading = if position == 0 { text_heading(replay, name, style) } else { widgets::heading(name) };
        body.push(div("parts", [heading, div("part", [content::data(page, text, style)])]));
    }
    body.push(div("parts", [widgets::heading("Attributes"), content::records(page, &records)]));
    Ok((div("inspector-head ruled", [div("inspector-title", title)]), div("stack", body)))
}
