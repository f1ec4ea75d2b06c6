//! What keeps the ledger from being whole: models with no price, and gaps in the telemetry. Each comes with its fix.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanledger_ledger::describe_notice_from;
use spanledger_model::{Filter, Notice, Signal, Timestamp};
use spanledger_store::{NoticeCount, Selection};
use utoipa::ToSchema;

use crate::libraries::{self, Library};
use crate::{Reader, Result};

/// A fix names the setting of a library that lacked prompts in this time before the last call without one.
const LIBRARY_LOOKBACK: Duration = Duration::from_hours(6);

/// Each list has the commonest first.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Notices {
    pub unpriced_models: Vec<UnpricedModel>,
    pub instrumentation: Vec<InstrumentationNotice>,
    /// The libraries with spans that look like model calls and could not be read. Only those traces are counted.
    pub unread_libraries: Vec<Library>,
    /// What Langfuse clients asked for and did not get, the latest first. The filter does not apply to these.
    pub refused_requests: Vec<RefusedRequest>,
}

/// Clients only log such a refusal, where it is easily missed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RefusedRequest {
    /// Such as `GET /api/public/traces`.
    pub route: String,
    /// The latest.
    pub reason: String,
    /// To within a minute.
    pub last_seen: Timestamp,
}

impl RefusedRequest {
    pub const COLLECTION: &str = "refused_requests";
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Affected {
    pub calls: u64,
    pub tokens: u64,
    /// At most twenty.
    pub services: Vec<String>,
    pub last_seen: Timestamp,
    /// The filter that finds these calls.
    pub q: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UnpricedModel {
    /// Null where the spans name no model.
    pub model: Option<String>,
    #[serde(flatten)]
    pub affected: Affected,
    /// For the configuration file, if the model is a known one under another name.
    pub alias_snippet: Option<String>,
    /// For the configuration file, if it has prices of its own.
    pub price_snippet: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct InstrumentationNotice {
    pub notice: Notice,
    /// The notices about a price are listed for each model.
    pub model: Option<String>,
    pub title: &'static str,
    pub explanation: &'static str,
    pub fix: &'static str,
    pub setting: Option<&'static str>,
    #[serde(flatten)]
    pub affected: Affected,
}

pub async fn list_notices(reader: &Reader, selection: &Selection) -> Result<Notices> {
    let mut notices =
        Notices { refused_requests: refused_requests(reader, selection).await?, ..Notices::default() };
    let measures = &reader.store.measures;
    let (counts, unread) = tokio::try_join!(
        measures.notice_counts(selection),
        measures.library_counts(selection, Some(Signal::UnreadCall))
    )?;
    for count in unread {
        let library = libraries::describe(count, &selection.filter, true);
        notices
            .unread_libraries
            .push(Library { q: format!("{} notice:{}", library.q, Notice::UnreadModelCall), ..library });
    }
    let mut without_prompts = Vec::new();
    if let Some(count) = counts.iter().find(|count| count.notice == Notice::ContentNotCaptured) {
        let lacks_prompts =
            |library: &Library| library.traces_with(Signal::Prompts) < library.traces_with(Signal::Calls);
        let lately = Selection {
            from: selection.from.max(Some(count.last_seen - LIBRARY_LOOKBACK)),
            to: Some(count.last_seen + Duration::from_nanos(1)),
            ..selection.clone()
        };
        let all = libraries::list_libraries(reader, &lately).await?.items;
        without_prompts.extend(all.into_iter().filter(lacks_prompts).map(|library| library.name).take(1));
    }
    for count in counts {
        let NoticeCount { notice, model, calls, tokens, services, last_seen } = count;
        let mut terms = format!("notice:{notice}");
        if notice == Notice::Unpriced || model.is_some() {
            terms = format!("{terms} {}", Filter::term("model", model.as_deref().unwrap_or_default()));
        }
        let affected = Affected { calls, tokens, services, last_seen, q: selection.filter.and(&terms) };
        let text = describe_notice_from(notice, &without_prompts);
        if notice == Notice::Unpriced {
            notices.unpriced_models.push(unpriced(model, affected));
        } else if let Some(fix) = text.fix {
            let (title, explanation, setting) = (text.title, text.explanation, text.setting);
            notices.instrumentation.push(InstrumentationNotice {
                notice,
                model,
                title,
                explanation,
                fix,
                setting,
                affected,
            });
        }
    }
    Ok(notices)
}

async fn refused_requests(reader: &Reader, selection: &Selection) -> Result<Vec<RefusedRequest>> {
    let documents = reader.store.documents.list(RefusedRequest::COLLECTION, Some(&selection.project)).await?;
    let mut requests: Vec<RefusedRequest> = documents.into_iter().map(|document| document.value).collect();
    requests.retain(|request| {
        Some(request.last_seen) >= selection.from && selection.to.is_none_or(|to| request.last_seen < to)
    });
    requests.sort_by_key(|request| std::cmp::Reverse(request.last_seen));
    Ok(requests)
}

fn unpriced(model: Option<String>, affected: Affected) -> UnpricedModel {
    // A JSON string is a TOML string on one line, as a key must be. TOML forbids one more control character.
    let name =
        model.as_deref().map(|name| serde_json::Value::from(name).to_string().replace('\u{7f}', "\\u007f"));
    let alias = |name| format!("[prices.aliases]\n{name} = \"gpt-4o\"  # the model that it really is");
    let price = |name| {
        format!(
            "[[prices.models]]\nname = {name}\ninput = 1.00   # your price, in dollars per million tokens\noutput = 4.00"
        )
    };
    UnpricedModel {
        alias_snippet: name.as_ref().map(alias),
        price_snippet: name.as_ref().map(price),
        model,
        affected,
    }
}
