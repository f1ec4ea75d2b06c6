//! `spanledger serve`: wires the parts together, and drains them on a signal.

mod access;
mod coding_agents;
mod dialects;
mod evals_host;
mod listener;
mod metrics;
mod salt;
mod sink;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::middleware::{from_fn, from_fn_with_state};
use spanledger_api::AppState;
use spanledger_api::access::{refuse_other_sites, require_credentials};
use spanledger_collector::Collector;
use spanledger_evals::{Evals, Registry};
use spanledger_finance::{Finance, PriceBook};
use spanledger_query::Reader;
use spanledger_settle::Settler;
use spanledger_store::Console;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::access::KeyGate;
use self::dialects::CollectorDialects;
use self::evals_host::EvalsHost;
use self::listener::Listener;
use self::sink::StoreSink;
use crate::cli::ServeArguments;
use crate::config::Config;
use crate::storage::Storage;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(arguments: ServeArguments) -> anyhow::Result<()> {
    let config = Config::load(arguments.storage)?;
    crate::logging::start(&config.log)?;
    let configured_ledger = config.ledger()?;
    let memory = config.memory()?;
    if let Some(warning) = memory.warning() {
        tracing::warn!("{warning}");
    }
    let dashboards_dir = config.dashboards_dir()?.map(Into::into);
    let storage = Storage::open(&config).await?;
    let addresses =
        [arguments.listen.unwrap_or(config.listen), arguments.grpc_listen.unwrap_or(config.grpc_listen)];
    let access = access::open(&storage.store, config.access.clone(), addresses).await?;
    let http = Listener::bind(addresses[0], "--listen").await?;
    let grpc = Listener::bind(addresses[1], "--grpc-listen").await?;
    let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
    stop_on_signal(&stop)?;

    let store = storage.store.clone();
    let leadership = store.leases.leadership(stop.clone());
    let projects_without_content = config.ingest.projects_without_content.to_vec();
    let dialects = Arc::new(CollectorDialects { projects_without_content, tokens: Default::default() });
    let prices = PriceBook::open(&store, configured_ledger).await?;
    if store.leases.is_shared() {
        tasks.spawn(stop.clone().run_until_cancelled_owned(prices.clone().keep_fresh()));
    }
    let settler = Settler::new(store.clone(), prices.ledger(), dialects).await?;
    let ledger = settler.ledger();
    tasks.spawn(settler.run(leadership.clone(), stop.clone()));
    let rolling_up = crate::housekeeping::roll_up(store.clone(), leadership.clone());
    tasks.spawn(stop.clone().run_until_cancelled_owned(rolling_up));
    tasks.spawn(stop.clone().run_until_cancelled_owned(crate::housekeeping::purge_changes(
        store.changes.clone(),
        leadership.clone(),
    )));
    let reading = store.for_readers(memory.engine);

    let ingest = salt::with_stored_salt(config.ingest.clone(), &store.documents).await?;
    let collector =
        Collector::new(ingest, Arc::new(StoreSink(store.ingest.clone())), Arc::new(KeyGate(access.clone())));
    tasks.spawn(
        stop.clone().run_until_cancelled_owned(crate::memory::stay_within(memory.server, collector.clone())),
    );
    let host = Arc::new(EvalsHost { collector: collector.clone(), ledger: ledger.clone() });
    let evals = Evals::new(reading.clone(), config.evals.clone(), config.alerts.clone(), &http.url(), host)
        .context("bad configuration")?;
    tasks.spawn(evals.clone().run(leadership.clone(), stop.clone()));
    let registry = Registry::open(&store).await?;
    tasks.spawn(stop.clone().run_until_cancelled_owned(registry.clone().keep_fresh()));
    let finance = Finance::new(reading.clone(), prices, ledger.clone());
    let reader =
        Reader::new(reading.clone(), ledger, Console::open(&reading, &config.sql).await, dashboards_dir);
    let mut first_page = String::from("/");
    if arguments.demo {
        stop.run_until_cancelled(crate::demo::load(&store, &collector, &evals, &registry, &reader, &finance))
            .await
            .transpose()?;
        println!("The project `{}` holds two weeks of synthetic traffic.", crate::demo::PROJECT);
        first_page = format!("/?project={}", crate::demo::PROJECT);
    }
    let (documents, changes) = (store.documents.clone(), store.changes.clone());
    let metrics = metrics::router(collector.clone(), store.clone(), leadership.clone())?;
    let state = AppState::new(reading, reader, access.clone(), evals, registry, finance, collector.clone());
    let housekeeping = crate::housekeeping::run(state.clone(), store, config.retention.clone(), leadership);
    tasks.spawn(stop.clone().run_until_cancelled_owned(housekeeping));
    let routes = spanledger_api::router(state.clone())
        .merge(metrics.route_layer(from_fn_with_state(access.clone(), require_credentials)))
        .merge(collector.http_router().layer(access.ingest_cors()))
        .merge(spanledger_ui::router(state));
    let same_site = from_fn_with_state(access, refuse_other_sites);
    let (http_url, grpc_url) = (http.url(), grpc.url());
    tasks.spawn(http.serve(routes.layer(same_site.clone()).layer(from_fn(metrics::observe)), stop.clone()));
    tasks.spawn(grpc.serve(
        collector.grpc_routes().into_axum_router().layer(same_site).layer(from_fn(metrics::observe)),
        stop.clone(),
    ));

    println!("OTLP over HTTP: {http_url}\nOTLP over gRPC: {grpc_url}");
    if arguments.coding_agents {
        println!("Looking for transcripts. The pages at {http_url} fill in meanwhile.");
        let (caught_up, summary) = tokio::sync::oneshot::channel();
        let following = coding_agents::follow(documents, changes, collector, caught_up, stop.clone());
        tasks.spawn(async {
            following.await.inspect_err(|error| tracing::error!(%error, "cannot follow the transcripts"))
        });
        if let Ok(summary) = summary.await {
            println!("{summary}");
        }
        coding_agents::FIRST_PAGE.clone_into(&mut first_page);
    }
    if !stop.is_cancelled() {
        println!("Spanledger is ready: {http_url}{first_page}");
    }

    stop.cancelled().await;
    tracing::info!("shutting down");
    tasks.close();
    if tokio::time::timeout(DRAIN_TIMEOUT, tasks.wait()).await.is_err() {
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
