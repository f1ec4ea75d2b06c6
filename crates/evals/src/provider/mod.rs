//! The model endpoints of the server's configuration, which judges and reruns call.
//!
//! What they cost goes into the ledger of a project beside the app's. Those spans hold usage and no text, so erasing a
//! trace leaves no copy of it.

mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Project, RawSpan, Timestamp, Usage, long_numbers};
use spanledger_query::replay::{Draft, RequestFormat};
use tokio::sync::Semaphore;
use utoipa::ToSchema;
pub(crate) use wire::Question;
pub use wire::{Completion, RequestedTool};

use crate::error::require;
use crate::graders::GraderEndpoint;
use crate::host::{Host, own_span};
use crate::http::{self, Failure};
use crate::text::listed;
use crate::{EvalsConfig, Result};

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
    /// For a judge on the API `anthropic`, which requires a limit.
    pub max_output_tokens: u32,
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
            max_output_tokens: 4096,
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

impl EndpointSummary {
    /// The one that is most likely to serve the model and the settings of a request in this format.
    pub fn best_for(format: RequestFormat, endpoints: &[Self]) -> Option<&Self> {
        let same_api = endpoints.iter().find(|endpoint| endpoint.api.format() == format);
        let same_provider = endpoints.iter().find(|endpoint| endpoint.api.format().has_provider_of(format));
        same_api.or(same_provider).or(endpoints.first())
    }

