//! Group commit: the requests that arrive during one insert share the next.
//!
//! A hash counts as stored only after its insert has committed, and only within one [`Generation`].

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use foldhash::HashMap;
use spanledger_model::{ContentHash, Project, Timestamp, search_text};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Generation;
use super::prepare::{Link, Prepared};
use crate::changes::{self, Change, ChangeId};
use crate::columns::Columns;
use crate::connection::Database;
use crate::contents::{Content, RecentContents};
use crate::fresh::FreshSpans;
use crate::{LoadedSpans, Result, StoreError, compute};

/// A text that is still in use is written again after this long, so that search can pass over those that are not.
pub(crate) const TRUST_IN_STORED: Duration = Duration::from_secs(600);
const REMEMBERED_HASHES: usize = 300_000;
/// Exporters give up after 10 s, and should hear from us first.
pub(super) const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BATCH_DELAY: Duration = Duration::from_millis(50);
/// Small requests of about the same time share a change up to this weight, which keeps the queue short.
const MAX_SHARED_WEIGHT: u64 = 1000;
const SAME_TIME: Duration = Duration::from_secs(60);
pub(super) const QUEUED_REQUESTS: usize = 256;
const GROUP_BYTES: usize = 24 << 20;
/// A group stops growing at so many days, since each is a part to write and sync.
const GROUP_DAYS: usize = 64;

struct Request {
    prepared: Prepared,
    done: oneshot::Sender<Result<()>>,
}

#[derive(Clone)]
pub(crate) struct Writer {
    requests: mpsc::Sender<Request>,
    last_failure: Arc<LastFailure>,
}

/// When a write last failed. Zero after one that went through.
#[derive(Default)]
pub(super) struct LastFailure(AtomicI64);

impl LastFailure {
    pub fn note(&self, outcome: &Result<()>, requests: usize) {
        if let Err(error) = outcome {
            tracing::warn!(%error, requests, "a write failed; the senders will try again");
        }
        self.0.store(if outcome.is_ok() { 0 } else { Timestamp::now().0 }, Ordering::Relaxed);
    }

    /// Only for a while: a load balancer sends nothing to a server that is not ready, so nothing would clear it.
    pub fn is_recent(&self) -> bool {
        Timestamp::now().since(Timestamp(self.0.load(Ordering::Relaxed))) < Duration::from_secs(5)
    }
}

/// What hears of a commit, besides the database.
#[derive(Clone)]
pub(crate) struct Sinks {
    pub recent: Arc<RecentContents>,
    pub fresh: Arc<FreshSpans>,
    pub changed: Arc<Notify>,
    pub urgent: Arc<Notify>,
    pub generation: Generation,
}

/// Requests that share their inserts.
pub(super) struct Group {
    requests: Arc<Vec<Prepared>>,
    /// The spans of each, for the next pass of settling. They are handed over once.
    loaded: Option<Vec<LoadedSpans>>,
}

impl Group {
    pub fn new(mut requests: Vec<Prepared>) -> Self {
        let loaded = requests.iter_mut().map(|prepared| std::mem::take(&mut prepared.loaded)).collect();
        Self { requests: Arc::new(requests), loaded: Some(loaded) }
    }

    pub fn without_spans_at_hand(requests: Vec<Prepared>) -> Self {
        Self { requests: Arc::new(requests), loaded: None }
    }
}

pub(super) struct Committer {
    database: Database,
    sinks: Sinks,
    stored: quick_cache::unsync::Cache<ContentHash, Timestamp>,
    /// The generation in which `stored` was written.
    stored_in: u64,
}

pub(super) async fn rewrite(database: Database, sinks: Sinks, prepared: Prepared) -> Result<()> {
    let change = change_of(&prepared).in_backlog();
    let mut committer = Committer::new(database, sinks);
    committer.store(Arc::new(vec![prepared])).await?;
    committer.database.insert("changes", &changes::columns(&[change])?).await
}

impl Writer {
    pub fn start(database: Database, sinks: Sinks) -> Self {
        let (requests, queue) = mpsc::channel(QUEUED_REQUESTS);
        let last_failure = Arc::<LastFailure>::default();
        tokio::spawn(Committer::new(database, sinks).run(queue, last_failure.clone()));
        Self { requests, last_failure }
    }

