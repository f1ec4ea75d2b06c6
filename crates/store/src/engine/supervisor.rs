//! The parent's side: starts the engine, starts it again when it dies, and stops it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::folder::DataFolder;
use super::write_guard::FAILED_WRITE_EXIT_CODE;
use super::{ENGINE_SUBCOMMAND, EngineError, EngineOptions};
use crate::Endpoint;
use crate::connection::Database;
use crate::error::ErrorCode;

/// The engine of a server that was just killed holds the folder until it has shut down.
const PREVIOUS_ENGINE_TIMEOUT: Duration = Duration::from_secs(20);
const START_TIMEOUT: Duration = Duration::from_secs(300);
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);
const FAILED_WRITE: &str =
    "a write to the data folder failed (check its disk for free space, quotas and errors)";

pub struct Engine {
    endpoint: Endpoint,
    stop: CancellationToken,
    supervisor: JoinHandle<()>,
}

impl Engine {
    /// Returns once the engine answers.
    pub async fn start(options: EngineOptions) -> Result<Self, EngineError> {
        let folder = DataFolder::open(&options.data_dir)?;
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|error| EngineError::Start(error.to_string()))?;
        let key = const_hex::encode(secret);
        let started = Instant::now();
        while folder.has_running_engine() && started.elapsed() < PREVIOUS_ENGINE_TIMEOUT {
            sleep(Duration::from_millis(100)).await;
        }
        loop {
            let launcher = Launcher::new(&folder, &options, &key)?;
            match launcher.launch().await {
                Ok(child) => {
                    let (endpoint, stop) = (launcher.endpoint.clone(), CancellationToken::new());
                    let supervisor = tokio::spawn(supervise(launcher, child, folder, stop.clone()));
                    return Ok(Self { endpoint, stop, supervisor });
                }
                // Another process took the port after we had found it free.
                Err(EngineError::Listen(_)) if started.elapsed() < PREVIOUS_ENGINE_TIMEOUT => {
                    sleep(Duration::from_millis(100)).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The engine of the server that has this folder open. For commands that store no spans.
    pub fn of_running_server(data_dir: &std::path::Path) -> Result<Endpoint, EngineError> {
        super::folder::running_engine(data_dir).map(|(port, key)| Endpoint::embedded(port, key))
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint.clone()
    }

    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.supervisor.await;
    }
}

async fn supervise(launcher: Launcher, mut child: Child, _locked: DataFolder, stop: CancellationToken) {
    loop {
        // Waiting for a child closes its input, which would stop this one.
        let input = child.stdin.take();
        let Some(status) = stop.run_until_cancelled(child.wait()).await else {
            drop(input);
            if timeout(EXIT_TIMEOUT, child.wait()).await.is_err() {
                let _ = child.kill().await;
            }
            return;
        };
        if status.as_ref().is_ok_and(|status| status.code() == Some(FAILED_WRITE_EXIT_CODE)) {
            tracing::error!("{FAILED_WRITE}; starting the database engine again");
        } else {
            tracing::error!(?status, "the database engine stopped; starting it again");
        }
        let Some(restarted) = stop.run_until_cancelled(launcher.launch_until_it_works()).await else {
            return;
        };
        tracing::info!("the database engine is back");
        child = restarted;
    }
}

struct Launcher {
    arguments: [PathBuf; 3],
    data_dir: PathBuf,
    endpoint: Endpoint,
}

impl Launcher {
    fn new(folder: &DataFolder, options: &EngineOptions, key: &str) -> Result<Self, EngineError> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let port = address.map_err(|error| EngineError::Start(format!("no free port: {error}")))?.port();
        let config = folder.write_engine_config(port, key, options.memory_limit_bytes)?;
        let library =
            std::path::absolute(&options.library).map_err(EngineError::file("open", &options.library))?;
        let arguments = [library, folder.engine_data(), config];
        Ok(Self {
            arguments,
            data_dir: options.data_dir.clone(),
            endpoint: Endpoint::embedded(port, key.to_owned()),
        })
    }

    async fn launch_until_it_works(&self) -> Child {
        let mut pause = Duration::from_millis(100);
        loop {
            sleep(pause).await;
            match self.launch().await {
                Ok(child) => return child,
                Err(error) => tracing::error!(%error, "trying again"),
            }
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    async fn launch(&self) -> Result<Child, EngineError> {
        let failed = |error: &dyn std::fmt::Display| EngineError::Start(error.to_string());
        // chDB checks no grant for the function `file`, which begins by looking up the working folder. That folder is
        // removed once the engine has started, so the function fails for every user.
        let working_folder = tempfile::tempdir().or_else(|_| tempfile::tempdir_in(&self.data_dir));
        let working_folder = working_folder.map_err(|error| failed(&error))?;
        let mut child = Command::new(own_binary().map_err(|error| failed(&error))?)
            .current_dir(working_folder.path())
            .arg0("spanledger")
            .arg(ENGINE_SUBCOMMAND)
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // Ctrl-C must reach only the server, which drains before it stops the engine.
            .process_group(0)
            .spawn()
            .map_err(|error| failed(&error))?;
        let last_words = tokio::spawn(last_lines(child.stderr.take()));
        let database = Database::connect(self.endpoint.clone()).map_err(|error| failed(&error))?.outside();
        let started = Instant::now();
        while started.elapsed() < START_TIMEOUT {
            if let Ok(Some(status)) = child.try_wait() {
                if status.code() == Some(FAILED_WRITE_EXIT_CODE) {
                    return Err(failed(&FAILED_WRITE));
                }
                let words = last_words.await.unwrap_or_default();
                if ErrorCode::of(&words) == Some(ErrorCode::NETWORK_ERROR) {
                    return Err(EngineError::Listen(words));
                }
                return Err(failed(&format_args!("{words} ({status})")));
            }
            if database.ping().await.is_ok() {
                return Ok(child);
            }
            sleep(Duration::from_millis(15)).await;
        }
        let _ = child.kill().await;
        Err(failed(&"it gave no answer. See engine.log in the data folder"))
    }
}

/// On Linux, this path stays valid when an upgrade replaces the file.
fn own_binary() -> std::io::Result<PathBuf> {
    let running = PathBuf::from("/proc/self/exe");
    match std::env::current_exe() {
        Ok(path) if path.exists() => Ok(path),
        _ if running.exists() => Ok(running),
        other => other,
    }
}

/// Reads to the end, so that the child never blocks on a full pipe.
async fn last_lines(output: Option<ChildStderr>) -> String {
    let Some(output) = output else { return String::new() };
    let mut lines = BufReader::new(output).split(b'\n');
    let mut kept = std::collections::VecDeque::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        if kept.len() == 40 {
            kept.pop_front();
        }
        kept.push_back(String::from_utf8_lossy(&line).into_owned());
    }
    Vec::from(kept).join("\n")
}
