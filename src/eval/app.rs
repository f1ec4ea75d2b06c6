//! The app under test. Each trial gives it a W3C `traceparent`, so that its spans join the trial's trace.

use std::time::{Duration, Instant};

use anyhow::Context;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use spanledger_evals::{Message, NewTrial, value_text};
use spanledger_model::{Case, SpanId, Timestamp, TraceId, Traffic};
use tokio::process::Command;

use super::arguments::RunArguments;
use super::process::{self, Ended, MAX_OUTPUT_LENGTH, QUOTED_CHARACTERS};

const RESOURCE_ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";

pub struct App {
    way: Way,
    timeout: Duration,
}

enum Way {
    Command { words: Vec<String>, environment: Vec<(&'static str, String)> },
    Endpoint { client: reqwest::Client, url: url::Url },
}

#[derive(Default)]
struct Answer {
    output: String,
    error: Option<String>,
    /// From an endpoint that began a trace of its own.
    trace_id: Option<TraceId>,
}

impl Answer {
    fn failed(error: String) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    fn too_long() -> Self {
        Self::failed(format!("The answer is longer than {} MiB.", MAX_OUTPUT_LENGTH >> 20))
    }
}

impl App {
    pub fn new(arguments: &RunArguments) -> anyhow::Result<Self> {
        let Some(url) = arguments.endpoint.clone() else {
            let way =
                Way::Command { words: arguments.command.clone(), environment: exporter_settings(arguments) };
            return Ok(Self { way, timeout: arguments.timeout });
        };
        let read = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let headers = arguments.header.iter().map(read).collect::<Option<HeaderMap>>();
        let client = crate::api_client::http_client(&url)
            .default_headers(headers.context("write --header as 'Name: value'")?)
            .build()?;
        Ok(Self { way: Way::Endpoint { client, url }, timeout: arguments.timeout })
    }

    /// Fails only when the app cannot be started at all.
    pub async fn try_case(&self, run_id: &str, case: &Case, number: u32) -> anyhow::Result<NewTrial> {
        let (trace_id, root) =
            (TraceId(fastrand::u128(1..).to_be_bytes()), SpanId(fastrand::u64(1..).to_be_bytes()));
        let traceparent = format!("00-{trace_id}-{root}-01");
        let (start_time, began) = (Timestamp::now(), Instant::now());
        let attempt = async {
            match &self.way {
                Way::Command { words, environment } => {
                    let mut command = Command::new(&words[0]);
                    command
                        .args(&words[1..])
                        .envs(environment.iter().cloned())
                        .env(RESOURCE_ATTRIBUTES, resource_attributes(run_id))
                        .env("TRACEPARENT", &traceparent);
                    command.env("SPANLEDGER_CASE_ID", &case.id).env("SPANLEDGER_TRIAL", number.to_string());
                    command.env("SPANLEDGER_INPUT_FORMAT", input_format(&case.input));
                    run_command(command, &value_text(&case.input))
                        .await
                        .with_context(|| format!("cannot run `{}`", words[0]))
                }
                Way::Endpoint { client, url } => {
                    let mut body = json!({"input": case.input, "case_id": case.id, "trial": number});
                    if Message::list(&case.input).is_some() {
                        body["messages"] = case.input.clone();
                    }
                    let answer = call_endpoint(
                        client.post(url.clone()).header("traceparent", &traceparent).json(&body),
                    )
                    .await;
                    let failed = |error: reqwest::Error| {
                        format!("The request failed: {:#}", anyhow::Error::from(error.without_url()))
                    };
                    Ok(answer.unwrap_or_else(|error| Answer::failed(failed(error))))
                }
            }
        };
        let late =
            |_| Ok(Answer::failed(format!("There was no answer within {} s.", self.timeout.as_secs_f64())));
        let answer = tokio::time::timeout(self.timeout, attempt).await.unwrap_or_else(late)?;
        let own_trace = answer.trace_id.filter(|own| *own != trace_id);
        Ok(NewTrial {
            case_id: case.id.clone(),
            number,
            trace_id: own_trace.unwrap_or(trace_id),
            root_span_id: own_trace.is_none().then_some(root),
            start_time,
            duration_ms: began.elapsed().as_secs_f64() * 1000.0,
            output: answer.output,
            error: answer.error,
            command_results: Vec::new(),
        })
    }
}

fn input_format(input: &Value) -> &'static str {
    match input {
        Value::String(_) => "text",
        _ if Message::list(input).is_some() => "messages",
        _ => "json",
    }
}

/// Points the app's exporter at this server and project, unless the user has pointed it somewhere.
fn exporter_settings(arguments: &RunArguments) -> Vec<(&'static str, String)> {
    let is_set = |name| std::env::var_os(name).is_some();
    if is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        return Vec::new();
    }
    let encoded = |text: &str| {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
    };
    let project =
        arguments.project.iter().map(|project| format!("x-spanledger-project={}", encoded(project.as_str())));
    let key = arguments.key.iter().map(|key| format!("authorization=Bearer%20{}", encoded(key)));
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", arguments.url.as_str().trim_end_matches('/').to_owned()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf".to_owned()),
        ("OTEL_EXPORTER_OTLP_HEADERS", project.chain(key).collect::<Vec<_>>().join(",")),
    ];
    settings.into_iter().filter(|(name, value)| !value.is_empty() && !is_set(name)).collect()
}

async fn run_command(command: Command, input: &str) -> std::io::Result<Answer> {
    let Ended { output, failure } = process::run(command, input).await?;
    if output.len() > MAX_OUTPUT_LENGTH {
        return Ok(Answer::too_long());
    }
    let error = failure.map(|failure| format!("The app {failure}"));
    Ok(Answer { output: output.trim_end_matches(['\r', '\n']).to_owned(), error, trace_id: None })
}

/// The app's spans are eval traffic even where it begins traces of its own.
fn resource_attributes(run_id: &str) -> String {
    let own = std::env::var(RESOURCE_ATTRIBUTES).ok().filter(|own| !own.trim().is_empty());
    Vec::from_iter(own.into_iter().chain([format!("{}={run_id}", Traffic::RUN_ATTRIBUTE)])).join(",")
}

/// The answer is the field `output` of a JSON object, or else the whole body.
async fn call_endpoint(request: reqwest::RequestBuilder) -> reqwest::Result<Answer> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_OUTPUT_LENGTH {
            return Ok(Answer::too_long());
        }
    }
    let text = String::from_utf8_lossy(&body);
    if !response.status().is_success() {
        let said: String = text.chars().take(QUOTED_CHARACTERS).collect();
        return Ok(Answer::failed(format!("The endpoint answered {}. {said}", response.status())));
    }
    let reply: Value = serde_json::from_str(&text).unwrap_or_default();
    if reply.get("output").is_some_and(Value::is_null) {
        return Ok(Answer::failed("The endpoint's `output` is null.".into()));
    }
    Ok(Answer {
        output: reply
            .get("output")
            .or(reply.is_string().then_some(&reply))
            .map_or(text, value_text)
            .into_owned(),
        error: None,
        trace_id: reply["trace_id"].as_str().and_then(|id| id.parse().ok()),
    })
}