    pub(super) async fn commit(&self, prepared: Prepared) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        let commit = async {
            self.requests.send(Request { prepared, done }).await.ok()?;
            outcome.await.ok()
        };
        let outcome = tokio::time::timeout(COMMIT_TIMEOUT, commit).await.ok().flatten();
        outcome.unwrap_or_else(|| Err(StoreError::Unavailable("the write took too long".into())))
    }

    pub fn failed_recently(&self) -> bool {
        self.last_failure.is_recent()
    }
}

impl Committer {
    pub fn new(database: Database, sinks: Sinks) -> Self {
        Self { database, sinks, stored: quick_cache::unsync::Cache::new(REMEMBERED_HASHES), stored_in: 0 }
    }

    async fn run(mut self, mut queue: mpsc::Receiver<Request>, last_failure: Arc<LastFailure>) {
        let (mut senders, mut deadline) = (1, Instant::now());
        while let Some(first) = queue.recv().await {
            self.wait_for_settling().await;
            let requests = gather(first, &mut queue, senders, deadline).await;
            let (group, waiting): (Vec<_>, Vec<_>) =
                requests.into_iter().map(|request| (request.prepared, request.done)).unzip();
            let outcome = self.commit(&mut Group::new(group)).await;
            last_failure.note(&outcome, waiting.len());
            (senders, deadline) = (waiting.len() + queue.len(), Instant::now() + MAX_BATCH_DELAY);
            for done in waiting {
                let _ = done.send(outcome.clone());
            }
        }
    }

    pub async fn wait_for_settling(&self) {
        self.sinks.fresh.wait_for_room().await;
    }

    pub async fn commit(&mut self, group: &mut Group) -> Result<()> {
        self.store(group.requests.clone()).await?;
        // Last, so that whoever settles this change finds all of it.
        let changes = group.requests.iter().map(change_of);
        let (changes, loaded) = match group.loaded.take() {
            Some(loaded) => shared_changes(changes.zip(loaded)),
            None => (changes.collect(), Vec::new()),
        };
        let columns = changes::columns(&changes)?;
        self.sinks.fresh.hold(&changes, loaded);
        let queued = self.database.insert("changes", &columns).await;
        if queued.is_err() {
            for change in &changes {
                self.sinks.fresh.take(change.id);
            }
        }
        self.sinks.changed.notify_one();
        if self.sinks.fresh.are_piling_up() {
            self.sinks.urgent.notify_one();
        }
        queued
    }

    async fn store(&mut self, group: Arc<Vec<Prepared>>) -> Result<()> {
        let database = self.database.clone();
        let insert = async |table, columns: fn(&[Prepared]) -> Result<RecordBatch>| {
            let group = group.clone();
            database.insert(table, &compute(move || columns(&group)).await?).await
        };
        tokio::try_join!(
            self.store_contents(&group),
            insert("content_links", link_columns),
            insert("spans", span_columns)
        )?;
        // A sweep that began before our links were on disk may take content that we counted on.
        while group.iter().any(|prepared| !prepared.contents.is_empty()) {
            let current = self.sinks.generation.current().await?;
            if current == self.stored_in {
                break;
            }
            self.stored_in = current;
            self.stored.clear();
            self.store_contents(&group).await?;
        }
        Ok(())
    }

    async fn store_contents(&mut self, group: &[Prepared]) -> Result<()> {
        let (mut fresh, now) = (HashMap::default(), Timestamp::now());
        for prepared in group {
            for (hash, content) in &prepared.contents {
                if self.sinks.recent.0.get(hash).is_none() {
                    self.sinks.recent.0.insert(*hash, content.clone());
                }
                if self.stored.get(hash).is_none_or(|written| now.since(*written) >= TRUST_IN_STORED) {
                    fresh.insert(*hash, (prepared.project.clone(), content.clone()));
                }
            }
        }
        let (hashes, generation) = (fresh.keys().copied().collect::<Vec<_>>(), self.stored_in);
        self.database
            .insert("contents", &compute(move || content_columns(&fresh, generation, now)).await?)
            .await?;
        hashes.into_iter().for_each(|hash| self.stored.insert(hash, now));
        Ok(())
    }
}

