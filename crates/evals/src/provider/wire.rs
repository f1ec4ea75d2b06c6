//! The wire formats.

use reqwest::{RequestBuilder, Url};
use serde_json::{Value, json};
use spanledger_model::{Money, Usage, long_numbers};
use spanledger_query::replay::RequestFormat;

use super::ProviderApi;
use crate::text::value_text;

const ANSWER_NAME: &str = "verdict";

pub(crate) struct Question<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub user: &'a str,
}

/// What a model answered.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub model: String,
    pub text: String,
    pub tool_calls: Vec<RequestedTool>,
    /// The reply ended at the limit of output tokens.
    pub is_truncated: bool,
    pub usage: Usage,
    pub cost_usd: Option<Money>,
    pub duration_ms: f64,
}

impl Completion {
    /// Its text, and a line for each tool call.
    pub fn shown(&self) -> String {
        let text = Some(self.text.clone()).filter(|text| !text.is_empty());
        Vec::from_iter(text.into_iter().chain(self.tool_calls.iter().map(ToString::to_string))).join("\n")
    }
}

impl std::fmt::Display for RequestedTool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "→ {}({})", self.name, self.arguments)
    }
}

#[derive(Clone, Debug)]
pub struct RequestedTool {
    pub name: String,
    pub arguments: String,
}

impl ProviderApi {
    pub fn format(self) -> RequestFormat {
        match self {
            Self::OpenAi => RequestFormat::Openai,
            Self::Responses => RequestFormat::Responses,
            Self::Anthropic => RequestFormat::Anthropic,
        }
    }

    /// People give a bare host, a base that ends in the version, or the whole address.
    pub(super) fn address(self, base: &str) -> String {
        let Ok(mut url) = Url::parse(base) else { return base.to_owned() };
        let route = match self {
            Self::OpenAi => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/messages",
        };
        let path = url.path().trim_end_matches('/');
        let lacks_version = path.is_empty() || (self == Self::Anthropic && !path.ends_with("/v1"));
        if !path.ends_with(route) {
            url.set_path(&format!("{path}{}{route}", if lacks_version { "/v1" } else { "" }));
        }
        url.into()
    }

    pub(super) fn authorise(self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        match self {
            Self::OpenAi | Self::Responses => key.into_iter().fold(request, RequestBuilder::bearer_auth),
            Self::Anthropic => {
                key.into_iter().fold(request.header("anthropic-version", "2023-06-01"), |request, key| {
                    request.header("x-api-key", key)
                })
            }
        }
    }

