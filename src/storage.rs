//! Opens the database that the configuration names, starting the embedded engine if it names none.

use anyhow::Context;
use spanledger_store::{Endpoint, Engine, EngineError, EngineOptions, Store, find_or_fetch_library};

use crate::config::Config;

pub struct Storage {
    pub store: Store,
    engine: Option<Engine>,
}

impl Storage {
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        if let Some(url) = &config.clickhouse_url {
            let store = Store::open(Endpoint::from_url(url)?).await;
            return Ok(Self {
                store: store.context("cannot use the ClickHouse at --clickhouse-url")?,
                engine: None,
            });
        }
        let data_dir = data_dir(config)?;
        let given = config.engine_library.clone();
        let library = spanledger_cpu::compute(move || find_or_fetch_library(given.as_deref())).await??;
        let memory_limit_bytes = u64::from(config.engine_memory_mib) << 20;
        tracing::info!(data_dir = %data_dir.display(), "starting the embedded engine");
        let engine = Engine::start(EngineOptions { data_dir, library, memory_limit_bytes }).await?;
        Ok(Self { store: Store::open(engine.endpoint()).await?, engine: Some(engine) })
    }

    /// Where a server has the folder open, uses that server's engine.
    pub async fn open_beside_server(config: &Config) -> anyhow::Result<Self> {
        let outcome = Self::open(config).await;
        let Some(EngineError::FolderInUse(folder)) =
            outcome.as_ref().err().and_then(anyhow::Error::downcast_ref)
        else {
            return outcome;
        };
        Ok(Self { store: Store::open(Engine::of_running_server(folder)?).await?, engine: None })
    }

    /// Opening would make a new, empty folder.
    pub fn check_exists(config: &Config) -> anyhow::Result<()> {
        let folder = data_dir(config)?;
        let exists = config.clickhouse_url.is_some() || folder.is_dir();
        anyhow::ensure!(exists, "there is no data in {}. Name its folder with --data-dir", folder.display());
        Ok(())
    }

    pub fn runs_engine(&self) -> bool {
        self.engine.is_some()
    }

    pub async fn close(self) {
        if let Some(engine) = self.engine {
            engine.stop().await;
        }
    }
}

fn data_dir(config: &Config) -> anyhow::Result<std::path::PathBuf> {
    let folder = config.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("spanledger")));
    folder.context("there is no home folder for the data. Name a folder with --data-dir")
}
