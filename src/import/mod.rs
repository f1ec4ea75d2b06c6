//! `spanledger import`: sends saved OTLP, coding agents' transcripts and other tools' exports to a running server.
//!
//! Files are read as streams, so memory follows the largest request in a file and not the file. What can't be read
//! is reported with its place while the rest goes in. Importing a file twice changes nothing.

pub mod files;
pub mod folders;
mod json_documents;
mod langfuse;
pub mod parcel;
mod reader;
mod sender;
pub mod transcripts;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;
use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use spanledger_model::Project;

use self::parcel::{Pacing, Packer};
use self::reader::Reader;
use self::sender::Sender;

const REQUESTS_IN_FLIGHT: usize = 3;

#[derive(Debug, clap::Args)]
pub struct ImportArguments {
    /// Files or folders of OTLP, transcripts of Claude Code, Codex or Gemini CLI, or JSON from Langfuse, Jaeger or
    /// Tempo. They may be compressed with gzip or zstd; `-` is standard input
    #[arg(required_unless_present = "from_langfuse", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Copy the prompts, datasets and scores of the project whose keys are in LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY
    #[arg(long, value_name = "URL", conflicts_with = "files")]
    from_langfuse: Option<url::Url>,
    /// The server
    #[arg(long, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    url: url::Url,
    /// The project to import into, in place of the one that the files name. A key's project comes first
    #[arg(long)]
    project: Option<Project>,
    /// An API key that may ingest, or with --from-langfuse, write
    #[arg(long, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

/// What the reading thread and the requests tell the user.
struct Report {
    progress: ProgressBar,
    spans: AtomicU64,
    log_records: AtomicU64,
    not_stored: AtomicU64,
    problems: AtomicU64,
}

impl Report {
    /// Something was left out.
    fn problem(&self, message: &str) {
        self.problems.fetch_add(1, Ordering::Relaxed);
        self.note(message);
    }

    fn note(&self, message: &str) {
        self.progress.suspend(|| eprintln!("{message}"));
    }
}

pub async fn run(arguments: ImportArguments) -> anyhow::Result<()> {
    if let Some(source) = &arguments.from_langfuse {
        let target = crate::api_client::ApiClient::new(&arguments.url, arguments.project, arguments.key)?;
        return langfuse::copy(source, target).await;
    }
    let report = Arc::new(Report {
        progress: progress_bar()?,
        not_stored: AtomicU64::new(0),
        spans: AtomicU64::new(0),
        log_records: AtomicU64::new(0),
        problems: AtomicU64::new(0),
    });
    let sender = Sender::new(&arguments, Arc::clone(&report))?;

    let (parcels, mut queue) = tokio::sync::mpsc::channel(1);
    let reading = std::thread::spawn({
        let report = Arc::clone(&report);
        move || {
            let deliver = move |parcel| {
                parcels.blocking_send(parcel).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
            };
            let mut reader = Reader::new(&report, Packer::new(Box::new(deliver)));
            reader.read_all(&arguments.files).map(|()| reader.transcripts)
        }
    });
    let (sender, mut pacing) = (&sender, Pacing::default());
    let sent = futures_util::stream::poll_fn(|context| queue.poll_recv(context).map(|parcel| parcel.map(Ok)))
        .and_then(|parcel| {
            let waits = pacing.waits_before(&parcel);
            async move {
                if waits {
                    sender.wait_for_the_ledger().await;
                }
                Ok(parcel)
            }
        })
        .try_for_each_concurrent(REQUESTS_IN_FLIGHT, |parcel| sender.send(parcel))
        .await;
    report.progress.finish_and_clear();

    let [spans, log_records, not_stored, problems] =
        [&report.spans, &report.log_records, &report.not_stored, &report.problems]
            .map(|count| count.load(Ordering::Relaxed));
    println!("Imported {} and {}.", counted(spans, "span"), counted(log_records, "log record"));
    if not_stored > 0 {
        println!(
            "Left out {} with nothing about a model call, a tool or a prompt.",
            counted(not_stored, "log record")
        );
    }
    sent?;
    let transcripts = reading.join().ok().and_then(Result::ok).context("reading stopped early")?;
    if transcripts.files > 0 {
        println!("{}", transcripts.summary());
    }
    anyhow::ensure!(
        problems == 0,
        "not everything was imported: see the {} above",
        counted(problems, "problem")
    );
    Ok(())
}

pub fn progress_bar() -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}")?))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
