//! One TOML file, overridden by the environment, and that by flags.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use spanledger_api::access::AccessConfig;
use spanledger_collector::CollectorConfig;
use spanledger_evals::{AlertsConfig, EvalsConfig};
use spanledger_ledger::{FindingsConfig, Ledger, LedgerConfig, PriceConfig};
use spanledger_store::ConsoleConfig;

use crate::cli::StorageArguments;
use crate::housekeeping::RetentionConfig;
use crate::logging::LogConfig;
use crate::memory::MemoryShares;

const ENVIRONMENT_PREFIX: &str = "SPANLEDGER_";
/// The keys outside any table. Other variables with our prefix and no `__` belong to commands and clients.
const TOP_LEVEL_KEYS: [&str; 8] = [
    "data_dir",
    "listen",
    "grpc_listen",
    "clickhouse_url",
    "engine_library",
    "memory_mib",
    "engine_memory_mib",
    "dashboards_dir",
];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data_dir: Option<PathBuf>,
    pub listen: SocketAddr,
    pub grpc_listen: SocketAddr,
    pub clickhouse_url: Option<String>,
    pub engine_library: Option<PathBuf>,
    memory_mib: Option<u32>,
    engine_memory_mib: Option<u32>,
    pub dashboards_dir: Option<PathBuf>,
    pub log: LogConfig,
    pub access: AccessConfig,
    pub ingest: CollectorConfig,
    pub evals: EvalsConfig,
    pub alerts: AlertsConfig,
    pub retention: RetentionConfig,
    pub prices: PriceConfig,
    pub findings: FindingsConfig,
    pub sql: ConsoleConfig,
    /// Relative paths in the file start here.
    #[serde(skip)]
    folder: PathBuf,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: None,
            listen: ([127, 0, 0, 1], 4318).into(),
            grpc_listen: ([127, 0, 0, 1], 4317).into(),
            clickhouse_url: None,
            engine_library: None,
            memory_mib: None,
            engine_memory_mib: None,
            dashboards_dir: None,
            log: LogConfig::default(),
            access: AccessConfig::default(),
            ingest: CollectorConfig::default(),
            evals: EvalsConfig::default(),
            alerts: AlertsConfig::default(),
            retention: RetentionConfig::default(),
            prices: PriceConfig::default(),
            findings: FindingsConfig::default(),
            sql: ConsoleConfig::default(),
            folder: PathBuf::new(),
        }
    }
}

impl Config {
    pub fn load(flags: StorageArguments) -> anyhow::Result<Self> {
        let text = flags.config.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut config = Self::parse(&text, environment).with_context(|| match &flags.config {
            Some(path) => format!("bad configuration in {}", path.display()),
            None => "bad configuration".to_owned(),
        })?;
        config.folder =
            flags.config.as_deref().and_then(Path::parent).map(Path::to_owned).unwrap_or_default();
        config.data_dir = flags.data_dir.or(config.data_dir.as_deref().map(|path| config.resolve(path)));
        config.engine_library =
            flags.engine_library.or(config.engine_library.as_deref().map(|path| config.resolve(path)));
        config.clickhouse_url = flags.clickhouse_url.or(config.clickhouse_url);
        Ok(config)
    }

    fn parse(text: &str, environment: impl Iterator<Item = (String, String)>) -> anyhow::Result<Self> {
        // The file is read alone first, so that its errors show their line.
        let mut config: Self = toml::from_str(text).map_err(with_suggestion)?;
        let mut table: toml::Table = toml::from_str(text)?;
        for (name, value) in environment {
            let Some(key) = name.strip_prefix(ENVIRONMENT_PREFIX).map(str::to_lowercase) else { continue };
            if key.contains("__") || TOP_LEVEL_KEYS.contains(&key.as_str()) {
                config = override_key(&mut table, &key, value)
                    .with_context(|| format!("from the variable {name}"))?;
            }
        }
        Ok(config)
    }

