//! Fetches prompts from the registry. Only the first request for a prompt waits: later ones get the cached version, while
//! a thread fetches it anew.

mod fetch;
mod prompt;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fmt};

use http::{HeaderMap, HeaderValue, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
pub use prompt::Prompt;
use tokio::sync::watch;

use self::fetch::unavailable;

const DEFAULT_URL: &str = "http://127.0.0.1:4318";
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// A client of the prompt registry, with a cache that its clones share.
///
/// ```no_run
/// use serde_json::json;
/// use spanledger_sdk::{Api, ModelSpan, Prompt, Prompts};
///
/// # async fn answer() {
/// let prompts = Prompts::from_env();
/// let prompt = prompts.get_or(Prompt::fallback("support/answer", "Answer this: {{question}}")).await;
/// let request = json!({"model": "gpt-5-mini", "messages": prompt.messages(&json!({"question": "Why?"}))});
/// let call = ModelSpan::start(Api::OpenAiChat, &request).with_prompt(&prompt);
/// # }
/// ```
#[derive(Clone)]
pub struct Prompts {
    url: String,
    key: Option<String>,
    project: Option<String>,
    /// A query parameter, with its value encoded.
    wanted: String,
    lifetime: Duration,
    cache: Arc<Mutex<Cache>>,
}

/// By URL and key.
type Cache = HashMap<(String, Option<String>), watch::Sender<Cached>>;

#[derive(Default)]
struct Cached {
    /// `None` until the first answer.
    outcome: Option<Result<Prompt, PromptError>>,
    fetch_after: Option<Instant>,
    is_fetching: bool,
}

/// Why there is no prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptError {
    /// The registry has no such prompt, label or version.
    NotFound(String),
    /// The registry could not be asked, and nothing is cached.
    Unavailable(String),
}

fn encoded(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

impl Prompts {
    /// For the server at this base URL. It asks for the label `production`.
    pub fn new(url: impl Into<String>) -> Self {
        let (url, wanted) = (url.into().trim_end_matches('/').to_owned(), "label=production".to_owned());
        Self { url, key: None, project: None, wanted, lifetime: DEFAULT_LIFETIME, cache: Arc::default() }
    }

    /// For the server in `SPANLEDGER_URL`, by default `http://127.0.0.1:4318`, with the key in `SPANLEDGER_API_KEY`.
    pub fn from_env() -> Self {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        Self {
            key: variable("SPANLEDGER_API_KEY"),
            ..Self::new(variable("SPANLEDGER_URL").unwrap_or(DEFAULT_URL.to_owned()))
        }
    }

    /// Sets a key whose scope is `app`, `read` or `write`.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the project, for a server with no keys.
    pub fn project(self, name: impl Into<String>) -> Self {
        Self { project: Some(name.into()), ..self }
    }

    /// Sets how long a prompt is used before it is fetched again. The default is a minute.
    pub fn cache_for(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// The same client, asking for another label.
    pub fn label(&self, label: &str) -> Self {
        Self { wanted: format!("label={}", encoded(label)), ..self.clone() }
    }

    /// The same client, asking for a version by its number.
    pub fn version(&self, number: u32) -> Self {
        Self { wanted: format!("version={number}"), ..self.clone() }
    }

    /// The prompt, from the cache if it was ever fetched. Otherwise this waits for up to two seconds.
    pub async fn get(&self, name: &str) -> Result<Prompt, PromptError> {
        let project = self
            .project
            .as_deref()
            .map(|project| format!("&project={}", encoded(project)))
            .unwrap_or_default();
        let url =
            format!("{}/api/v1/prompt-registry/{}/fetch?{}{project}", self.url, encoded(name), self.wanted);
        let key = (url.clone(), self.key.clone());
        let entry = self.cache.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let is_due = entry.send_if_modified(|cached| {
            let is_due = !cached.is_fetching && cached.fetch_after.is_none_or(|time| time <= Instant::now());
            cached.is_fetching |= is_due;
            is_due
        });
        if is_due {
            self.fetch_in_background(url, entry.clone());
        }
        let mut changes = entry.subscribe();
        let answered = changes.wait_for(|cached| cached.outcome.is_some()).await;
        answered
            .ok()
            .and_then(|cached| cached.outcome.clone())
            .unwrap_or_else(|| Err(unavailable("no answer came")))
    }

    /// The prompt with the fallback's name, or else the fallback, with a warning through `tracing`.
    pub async fn get_or(&self, fallback: Prompt) -> Prompt {
        self.get(fallback.name()).await.unwrap_or_else(|error| {
            tracing::warn!(%error, name = fallback.name(), "using the fallback prompt");
            fallback
        })
    }

    fn fetch_in_background(&self, url: String, entry: watch::Sender<Cached>) {
        let (headers, lifetime, own_entry) = (self.headers(), self.lifetime, entry.clone());
        let fetch = move || {
            let outcome = headers.and_then(|headers| fetch::fetch(&url, headers, TIMEOUT));
            own_entry.send_modify(|cached| cached.record(outcome, lifetime));
        };
        if let Err(error) = std::thread::Builder::new().name("spanledger-prompt".into()).spawn(fetch) {
            entry.send_modify(|cached| cached.record(Err(unavailable(error)), lifetime));
        }
    }

    fn headers(&self) -> Result<HeaderMap, PromptError> {
        let Some(key) = &self.key else { return Ok(HeaderMap::new()) };
        let value = HeaderValue::try_from(format!("Bearer {key}"));
        let value = value.map_err(|_| unavailable("the key has a character that HTTP does not allow"))?;
        Ok(HeaderMap::from_iter([(header::AUTHORIZATION, value)]))
    }
}

impl Cached {
    /// A prompt outlasts an outage, but not its deletion.
    fn record(&mut self, outcome: Result<Prompt, PromptError>, lifetime: Duration) {
        let pause = if outcome.is_ok() { lifetime } else { lifetime.min(PAUSE_AFTER_FAILURE) };
        // A longer time would overflow the clock.
        let pause = pause.min(Duration::from_secs(u32::MAX.into()));
        (self.is_fetching, self.fetch_after) = (false, Some(Instant::now() + pause));
        match (&self.outcome, outcome) {
            (Some(Ok(kept)), Err(PromptError::Unavailable(cause))) => {
                tracing::warn!(cause, name = kept.name(), "cannot fetch a prompt, so the cached one stays");
            }
            (_, outcome) => self.outcome = Some(outcome),
        }
    }
}

/// Leaves out the key.
impl fmt::Debug for Prompts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Prompts").field("wanted", &self.wanted).finish_non_exhaustive()
    }
}

impl fmt::Display for PromptError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(message) => formatter.write_str(message),
            Self::Unavailable(cause) => write!(formatter, "can't fetch the prompt: {cause}"),
        }
    }
}

impl std::error::Error for PromptError {}
