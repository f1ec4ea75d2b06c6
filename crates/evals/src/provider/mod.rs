//! The model endpoints of the server's configuration, which judges and reruns call.
//!
//! What they cost goes into the ledger of a project beside the app's. Those spans hold usage and no text, so erasing a
//! trace leaves no copy of it.

mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Project, Timestamp, long_numbers};
use tokio::sync::Semaphore;
use utoipa::ToSchema;
pub use wire::{Completion, RequestedTool};

use crate::error::require;
use crate::host::{Host, own_span};
use crate::http::{self, Failure};
use crate::text::{excerpt, listed};
use crate::{EvalError, Result};

const MAX_BACKOFF: Duration = Duration::from_secs(120);
const COST_PROJECT_SUFFIX: &str = ".evals";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProviderApi {
    /// Chat Completions, at OpenAI or any server that speaks it.
    #[default]
    OpenAi,
    /// OpenAI's Responses.
    Responses,
    /// Messages.
    Anthropic,
}

/// `[evals.endpoints.NAME]`. It has no `Debug`, because it holds a key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointConfig {
    pub api: ProviderApi,
    pub url: String,
    pub model: String,
    pub api_key: Option<String>,
    pub api_key_env: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Whose prices apply, where the model's name does not tell.
    pub provider: Option<String>,
    pub timeout_seconds: u64,
    pub concurrency: u16,
    pub max_attempts: u32,
    pub max_input_bytes: usize,
    pub structured_output: bool,
}

impl Default for EndpointConfig {
    fn default() -> Self {
        Self {
            api: ProviderApi::default(),
            url: String::new(),
            model: String::new(),
            api_key: None,
            api_key_env: None,
            headers: BTreeMap::new(),
            provider: None,
            timeout_seconds: 60,
            concurrency: 4,
            max_attempts: 4,
            max_input_bytes: 300_000,
            structured_output: true,
        }
    }
}

/// What anyone may know of an endpoint.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EndpointSummary {
    pub name: String,
    pub api: ProviderApi,
    pub model: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Judge(&'a str),
    Rerun,
}

#[derive(Default)]
pub(crate) struct Endpoints(BTreeMap<String, Arc<Endpoint>>);

impl Endpoints {
    pub fn new(configs: &BTreeMap<String, EndpointConfig>, host: &Arc<dyn Host>) -> Result<Self> {
        let open =
            |(name, config): (&String, _)| Ok((name.clone(), Arc::new(Endpoint::new(name, config, host)?)));
        configs.iter().map(open).collect::<Result<_>>().map(Self)
    }

    pub fn find(&self, name: Option<&str>) -> Result<Arc<Endpoint>, String> {
        if self.0.is_empty() {
            return Err(
                "no model endpoint is set up. Add [evals.endpoints.NAME] to the server's configuration."
                    .into(),
            );
        }
        let only = self.0.values().next().filter(|_| self.0.len() == 1);
        let found = name.map_or(only, |name| self.0.get(name));
        found.cloned().ok_or_else(|| format!("set `endpoint` to one of {}.", listed(self.0.keys())))
    }

    pub fn summaries(&self) -> Vec<EndpointSummary> {
        self.0.values().map(|endpoint| endpoint.summary()).collect()
    }
}

pub(crate) struct Endpoint {
    name: String,
    pub config: EndpointConfig,
    key: Option<String>,
    slots: Semaphore,
    host: Arc<dyn Host>,
}

