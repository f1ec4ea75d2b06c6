//! The `spanledger` binary: commands, configuration and wiring.

mod api_client;
mod cli;
mod commands;
mod config;
mod demo;
mod eval;
mod housekeeping;
mod import;
mod logging;
mod memory;
mod prompt_files;
mod serve;
mod storage;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match command {
        Command::Serve(arguments) => block_on(serve::run(arguments))?,
        Command::Import(arguments) => block_on(import::run(arguments))?,
        Command::Eval(command) => return block_on(eval::run(command)),
        Command::Prompts(arguments) => block_on(prompt_files::run(arguments))?,
        Command::Export(arguments) => block_on(commands::export::run(arguments))?,
        Command::Sql(arguments) => block_on(commands::sql::run(arguments))?,
        Command::Keys(arguments) => block_on(commands::access::keys(arguments))?,
        Command::Accounts(arguments) => block_on(commands::access::accounts(arguments))?,
        Command::Backup(arguments) => block_on(commands::backup::back_up(arguments))?,
        Command::Restore(arguments) => block_on(commands::backup::restore(arguments))?,
        Command::FetchEngine => println!("{}", spanledger_store::find_or_fetch_library(None)?.display()),
        Command::RunEngine { library, data, config } => {
            spanledger_store::run_engine_child(&library, &data, &config)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(task: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // Blocking work here is CPU work. More threads would gain nothing, and each keeps memory of its own.
    let blocking_threads = 2 * std::thread::available_parallelism()?.get() + 2;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(blocking_threads)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(task);
    runtime.shutdown_background();
    outcome
}
