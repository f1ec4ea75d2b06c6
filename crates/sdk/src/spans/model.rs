use std::fmt::Display;
use std::time::{Duration, Instant};

use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::SpanKind;
use opentelemetry::{Context, KeyValue};
use serde_json::Value;

use super::active::ActiveSpan;
use super::common_span_methods;
use crate::providers::{EventStream, Reply};
use crate::{Api, ContextBuilder, Usage};

/// One request to a model. Give it the provider's own JSON, and it records the messages and the usage.
///
/// ```
/// use serde_json::json;
/// use spanledger_sdk::{Api, ModelSpan};
///
/// let request = json!({"model": "gpt-4o-mini", "stream": true, "messages": [{"role": "user", "content": "Hi"}]});
/// let mut call = ModelSpan::start(Api::OpenAiChat, &request);
/// call.stream_bytes(b"data: {\"choices\":[{\"delta\":{\"content\":\"Hello\"}}]}\n\n");
/// call.stream_event(&json!({"usage": {"prompt_tokens": 8, "completion_tokens": 1}}));
/// call.end();
/// ```
///
/// A stream that fails or is cancelled keeps the output and usage that had arrived.
#[derive(Debug)]
#[must_use = "a span that is not ended is recorded as cancelled"]
pub struct ModelSpan {
    span: ActiveSpan,
    parent: Context,
    request: ModelRequest,
    reply: Reply,
    usage: Option<Usage>,
    stream: EventStream,
    started: Instant,
    streamed: bool,
    first_token: Option<Duration>,
}

/// What the next attempt repeats.
#[derive(Clone, Debug, Default)]
struct ModelRequest {
    api: Option<Api>,
    operation: &'static str,
    provider: String,
    model: String,
    /// Settings and content, read from the request's body.
    body: Vec<KeyValue>,
    /// The app's names for the prompt and its parts, which hold for a fallback too.
    labels: Vec<KeyValue>,
}

impl ModelSpan {
    /// Starts a call, just before `request` is sent. For a typed request, use `serde_json::to_value`.
    pub fn start(api: Api, request: &Value) -> Self {
        Self::start_under(Context::current(), api, request)
    }

    /// Starts a call in a format that [`Api`] does not cover. Report its tokens with [`usage`](Self::usage).
    pub fn custom(provider: impl Into<String>, model: impl Into<String>) -> Self {
        let request = ModelRequest {
            operation: "chat",
            provider: provider.into(),
            model: model.into(),
            ..ModelRequest::default()
        };
        Self::attempt(Context::current(), request)
    }

    /// Starts a request for embeddings. [`end_with`](Self::end_with) reads a response in OpenAI's format.
    pub fn embeddings(provider: impl Into<String>, model: impl Into<String>) -> Self {
        let (api, provider, model) = (Some(Api::OpenAiChat), provider.into(), model.into());
        Self::attempt(
            Context::current(),
            ModelRequest { api, operation: "embeddings", provider, model, ..ModelRequest::default() },
        )
    }

    /// Sets the provider, if it is not the API's vendor: `groq`, `deepseek`, `azure.ai.openai`, `gcp.vertex_ai`.
    pub fn provider(mut self, name: impl Into<String>) -> Self {
        self.request.provider = name.into();
        self
    }

