//! `spanledger serve`: wires the parts together, and drains them on a signal.

mod evals_host;
mod listener;
mod salt;
mod sink;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use spanledger_api::AppState;
use spanledger_collector::{Collector, OpenGate};
use spanledger_evals::Evals;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::evals_host::EvalsHost;
use self::listener::Listener;
use self::sink::StoreSink;
use crate::cli::ServeArguments;
use crate::config::Config;
use crate::settle::Settler;
use crate::storage::Storage;

const LONGEST_DRAIN: Duration = Duration::from_secs(10);

pub async fn run(arguments: ServeArguments) -> anyhow::Result<()> {
    let config = Config::load(arguments.storage)?;
    crate::logging::start(&config.log)?;
    let ledger = Arc::new(config.ledger()?);
    let dashboards_dir = config.dashboards_dir()?.map(Into::into);
    let storage = Storage::open(&config).await?;
    let http = Listener::bind(arguments.listen.unwrap_or(config.listen), "--listen").await?;
    let grpc = Listener::bind(arguments.grpc_listen.unwrap_or(config.grpc_listen), "--grpc-listen").await?;
    let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
    stop_on_signal(&stop)?;

    let store = storage.store.clone();
    let leadership = store.leadership(stop.clone());
    let settler = Settler::new(store.clone(), ledger.clone());
    settler.requeue_if_rules_changed().await?;
    tasks.spawn(settler.run(leadership.clone(), stop.clone()));
    let rolling_up = crate::housekeeping::roll_up(store.clone(), leadership.clone());
    tasks.spawn(stop.clone().run_until_cancelled_owned(rolling_up));
    let housekeeping = crate::housekeeping::run(store.clone(), config.retention.clone(), leadership);
    let housekeeping = crate::housekeeping::run(store.clone(), config.retention.clone(), leadership.clone());
    tasks.spawn(stop.clone().run_until_cancelled_owned(housekeeping));

    let ingest = salt::with_stored_salt(config.ingest.clone(), &store).await?;
    let collector = Collector::new(ingest, Arc::new(StoreSink(store.clone())), Arc::new(OpenGate));
    let host = Arc::new(EvalsHost { collector: collector.clone(), ledger: ledger.clone() });
    let evals = Evals::new(store.clone(), config.evals.clone(), config.alerts.clone(), &http.url(), host)
        .context("bad configuration")?;
    tasks.spawn(evals.clone().run(leadership, stop.clone()));
    let mut first_page = String::from("/");
    if arguments.demo {
        stop.run_until_cancelled(crate::demo::load(&store, &collector, &evals)).await.transpose()?;
        println!("The project `{}` holds a week of synthetic traffic.", crate::demo::PROJECT);
        first_page = format!("/?project={}", crate::demo::PROJECT);
    }
    let state = AppState { store, ledger, evals, dashboards_dir };
    let pages = spanledger_api::router().merge(spanledger_ui::router()).with_state(state);
    let (http_url, grpc_url) = (http.url(), grpc.url());
    tasks.spawn(http.serve(pages.merge(collector.http_router()), stop.clone()));
    tasks.spawn(grpc.serve(collector.grpc_routes().into_axum_router(), stop.clone()));

    println!("OTLP over HTTP: {http_url}\nOTLP over gRPC: {grpc_url}");
    println!("Spanledger is ready: {http_url}{first_page}");

    stop.cancelled().await;
    tracing::info!("shutting down");
    tasks.close();
    if tokio::time::timeout(LONGEST_DRAIN, tasks.wait()).await.is_err() {
        tracing::warn!("some requests were still open, and were not acknowledged");
    }
    storage.close().await;
    Ok(())
}

fn stop_on_signal(stop: &CancellationToken) -> anyhow::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind).context("cannot listen for signals")?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(())
}
