//! `/ingestion`: a batch of events, each of which is taken or refused by itself.
//!
//! The answer follows the last write. A failure that may pass is a 503 for the whole batch, because clients send that
//! again and never a part of a 207.

use std::collections::HashSet;
use std::time::Duration;

use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use spanledger_collector::{LangfuseUpdate, MAX_DAYS_PER_REQUEST, merge_langfuse_updates};
use spanledger_cpu::compute;
use spanledger_model::{Project, SpanId, Timestamp, TraceId};
use spanledger_store::StoreError;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::refusals::PartlyRefused;
use super::scores::{Incoming, Sender};
use crate::{ApiError, ApiResult, AppState, JsonBody};

/// How far back the observation of an update with no `traceId` is looked for.
const LOOKBACK: Duration = Duration::from_secs(2 * 86_400);
const TURN_TIMEOUT: Duration = Duration::from_secs(5);
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

/// Bounds the memory of the batches and uploads that are under way.
pub(super) struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(16))
    }
}

impl Turns {
    /// Reads a body once it is this request's turn, which lasts until the permit is dropped.
    pub async fn read<T>(
        &self,
        body: impl Future<Output = ApiResult<T>>,
    ) -> ApiResult<(T, SemaphorePermit<'_>)> {
        let turn = timeout(TURN_TIMEOUT, self.0.acquire()).await.ok().and_then(Result::ok);
        let turn = turn
            .ok_or_else(|| StoreError::Unavailable("too many Langfuse batches and uploads at once".into()))?;
        let too_slow = |_| {
            ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "too_slow",
                "The body took over two minutes to arrive.",
            )
        };
        Ok((timeout(BODY_TIMEOUT, body).await.map_err(too_slow)??, turn))
    }
}

pub(super) fn routes() -> Router<AppState> {
    Router::new().route("/api/public/ingestion", post(ingest))
}

#[derive(Deserialize)]
struct Batch {
    batch: Vec<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    id: Value,
    #[serde(rename = "type")]
    kind: String,
}

enum Event {
    Update(LangfuseUpdate),
    Score(Box<Incoming>),
    /// An SDK's own diagnostics.
    Log,
}

fn read(sender: &Sender, raw: &RawValue) -> (Value, Result<Event, String>) {
    let Envelope { id, kind } = serde_json::from_str(raw.get()).unwrap_or_default();
    let score = || {
        let mut event: Value =
            serde_json::from_str(raw.get()).map_err(|error| format!("A score cannot be read: {error}."))?;
        let time = event["timestamp"].as_str().and_then(|time| time.parse().ok());
        sender.read(event["body"].take(), id.as_str(), time)
    };
    let event = match kind.as_str() {
        "score-create" => score().map(|score| Event::Score(score.into())),
        "sdk-log" => Ok(Event::Log),
        _ => LangfuseUpdate::read(raw.get()).map(Event::Update),
    };
    (id, event)
}

async fn ingest(State(state): State<AppState>, sender: Sender, request: Request) -> ApiResult<Response> {
    // A task of its own goes on when the client leaves, so that no lock is let go in the middle of a write.
    let work = tokio::spawn(async move {
        let (JsonBody(Batch { batch }), _turn) =
            state.langfuse.large_bodies.read(JsonBody::from_request(request, &())).await?;
        let (mut events, sender) =
            compute(move || (Vec::from_iter(batch.iter().map(|raw| read(&sender, raw))), sender)).await?;
        find_traces(&state, &sender.project, &mut events).await?;
        store(&state, &sender, events).await
    });
    work.await.map_err(ApiError::internal)?
}

