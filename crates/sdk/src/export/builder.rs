use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use opentelemetry::global;
use opentelemetry::propagation::TextMapCompositePropagator;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::SdkTracerProvider;

use super::queue::{Limits, Queue, QueueProcessor};
use super::transport::Transport;
use super::{InitError, Telemetry, worker};

/// The OTLP transport protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Protobuf over HTTP, the default.
    Http,
    /// gRPC. It needs the crate's `grpc` feature, which is on by default.
    Grpc,
}

/// Settings for the export. Anything that is not set here is read from the `OTEL_*` environment variables.
///
/// ```no_run
/// use spanledger_sdk::Telemetry;
///
/// let _telemetry = Telemetry::builder()
///     .service_name("support-bot")
///     .endpoint("http://spanledger.internal:4318")
///     .header("x-spanledger-project", "support")
///     .init()?;
/// # Ok::<(), spanledger_sdk::InitError>(())
/// ```
#[derive(Default)]
#[must_use = "nothing is exported until `init` is called"]
pub struct TelemetryBuilder {
    service_name: Option<String>,
    endpoint: Option<String>,
    protocol: Option<Protocol>,
    headers: Vec<(String, String)>,
}

/// Looks up an environment variable.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl TelemetryBuilder {
    /// Sets the service name, overriding `OTEL_SERVICE_NAME`.
    pub fn service_name(self, name: impl Into<String>) -> Self {
        Self { service_name: Some(name.into()), ..self }
    }

    /// Sets the server's base URL, overriding `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// Sets the protocol, overriding `OTEL_EXPORTER_OTLP_PROTOCOL`.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol: Some(protocol), ..self }
    }

    /// Adds a header to those of `OTEL_EXPORTER_OTLP_HEADERS`, such as `authorization`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Starts the export, as [`init`](crate::init) does.
    pub fn init(self) -> Result<Telemetry, InitError> {
        let (telemetry, provider) =
            self.build(&|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))?;
        if let Some(provider) = provider {
            global::set_tracer_provider(provider);
            global::set_text_map_propagator(TextMapCompositePropagator::new(vec![
                Box::new(TraceContextPropagator::new()),
                Box::new(BaggagePropagator::new()),
            ]));
        }
        Ok(telemetry)
    }

    /// There is no provider where the environment turns tracing off.
    pub(super) fn build(
        self,
        variables: Variables,
    ) -> Result<(Telemetry, Option<SdkTracerProvider>), InitError> {
        let queue = Arc::new(Queue::new(limits(variables)?));
        let is_set_to =
            |name, word| variables(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
        if is_set_to("OTEL_SDK_DISABLED", "true") || is_set_to("OTEL_TRACES_EXPORTER", "none") {
            return Ok((Telemetry { queue }, None));
        }
        let protocol = self.protocol.map_or_else(|| protocol(variables), Ok)?;
        let transport = Transport {
            protocol,
            endpoint: endpoint(self.endpoint, protocol, variables),
            headers: self.headers,
            timeout: Duration::from_millis(timeout_millis(variables)?),
        };
        let resource = match self.service_name {
            Some(name) => Resource::builder().with_service_name(name).build(),
            None => Resource::builder().build(),
        };
        worker::start(transport, resource.clone(), queue.clone())?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_span_processor(QueueProcessor(queue.clone()));
        Ok((Telemetry { queue }, Some(provider.build())))
    }
}

/// Leaves out the headers and the endpoint, which may hold keys.
impl fmt::Debug for TelemetryBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("TelemetryBuilder");
        fields
            .field("service_name", &self.service_name)
            .field("protocol", &self.protocol)
            .finish_non_exhaustive()
    }
}

fn protocol(variables: Variables) -> Result<Protocol, InitError> {
    let names = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
    let Some((name, value)) = names.into_iter().find_map(|name| Some((name, variables(name)?))) else {
        return Ok(Protocol::Http);
    };
    match value.trim().to_ascii_lowercase().as_str() {
        "grpc" => Ok(Protocol::Grpc),
        // A server that takes JSON takes protobuf at the same address.
        "http/protobuf" | "http/json" => Ok(Protocol::Http),
        _ => Err(InitError(format!("{name} is {value:?}; use http/protobuf or grpc"))),
    }
}

/// The variable for traces alone holds a full URL, and the others a base.
fn endpoint(from_code: Option<String>, protocol: Protocol, variables: Variables) -> Option<String> {
    if let (None, Some(url)) = (&from_code, variables("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) {
        return Some(url.trim().to_owned());
    }
    let url = from_code.or_else(|| variables("OTEL_EXPORTER_OTLP_ENDPOINT"))?;
    let base = url.trim().trim_end_matches('/').trim_end_matches("/v1/traces");
    Some(if protocol == Protocol::Http { format!("{base}/v1/traces") } else { base.to_owned() })
}

fn timeout_millis(variables: Variables) -> Result<u64, InitError> {
    let general = positive_number(variables, "OTEL_EXPORTER_OTLP_TIMEOUT", 10_000)?;
    Ok(positive_number(variables, "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", general)?.into())
}

fn limits(variables: Variables) -> Result<Limits, InitError> {
    let queue_spans = positive_number(variables, "OTEL_BSP_MAX_QUEUE_SIZE", 16_384)?;
    let batch_spans = positive_number(variables, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)?.min(queue_spans);
    Ok(Limits {
        queue_spans: queue_spans.into(),
        batch_spans: batch_spans as usize,
        delay: Duration::from_millis(positive_number(variables, "OTEL_BSP_SCHEDULE_DELAY", 1_000)?.into()),
    })
}

fn positive_number(variables: Variables, name: &str, default: u32) -> Result<u32, InitError> {
    let Some(value) = variables(name) else { return Ok(default) };
    let number = value.trim().parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| InitError(format!("{name} is {value:?}; use a whole number above zero")))
}
