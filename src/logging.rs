//! Logs go to standard error. `error` needs an operator, `warn` passes by itself, and `info` marks starts and stops.

use std::io::IsTerminal;

use anyhow::Context;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde::Deserialize;
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    /// A level, or a `tracing` filter such as `info,spanledger_store=debug`.
    level: String,
    format: LogFormat,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LogFormat {
    Text,
    Json,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { level: "warn,spanledger=info".into(), format: LogFormat::Text }
    }
}

/// Gives every warning and error a counter, also where the log's level hides it.
struct CountProblems(IntCounterVec);

impl<S: Subscriber> Layer<S> for CountProblems {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let level = event.metadata().level().as_str().to_lowercase();
        self.0.with_label_values(&[&level, event.metadata().target()]).inc();
    }
}

pub fn start(config: &LogConfig) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(&config.level).context("log.level must be a level, such as `info`")?;
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = match config.format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().boxed(),
    };
    let problems = register_int_counter_vec!(
        "spanledger_problems_total",
        "Warnings and errors, by the module that logged them.",
        &["level", "module"]
    )?;
    // A sum that is absent until the first error would not be seen to rise.
    problems.with_label_values(&["error", "spanledger"]);
    let problems = CountProblems(problems).with_filter(LevelFilter::WARN);
    tracing_subscriber::registry().with(logs.with_filter(filter)).with(problems).init();
    Ok(())
}
