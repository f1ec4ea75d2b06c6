//! The recorded output beside the new one.

use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_evals::{Completion, RequestedTool};
use spanledger_model::{BlockKind, Call, Money, Usage};
use spanledger_query::replay::{diff_texts, fill_passages, reply_parts};
use spanledger_query::wire::milliseconds;

use crate::widgets::{self, div, span};
use crate::{Page, content, format};

const MAX_REPLY_BYTES: usize = 1_000_000;

pub(super) struct Output {
    model: Option<String>,
    /// With a line for each tool call. `None` where it was not recorded.
    text: Option<String>,
    is_truncated: bool,
    usage: Usage,
    cost: Option<Money>,
    duration_ms: Option<f64>,
}

impl Output {
    pub async fn recorded(state: &AppState, page: &Page, call: &Call) -> ApiResult<Self> {
        let mut parts = reply_parts(call);
        parts.retain(|part| matches!(part.kind, BlockKind::Text | BlockKind::ToolCall));
        let passages = parts.iter_mut().map(|part| &mut part.content).collect();
        fill_passages(&state.reader, &page.project, passages, MAX_REPLY_BYTES).await?;
        let lines = parts.into_iter().map(|part| match part.kind {
            BlockKind::ToolCall => Some(
                RequestedTool { name: part.name.unwrap_or_default(), arguments: part.content.text? }
                    .to_string(),
            ),
            _ => part.content.text,
        });
        let lines = lines.collect::<Option<Vec<String>>>().filter(|lines| !lines.is_empty());
        Ok(Self {
            model: call.model.clone(),
            text: lines.map(|lines| lines.join("\n")),
            is_truncated: call.facts.finish_reason.as_deref() == Some("length"),
            usage: call.usage,
            cost: call.cost,
            duration_ms: call.known_duration().map(milliseconds),
        })
    }

    pub fn card(&self, id: &'static str, title: &'static str) -> AnyView {
        let facts = [
            format!("{} in", format::tokens(self.usage.input_tokens)),
            format!("{} out", format::tokens(self.usage.output_tokens)),
            format!("cache hits {}", format::percent(self.usage.cache_hit_rate())),
            self.duration_ms.map_or("duration unknown".to_owned(), format::milliseconds),
        ];
        let head = [
            widgets::title(title),
            span("muted clip", self.model.as_deref().unwrap_or("unknown model")),
            self.is_truncated
                .then(|| widgets::badge(widgets::Tone::Warn, "cut at the token limit"))
                .into_any(),
            span("push cost", format::cost_of_usage(self.cost, &self.usage)),
        ];
        let text = match self.text.as_deref() {
            None => span("muted", "The reply was not recorded."),
            Some("") => span("muted", "The reply is empty."),
            Some(text) => div("passage exact", [span("", text)]),
        };
        view! { <section id=id class="card">{div("card-head", head)}{div("card-body stack", [span("muted", facts.join(" · ")), text])}</section> }
            .into_any()
    }
}

impl From<Completion> for Output {
    fn from(completion: Completion) -> Self {
        Self {
            text: Some(completion.shown()),
            model: Some(completion.model),
            is_truncated: completion.is_truncated,
            usage: completion.usage,
            cost: completion.cost_usd,
            duration_ms: Some(completion.duration_ms),
        }
    }
}

pub(super) fn alone(recorded: &Output) -> AnyView {
    recorded.card("recorded", "Recorded")
}

pub(super) fn compared(recorded: &Output, new: &Output) -> AnyView {
    let cost = match recorded.cost.zip(new.cost) {
        None => "The difference in cost is unknown".to_owned(),
        Some((before, now)) if now == before => "The same cost".to_owned(),
        Some((before, now)) if now > before => format!("{} more", format::money(now - before)),
        Some((before, now)) => format!("{} less", format::money(before - now)),
    };
    let words = match recorded.text.as_deref().zip(new.text.as_deref()) {
        None => span("muted", "Can't tell: the first reply was not recorded."),
        Some((before, now)) if before == now => span("muted", "The two replies are the same."),
        Some((before, now)) => content::difference(&diff_texts(before, now)),
    };
    let head = div("card-head", [widgets::title("Difference"), span("push cost", cost)]);
    let difference =
        view! { <section id="difference" class="card">{head}{div("card-body", [words])}</section> };
    (new.card("rerun", "This run"), alone(recorded), difference.into_any()).into_any()
}
