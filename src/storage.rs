//! Opens the database that the configuration names, starting the embedded engine if it names none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use spanledger_store::{
    Endpoint, Engine, EngineError, EngineOptions, Store, find_or_fetch_library, segment_files,
};
use tokio::time::{sleep, timeout};

use crate::config::Config;

const JOURNAL: &str = "journal";
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Storage {
    pub store: Store,
    engine: Option<Engine>,
    /// Where the engine is another process's.
    running_servers_folder: Option<PathBuf>,
}

impl Storage {
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        if let Some(url) = &config.clickhouse_url {
            let store = Store::open(Endpoint::from_url(url)?, None).await;
            return Ok(Self {
                store: store.context("cannot use the ClickHouse at --clickhouse-url")?,
                engine: None,
                running_servers_folder: None,
            });
        }
        let data_dir = data_dir(config)?;
        let given = config.engine_library.clone();
        let library = spanledger_cpu::compute(move || find_or_fetch_library(given.as_deref())).await??;
        let memory_limit_bytes = config.memory()?.engine;
        tracing::info!(data_dir = %data_dir.display(), "starting the embedded engine");
        let journal = data_dir.join(JOURNAL);
        let engine = Engine::start(EngineOptions { data_dir, library, memory_limit_bytes }).await?;
        let store = Store::open(engine.endpoint(), Some(&journal)).await?;
        Ok(Self { store, engine: Some(engine), running_servers_folder: None })
    }

    /// Where a server has the folder open, uses that server's engine.
    pub async fn open_beside_server(config: &Config) -> anyhow::Result<Self> {
        let outcome = Self::open(config).await;
        let Some(EngineError::FolderInUse(folder)) =
            outcome.as_ref().err().and_then(anyhow::Error::downcast_ref)
        else {
            return outcome;
        };
        let store = Store::open(Engine::of_running_server(folder)?, None).await?;
        Ok(Self { store, engine: None, running_servers_folder: Some(folder.clone()) })
    }

    /// Opening would make a new, empty folder.
    pub fn check_exists(config: &Config) -> anyhow::Result<()> {
        let folder = data_dir(config)?;
        let exists = config.clickhouse_url.is_some() || folder.is_dir();
        anyhow::ensure!(exists, "there is no data in {}. Name its folder with --data-dir", folder.display());
        Ok(())
    }

    /// Returns once the database holds all that was acknowledged, and nothing of an erasure that was answered.
    pub async fn catch_up(&self) -> anyhow::Result<()> {
        if let Some(folder) = &self.running_servers_folder {
            wait_for_journal(&folder.join(JOURNAL)).await?;
        }
        Ok(self.store.removal.finish_hidden_erasures(self.running_servers_folder.is_some()).await?)
    }

    pub fn runs_engine(&self) -> bool {
        self.engine.is_some()
    }

    pub async fn close(self) {
        if let Some(engine) = self.engine {
            // What is left stays in the journal for the next start.
            let _ = timeout(JOURNAL_TIMEOUT, self.store.changes.flush_journal()).await;
            engine.stop().await;
        }
    }
}

async fn wait_for_journal(folder: &Path) -> anyhow::Result<()> {
    let files = if folder.is_dir() { segment_files(folder)? } else { Vec::new() };
    let inserted = async {
        while files.iter().any(|(_, path)| path.exists()) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(JOURNAL_TIMEOUT, inserted)
        .await
        .context("the running server cannot store its newest spans. Its log has the cause")
}

fn data_dir(config: &Config) -> anyhow::Result<PathBuf> {
    let folder = config.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("spanledger")));
    folder.context("there is no home folder for the data. Name a folder with --data-dir")
}
