//! A Chat Completions endpoint: a real one, or a script that needs no key.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::agent::Error;

pub enum Provider {
    Scripted { requests: AtomicUsize },
    Remote { client: reqwest::Client, url: String, key: Option<String> },
}

impl Provider {
    pub fn scripted() -> Self {
        Self::Scripted { requests: AtomicUsize::new(0) }
    }

    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    pub fn remote(base_url: &str, key: Option<String>) -> Result<Self, Error> {
        // This fails only where the process has chosen its cryptography already.
        let _ = rustls::crypto::ring::default_provider().install_default();
        let url = format!("{}/chat/completions", base_url.trim_end_matches('/'));
        Ok(Self::Remote { client: reqwest::Client::builder().build()?, url, key })
    }

    /// Returns the status and the body.
    pub async fn send(&self, request: &Value) -> Result<(u16, Value), Error> {
        let (client, url, key) = match self {
            Self::Scripted { requests } => return Ok(script(requests.fetch_add(1, Ordering::Relaxed))),
            Self::Remote { client, url, key } => (client, url, key),
        };
        let mut post = client.post(url).header("content-type", "application/json").body(request.to_string());
        if let Some(key) = key {
            post = post.bearer_auth(key);
        }
        let response = post.send().await?;
        Ok((response.status().as_u16(), serde_json::from_slice(&response.bytes().await?)?))
    }
}

fn script(step: usize) -> (u16, Value) {
    let call = |name: &str| {
        let function = json!({"name": name, "arguments": r#"{"order":1042}"#});
        json!({"role": "assistant", "tool_calls": [{"id": format!("call_{step}"), "type": "function", "function": function}]})
    };
    let answer =
        json!({"role": "assistant", "content": "Yes. At $349 a manager must approve the refund first."});
    let (message, finish_reason, input_tokens) = match step {
        0 => (call("find_order"), "tool_calls", 130),
        1 => return (429, json!({"error": {"type": "rate_limit_error", "message": "Too many requests."}})),
        2 => (call("refund_order"), "tool_calls", 170),
        _ => (answer, "stop", 200),
    };
    let response = json!({
        "id": format!("chatcmpl-{step}"),
        "model": "gpt-4o-mini-2024-07-18",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": input_tokens, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 0}},
    });
    (200, response)
}
