//! ClickHouse as a child process of this binary.
//!
//! The child lives as long as we hold its standard input, so it stops cleanly even when we are killed.

mod child;
mod folder;
mod library;
mod supervisor;
mod users;
mod write_guard;

use std::path::PathBuf;

pub use child::{ENGINE_SUBCOMMAND, run_engine_child};
pub use library::find_or_fetch_library;
pub use supervisor::Engine;
pub(crate) use users::{CONSOLE_USER, console_password};

#[derive(Clone, Debug)]
pub struct EngineOptions {
    pub data_dir: PathBuf,
    pub library: PathBuf,
    pub memory_limit_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error(
        "another Spanledger server has the data folder {} open. Stop it, or choose another folder with --data-dir",
        .0.display()
    )]
    FolderInUse(PathBuf),
    #[error("{0}")]
    Incompatible(String),
    #[error(
        "cannot fetch the database engine: {0}.\nWithout it, pass --engine-library with the path of chDB's \
         libchdb.so, or --clickhouse-url with the address of a ClickHouse server"
    )]
    Fetch(String),
    #[error("the database engine did not start: {0}")]
    Start(String),
    #[error("the database engine cannot listen on loopback: {0}")]
    Listen(String),
}

impl EngineError {
    fn file(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::File { action, path: path.into(), source }
    }
}
