//! The way out of the process: app threads put finished spans in a bounded queue, and one thread of ours sends them.
//! OpenTelemetry's own batch processor is not used, because it bounds the number of spans but not their bytes, and
//! keeps its count of drops to itself.

mod builder;
mod queue;
#[cfg(test)]
mod tests;
mod transport;
mod worker;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::{Protocol, TelemetryBuilder};
use queue::Queue;
pub use queue::Stats;
#[cfg(feature = "tls-ring")]
pub(crate) use transport::https_client;

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// Sets up the export from the standard `OTEL_*` variables, and installs it as OpenTelemetry's global tracer provider.
/// With none set, spans go to `http://localhost:4318`. No async runtime is needed.
///
/// Keep the result until the app exits. It fails only on a bad setting, never because the server is unreachable.
///
/// An app that uses `tracing` joins its spans to the same traces with the `tracing-opentelemetry` layer:
///
/// ```no_run
/// use tracing_subscriber::prelude::*;
///
/// let _telemetry = spanledger_sdk::init()?;
/// let layer = tracing_opentelemetry::layer().with_tracer(opentelemetry::global::tracer("my-app"));
/// tracing_subscriber::registry().with(layer).init();
/// # Ok::<(), spanledger_sdk::InitError>(())
/// ```
pub fn init() -> Result<Telemetry, InitError> {
    Telemetry::builder().init()
}

/// The running export. Dropping it sends what is queued, waiting up to five seconds, and stops it.
#[derive(Debug)]
#[must_use = "the export stops when this is dropped, so bind it to a name such as `_telemetry`"]
pub struct Telemetry {
    queue: Arc<Queue>,
}

impl Telemetry {
    /// Returns a builder, to configure the export in code.
    pub fn builder() -> TelemetryBuilder {
        TelemetryBuilder::default()
    }

    /// Returns how many spans have been queued, exported and dropped so far.
    pub fn stats(&self) -> Stats {
        self.queue.stats()
    }

    /// Blocks until the spans that have ended are sent or dropped, or until `timeout`.
    pub fn flush(&self, timeout: Duration) -> Stats {
        self.queue.flush(timeout);
        self.queue.stats()
    }

    /// Flushes and stops. Spans that are not sent within `timeout` count as dropped.
    pub fn shutdown(self, timeout: Duration) -> Stats {
        self.queue.close(timeout);
        self.queue.stats()
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.queue.close(SHUTDOWN_TIMEOUT);
    }
}

/// The export could not be set up. The message names the setting at fault.
#[derive(Debug)]
pub struct InitError(String);

impl fmt::Display for InitError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "can't set up the trace export: {}", self.0)
    }
}

impl Error for InitError {}
