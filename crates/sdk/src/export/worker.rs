use std::sync::{Arc, mpsc};
use std::thread;

use opentelemetry::Context;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::trace::SpanExporter;
use tokio::runtime;

use super::InitError;
use super::queue::Queue;
use super::transport::{Transport, failed};

/// Starts the thread that empties `queue`. It has a runtime of its own, so a busy or stopped app runtime can't stall it.
pub(super) fn start(transport: Transport, resource: Resource, queue: Arc<Queue>) -> Result<(), InitError> {
    let (report_start, started) = mpsc::channel();
    let work = move || {
        // Otherwise an instrumented HTTP stack would trace the export, and that trace would be exported in turn.
        let _suppressed = Context::enter_telemetry_suppressed_scope();
        let run = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
            let mut exporter = runtime.block_on(async { transport.into_exporter() })?;
            exporter.set_resource(&resource);
            let _ = report_start.send(Ok(()));
            runtime.block_on(send_until_closed(&exporter, &queue));
            Ok(())
        };
        if let Err(error) = run() {
            let _ = report_start.send(Err(error));
        }
    };
    thread::Builder::new().name("spanledger-export".into()).spawn(work).map_err(failed)?;
    started.recv().map_err(|_| InitError("the export thread stopped while starting".into()))?
}

async fn send_until_closed(exporter: &impl SpanExporter, queue: &Queue) {
    while let Some(mut due) = queue.wait_until_due().await {
        // Spans that end meanwhile wait for the next round, or a steady trickle would go out one by one.
        while due > 0 {
            let batch = queue.take_batch();
            if batch.is_empty() {
                break;
            }
            due = due.saturating_sub(batch.len());
            queue.finish_batch(exporter.export(batch).await.map_err(describe));
            queue.report_losses();
        }
        queue.report_losses();
    }
}

fn describe(error: OTelSdkError) -> String {
    match error {
        OTelSdkError::InternalFailure(message) => message,
        other => other.to_string(),
    }
}