    pub fn memory(&self) -> anyhow::Result<MemoryShares> {
        MemoryShares::new(self.memory_mib, self.engine_memory_mib).context("bad configuration")
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    pub fn dashboards_dir(&self) -> anyhow::Result<Option<PathBuf>> {
        let Some(folder) = self.dashboards_dir.as_deref().map(|path| self.resolve(path)) else {
            return Ok(None);
        };
        std::fs::read_dir(&folder).with_context(|| {
            format!(
                "`dashboards_dir` is {}, which cannot be listed. Name a folder of .toml files",
                folder.display()
            )
        })?;
        Ok(Some(folder))
    }

    pub fn ledger(&self) -> anyhow::Result<Ledger> {
        let price_list = self
            .prices
            .list_file
            .as_deref()
            .map(|path| read_text(&self.resolve(path.as_ref())))
            .transpose()?;
        let config = LedgerConfig { prices: self.prices.clone(), findings: self.findings.clone() };
        Ledger::new(config, price_list.as_deref()).context("bad price configuration")
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text =
        String::from_utf8(bytes).map_err(|_| anyhow!("{} is not UTF-8. Save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// `log__level` is `level` in `[log]`. The value is taken as a string where one fits, and as TOML otherwise.
fn override_key(root: &mut toml::Table, key: &str, text: String) -> anyhow::Result<Config> {
    let mut attempt = |value: toml::Value| {
        let mut path: Vec<&str> = key.split("__").collect();
        let leaf = path.pop().unwrap_or_default();
        let mut table = &mut *root;
        for name in path {
            let toml::Value::Table(inner) = table.entry(name).or_insert(toml::Table::new().into()) else {
                bail!("`{name}` is not a table");
            };
            table = inner;
        }
        table.insert(leaf.to_owned(), value);
        root.clone().try_into::<Config>().map_err(with_suggestion)
    };
    attempt(text.as_str().into()).or_else(|error| text.parse().map_or(Err(error), attempt))
}

/// serde says "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(error: toml::de::Error) -> anyhow::Error {
    let mut names = error.message().split('`').skip(1).step_by(2);
    let unknown = names.next().filter(|_| error.message().starts_with("unknown "));
    let nearest = unknown.and_then(|unknown| {
        let likeness = names.map(|name| (strsim::jaro_winkler(unknown, name), name));
        likeness.filter(|(score, _)| *score > 0.75).max_by(|left, right| left.0.total_cmp(&right.0))
    });
    let suggestion = nearest.map(|(_, name)| format!("\nDid you mean `{name}`?")).unwrap_or_default();
    anyhow!("{}{suggestion}", error.to_string().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, environment: &[(&str, &str)]) -> Result<Config, String> {
        let environment = environment.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        Config::parse(text, environment).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line_and_a_suggestion() {
        let error = parse("\n[log]\nlevle = 'info'", &[]).err().unwrap();
        assert!(error.contains("line 3") && error.ends_with("Did you mean `level`?"), "{error}");
        let error = parse("", &[("SPANLEDGER_LOG__FORMATT", "json")]).err().unwrap();
        assert!(
            error.contains("SPANLEDGER_LOG__FORMATT") && error.ends_with("Did you mean `format`?"),
            "{error}"
        );
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let environment = [
            ("SPANLEDGER_LISTEN", "127.0.0.1:9"),
            ("SPANLEDGER_INGEST__MAX_WAIT_SECONDS", "7"),
            ("SPANLEDGER_DATA_DIR", "2026"),
            ("SPANLEDGER_PORT", "set by an orchestrator"),
        ];
        let config = parse("listen = '127.0.0.1:1'\nengine_memory_mib = 2000", &environment).unwrap();
        assert_eq!(
            (config.listen.port(), config.ingest.max_wait_seconds, config.memory().unwrap().engine >> 20),
            (9, 7, 2000)
        );
        assert_eq!(config.data_dir, Some("2026".into()));
    }
}
