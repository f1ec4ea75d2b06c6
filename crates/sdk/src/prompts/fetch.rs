use std::time::Duration;

use http::{HeaderMap, Request, StatusCode};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_http::{Bytes, HttpClient};
use serde_json::Value;

use super::{Prompt, PromptError};

/// Blocks. It brings a runtime of its own, so that the app may use any or none.
pub(super) fn fetch(url: &str, headers: HeaderMap, timeout: Duration) -> Result<Prompt, PromptError> {
    let mut request = Request::get(url).body(Bytes::new()).map_err(unavailable)?;
    *request.headers_mut() = headers;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(unavailable)?;
    let response =
        runtime.block_on(async { client(url, timeout)?.send_bytes(request).await.map_err(unavailable) });
    // A name that is still being looked up must not hold up the answer.
    runtime.shutdown_background();
    let response = response?;
    if response.status().is_success() {
        return Prompt::from_answer(response.body()).ok_or_else(|| unavailable("the answer is not a prompt"));
    }
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    Err(match (response.status(), body["error"]["message"].as_str()) {
        (StatusCode::NOT_FOUND, Some(message)) => PromptError::NotFound(message.to_owned()),
        (status, message) => {
            unavailable(format!("the server answered {status}. {}", message.unwrap_or_default()))
        }
    })
}

fn client(url: &str, timeout: Duration) -> Result<Box<dyn HttpClient>, PromptError> {
    match url.split_once("://") {
        Some(("http", _)) => Ok(Box::new(HyperClient::with_default_connector(timeout, None))),
        #[cfg(feature = "tls-ring")]
        Some(("https", _)) => Ok(Box::new(crate::export::https_client(timeout).map_err(unavailable)?)),
        _ => {
            Err(unavailable("the address must start with http://, or with the `tls-ring` feature, https://"))
        }
    }
}

pub(super) fn unavailable(cause: impl ToString) -> PromptError {
    PromptError::Unavailable(cause.to_string())
}