    /// Sets the model, for APIs such as Gemini's whose request body does not name it.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.request.model = name.into();
        self.span.rename(self.request.operation, &self.request.model);
        self
    }

    /// Sets the name and version of the prompt template.
    pub fn prompt(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.label(KeyValue::new("gen_ai.prompt.name", name.into()));
        self.label(KeyValue::new("gen_ai.prompt.version", version.into()));
        self
    }

    /// Links the call to the version of the registry that it was made from. A fallback has the version `fallback`.
    pub fn with_prompt(self, prompt: &crate::Prompt) -> Self {
        self.prompt(
            prompt.name(),
            prompt.version().map_or("fallback".to_owned(), |number| number.to_string()),
        )
    }

    /// Labels the parts of the prompt.
    pub fn context(mut self, context: &ContextBuilder) -> Self {
        self.label(self.span.segments(context));
        self
    }

    /// Sets the token counts, overriding those in the response.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Records one event of a streamed response. The first that holds output sets the time to first token; in a
    /// [`custom`](Self::custom) call, the very first event does.
    pub fn stream_event(&mut self, event: &Value) {
        self.streamed = true;
        self.read(event);
        if self.first_token.is_none() && (self.reply.has_output() || self.request.api.is_none()) {
            self.first_token = Some(self.started.elapsed());
        }
    }

    /// Records the next bytes of a `text/event-stream` body. A chunk may end in the middle of an event.
    pub fn stream_bytes(&mut self, bytes: &[u8]) {
        for event in self.stream.push(bytes) {
            self.stream_event(&event);
        }
    }

    /// Ends the span with the response's body. If the body is a provider error, the span is marked as failed.
    pub fn end_with(mut self, response: &Value) {
        match response {
            // Gemini's answer to a streaming request that did not ask for server-sent events.
            Value::Array(chunks) => chunks.iter().for_each(|chunk| self.read(chunk)),
            _ => self.read(response),
        }
        self.end();
    }

    /// Ends this attempt as failed, like [`fail`](Self::fail), and returns a handle that starts the next one.
    pub fn retry(self, error_type: &str, message: impl Display) -> Retry {
        // The session and user may have been set on this span alone.
        let baggage = self.span.context().baggage().iter().map(|(key, entry)| (key.clone(), entry.clone()));
        let parent = self.parent.with_baggage(baggage.collect::<opentelemetry::baggage::Baggage>());
        let retry = Retry { parent, request: self.request.clone() };
        self.fail(error_type, message);
        retry
    }

    common_span_methods!();

    fn start_under(parent: Context, api: Api, body: &Value) -> Self {
        let model = body["model"].as_str().unwrap_or_default().to_owned();
        let (operation, provider) = (api.operation(), api.provider().to_owned());
        let mut call = Self::attempt(
            parent,
            ModelRequest { api: Some(api), operation, provider, model, ..ModelRequest::default() },
        );
        call.request.body = api.request_attributes(body, call.span.content());
        call
    }

    fn attempt(parent: Context, request: ModelRequest) -> Self {
        let span = ActiveSpan::start_under(&parent, request.operation, &request.model, SpanKind::Client);
        Self {
            reply: Reply::new(span.content().is_captured()),
            span,
            parent,
            request,
            usage: None,
            stream: EventStream::default(),
            started: Instant::now(),
            streamed: false,
            first_token: None,
        }
    }

    fn label(&mut self, attribute: KeyValue) {
        self.request.labels.retain(|earlier| earlier.key != attribute.key);
        self.request.labels.push(attribute);
    }

    fn read(&mut self, body: &Value) {
        if let Some((error_type, message)) =
            self.request.api.and_then(|api| api.read_response(body, &mut self.reply))
        {
            self.span.fail(&error_type, &message);
        }
    }
}

impl Drop for ModelSpan {
    fn drop(&mut self) {
        // A last event may lack its blank line.
        self.stream_bytes(b"\n\n");
        let request = std::mem::take(&mut self.request);
        let span = &self.span;
        span.set("gen_ai.provider.name", request.provider);
        if !request.model.is_empty() {
            span.set("gen_ai.request.model", request.model);
        }
        if self.streamed {
            span.set("gen_ai.request.stream", true);
        }
        if let Some(wait) = self.first_token {
            span.set("gen_ai.response.time_to_first_chunk", wait.as_secs_f64());
        }
        match (self.usage, request.api) {
            (Some(usage), _) => span.set_all(usage.attributes()),
            (None, Some(api)) => span.set_all(api.usage_attributes(&self.reply)),
            (None, None) => {}
        }
        span.set_all(request.body.into_iter().chain(request.labels));
        span.set_all(std::mem::take(&mut self.reply).into_attributes(span.content()));
    }
}

/// Starts the next attempt after a failed one. The two attempts are siblings in the trace.
///
/// ```
/// use serde_json::json;
/// use spanledger_sdk::{Api, ModelSpan};
///
/// let call = ModelSpan::start(Api::Anthropic, &json!({"model": "claude-sonnet-4-5", "messages": []}));
/// let retry = call.retry("429", "rate limited");
/// // Wait here.
/// let call = retry.start();
/// let retry = call.retry("529", "overloaded");
/// let call = retry.fall_back(Api::OpenAiChat, &json!({"model": "gpt-4o", "messages": []}));
/// # call.end();
/// ```
#[derive(Debug)]
#[must_use = "use `fail` where no attempt follows"]
pub struct Retry {
    parent: Context,
    request: ModelRequest,
}

impl Retry {
    /// Starts another attempt with the same request.
    pub fn start(self) -> ModelSpan {
        ModelSpan::attempt(self.parent, self.request)
    }

    /// Starts an attempt with another request, usually to another model. The prompt's name and labels carry over.
    pub fn fall_back(self, api: Api, request: &Value) -> ModelSpan {
        let mut call = ModelSpan::start_under(self.parent, api, request);
        call.request.labels = self.request.labels;
        call
    }
}
