//! Runs the built binary.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::{ClickHouse, Client};

pub const BINARY: &str = env!("CARGO_BIN_EXE_spanledger");

/// A new project on the server that the tests share. Use it unless the test needs its own configuration or restarts.
pub fn project() -> Client {
    static SHARED: LazyLock<Server> = LazyLock::new(Server::start_for_whole_run);
    static PROJECTS: AtomicU32 = AtomicU32::new(0);
    SHARED.client(&format!("test-{}", PROJECTS.fetch_add(1, Ordering::Relaxed)))
}

pub fn signal(process_id: u32, name: &str) {
    let sent =
        Command::new("sh").args(["-c", "kill -s \"$0\" \"$1\"", name, &process_id.to_string()]).status();
    assert!(sent.unwrap().success());
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that must fail, and returns what it said.
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A server that has not started yet.
pub struct Start {
    pub command: Command,
    pub data_dir: PathBuf,
}

/// Stopped when dropped.
pub struct Server {
    process: Child,
    pub url: String,
    pub grpc_url: String,
    folder: TempDir,
    /// Used at the next start.
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    pub fn with_config(config: &str) -> Self {
        Self::with(config, &[], &[])
    }

    /// On the embedded engine, or on ClickHouse with as many shards as `SPANLEDGER_TEST_SHARDS` says.
    pub fn with(config: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        static EXTERNAL: LazyLock<Option<ClickHouse>> = LazyLock::new(|| {
            Some(ClickHouse::start(std::env::var("SPANLEDGER_TEST_SHARDS").ok()?.parse().unwrap()))
        });
        let url = EXTERNAL.as_ref().map(ClickHouse::new_database);
        let database = url.as_deref().map(|url| ("SPANLEDGER_CLICKHOUSE_URL", url));
        Self::launched(config, arguments, &[database.as_slice(), environment].concat(), |_| {})
    }

    /// For tests of the embedded engine itself.
    pub fn embedded() -> Self {
        Self::embedded_after(|_| {})
    }

    pub fn on_database(url: &str) -> Self {
        Self::with("", &["--clickhouse-url", url], &[])
    }

    pub fn embedded_after(prepare: impl FnOnce(&mut Start)) -> Self {
        Self::launched("", &[], &[], prepare)
    }

    fn launched(
        config: &str,
        arguments: &[&str],
        environment: &[(&str, &str)],
        prepare: impl FnOnce(&mut Start),
    ) -> Self {
        let folder = TempDir::with_prefix("spanledger-test-").unwrap();
        std::fs::write(folder.path().join("config.toml"), config).unwrap();
        let arguments: Vec<String> = arguments.iter().map(ToString::to_string).collect();
        let environment: Vec<_> =
            environment.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        prepare(&mut Start { command: serve_command(folder.path()), data_dir: folder.path().join("data") });
        let (process, url, grpc_url) =
            launch(serve_command(folder.path()).args(&arguments).envs(environment.clone()));
        Self { process, url, grpc_url, folder, arguments, environment }
    }

    /// A static is never dropped. So a shell waits for its input to close, as it does when the tests end in any way,
    /// and then stops the server and removes its folder.
    fn start_for_whole_run() -> Self {
        let server = Self::start();
        let reaper = Command::new("sh")
            .args([
                "-c",
                "read -r line; kill \"$0\"; sleep 3; rm -rf \"$1\"",
                &server.process.id().to_string(),
            ])
            .arg(server.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        std::mem::forget(reaper.unwrap());
        server
    }

    pub fn client(&self, project: &str) -> Client {
        Client {
            url: self.url.clone(),
            grpc_url: self.grpc_url.clone(),
            project: project.to_owned(),
            key: None,
        }
    }

    /// A client with a new key.
    pub fn with_key(&self, project: &str, scope: &str) -> Client {
        let key = output(&mut self.tool(&["keys", "add", "a test", "--project", project, "--scope", scope]));
        Client { key: Some(key.trim().to_owned()), ..self.client(project) }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn set_config(&self, config: &str) {
        std::fs::write(self.folder.path().join("config.toml"), config).unwrap();
    }

    pub fn restart_with(&mut self, config: &str) {
        self.stop();
        self.set_config(config);
        self.start_again();
    }

    /// The command that starts a server on this one's folder.
    pub fn command(&self) -> Command {
        let mut command = serve_command(self.folder.path());
        command.args(&self.arguments).envs(self.environment.clone());
        command
    }

    /// Another command of the binary, on this server's data.
    pub fn tool(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).arg("--data-dir").arg(self.data_dir()).envs(self.environment.clone());
        command
    }

    pub fn engine_process_id(&self) -> u32 {
        let found = Command::new("pgrep").args(["-P", &self.process.id().to_string()]).output();
        let children = String::from_utf8(found.expect("pgrep is installed").stdout).unwrap();
        children.lines().next().expect("the engine runs").parse().unwrap()
    }

    pub fn stop(&mut self) -> ExitStatus {
        signal(self.process.id(), "TERM");
        self.process.wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    /// After [`Self::stop`] or [`Self::kill`]. The ports are new, so make new clients.
    pub fn start_again(&mut self) {
        (self.process, self.url, self.grpc_url) = launch(&mut self.command());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A clean stop, so that the engine has let go of the folder before it is removed.
        if self.process.try_wait().unwrap().is_none() {
            self.stop();
        }
    }
}

fn serve_command(folder: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]);
    command.arg("--data-dir").arg(folder.join("data")).arg("--config").arg(folder.join("config.toml"));
    command.env("SPANLEDGER_LOG__LEVEL", std::env::var("SPANLEDGER_LOG__LEVEL").unwrap_or("warn".into()));
    command
}

fn launch(command: &mut Command) -> (Child, String, String) {
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let mut after = |label: &str| lines.find_map(|line| line.strip_prefix(label).map(str::to_owned));
    let urls = after("OTLP over HTTP: ")
        .zip(after("OTLP over gRPC: "))
        .filter(|_| after("Spanledger is ready").is_some());
    let (url, grpc_url) = urls.unwrap_or_else(|| panic!("the server did not start: {:?}", process.wait()));
    (process, url, grpc_url)
}
