//! A write-ahead log in front of the embedded engine.
//!
//! An insert costs the engine much the same whatever its size, and a request needs four. So a small request is
//! acknowledged once it is synced to a segment of the journal, and a whole segment is inserted at once. Its file is removed
//! after that. A segment that a crash leaves behind is inserted at the next start, and to do so twice is harmless.

mod record;
mod segment;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(super) use record::Record;
pub use segment::segment_files;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use self::segment::Segment;
use super::prepare::Prepared;
use super::writer::{COMMIT_TIMEOUT, Committer, LastFailure, QUEUED_REQUESTS};
use crate::{Result, StoreError, compute};

/// A request beyond these gains little, and the engine might refuse it after it was acknowledged. It is inserted directly.
const MAX_REQUEST_BYTES: usize = 2 << 20;
const MAX_REQUEST_DAYS: usize = 4;
/// Unless a segment is full or someone waits for it, so long passes between two inserts.
const INSERT_INTERVAL: Duration = Duration::from_secs(1);
const SYNC_INTERVAL: Duration = Duration::from_millis(10);
/// While an insert takes longer, requests wait. So what is acknowledged is never far ahead of what can be read.
const MAX_INSERT_TIME: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Journal {
    requests: mpsc::Sender<Request>,
    progress: Arc<Progress>,
}

struct Request {
    prepared: Prepared,
    record: Record,
    done: oneshot::Sender<Result<()>>,
}

/// Segments are numbered from one, and are inserted in order.
#[derive(Default)]
struct Progress {
    /// The last segment with an acknowledged request.
    appended: AtomicU64,
    inserted: watch::Sender<Inserted>,
    awaited: Notify,
    last_failure: LastFailure,
}

#[derive(Default)]
struct Inserted {
    /// The last segment that is in the database, and whose file is gone.
    up_to: u64,
    /// Why the next one is not, while it is tried again.
    failure: Option<StoreError>,
}

impl Journal {
    /// What an earlier run left in the folder is inserted in the background, so a server starts on a full disk.
    pub(super) async fn open(folder: &Path, committer: Committer) -> Result<Self> {
        let (folder, progress) = (folder.to_owned(), Arc::<Progress>::default());
        let (left, folder) = compute(move || Ok((Segment::read_all(&folder)?, folder))).await?;
        let last = left.last().map_or(0, |segment| segment.number);
        progress.appended.store(last, Ordering::SeqCst);
        let ((requests, queue), (sealed, to_insert)) =
            (mpsc::channel(QUEUED_REQUESTS), mpsc::unbounded_channel());
        for segment in left {
            let _ = sealed.send(segment);
        }
        tokio::spawn(insert_segments(to_insert, committer, progress.clone()));
        tokio::spawn(append_requests(queue, folder, sealed, progress.clone()));
        Ok(Self { requests, progress })
    }

    pub(super) fn takes(prepared: &Prepared) -> bool {
        prepared.bytes() <= MAX_REQUEST_BYTES && prepared.days.len() <= MAX_REQUEST_DAYS
    }

    /// Returns once the request is on disk.
    pub(super) async fn append(&self, prepared: Prepared, record: Record) -> Result<()> {
        self.check()?;
        let (done, outcome) = oneshot::channel();
        let append = async {
            self.requests.send(Request { prepared, record, done }).await.ok()?;
            outcome.await.ok()
        };
        let outcome = timeout(COMMIT_TIMEOUT, append).await.ok().flatten();
        outcome.unwrap_or_else(|| Err(StoreError::Unavailable("the write took too long".into())))
    }

    /// Whether the last append, if it was recent, and the last insert went through.
    pub fn works(&self) -> bool {
        self.check().is_ok() && !self.progress.last_failure.is_recent()
    }

    /// Fails while the database refuses a segment.
    fn check(&self) -> Result<()> {
        self.progress.inserted.borrow().failure.clone().map_or(Ok(()), Err)
    }

    /// Returns once all that was acknowledged before is in the database, and cannot be inserted again.
    pub async fn flush(&self) -> Result<()> {
        let (wanted, mut inserted) =
            (self.progress.appended.load(Ordering::SeqCst), self.progress.inserted.subscribe());
        while inserted.borrow_and_update().up_to < wanted {
            self.check()?;
            self.progress.awaited.notify_one();
            let _ = inserted.changed().await;
        }
        Ok(())
    }
}

async fn append_requests(
    mut queue: mpsc::Receiver<Request>,
    folder: PathBuf,
    sealed: mpsc::UnboundedSender<Segment>,
    progress: Arc<Progress>,
) {
    let mut open = Segment::new(&folder, progress.appended.load(Ordering::SeqCst) + 1);
    let (mut inserted, mut sealed_at, mut next_sync) =
        (progress.inserted.subscribe(), Instant::now(), Instant::now());
    loop {
        let is_inserting = inserted.borrow_and_update().up_to + 1 < open.number;
        let must_wait = open.is_full() || (is_inserting && sealed_at.elapsed() > MAX_INSERT_TIME);
        let is_due = open.is_full() || sealed_at.elapsed() >= INSERT_INTERVAL;
        let until_due = async {
            if !is_due {
                let _ = timeout_at(sealed_at + INSERT_INTERVAL, progress.awaited.notified()).await;
            }
        };
        tokio::select! {
            biased;
            () = until_due, if open.is_begun() && !is_inserting => {
                let next = Segment::new(&folder, open.number + 1);
                let _ = sealed.send(std::mem::replace(&mut open, next));
                sealed_at = Instant::now();
            }
            _ = inserted.changed() => {}
            first = queue.recv(), if !must_wait => {
                let Some(first) = first else { return };
                sleep_until(next_sync).await;
                next_sync = Instant::now() + SYNC_INTERVAL;
                append_waiting(first, &mut queue, &mut open, &progress).await;
            }
        }
    }
}

/// All the requests that wait share one sync, as far as the segment has room.
async fn append_waiting(
    first: Request,
    queue: &mut mpsc::Receiver<Request>,
    open: &mut Segment,
    progress: &Progress,
) {
    let (mut records, mut waiting, mut next) = (Vec::new(), Vec::new(), Some(first));
    while let Some(Request { prepared, record, done }) = next {
        if !done.is_closed() {
            open.add(prepared);
            records.push(record);
            waiting.push(done);
        }
        next = if open.is_full() { None } else { queue.try_recv().ok() };
    }
    let outcome = open.sync(records).await;
    progress.last_failure.note(&outcome, waiting.len());
    if outcome.is_ok() {
        progress.appended.store(open.number, Ordering::SeqCst);
    }
    for done in waiting {
        let _ = done.send(outcome.clone());
    }
}

async fn insert_segments(
    mut sealed: mpsc::UnboundedReceiver<Segment>,
    mut committer: Committer,
    progress: Arc<Progress>,
) {
    while let Some(mut segment) = sealed.recv().await {
        committer.wait_for_settling().await;
        let mut group = segment.take_group();
        loop {
            let outcome = async {
                committer.commit(&mut group).await?;
                segment.remove().await
            };
            let Err(error) = outcome.await else { break };
            tracing::warn!(%error, "the database does not take the journal; trying again");
            progress.inserted.send_modify(|inserted| inserted.failure = Some(error));
            sleep(PAUSE_AFTER_FAILURE).await;
        }
        progress.inserted.send_replace(Inserted { up_to: segment.number, failure: None });
    }
}
