//! Users' own graders. Each is given one JSON object and answers with one, as a command or over HTTP.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use spanledger_model::{Grade, Score};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::{MAX_REASON_LENGTH, Marking, Subject};
use crate::error::is_name;
use crate::text::{excerpt, value_text};
use crate::{Result, Transcript, http};

#[derive(Debug, Serialize, ToSchema)]
pub struct GraderInput {
    /// The case's input. For live traffic, the user's question.
    pub input: Value,
    pub output: Option<String>,
    pub expected: Option<Value>,
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    pub transcript: Transcript,
}

impl From<&Subject> for GraderInput {
    fn from(Subject { transcript, case, .. }: &Subject) -> Self {
        Self {
            input: case.as_ref().map_or_else(|| transcript.input.clone().into(), |case| case.input.clone()),
            output: transcript.output.clone(),
            expected: case.as_ref().and_then(|case| case.expected.clone()),
            metadata: case.as_ref().map(|case| case.metadata.clone()).unwrap_or_default(),
            transcript: transcript.clone(),
        }
    }
}

/// What a grader of the type `command` made of a trial.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandResult {
    /// The grader's name.
    pub name: String,
    /// Its standard output.
    pub printed: String,
    /// It crashed or timed out.
    pub error: Option<String>,
}

pub(super) fn read_reply(reply: &str, marking: &Marking) -> Result<Grade, String> {
    let nonsense = || {
        let said = excerpt(reply.trim(), 200);
        format!(
            r#"The grader must answer with one JSON object, such as {{"value": true}}. It said: “{said}”"#
        )
    };
    let fields = Value::Object(serde_json::from_str(reply).map_err(|_| nonsense())?);
    if !fields["error"].is_null() {
        return Err(format!(
            "The grader could not tell: {}",
            excerpt(&value_text(&fields["error"]), MAX_REASON_LENGTH)
        ));
    }
    let (value, label) = match (&fields["value"], &fields["label"]) {
        (Value::String(label), Value::Null) if marking.labels.is_some() => (None, Some(label.as_str())),
        (
            value @ (Value::Null | Value::Number(_) | Value::Bool(_)),
            label @ (Value::Null | Value::String(_)),
        ) => {
            let flag = value.as_bool().filter(|_| marking.scale.is_none());
            (value.as_f64().or(flag.map(f64::from)), label.as_str().filter(|label| !label.is_empty()))
        }
        _ => return Err(nonsense()),
    };
    if value.is_some_and(|value| value.abs() > Score::MAX_VALUE)
        || label.is_some_and(|label| !is_name(label.trim()))
    {
        return Err(nonsense());
    }
    let reason = match &fields["explanation"] {
        Value::Null => "The grader gave no explanation.".to_owned(),
        said => excerpt(&value_text(said), MAX_REASON_LENGTH).into_owned(),
    };
    marking.grade(value, label.map(|label| label.trim().to_owned()), reason)
}

/// `[evals.graders.NAME]`. It has no `Debug`, because it may hold a key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GraderEndpointConfig {
    pub url: String,
    /// The variable with a key, which is sent as a bearer token.
    pub api_key_env: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub timeout_seconds: u64,
    pub concurrency: u16,
    pub max_attempts: u32,
}

impl Default for GraderEndpointConfig {
    fn default() -> Self {
        let (url, headers) = (String::new(), BTreeMap::new());
        Self { url, api_key_env: None, headers, timeout_seconds: 60, concurrency: 4, max_attempts: 4 }
    }
}

pub(crate) struct GraderEndpoint {
    name: String,
    config: GraderEndpointConfig,
    slots: Semaphore,
}

impl GraderEndpoint {
    pub fn new(name: &str, config: &GraderEndpointConfig) -> Result<Self> {
        let (place, mut config) = (format!("[evals.graders.{name}]"), config.clone());
        http::check_url(&place, &config.url)?;
        http::check_limits(&place, config.concurrency, config.max_attempts, config.timeout_seconds)?;
        if let Some(variable) = &config.api_key_env {
            let key = http::key_in(variable, &place)?;
            config.headers.insert("authorization".into(), format!("Bearer {}", key.trim()));
        }
        Ok(Self { name: name.to_owned(), slots: Semaphore::new(config.concurrency.into()), config })
    }

    /// Returns the body of its answer.
    pub(super) async fn ask(&self, input: &GraderInput) -> Result<String, String> {
        let Self { name, config, slots } = self;
        let _slot = slots.acquire().await.map_err(|error| error.to_string())?;
        let request = || {
            let request = http::post(&config.url, Duration::from_secs(config.timeout_seconds))?.json(input);
            Ok(config.headers.iter().fold(request, |request, (name, value)| request.header(name, value)))
        };
        match http::send_patiently(config.max_attempts, request).await {
            Ok((body, _)) => Ok(String::from_utf8_lossy(&body).into_owned()),
            Err(failure) => Err(format!(
                "The grader `{name}` {}. {}",
                failure.cause,
                http::quote(&failure.body, config.headers.values())
            )),
        }
    }
}
