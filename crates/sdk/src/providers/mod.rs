//! Reads each provider's JSON into the GenAI conventions. Any JSON is accepted: what has the wrong shape is skipped,
//! and a part of an unknown type is passed on as it is.

mod anthropic;
mod event_stream;
mod gemini;
mod openai_chat;
mod openai_responses;
mod parts;
mod prompt;
mod reply;
#[cfg(test)]
mod tests;

use opentelemetry::KeyValue;
use serde_json::Value;

pub(crate) use event_stream::EventStream;
pub(crate) use reply::Reply;

use crate::Content;

/// The format of a request and its response, streamed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions, which many other providers serve too. A stream reports its usage only if the request
    /// has `"stream_options": {"include_usage": true}`.
    OpenAiChat,
    /// OpenAI's Responses API.
    OpenAiResponses,
    /// Anthropic's Messages API.
    Anthropic,
    /// Gemini's `generateContent` and `streamGenerateContent`.
    Gemini,
}

impl Api {
    pub(crate) fn operation(self) -> &'static str {
        if self == Self::Gemini { "generate_content" } else { "chat" }
    }

    pub(crate) fn provider(self) -> &'static str {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gcp.gemini",
        }
    }

    pub(crate) fn request_attributes(self, request: &Value, content: &Content) -> Vec<KeyValue> {
        let settings = if self == Self::Gemini { gemini::settings(request) } else { request };
        let mut attributes = prompt::settings(settings);
        if content.is_captured() {
            let prompt = match self {
                Self::OpenAiChat => openai_chat::prompt(request),
                Self::OpenAiResponses => openai_responses::prompt(request),
                Self::Anthropic => anthropic::prompt(request),
                Self::Gemini => gemini::prompt(request),
            };
            attributes.extend(prompt.into_attributes(content).chain(prompt::cache_settings(settings)));
        }
        attributes
    }

    /// Reads a whole response or one event of a stream. Returns the type and message of an error that it reports.
    pub(crate) fn read_response(self, body: &Value, reply: &mut Reply) -> Option<(String, String)> {
        match self {
            Self::OpenAiChat => openai_chat::read(body, reply),
            Self::OpenAiResponses => openai_responses::read(body, reply),
            Self::Anthropic => anthropic::read(body, reply),
            Self::Gemini => gemini::read(body, reply),
        }
        reported_error(body)
    }

    pub(crate) fn usage_attributes(self, reply: &Reply) -> Vec<KeyValue> {
        let Some(raw) = reply.raw_usage() else { return Vec::new() };
        let usage = match self {
            Self::OpenAiChat => openai_chat::usage(raw),
            Self::OpenAiResponses => openai_responses::usage(raw),
            Self::Anthropic => anthropic::usage(raw),
            Self::Gemini => gemini::usage(raw),
        };
        usage.attributes().chain([KeyValue::new("spanledger.usage.raw", raw.to_string())]).collect()
    }
}

fn reported_error(body: &Value) -> Option<(String, String)> {
    if let Some(message) = body["error"].as_str().filter(|message| !message.is_empty()) {
        return Some(("provider_error".to_owned(), message.to_owned()));
    }
    let nested = [&body["error"], &body["response"]["error"]].into_iter().find(|error| error.is_object());
    let error = nested.or((body["type"] == "error").then_some(body))?;
    let name = ["code", "status", "type"].into_iter().find_map(|key| error[key].as_str());
    let message = error["message"].as_str().unwrap_or_default();
    Some((name.unwrap_or("provider_error").to_owned(), message.to_owned()))
}

/// The elements of an array. Anything else has none.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The elements of an array, or the one value that stands in its place.
fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first of the fields that is present and not null.
fn first_of<'a>(object: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}
