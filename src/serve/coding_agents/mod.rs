//! `serve --coding-agents`: imports the agents' transcripts, and follows them.
//!
//! The files are only read. A bookmark is stored after the spans before it, so a kill repeats work and loses none.

mod follower;
mod homes;

use std::io;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use indicatif::ProgressBar;
use spanledger_collector::{Collector, TranscriptSpan};
use spanledger_model::{Project, Timestamp};
use spanledger_store::{ChangeQueue, Documents};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::follower::{Bookmarks, Follower};
use crate::import::parcel::{Pacing, Packer, Parcel};

pub const FIRST_PAGE: &str = "/dashboards/coding-agents";
const COLLECTION: &str = "transcripts";
const DOCUMENT: &str = "bookmarks";
const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// With very many files, looking takes no more than this share of the time.
const MAX_SHARE_OF_TIME: f64 = 0.02;
const TIME_BETWEEN_BOOKMARKS: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const SETTLING_TIMEOUT: Duration = Duration::from_secs(2);
const PARCELS_IN_FLIGHT: usize = 3;

enum Work {
    Store(Parcel),
    /// All that these cover has been sent before them.
    Remember(Bookmarks),
    /// The files that were there at the start have been sent. It holds what to tell the user.
    CaughtUp(String),
}

/// Runs until `stop`. `caught_up` gets the summary of the first import.
pub async fn follow(
    documents: Documents,
    changes: ChangeQueue,
    collector: Collector,
    caught_up: oneshot::Sender<String>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let project = Project::default();
    let bookmarks = documents.get(COLLECTION, Some(&project), DOCUMENT).await?.unwrap_or_default();
    let (queue, mut work) = mpsc::channel(1);
    let progress = crate::import::progress_bar()?;
    std::thread::spawn(move || read_for_ever(bookmarks, &queue, progress));

    let store = |work| async {
        match work {
            Work::Store(Parcel::Transcript(spans)) => store_spans(&collector, &project, &spans).await,
            other => return Some(other),
        }
        None
    };
    let mut pacing = Pacing::default();
    let done = futures_util::stream::poll_fn(|context| work.poll_recv(context))
        .then(move |work| {
            let waits = matches!(&work, Work::Store(parcel) if pacing.waits_before(parcel));
            after_settling(waits.then(|| changes.clone()), work)
        })
        .map(store)
        .buffered(PARCELS_IN_FLIGHT);
    let mut done = std::pin::pin!(done.take_until(stop.cancelled()));
    let mut caught_up = Some(caught_up);
    while let Some(work) = done.next().await {
        match work {
            Some(Work::Remember(bookmarks)) => {
                if let Err(error) = documents.put(COLLECTION, Some(&project), DOCUMENT, &bookmarks).await {
                    tracing::warn!(%error, "cannot note which transcripts were read, so the next start may read them again");
                }
            }
            Some(Work::CaughtUp(summary)) => drop(caught_up.take().map(|waiting| waiting.send(summary))),
            Some(Work::Store(_)) | None => {}
        }
    }
    Ok(())
}

async fn after_settling(changes: Option<ChangeQueue>, work: Work) -> Work {
    if let Some(changes) = changes {
        // A failure only costs speed.
        let _ = tokio::time::timeout(SETTLING_TIMEOUT, changes.settled_up_to(Timestamp::now())).await;
    }
    work
}

async fn store_spans(collector: &Collector, project: &Project, spans: &[TranscriptSpan]) {
    while let Err(error) = collector.ingest(project.clone(), TranscriptSpan::to_otlp(spans)).await {
        tracing::warn!(%error, "cannot store a transcript, and will try again");
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Ends when the queue is closed.
fn read_for_ever(bookmarks: Bookmarks, queue: &mpsc::Sender<Work>, progress: ProgressBar) -> io::Result<()> {
    let send = {
        let queue = queue.clone();
        move |work| queue.blocking_send(work).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))
    };
    let deliver = {
        let send = send.clone();
        move |parcel| send(Work::Store(parcel))
    };
    let mut follower = Follower::new(homes::agent_folders(), bookmarks, Packer::new(Box::new(deliver)));
    let (mut first_progress, mut remembered_at, mut has_news) = (Some(progress), Instant::now(), false);
    while !queue.is_closed() {
        let began = Instant::now();
        let files = follower.changed_files();
        let pause = TIME_BETWEEN_LOOKS.max(began.elapsed().div_f64(MAX_SHARE_OF_TIME));
        let progress = first_progress.clone().unwrap_or_else(ProgressBar::hidden);
        progress.set_length(files.iter().map(|file| file.bytes).sum());
        // The last turn of this loop has no file, and stores the bookmarks of a look that found nothing new.
        for file in files.iter().map(Some).chain([None]) {
            if let Some(file) = file {
                follower.read(file, &progress)?;
                has_news = true;
            }
            let is_due = remembered_at.elapsed() > TIME_BETWEEN_BOOKMARKS
                || (file.is_none() && first_progress.is_some());
            if has_news && is_due {
                follower.packer.flush()?;
                send(Work::Remember(follower.bookmarks.clone()))?;
                (remembered_at, has_news) = (Instant::now(), false);
            }
        }
        follower.packer.flush()?;
        if let Some(progress) = first_progress.take() {
            progress.finish_and_clear();
            send(Work::CaughtUp(summary(&follower)))?;
            follower.transcripts.unknown_types.clear();
        }
        for kind in std::mem::take(&mut follower.transcripts.unknown_types).into_keys() {
            follower.warn_once(format!("transcript lines of the unknown type `{kind}` are skipped"));
        }
        std::thread::sleep(pause);
    }
    Ok(())
}

fn summary(follower: &Follower) -> String {
    let (found, missing): (Vec<_>, Vec<_>) =
        follower.folders.iter().map(|folder| &folder.path).partition(|path| path.is_dir());
    let list = |paths: Vec<&std::path::PathBuf>| {
        paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    };
    if found.is_empty() {
        return format!(
            "No coding agent has a folder yet. Watching for {}.\nIf yours is elsewhere, set CLAUDE_CONFIG_DIR, CODEX_HOME or GEMINI_CLI_HOME.",
            list(missing)
        );
    }
    let news = if follower.transcripts.files == 0 {
        "No new transcripts.".to_owned()
    } else {
        follower.transcripts.summary()
    };
    format!("Following {}.\n{news}", list(found))
}