async fn store(
    state: &AppState,
    sender: &Sender,
    events: Vec<(Value, Result<Event, String>)>,
) -> ApiResult<Response> {
    let (mut updates, mut scores, mut successes, mut errors) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut refused = None;
    for (id, event) in events {
        match event {
            Ok(Event::Update(update)) => updates.push(update),
            Ok(Event::Score(score)) => scores.push(*score),
            Ok(Event::Log) => state.collector.count_dropped("langfuse_sdk_log", 1),
            Err(message) => {
                state.collector.count_dropped("bad_langfuse_event", 1);
                errors
                    .push(json!({"id": id.as_str().unwrap_or("unknown"), "status": 400, "message": message}));
                refused.get_or_insert(Extension(PartlyRefused(message)));
                continue;
            }
        }
        successes.push(json!({"id": id.as_str().unwrap_or("unknown"), "status": 201}));
    }
    tokio::try_join!(apply(state, &sender.project, updates), sender.store(state, scores))?;
    Ok((StatusCode::MULTI_STATUS, refused, Json(json!({"successes": successes, "errors": errors})))
        .into_response())
}

/// Gives each update that names no trace that of its observation, or refuses it.
async fn find_traces(
    state: &AppState,
    project: &Project,
    events: &mut [(Value, Result<Event, String>)],
) -> ApiResult<()> {
    let (mut known, mut wanted) = (std::collections::HashMap::<SpanId, TraceId>::new(), Vec::new());
    for (_, event) in events.iter() {
        match event {
            Ok(Event::Update(LangfuseUpdate { trace_id: Some(trace_id), span_id, .. })) => {
                known.extend([(*span_id, *trace_id)])
            }
            Ok(Event::Update(update)) => wanted.push(update.span_id),
            _ => {}
        }
    }
    wanted.retain(|span_id| !known.contains_key(span_id));
    if !wanted.is_empty() {
        let stored = state.store.revisions.locate(project, &wanted, Timestamp::now() - LOOKBACK).await?;
        known.extend(stored.into_iter().map(|span| (span.span_id, span.trace_id)));
    }
    for (_, event) in events {
        let Ok(Event::Update(update)) = event else { continue };
        update.trace_id = update.trace_id.or(known.get(&update.span_id).copied());
        if update.trace_id.is_none() {
            *event = Err("This update names no trace, and no observation of the last two days has its id. Add its `traceId`.".into());
        }
    }
    Ok(())
}

async fn apply(state: &AppState, project: &Project, updates: Vec<LangfuseUpdate>) -> ApiResult<()> {
    let trace_ids =
        Vec::from_iter(HashSet::<TraceId>::from_iter(updates.iter().filter_map(|update| update.trace_id)));
    if trace_ids.is_empty() {
        return Ok(());
    }
    let subjects: Vec<String> = trace_ids.iter().map(|trace_id| format!("trace {trace_id}")).collect();
    let _lock = state.store.locks.lock(project, &subjects).await?;
    let revisions = &state.store.revisions;
    let stored = revisions.times(project, &trace_ids).await?;
    let roots = trace_ids.iter().map(|trace_id| (Some(*trace_id), LangfuseUpdate::root_of(*trace_id)));
    let touched: HashSet<_> =
        updates.iter().map(|update| (update.trace_id, update.span_id)).chain(roots).collect();
    let wanted: Vec<_> = stored
        .iter()
        .filter(|span| touched.contains(&(Some(span.trace_id), span.span_id)))
        .copied()
        .collect();
    let earlier = revisions.raw(project, &wanted).await?;
    let times = stored.iter().map(|span| ((span.trace_id, span.span_id), (span.start, span.end))).collect();
    let spans = compute(move || merge_langfuse_updates(earlier, times, updates)).await?;
    if HashSet::<u16>::from_iter(spans.iter().map(|span| span.start.day())).len() > MAX_DAYS_PER_REQUEST {
        return Err(ApiError::bad_request(format!(
            "A batch may reach over up to {MAX_DAYS_PER_REQUEST} different days. Split it."
        )));
    }
    revisions.make_room(project, &wanted, &spans).await?;
    let stored = state.collector.ingest(project.clone(), spans).await;
    Ok(stored.map_err(|error| StoreError::Unavailable(error.0))?)
}
