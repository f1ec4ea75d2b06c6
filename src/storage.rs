//! Opens the database that the configuration names, starting the embedded engine if it names none.

use anyhow::Context;
use spanledger_store::{Endpoint, Engine, EngineOptions, Store, find_or_fetch_library};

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
        let data_dir = config.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("spanledger")));
        let data_dir =
            data_dir.context("there is no home folder for the data. Name a folder with --data-dir")?;
        let given = config.engine_library.clone();
        let library = tokio::task::spawn_blocking(move || find_or_fetch_library(given.as_deref())).await??;
        let memory_limit_bytes = u64::from(config.engine_memory_mib) << 20;
        tracing::info!(data_dir = %data_dir.display(), "starting the embedded engine");
        let engine = Engine::start(EngineOptions { data_dir, library, memory_limit_bytes }).await?;
        Ok(Self { store: Store::open(engine.endpoint()).await?, engine: Some(engine) })
    }

    pub async fn close(self) {
        if let Some(engine) = self.engine {
            engine.stop().await;
        }
    }
}
