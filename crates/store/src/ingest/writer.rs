//! Group commit: the requests that arrive during one insert share the next.
//!
//! A hash counts as stored only after its insert has committed, and only within one [`Generation`].

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use foldhash::HashMap;
use spanledger_model::{ContentHash, Project, Timestamp, search_text};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Generation;
use super::prepare::{Link, Prepared};
use crate::changes::{self, Change};
use crate::columns::Columns;
use crate::connection::Database;
use crate::contents::{Content, RecentContents};
use crate::fresh::FreshSpans;
use crate::{Result, StoreError, compute};

/// A text that is still in use is written again after this long, so that search can pass over those that are not.
pub(crate) const TRUST_IN_STORED: Duration = Duration::from_secs(600);
const REMEMBERED_HASHES: usize = 300_000;
/// Exporters give up after 10 s, and should hear from us first.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BATCH_DELAY: Duration = Duration::from_millis(100);
const QUEUED_REQUESTS: usize = 256;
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
    /// Zero after a commit that went through.
    failed_at: Arc<AtomicI64>,
}

/// What hears of a commit, besides the database.
#[derive(Clone)]
pub(crate) struct Sinks {
    pub recent: Arc<RecentContents>,
    pub fresh: Arc<FreshSpans>,
    pub changed: Arc<Notify>,
    pub generation: Generation,
}

struct Committer {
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
        let failed_at = Arc::new(AtomicI64::new(0));
        tokio::spawn(Committer::new(database, sinks).run(queue, failed_at.clone()));
        Self { requests, failed_at }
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

    /// Only for a while: a load balancer sends nothing to a server that is not ready, so nothing would clear it.
    pub fn failed_recently(&self) -> bool {
        Timestamp::now().since(Timestamp(self.failed_at.load(Ordering::Relaxed))) < Duration::from_secs(5)
    }
}

impl Committer {
    fn new(database: Database, sinks: Sinks) -> Self {
        Self { database, sinks, stored: quick_cache::unsync::Cache::new(REMEMBERED_HASHES), stored_in: 0 }
    }

    async fn run(mut self, mut queue: mpsc::Receiver<Request>, failed_at: Arc<AtomicI64>) {
        let (mut senders, mut deadline) = (1, Instant::now());
        while let Some(first) = queue.recv().await {
            self.sinks.fresh.wait_for_room().await;
            let requests = gather(first, &mut queue, senders, deadline).await;
            let (group, waiting): (Vec<_>, Vec<_>) =
                requests.into_iter().map(|request| (request.prepared, request.done)).unzip();
            let outcome = self.commit(group).await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, requests = waiting.len(), "a write failed; the senders will try again");
            }
            failed_at.store(if outcome.is_ok() { 0 } else { Timestamp::now().0 }, Ordering::Relaxed);
            (senders, deadline) = (waiting.len() + queue.len(), Instant::now() + MAX_BATCH_DELAY);
            for done in waiting {
                let _ = done.send(outcome.clone());
            }
        }
    }

    async fn commit(&mut self, mut group: Vec<Prepared>) -> Result<()> {
        let loaded = group.iter_mut().map(|prepared| std::mem::take(&mut prepared.loaded)).collect();
        let group = Arc::new(group);
        self.store(group.clone()).await?;
        // Last, so that whoever settles this change finds all of it.
        let changes: Vec<Change> = group.iter().map(change_of).collect();
        let columns = changes::columns(&changes)?;
        self.sinks.fresh.hold(&changes, loaded);
        let queued = self.database.insert("changes", &columns).await;
        if queued.is_err() {
            for change in &changes {
                self.sinks.fresh.take(change.id);
            }
        }
        self.sinks.changed.notify_one();
        queued
    }

    async fn store(&mut self, group: Arc<Vec<Prepared>>) -> Result<()> {
        let spans: Vec<RecordBatch> = group.iter().map(|prepared| prepared.spans.clone()).collect();
        let (database, shared) = (self.database.clone(), group.clone());
        let links =
            async { database.insert("content_links", &compute(move || link_columns(&shared)).await?).await };
        tokio::try_join!(self.store_contents(&group), links, database.insert_all("spans", &spans))?;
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
            true if group.len() < senders * 3 / 4 => timeout_at(deadline, queue.recv()).await.ok().flatten(),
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
    Change::new(prepared.project.clone(), trace_ids, prepared.starts, prepared.weight)
}
