//! Group commit: the requests that arrive during one insert share the next.
//!
//! A hash counts as stored only after its insert has committed, and only for [`TRUST_IN_STORED`]. A sweep takes only
//! content that was last written before that, so it never takes what a server is counting on.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use foldhash::{HashMap, HashSet};
use spanledger_model::{ContentHash, Project, Timestamp};
use tokio::sync::{Notify, mpsc, oneshot};

use super::prepare::{Link, Prepared};
use super::search_text::search_text;
use crate::changes::{self, Change};
use crate::columns::Columns;
use crate::connection::Database;
use crate::contents::{Content, RecentContents};
use crate::{Result, StoreError, compute};

pub(crate) const TRUST_IN_STORED: Duration = Duration::from_secs(600);
const REMEMBERED_HASHES: usize = 300_000;
/// Exporters give up after 10 s, and should hear from us first.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
const QUEUED_REQUESTS: usize = 256;
const GROUP_BYTES: usize = 24 << 20;

struct Request {
    prepared: Prepared,
    done: oneshot::Sender<Result<()>>,
}

#[derive(Clone)]
pub(crate) struct Writer {
    requests: mpsc::Sender<Request>,
    shared: Arc<Shared>,
}

struct Shared {
    database: Database,
    recent: Arc<RecentContents>,
    changed: Arc<Notify>,
    /// When each hash was written. Held for the whole of a commit.
    stored: tokio::sync::Mutex<quick_cache::unsync::Cache<ContentHash, Timestamp>>,
    /// Zero after a commit that went through.
    failed_at: AtomicI64,
}

impl Writer {
    pub fn start(database: Database, recent: Arc<RecentContents>, changed: Arc<Notify>) -> Self {
        let stored = quick_cache::unsync::Cache::new(REMEMBERED_HASHES).into();
        let shared = Arc::new(Shared { database, recent, changed, stored, failed_at: AtomicI64::new(0) });
        let (requests, queue) = mpsc::channel(QUEUED_REQUESTS);
        tokio::spawn(shared.clone().run(queue));
        Self { requests, shared }
    }

    pub(super) async fn commit(&self, prepared: Prepared) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        let commit = async {
            self.requests.send(Request { prepared, done }).await.ok()?;
            outcome.await.ok()
        };
        let outcome = tokio::time::timeout(LONGEST_WAIT, commit).await.ok().flatten();
        outcome.unwrap_or_else(|| Err(StoreError::Unavailable("the write took too long".into())))
    }

    /// Only for a while: a load balancer sends nothing to a server that is not ready, so nothing would clear it.
    pub fn failed_recently(&self) -> bool {
        Timestamp::now().since(Timestamp(self.shared.failed_at.load(Ordering::Relaxed)))
            < Duration::from_secs(5)
    }
}

impl Shared {
    async fn run(self: Arc<Self>, mut queue: mpsc::Receiver<Request>) {
        while let Some(first) = queue.recv().await {
            let (mut group, mut waiting, mut bytes) = (Vec::new(), Vec::new(), 0);
            let mut next = Some(first);
            while let Some(Request { prepared, done }) = next {
                if !done.is_closed() {
                    bytes += prepared.spans.get_array_memory_size();
                    bytes +=
                        prepared.contents.iter().map(|(_, content)| content.bytes().len()).sum::<usize>();
                    group.push(prepared);
                    waiting.push(done);
                }
                next = (bytes < GROUP_BYTES).then(|| queue.try_recv().ok()).flatten();
            }
            let outcome = self.commit(group).await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, requests = waiting.len(), "a write failed; the senders will try again");
            }
            self.failed_at.store(if outcome.is_ok() { 0 } else { Timestamp::now().0 }, Ordering::Relaxed);
            for done in waiting {
                let _ = done.send(outcome.clone());
            }
        }
    }

    async fn commit(&self, mut group: Vec<Prepared>) -> Result<()> {
        let mut stored = self.stored.lock().await;
        let now = Timestamp::now();
        let mut fresh = HashMap::default();
        for prepared in &mut group {
            for (hash, content) in prepared.contents.drain(..) {
                if self.recent.0.get(&hash).is_none() {
                    self.recent.0.insert(hash, content.clone());
                }
                if stored.get(&hash).is_none_or(|written| now.since(*written) >= TRUST_IN_STORED) {
                    fresh.insert(hash, (prepared.project.clone(), content));
                }
            }
        }
        let fresh_hashes: Vec<ContentHash> = fresh.keys().copied().collect();
        let spans: Vec<RecordBatch> = group.iter().map(|prepared| prepared.spans.clone()).collect();
        let (contents, links, changes) = compute(move || {
            Ok((content_columns(&fresh, now)?, link_columns(&group)?, queue_columns(&group)?))
        })
        .await?;

        tokio::try_join!(
            self.database.insert("contents", &contents),
            self.database.insert("content_links", &links),
            self.database.insert_all("spans", &spans),
        )?;
        fresh_hashes.into_iter().for_each(|hash| stored.insert(hash, now));
        // Last, so that whoever settles this change finds all of it.
        self.database.insert("changes", &changes).await?;
        self.changed.notify_one();
        Ok(())
    }
}

fn content_columns(
    contents: &HashMap<ContentHash, (Project, Content)>,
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
        .finish()
}

fn queue_columns(group: &[Prepared]) -> Result<RecordBatch> {
    let change_of = |prepared: &Prepared| {
        let trace_ids: &HashSet<_> = &prepared.trace_ids;
        Some(Change::new(
            prepared.project.clone(),
            trace_ids.iter().copied().collect(),
            prepared.starts?,
            prepared.weight,
        ))
    };
    changes::columns(&group.iter().filter_map(change_of).collect::<Vec<_>>())
}
