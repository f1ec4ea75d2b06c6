//! `spanledger backup` and `spanledger restore`.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use spanledger_api::access::COMMAND_LINE;
use spanledger_store::AuditAction;

use crate::cli::StorageArguments;
use crate::config::Config;
use crate::storage::Storage;

#[derive(clap::Args)]
pub struct BackupArguments {
    /// The backup's folder
    folder: PathBuf,
    #[command(flatten)]
    storage: StorageArguments,
}

pub async fn back_up(arguments: BackupArguments) -> anyhow::Result<()> {
    let config = Config::load(arguments.storage)?;
    Storage::check_exists(&config)?;
    let storage = Storage::open_beside_server(&config).await?;
    let progress = progress()?;
    let outcome = async {
        storage.catch_up().await?;
        anyhow::Ok(storage.store.transfer.back_up(&arguments.folder, progress).await?)
    };
    let outcome = outcome.await;
    if outcome.is_ok() {
        storage.store.audit.record(COMMAND_LINE, AuditAction::Exported, None, "a backup").await;
    }
    storage.close().await;
    outcome?;
    eprintln!("Backed up to {}.", arguments.folder.display());
    Ok(())
}

pub async fn restore(arguments: BackupArguments) -> anyhow::Result<()> {
    let storage = Storage::open(&Config::load(arguments.storage)?).await?;
    let outcome = storage.store.transfer.restore(&arguments.folder, progress()?).await;
    storage.close().await;
    outcome?;
    eprintln!("Restored from {}.", arguments.folder.display());
    Ok(())
}

fn progress() -> anyhow::Result<impl Fn(&str, usize)> {
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {msg}: {bytes} in all")?);
    Ok(move |table: &str, bytes: usize| {
        bar.set_message(table.to_owned());
        bar.inc(bytes as u64);
    })
}