/// An insert costs the engine much the same whatever its size, so a group waits a moment for most of the `senders` that
/// were just active. A lone sender never waits.
async fn gather(
    first: Request,
    queue: &mut mpsc::Receiver<Request>,
    senders: usize,
    deadline: Instant,
) -> Vec<Request> {
    let (mut group, mut bytes, mut next) = (Vec::new(), 0, Some(first));
    let mut days = foldhash::HashSet::<u16>::default();
    while let Some(request) = next {
        if !request.done.is_closed() {
            bytes += request.prepared.bytes();
            days.extend(&request.prepared.days);
            group.push(request);
        }
        next = match bytes < GROUP_BYTES && days.len() < GROUP_DAYS {
            true if group.len() < senders - senders / 8 => {
                timeout_at(deadline, queue.recv()).await.ok().flatten()
            }
            true => queue.try_recv().ok(),
            false => None,
        };
    }
    group
}

fn content_columns(
    contents: &HashMap<ContentHash, (Project, Content)>,
    generation: u64,
    now: Timestamp,
) -> Result<RecordBatch> {
    let rows: Vec<_> = contents
        .iter()
        .map(|(hash, (project, content))| {
            let searched = match content {
                Content::Text(text) => search_text(text),
                Content::Page(_) => String::new().into(),
            };
            let exact = if matches!(searched, std::borrow::Cow::Owned(_)) { content.bytes() } else { &[] };
            (project, hash, searched, exact)
        })
        .collect();
    Columns::new(&rows)
        .text("project", |(project, ..)| project.as_str())
        .id("hash", |(_, hash, ..)| hash.0)
        .number("stored_at", |_| now.0)
        .number("generation", |_| generation)
        .text("text", |(_, _, searched, _)| searched)
        .bytes("exact", |(.., exact)| exact)
        .finish()
}

/// The engine spends as long on a batch of its own as on a hundred spans.
fn span_columns(group: &[Prepared]) -> Result<RecordBatch> {
    let Some(first) = group.first() else { return Ok(RecordBatch::new_empty(Schema::empty().into())) };
    concat_batches(first.spans.schema_ref(), group.iter().map(|prepared| &prepared.spans))
        .map_err(|error| StoreError::Internal(error.to_string()))
}

fn link_columns(group: &[Prepared]) -> Result<RecordBatch> {
    let rows: Vec<(&Project, &Link)> = group
        .iter()
        .flat_map(|prepared| prepared.links.iter().map(|link| (&prepared.project, link)))
        .collect();
    Columns::new(&rows)
        .text("project", |(project, _)| project.as_str())
        .number("hash_prefix", |(_, link)| link.hash_prefix)
        .number("day", |(_, link)| link.day)
        .id("trace_id", |(_, link)| link.trace_id.0)
        .flag("is_prompt_page", |(_, link)| link.is_prompt_page)
        .finish()
}

fn change_of(prepared: &Prepared) -> Change {
    let trace_ids = prepared.trace_ids.iter().copied().collect();
    let change = Change::new(prepared.project.clone(), trace_ids, prepared.starts, prepared.weight);
    Change { id: ChangeId::new(prepared.received_at), ..change }
}

/// Joins the changes of small requests, with the spans that each brought.
fn shared_changes(requests: impl Iterator<Item = (Change, LoadedSpans)>) -> (Vec<Change>, Vec<LoadedSpans>) {
    let mut shared: Vec<(Change, LoadedSpans)> = Vec::new();
    for (change, spans) in requests {
        let has_room = |(known, _): &&mut (Change, LoadedSpans)| {
            known.project == change.project
                && known.weight + change.weight <= MAX_SHARED_WEIGHT
                && known.starts.widened(SAME_TIME, SAME_TIME).overlaps(change.starts)
        };
        let Some((known, known_spans)) = shared.iter_mut().rfind(has_room) else {
            shared.push((change, spans));
            continue;
        };
        (known.starts, known.weight) = (known.starts.union(change.starts), known.weight + change.weight);
        known.id.queued_at = known.id.queued_at.min(change.id.queued_at);
        known.trace_ids.extend(change.trace_ids);
        known_spans.extend(spans);
    }
    for (change, _) in &mut shared {
        change.trace_ids.sort_unstable();
        change.trace_ids.dedup();
    }
    shared.into_iter().unzip()
}