impl Endpoint {
    fn new(name: &str, config: &EndpointConfig, host: &Arc<dyn Host>) -> Result<Self> {
        let place = format!("[evals.endpoints.{name}]");
        http::check_url(&place, &config.url)?;
        require!(!config.model.is_empty(), "Set `model` in {place}.");
        require!(
            config.concurrency > 0 && config.max_attempts > 0 && config.timeout_seconds > 0,
            "`concurrency`, `max_attempts` and `timeout_seconds` in {place} must be at least 1."
        );
        require!(config.max_input_bytes >= 2000, "`max_input_bytes` in {place} must be at least 2000.");
        let from_environment = |variable: &String| {
            let unset = |_| {
                EvalError::Invalid(format!("The variable that `api_key_env` in {place} names is not set."))
            };
            std::env::var(variable).map_err(unset)
        };
        let key = config.api_key_env.as_ref().map(from_environment).transpose()?.or(config.api_key.clone());
        Ok(Self {
            name: name.to_owned(),
            config: config.clone(),
            key: key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()),
            slots: Semaphore::new(config.concurrency.into()),
            host: host.clone(),
        })
    }

    pub fn summary(&self) -> EndpointSummary {
        EndpointSummary { name: self.name.clone(), api: self.config.api, model: self.config.model.clone() }
    }

    /// A request whose reply fits `schema`.
    pub fn structured_request(&self, model: &str, system: &str, user: &str, schema: Value) -> Value {
        self.config.api.request(model, system, user, self.config.structured_output.then_some(schema))
    }

    /// Sends the request, again if need be, and books what it cost.
    pub async fn complete(
        &self,
        project: &Project,
        purpose: Purpose<'_>,
        request: &Value,
    ) -> Result<Completion, String> {
        // The slot is kept through a pause, so that a provider that asks for less gets less.
        let _slot = self.slots.acquire().await.map_err(|error| error.to_string())?;
        let (body, took) = self.send_patiently(request).await?;
        let mut completion = self.config.api.read(&body).ok_or_else(|| {
            format!(
                "Endpoint `{}` sent no reply in the format that `api` names: {}",
                self.name,
                self.quote(&body)
            )
        })?;
        if completion.model.is_empty() {
            completion.model = request["model"].as_str().unwrap_or_default().to_owned();
        }
        completion.duration_ms = took.as_secs_f64() * 1000.0;
        completion.cost_usd =
            self.host.price(self.config.provider.as_deref(), &completion.model, completion.usage);
        self.book(project, purpose, &completion, took).await;
        Ok(completion)
    }

    async fn send_patiently(&self, request: &Value) -> Result<(Vec<u8>, Duration), String> {
        let mut attempt = 1;
        loop {
            let began = Instant::now();
            let failure = match self.send(request).await {
                Ok(body) => return Ok((body, began.elapsed())),
                Err(failure) => failure,
            };
            let pause = failure.pause(attempt, MAX_BACKOFF);
            if !failure.is_transient || attempt >= self.config.max_attempts || pause > MAX_BACKOFF {
                let said = self.quote(&failure.body);
                return Err(format!(
                    "Endpoint `{}` {} at attempt {attempt}. {said}",
                    self.name, failure.cause
                ));
            }
            tokio::time::sleep(pause).await;
            attempt += 1;
        }
    }

    async fn send(&self, body: &Value) -> Result<Vec<u8>, Failure> {
        let api = self.config.api;
        let request =
            http::post(&api.address(&self.config.url), Duration::from_secs(self.config.timeout_seconds))?;
        let body = long_numbers::written(body);
        let request =
            api.authorise(request, self.key.as_deref()).header(CONTENT_TYPE, "application/json").body(body);
        http::send(
            self.config.headers.iter().fold(request, |request, (name, value)| request.header(name, value)),
        )
        .await
    }

    /// Some servers repeat the key that they refuse.
    fn quote(&self, body: &[u8]) -> String {
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        let message =
            parsed["error"]["message"].as_str().map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let secrets = self.key.iter().chain(self.config.headers.values()).filter(|secret| secret.len() >= 8);
        excerpt(&secrets.fold(message.into_owned(), |text, secret| text.replace(secret, "[key]")), 300)
            .into_owned()
    }

    async fn book(&self, project: &Project, purpose: Purpose<'_>, completion: &Completion, took: Duration) {
        let agent = match purpose {
            Purpose::Judge(grader) => format!("judge {grader}"),
            Purpose::Rerun => "rerun".to_owned(),
        };
        let texts = [
            ("gen_ai.operation.name", Some("chat")),
            ("gen_ai.agent.name", Some(&agent)),
            ("gen_ai.provider.name", self.config.provider.as_deref()),
            ("gen_ai.request.model", Some(&completion.model)),
        ];
        let counts = [
            ("gen_ai.usage.input_tokens", completion.usage.input_tokens),
            ("gen_ai.usage.cache_read.input_tokens", completion.usage.cache_read_tokens),
            ("gen_ai.usage.cache_write.input_tokens", completion.usage.cache_write_tokens),
            ("gen_ai.usage.output_tokens", completion.usage.output_tokens),
            ("gen_ai.usage.reasoning.output_tokens", completion.usage.reasoning_tokens),
        ];
        let span = own_span(&agent, Timestamp::now() - took, took, &texts, &counts);
        if let Err(cause) = self.host.record(cost_project(project), vec![span]).await {
            tracing::warn!(%cause, endpoint = self.name, "a model call of the evals is missing from the ledger");
        }
    }
}

/// Where the judges and reruns of `project` are booked.
pub fn cost_project(project: &Project) -> Project {
    let name = project.as_str();
    let stem = &name[..name.floor_char_boundary(Project::MAX_BYTES - COST_PROJECT_SUFFIX.len())];
    format!("{stem}{COST_PROJECT_SUFFIX}").parse().expect("a project's name stays valid with the suffix")
}