    /// It sets no temperature, which reasoning models refuse.
    pub(super) fn request(self, question: &Question, max_tokens: u32, schema: Option<Value>) -> Value {
        let Question { model, system, user } = question;
        let user = json!({"role": "user", "content": user});
        let mut request = match self {
            Self::OpenAi => {
                json!({"model": model, "messages": [{"role": "system", "content": system}, user]})
            }
            Self::Responses => {
                json!({"model": model, "instructions": system, "input": [user], "store": false})
            }
            Self::Anthropic => {
                json!({"model": model, "max_tokens": max_tokens, "system": system, "messages": [user]})
            }
        };
        match (self, schema) {
            (_, None) => {}
            (Self::OpenAi, Some(schema)) => {
                let format = json!({"name": ANSWER_NAME, "strict": true, "schema": schema});
                request["response_format"] = json!({"type": "json_schema", "json_schema": format});
            }
            (Self::Responses, Some(schema)) => {
                let format =
                    json!({"type": "json_schema", "name": ANSWER_NAME, "strict": true, "schema": schema});
                request["text"] = json!({"format": format});
            }
            (Self::Anthropic, Some(schema)) => {
                request["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
            }
        }
        request
    }

    pub(super) fn read(self, body: &[u8]) -> Option<Completion> {
        let reply: Value = serde_json::from_str(&long_numbers::mark(str::from_utf8(body).ok()?)).ok()?;
        let completion = match self {
            Self::OpenAi => read_openai(&reply),
            Self::Responses => read_responses(&reply),
            Self::Anthropic => read_anthropic(&reply),
        }?;
        let is_truncated = reply["choices"][0]["finish_reason"] == "length"
            || reply["incomplete_details"]["reason"] == "max_output_tokens"
            || reply["stop_reason"] == "max_tokens";
        Some(Completion {
            model: reply["model"].as_str().unwrap_or_default().to_owned(),
            is_truncated,
            ..completion
        })
    }
}

fn tokens(count: &Value) -> Option<u64> {
    count.as_u64().filter(|count| *count <= Usage::MAX_TOKENS)
}

fn requested(name: &Value, arguments: &Value) -> RequestedTool {
    RequestedTool {
        name: value_text(name).into_owned(),
        arguments: long_numbers::unmark(&value_text(arguments)).into_owned(),
    }
}

fn joined_text(parts: &[Value]) -> String {
    parts.iter().filter_map(|part| part["text"].as_str()).collect()
}

fn read_openai(reply: &Value) -> Option<Completion> {
    let (message, usage) = (reply["choices"][0].get("message")?, &reply["usage"]);
    let text = message["content"].as_str().or(message["refusal"].as_str()).map(str::to_owned);
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
    Some(Completion {
        text: text
            .or_else(|| message["content"].as_array().map(|parts| joined_text(parts)))
            .unwrap_or_default(),
        tool_calls: calls.map(|function| requested(&function["name"], &function["arguments"])).collect(),
        usage: Usage {
            input_tokens: tokens(&usage["prompt_tokens"]),
            cache_read_tokens: tokens(&usage["prompt_tokens_details"]["cached_tokens"])
                .or(tokens(&usage["prompt_cache_hit_tokens"])),
            cache_write_tokens: tokens(&usage["prompt_tokens_details"]["cache_write_tokens"]),
            output_tokens: tokens(&usage["completion_tokens"]),
            reasoning_tokens: tokens(&usage["completion_tokens_details"]["reasoning_tokens"]),
        },
        ..Completion::default()
    })
}

fn read_responses(reply: &Value) -> Option<Completion> {
    let (items, usage) = (reply["output"].as_array()?, &reply["usage"]);
    let of_type = |wanted: &'static str| items.iter().filter(move |item| item["type"] == wanted);
    let parts = of_type("message").filter_map(|message| message["content"].as_array()).flatten();
    Some(Completion {
        text: parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect(),
        tool_calls: of_type("function_call")
            .map(|call| requested(&call["name"], &call["arguments"]))
            .collect(),
        usage: Usage {
            input_tokens: tokens(&usage["input_tokens"]),
            cache_read_tokens: tokens(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: tokens(&usage["input_tokens_details"]["cache_write_tokens"]),
            output_tokens: tokens(&usage["output_tokens"]),
            reasoning_tokens: tokens(&usage["output_tokens_details"]["reasoning_tokens"]),
        },
        ..Completion::default()
    })
}

/// Anthropic's `input_tokens` leaves out the cache.
fn read_anthropic(reply: &Value) -> Option<Completion> {
    let (blocks, usage) = (reply["content"].as_array()?, &reply["usage"]);
    let (read, written) =
        (tokens(&usage["cache_read_input_tokens"]), tokens(&usage["cache_creation_input_tokens"]));
    let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
    Some(Completion {
        text: joined_text(blocks),
        tool_calls: calls.map(|block| requested(&block["name"], &block["input"])).collect(),
        usage: Usage {
            input_tokens: tokens(&usage["input_tokens"])
                .map(|fresh| fresh + read.unwrap_or(0) + written.unwrap_or(0)),
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens: tokens(&usage["output_tokens"]),
            reasoning_tokens: tokens(&usage["output_tokens_details"]["thinking_tokens"]),
        },
        ..Completion::default()
    })
}

#[cfg(test)]
mod tests {
    use super::ProviderApi::{Anthropic, OpenAi};

    #[test]
    fn any_usual_form_of_the_address_works() {
        for (api, base, expected) in [
            (OpenAi, "http://h", "http://h/v1/chat/completions"),
            (OpenAi, "http://h/v1beta/openai/", "http://h/v1beta/openai/chat/completions"),
            (
                OpenAi,
                "http://h/d/chat/completions?api-version=1",
                "http://h/d/chat/completions?api-version=1",
            ),
            (Anthropic, "http://h/anthropic", "http://h/anthropic/v1/messages"),
            (Anthropic, "http://h/v1", "http://h/v1/messages"),
        ] {
            assert_eq!(api.address(base), expected);
        }
    }

    #[test]
    fn anthropic_input_includes_the_cache() {
        let body = br#"{"content": [], "usage": {"input_tokens": 50, "cache_read_input_tokens": 800, "output_tokens": 9}}"#;
        assert_eq!(Anthropic.read(body).unwrap().usage.input_tokens, Some(850));
        assert!(OpenAi.read(body).is_none());
    }
}