    /// A request for another provider gets this endpoint's model, and loses the settings that only that provider has.
    pub fn adapted(&self, format: RequestFormat, mut draft: Draft) -> Draft {
        if !self.api.format().has_provider_of(format) {
            draft.model = Some(self.model.clone());
            draft.keep_common_settings();
        }
        draft
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Judge(&'a str),
    Rerun,
}

/// The addresses that graders may call, by name.
#[derive(Default)]
pub(crate) struct Endpoints {
    models: BTreeMap<String, Arc<Endpoint>>,
    pub graders: BTreeMap<String, Arc<GraderEndpoint>>,
}

impl Endpoints {
    pub fn new(config: &EvalsConfig, host: &Arc<dyn Host>) -> Result<Self> {
        let mut endpoints = Self::default();
        for (name, model) in &config.endpoints {
            endpoints.models.insert(name.clone(), Arc::new(Endpoint::new(name, model, host)?));
        }
        for (name, grader) in &config.graders {
            endpoints.graders.insert(name.clone(), Arc::new(GraderEndpoint::new(name, grader)?));
        }
        Ok(endpoints)
    }

    pub fn find(&self, name: Option<&str>) -> Result<Arc<Endpoint>, String> {
        if self.models.is_empty() {
            return Err(
                "no model endpoint is set up. Add [evals.endpoints.NAME] to the server's configuration."
                    .into(),
            );
        }
        let only = self.models.values().next().filter(|_| self.models.len() == 1);
        let found = name.map_or(only, |name| self.models.get(name));
        found.cloned().ok_or_else(|| format!("set `endpoint` to one of {}.", listed(self.models.keys())))
    }

    pub fn summaries(&self) -> Vec<EndpointSummary> {
        self.models.values().map(|endpoint| endpoint.summary()).collect()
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
        http::check_limits(&place, config.concurrency, config.max_attempts, config.timeout_seconds)?;
        require!(config.max_input_bytes >= 2000, "`max_input_bytes` in {place} must be at least 2000.");
        let from_environment = |variable: &String| http::key_in(variable, &place);
        let key = config.api_key_env.as_ref().map(from_environment).transpose()?.or(config.api_key.clone());
        Ok(Self {
            name: name.to_owned(),
            config: config.clone(),
            key: key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()),
            slots: Semaphore::new(config.concurrency.into()),
            host: host.clone(),
        })
    }

    pub fn has_price(&self, model: &str) -> bool {
        let usage = Usage { input_tokens: Some(1), output_tokens: Some(1), ..Usage::default() };
        self.host.price(self.config.provider.as_deref(), model, usage).is_some()
    }

    pub fn summary(&self) -> EndpointSummary {
        EndpointSummary { name: self.name.clone(), api: self.config.api, model: self.config.model.clone() }
    }

    /// Asks for a reply that fits `schema`. The system prompt must describe it too, for a model that takes no schema.
    pub async fn ask(
        &self,
        project: &Project,
        purpose: Purpose<'_>,
        question: &Question<'_>,
        schema: Value,
    ) -> Result<Completion, String> {
        let request = |schema| self.config.api.request(question, self.config.max_output_tokens, schema);
        let outcome =
            self.complete(project, purpose, &request(self.config.structured_output.then_some(schema))).await;
        match outcome {
            // Claude models from before structured output say so.
            Err(cause) if self.config.api == ProviderApi::Anthropic && refuses_schemas(&cause) => {
                self.complete(project, purpose, &request(None)).await
            }
            outcome => outcome,
        }
    }

    /// Sends the request, and books what it cost beside the project.
    pub async fn complete(
        &self,
        project: &Project,
        purpose: Purpose<'_>,
        request: &Value,
    ) -> Result<Completion, String> {
        let completion = self.call(request).await?;
        self.book(project, purpose, &completion).await;
        Ok(completion)
    }

    /// Sends the request, again if need be. The caller records what it cost.
    pub async fn call(&self, request: &Value) -> Result<Completion, String> {
        // The slot is kept through a pause, so that a provider that asks for less gets less.
        let _slot = self.slots.acquire().await.map_err(|error| error.to_string())?;
        let (body, took) = http::send_patiently(self.config.max_attempts, || self.post(request))
            .await
            .map_err(|failure| {
                format!("Endpoint `{}` {}. {}", self.name, failure.cause, self.quote(&failure.body))
            })?;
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
        Ok(completion)
    }

    fn post(&self, body: &Value) -> Result<RequestBuilder, Failure> {
        let api = self.config.api;
        let request =
            http::post(&api.address(&self.config.url), Duration::from_secs(self.config.timeout_seconds))?;
        let body = long_numbers::written(body);
        let request =
            api.authorise(request, self.key.as_deref()).header(CONTENT_TYPE, "application/json").body(body);
        Ok(self.config.headers.iter().fold(request, |request, (name, value)| request.header(name, value)))
    }

    fn quote(&self, body: &[u8]) -> String {
        http::quote(body, self.key.iter().chain(self.config.headers.values()))
    }

    async fn book(&self, project: &Project, purpose: Purpose<'_>, completion: &Completion) {
        let agent = match purpose {
            Purpose::Judge(grader) => format!("judge {grader}"),
            Purpose::Rerun => "rerun".to_owned(),
        };
        let span = self.span_of(&agent, completion, &[("gen_ai.agent.name", Some(&agent))]);
        if let Err(cause) = self.host.record(cost_project(project), vec![span]).await {
            tracing::warn!(%cause, endpoint = self.name, "a model call of the evals is missing from the ledger");
        }
    }

    /// A call that has just ended.
    pub fn span_of(&self, name: &str, completion: &Completion, more: &[(&str, Option<&str>)]) -> RawSpan {
        let texts = [
            ("gen_ai.operation.name", Some("chat")),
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
        let took = Duration::from_secs_f64(completion.duration_ms / 1000.0);
        own_span(name, Timestamp::now() - took, took, &[&texts, more].concat(), &counts)
    }
}

fn refuses_schemas(cause: &str) -> bool {
    let names = ["output_config", "output format", "output_format", "structured output"];
    cause.contains("answered 400") && names.iter().any(|name| cause.to_lowercase().contains(name))
}

/// Where the judges and reruns of `project` are booked.
pub fn cost_project(project: &Project) -> Project {
    let name = project.as_str();
    let stem = &name[..name.floor_char_boundary(Project::MAX_BYTES - COST_PROJECT_SUFFIX.len())];
    format!("{stem}{COST_PROJECT_SUFFIX}").parse().expect("a project's name stays valid with the suffix")
}
