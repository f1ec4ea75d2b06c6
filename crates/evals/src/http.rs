//! Requests to the addresses in the server's configuration. No message made here quotes a URL, which may hold a secret.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};

use crate::Result;
use crate::error::require;
use crate::text::excerpt;

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_BACKOFF: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Failure {
    pub cause: String,
    /// Trying again may help.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

impl Failure {
    fn new(cause: String, is_transient: bool) -> Self {
        Self { cause, is_transient, retry_after: None, body: Vec::new() }
    }

    /// Doubles with each attempt up to `longest`, with jitter, and is never shorter than the server asked.
    pub fn pause(&self, attempt: u32, longest: Duration) -> Duration {
        let doubled = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(attempt - 1)).min(longest);
        doubled.mul_f64(0.75 + fastrand::f64() / 4.0).max(self.retry_after.unwrap_or_default())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::new("did not answer in time".into(), true);
        }
        let error = error.without_url();
        let root = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        Self::new(format!("could not be reached ({})", root.unwrap_or(&error)), !error.is_builder())
    }
}

pub(crate) fn check_url(place: &str, url: &str) -> Result<()> {
    let is_http = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require!(is_http, "`url` in {place} must begin with http:// or https://.");
    Ok(())
}

pub(crate) fn check_limits(
    place: &str,
    concurrency: u16,
    max_attempts: u32,
    timeout_seconds: u64,
) -> Result<()> {
    require!(
        concurrency > 0 && max_attempts > 0 && timeout_seconds > 0,
        "`concurrency`, `max_attempts` and `timeout_seconds` in {place} must be at least 1."
    );
    Ok(())
}

/// The value of the variable that `api_key_env` names.
pub(crate) fn key_in(variable: &str, place: &str) -> Result<String> {
    let unset = |_| {
        crate::EvalError::Invalid(format!("The variable that `api_key_env` in {place} names is not set."))
    };
    std::env::var(variable).map_err(unset)
}

/// Redirects are not followed, so a key goes only where the configuration says.
pub(crate) fn post(url: &str, timeout: Duration) -> Result<RequestBuilder, Failure> {
    static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
    let client = CLIENT.get_or_init(|| {
        let builder = || Client::builder().redirect(reqwest::redirect::Policy::none());
        // A machine with no root certificates can still use plain HTTP.
        builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(|error| error.to_string())
    });
    let client =
        client.as_ref().map_err(|cause| Failure::new(format!("could not be reached ({cause})"), false))?;
    Ok(client.post(url).timeout(timeout))
}

/// One attempt. Returns the body of a successful answer.
pub(crate) async fn send(request: RequestBuilder) -> Result<Vec<u8>, Failure> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(Failure::new(format!("sent more than {} MiB", MAX_BODY_BYTES >> 20), false));
        }
    }
    let status = response.status();
    if status.is_success() {
        return Ok(body);
    }
    let is_transient = status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    Err(Failure {
        cause: format!("answered {}", status.as_u16()),
        is_transient,
        retry_after: retry_after(&response),
        body,
    })
}

/// Tries again after a failure that may pass. Returns the body, and how long the last attempt took.
pub(crate) async fn send_patiently(
    max_attempts: u32,
    request: impl Fn() -> Result<RequestBuilder, Failure>,
) -> Result<(Vec<u8>, Duration), Failure> {
    let mut attempt = 1;
    loop {
        let began = Instant::now();
        let failure = match send(request()?).await {
            Ok(body) => return Ok((body, began.elapsed())),
            Err(failure) => failure,
        };
        let pause = failure.pause(attempt, MAX_BACKOFF);
        if !failure.is_transient || attempt >= max_attempts || pause > MAX_BACKOFF {
            return Err(Failure { cause: format!("{} at attempt {attempt}", failure.cause), ..failure });
        }
        tokio::time::sleep(pause).await;
        attempt += 1;
    }
}

/// What a server said, for a message. Some repeat the key that they refuse.
pub(crate) fn quote<'a>(body: &[u8], secrets: impl IntoIterator<Item = &'a String>) -> String {
    let parsed: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let mut message = parsed["error"]["message"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(body).into_owned(), Into::into);
    for secret in secrets {
        let token = secret.strip_prefix("Bearer ").unwrap_or(secret);
        if token.len() >= 8 {
            message = message.replace(token, "[key]");
        }
    }
    excerpt(&message, 300).into_owned()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}
