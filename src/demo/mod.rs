//! `serve --demo`: two weeks of synthetic traffic from three scripted apps.
//!
//! The traffic is a pure function of the instant at which its last week ends. That instant is stored before anything is
//! sent, so a load that is repeated or resumed sends the same spans, which count once. Usage comes from counting the
//! prompts and simulating the providers' caches, so what the ledger diagnoses did happen.

mod cache;
mod calendar;
mod conventions;
mod evals;
mod finance;
mod model_call;
mod prompts;
mod script;
mod session;
mod template;

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use spanledger_collector::{Collector, Encoding, decode_traces, encode_traces};
use spanledger_evals::{Evals, Registry};
use spanledger_finance::Finance;
use spanledger_model::{Project, RawSpan, Timestamp};
use spanledger_query::Reader;
use spanledger_store::Store;

use self::script::App;
use self::session::Traffic;

pub const PROJECT: &str = "demo";
const COLLECTION: &str = "demo";
const DOCUMENT: &str = "load";
const SEED: u64 = 7;
const SPANS_PER_REQUEST: usize = 512;
const SETTLING_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
struct Load {
    week_end: Timestamp,
    is_complete: bool,
}

pub async fn load(
    store: &Store,
    collector: &Collector,
    evals: &Evals,
    registry: &Registry,
    reader: &Reader,
    finance: &Finance,
) -> anyhow::Result<()> {
    let project: Project = PROJECT.parse()?;
    let stored = store.documents.get(COLLECTION, Some(&project), DOCUMENT).await?;
    let load = stored.unwrap_or_else(|| Load { week_end: Timestamp::now(), is_complete: false });
    if load.is_complete {
        return Ok(());
    }
    store.documents.put(COLLECTION, Some(&project), DOCUMENT, &load).await?;
    let of_runs = evals::load_runs(evals, store, collector, &project, load.week_end).await?;
    let spans = spanledger_cpu::compute(move || generate(load.week_end)).await??;
    tracing::info!(spans = spans.len(), "loading synthetic traffic into the project `{PROJECT}`");
    for spans in spans.chunks(SPANS_PER_REQUEST) {
        let decoded = decode_traces(&encode_traces(spans, Encoding::Protobuf), Encoding::Protobuf)?;
        collector.ingest(project.clone(), decoded.spans).await.context("cannot store the demo")?;
        tracing::debug!(spans = spans.len(), "stored a part of the demo");
    }
    prompts::register(registry, &project).await?;
    finance::load((reader, finance, evals), &project, finance::exports(spans.iter().chain(&of_runs))?)
        .await?;
    wait_for_settling(store).await?;
    evals::start_rules(evals, &project).await?;
    Ok(store.documents.put(COLLECTION, Some(&project), DOCUMENT, &Load { is_complete: true, ..load }).await?)
}

async fn wait_for_settling(store: &Store) -> anyhow::Result<()> {
    if let Some(newest) = store.changes.newest_waiting(Timestamp::MAX).await? {
        // The pages fill in by themselves if this takes longer.
        tokio::time::timeout(SETTLING_TIMEOUT, store.changes.settled_up_to(newest)).await.ok().transpose()?;
    }
    Ok(())
}

fn generate(week_end: Timestamp) -> anyhow::Result<Vec<RawSpan>> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut traffic = Traffic::default();
    for app in App::all()? {
        for conversation in &app.conversations {
            for week in 0..calendar::WEEKS {
                for _ in 0..conversation.sessions {
                    let start =
                        calendar::session_start(week_end, week, app.keeps_office_hours, &mut random.fork());
                    session::play(&app, conversation, start, random.fork(), &mut traffic);
                }
            }
        }
        if let Some(conversation) = app.conversations.first() {
            session::play(&app, conversation, calendar::latest_start(week_end), random.fork(), &mut traffic);
        }
    }
    cache::report_cache_use(&mut traffic);
    traffic.spans.sort_by_key(|span| span.end);
    Ok(traffic.spans)
}
