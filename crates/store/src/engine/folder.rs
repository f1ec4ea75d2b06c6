//! The data folder: its lock, its format version and the engine's files in it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::EngineError;
use super::users::{CONSOLE_USER, console_password, users_config};
use crate::migrate::{FORMAT_VERSION, newer_format_message};

const ENGINE_CONFIG: &str = "engine.xml";

/// The port and key of the engine that another process runs on this folder.
pub(super) fn running_engine(root: &Path) -> Result<(u16, String), EngineError> {
    let path = root.join(ENGINE_CONFIG);
    let config = fs::read_to_string(&path).map_err(EngineError::file("read", &path))?;
    let element = |name: &str| config.split(&format!("<{name}>")).nth(1)?.split('<').next();
    let found = element("http_port")
        .and_then(|port| port.parse().ok())
        .zip(element("X-Engine-Key").map(str::to_owned));
    found.ok_or_else(|| EngineError::FolderInUse(root.to_owned()))
}

/// Locked for as long as this value lives.
pub(super) struct DataFolder {
    root: PathBuf,
    _lock: File,
}

impl DataFolder {
    pub fn open(root: &Path) -> Result<Self, EngineError> {
        let creating = fs::DirBuilder::new().recursive(true).mode(0o700).create(root);
        creating.map_err(EngineError::file("create the data folder", root))?;
        let root = root.canonicalize().map_err(EngineError::file("open the data folder", root))?;
        let lock_path = root.join("lock");
        let lock = File::create(&lock_path).map_err(EngineError::file("write", &lock_path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(EngineError::FolderInUse(root)),
            Err(TryLockError::Error(error)) => return Err(EngineError::file("lock", lock_path)(error)),
        }
        let folder = Self { root, _lock: lock };
        folder.claim_format()?;
        Ok(folder)
    }

    /// Checked before the engine starts, because an older engine could damage a newer one's files.
    fn claim_format(&self) -> Result<(), EngineError> {
        let recorded =
            fs::read_to_string(self.root.join("format")).ok().and_then(|text| text.trim().parse().ok());
        match recorded {
            Some(FORMAT_VERSION) => Ok(()),
            Some(newer) if newer > FORMAT_VERSION => {
                Err(EngineError::Incompatible(newer_format_message(newer)))
            }
            _ => self.write_private("format", &format!("{FORMAT_VERSION}\n")).map(drop),
        }
    }

    pub fn engine_data(&self) -> PathBuf {
        self.root.join("clickhouse")
    }

    /// ClickHouse locks its status file until it has shut down.
    pub fn has_running_engine(&self) -> bool {
        let status = File::open(self.engine_data().join("status"));
        status.is_ok_and(|status| matches!(status.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Returns the file's path.
    pub fn write_engine_config(
        &self,
        port: u16,
        key: &str,
        memory_limit: u64,
    ) -> Result<PathBuf, EngineError> {
        let escaped = |path: PathBuf| path.display().to_string().replace('&', "&amp;").replace('<', "&lt;");
        let users = self.write_private("engine-users.xml", &users_config(key))?;
        let config = include_str!("config.xml")
            .replace("{port}", &port.to_string())
            .replace("{key}", key)
            .replace("{memory}", &memory_limit.to_string())
            .replace("{merge_memory}", &(memory_limit / 4).to_string())
            .replace("{console_user}", CONSOLE_USER)
            .replace("{console_password}", &console_password(key))
            .replace("{users}", &escaped(users))
            .replace("{log}", &escaped(self.root.join("engine.log")));
        self.write_private(ENGINE_CONFIG, &config)
    }

    /// Replaces the file atomically, at mode 0600.
    fn write_private(&self, name: &str, text: &str) -> Result<PathBuf, EngineError> {
        let path = self.root.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.root)?;
            file.write_all(text.as_bytes())?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(EngineError::file("write", &path))?;
        Ok(path)
    }
}
