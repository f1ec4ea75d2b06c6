use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::access::{AccessArguments, AccountAction, KeyAction};
use crate::commands::backup::BackupArguments;
use crate::commands::export::ExportArguments;

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Take OTLP, and serve the API and the web UI
    Serve(ServeArguments),
    /// Send saved OTLP, coding agents' transcripts or other tools' exports to a running server
    Import(crate::import::ImportArguments),
    /// Test an app against a dataset
    #[command(subcommand)]
    Eval(crate::eval::EvalCommand),
    /// Keep the prompts of the registry in files
    Prompts(crate::prompt_files::PromptArguments),
    /// Save spans, calls or scores from a running server
    Export(ExportArguments),
    /// Query a running server in SQL
    Sql(crate::commands::sql::SqlArguments),
    /// Manage API keys
    Keys(AccessArguments<KeyAction>),
    /// Manage people's accounts
    Accounts(AccessArguments<AccountAction>),
    /// Copy the whole database into a new folder, with the server running or stopped
    Backup(BackupArguments),
    /// Load a backup into a new data folder or database, before its server starts
    Restore(BackupArguments),
    /// Fetch the database engine ahead of the first start, and print its path
    FetchEngine,
    #[command(name = spanledger_store::ENGINE_SUBCOMMAND, hide = true)]
    RunEngine { library: PathBuf, data: PathBuf, config: PathBuf },
}

#[derive(Args)]
pub struct ServeArguments {
    #[command(flatten)]
    pub storage: StorageArguments,
    /// The address for OTLP over HTTP, the API and the UI [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
    pub listen: Option<SocketAddr>,
    /// The address for OTLP over gRPC [default: 127.0.0.1:4317]
    #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
    pub grpc_listen: Option<SocketAddr>,
    /// Load two weeks of synthetic traffic into the project `demo`
    #[arg(long)]
    pub demo: bool,
    /// Import the sessions of Claude Code, Codex and Gemini CLI from your home folder, and follow them as they grow
    #[arg(long)]
    pub coding_agents: bool,
}

/// Where the data is. A flag wins over the environment, and that over the file.
#[derive(Args)]
pub struct StorageArguments {
    /// The configuration file, in TOML
    #[arg(long, global = true, value_name = "FILE", env = "SPANLEDGER_CONFIG")]
    pub config: Option<PathBuf>,
    /// The embedded engine's folder [default: spanledger, in the user's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Use this ClickHouse instead of the embedded engine: http[s]://user:password@host:8123/database
    #[arg(long, global = true, value_name = "URL")]
    pub clickhouse_url: Option<String>,
    /// Use this libchdb.so instead of fetching one
    #[arg(long, global = true, value_name = "FILE")]
    pub engine_library: Option<PathBuf>,
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text)
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write a host and a port, such as 127.0.0.1:4318".to_owned())
}
