//! The selected span.

use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_model::{BlockKind, SpanId};
use spanledger_query::replay::{Passage, Session, SpanRecord, Step, fill_passages, span_records};
use spanledger_query::wire::Status;

use crate::content::{self, Style};
use crate::widgets::{self, Tone, div, span};
use crate::{Page, format};

const PREVIEW_BYTES: usize = 2_000;

pub(super) async fn inspector(
    state: &AppState,
    page: &Page,
    trace: &Session,
    selected: Option<SpanId>,
) -> ApiResult<AnyView> {
    let trace_id = trace.traces[0].trace_id;
    let records = span_records(&state.reader, &page.project, &[trace_id], selected.as_slice()).await?;
    let step = selected.and_then(|span_id| trace.step_of_span(None, span_id));
    let mut texts: Vec<(&str, Passage)> = match step {
        Some(Step::Call(index)) => {
            let reply = trace.calls[index]
                .reply
                .iter()
                .filter(|block| matches!(block.kind, BlockKind::Text | BlockKind::ToolCall));
            reply.map(|block| (block.name.as_deref().unwrap_or("Reply"), block.text.into())).collect()
        }
        Some(Step::Event(index)) => {
            let texts = [("Input", trace.events[index].input), ("Output", trace.events[index].output)];
            texts.into_iter().filter_map(|(name, text)| Some((name, text?.into()))).collect()
        }
        Some(Step::Turn(_)) | None => Vec::new(),
    };
    fill_passages(
        &state.reader,
        &page.project,
        texts.iter_mut().map(|(_, text)| text).collect(),
        PREVIEW_BYTES,
    )
    .await?;

    let opened = content::opened_text(state, page).await?;
    let (head, body) = match selected.zip(records.first()) {
        None => (
            None,
            widgets::empty("No such span", "This trace has no span with that id. Choose one of its rows."),
        ),
        Some((span_id, record)) => {
            let is_failed = matches!(record.status, Status::Error);
            let failure = is_failed.then(|| {
                div("callout bad", [widgets::strong("Error"), span("exact", &record.status_message)])
            });
            let style =
                if page.parameter("style") == Some("formatted") { Style::Formatted } else { Style::Exact };
            let text = |(position, (name, text)): (usize, &(&str, Passage))| {
                let switch = (position == 0).then(|| content::style_switch(page, style, "inspector"));
                let heading = div("row", [widgets::heading(*name)].into_iter().chain(switch));
                div("parts", [heading, div("part", [content::data(page, text, style)])])
            };
            let body = opened.into_iter().chain(failure).chain([facts(trace, record, step)]);
            let body = body.chain(texts.iter().enumerate().map(text));
            let body = body
                .chain([div("parts", [widgets::heading("Attributes"), content::records(page, &records)])]);
            (Some(head(page, trace, span_id, record, step.is_some())), div("stack", body))
        }
    };
    let inspector = view! {
        <section id="inspector" class="card panel" aria-label="Inspector" data-selected=selected.map(|span_id| span_id.to_string())>
            {head}
            <div class="panel-body padded" tabindex="0" data-scrolls="">{body}</div>
        </section>
    };
    Ok(inspector.into_any())
}

fn head(page: &Page, trace: &Session, span_id: SpanId, record: &SpanRecord, is_in_replay: bool) -> AnyView {
    let zoomed = page.here().without("page").with("zoom", span_id);
    let zoom = view! {
        <a class="button small push" href=zoomed.href() data-swap="pane" data-sets="zoom page" data-key="z" data-key-help="Zoom to the selected span">"Zoom"</a>
    };
    let replay = page.session(&trace.id).with("span", span_id).with("trace", trace.traces[0].trace_id);
    let replay = is_in_replay.then(|| widgets::link("button small", &replay, "Open in replay"));
    div(
        "inspector-head ruled",
        [div("inspector-title", [widgets::title(&record.name), zoom.into_any()].into_iter().chain(replay))],
    )
}

fn facts(trace: &Session, record: &SpanRecord, step: Option<Step>) -> AnyView {
    let text = |name: &str, value: String| (name.to_owned(), span("", value));
    let mut facts = vec![
        ("Began".to_owned(), widgets::time(record.start_time)),
        text("Duration", format::milliseconds(record.duration_ms)),
        ("Span id".to_owned(), span("mono", record.span_id.to_string())),
    ];
    if let Some(Step::Call(index)) = step {
        let (call, usage) = (&trace.calls[index], trace.calls[index].usage);
        facts.extend(
            call.facts.time_to_first_token_ms.map(|wait| text("First token", format::milliseconds(wait))),
        );
        facts.extend(call.model.clone().map(|model| text("Model", model)));
        facts.push(text(
            "Tokens",
            format!(
                "{} in · {} out",
                format::tokens(usage.input_tokens),
                format::tokens(usage.output_tokens)
            ),
        ));
        facts.push(text("Cache hits", format::percent(usage.cache_hit_rate())));
        facts.push(text("Cost", format::call_cost(call)));
        let spans = call.span_ids.len();
        facts.extend((spans > 1).then(|| {
            ("Counted".to_owned(), widgets::badge(Tone::Neutral, format!("once, for {spans} spans")))
        }));
    }
    widgets::facts(facts)
}
