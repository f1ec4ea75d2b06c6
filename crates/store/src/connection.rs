//! The HTTP client for ClickHouse, and the settings that every statement relies on.

use std::time::Duration;

use arrow_array::RecordBatch;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use clickhouse_ext_arrow::ArrowClientExt;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use crate::sql::Sql;
use crate::{Result, StoreError};

const DEFAULT_DATABASE: &str = "spanledger";
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

const SETTINGS: [(&str, &str); 10] = [
    // An acknowledgement means stored.
    ("async_insert", "0"),
    ("distributed_foreground_insert", "1"),
    // A resent batch is stored again, which is harmless; skipped, it could lose content that was erased meanwhile.
    ("insert_deduplicate", "0"),
    ("max_partitions_per_insert_block", "0"),
    ("max_query_size", "67108864"),
    // The start time is in every key, so a row's versions share a partition.
    ("do_not_merge_across_partitions_select_final", "1"),
    ("prefer_global_in_and_join", "1"),
    ("cancel_http_readonly_queries_on_client_close", "1"),
    ("log_queries", "0"),
    ("compile_expressions", "0"),
];

/// Where ClickHouse is. It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Endpoint {
    url: String,
    database: String,
    login: Login,
    cluster: Option<String>,
}

#[derive(Clone)]
enum Login {
    EngineKey(String),
    Password { user: String, password: String },
}

impl Endpoint {
    pub(crate) fn embedded(port: u16, key: String) -> Self {
        let url = format!("http://127.0.0.1:{port}");
        Self { url, database: DEFAULT_DATABASE.into(), login: Login::EngineKey(key), cluster: None }
    }

    /// Reads `http[s]://[user[:password]@]host[:port][/database][?cluster=name]`.
    pub fn from_url(text: &str) -> Result<Self> {
        let invalid = |cause: &str| {
            StoreError::Incompatible(format!(
                "the ClickHouse URL {cause}. Write it as http[s]://user:password@host:8123/database"
            ))
        };
        let url = url::Url::parse(text).map_err(|error| invalid(&format!("cannot be read ({error})")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must name ClickHouse's HTTP interface"));
        }
        let mut database = url.path().trim_matches('/').to_owned();
        let mut cluster = None;
        for (key, value) in url.query_pairs() {
            match key.as_ref() {
                "database" => database = value.into_owned(),
                "cluster" => cluster = Some(value.into_owned()),
                _ => return Err(invalid(&format!("has the unknown parameter `{key}`"))),
            }
        }
        if database.is_empty() {
            database = DEFAULT_DATABASE.into();
        }
        let is_plain = |name: &String| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        };
        if !is_plain(&database) || !cluster.iter().all(is_plain) {
            return Err(invalid(
                "may have only letters, digits, `_` and `-` in its database and cluster names",
            ));
        }
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let user = if url.username().is_empty() { "default".into() } else { decode(url.username()) };
        let login = Login::Password { user, password: decode(url.password().unwrap_or_default()) };
        Ok(Self { url: url.origin().ascii_serialization(), database, login, cluster })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self.login, Login::EngineKey(_))
    }
}

#[derive(Clone)]
pub(crate) struct Database {
    client: Client,
    pub endpoint: std::sync::Arc<Endpoint>,
}

impl Database {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let client = http_client(&endpoint.url)?.with_url(&endpoint.url).with_database(&endpoint.database);
        let client = match &endpoint.login {
            Login::EngineKey(key) => {
                client.with_header("X-Engine-Key", key).with_compression(Compression::None)
            }
            Login::Password { user, password } => client.with_user(user).with_password(password),
        };
        let client = SETTINGS.iter().fold(client, |client, (name, value)| client.with_setting(*name, *value));
        Ok(Self { client, endpoint: endpoint.into() })
    }

    pub fn name(&self) -> &str {
        &self.endpoint.database
    }

    pub fn cluster(&self) -> Option<&str> {
        self.endpoint.cluster.as_deref()
    }

    /// The same server, for statements that must work before our database exists.
    pub fn outside(&self) -> Self {
        Self { client: self.client.clone().with_database("system"), endpoint: self.endpoint.clone() }
    }

    pub async fn ping(&self) -> Result<()> {
        within(PING_TIMEOUT, self.client.query("SELECT 1").execute()).await
    }

    pub async fn execute(&self, sql: Sql) -> Result<()> {
        within(STATEMENT_TIMEOUT, sql.into_query(&self.client).execute()).await
    }

    /// For deletions and the like, whose time grows with the store.
    pub async fn execute_without_timeout(&self, sql: Sql) -> Result<()> {
        Ok(sql.into_query(&self.client).execute().await?)
    }

    pub async fn fetch_all<Row: RowOwned + RowRead>(&self, sql: Sql) -> Result<Vec<Row>> {
        within(STATEMENT_TIMEOUT, sql.into_query(&self.client).fetch_all()).await
    }

    pub async fn fetch_one<Row: RowOwned + RowRead>(&self, sql: Sql) -> Result<Row> {
        within(STATEMENT_TIMEOUT, sql.into_query(&self.client).fetch_one()).await
    }

    /// Returns once the rows are on disk.
    pub async fn insert(&self, table: &str, batch: &RecordBatch) -> Result<()> {
        self.insert_all(table, std::slice::from_ref(batch)).await
    }

    /// Batches with the same columns, in one insert.
    pub async fn insert_all(&self, table: &str, batches: &[RecordBatch]) -> Result<()> {
        if batches.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(());
        }
        let mut insert = self.client.insert_arrow(table)?;
        within(STATEMENT_TIMEOUT, async move {
            for batch in batches {
                insert.write(batch).await?;
            }
            insert.end().await
        })
        .await
    }
}

async fn within<T>(
    limit: Duration,
    statement: impl Future<Output = clickhouse::error::Result<T>>,
) -> Result<T> {
    let late = |_| StoreError::Unavailable(format!("no answer in {} s", limit.as_secs()));
    Ok(tokio::time::timeout(limit, statement).await.map_err(late)??)
}

fn http_client(url: &str) -> Result<Client> {
    let mut connector = HttpConnector::new();
    // Nagle's algorithm would add 40 ms to every small insert.
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(Duration::from_secs(5)));
    connector.enforce_http(false);
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // Shorter than any server's keep-alive, so that no statement meets a closing connection.
    builder.pool_idle_timeout(Duration::from_secs(2));
    if !url.starts_with("https:") {
        return Ok(Client::with_http_client(builder.build(connector)));
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
    let tls = hyper_rustls::HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(rustls::crypto::ring::default_provider())
        .map_err(|error| {
            StoreError::Incompatible(format!(
                "no root certificates were found ({error}). Install ca-certificates, or set SSL_CERT_FILE"
            ))
        })?;
    Ok(Client::with_http_client(builder.build(tls.https_only().enable_http1().wrap_connector(connector))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_login_and_the_database() {
        let endpoint =
            Endpoint::from_url("https://ledger:p%40ss@db.example:8443/traces?cluster=main").unwrap();
        assert_eq!(
            (endpoint.url.as_str(), endpoint.database.as_str()),
            ("https://db.example:8443", "traces")
        );
        assert_eq!(endpoint.cluster.as_deref(), Some("main"));
        assert!(
            matches!(endpoint.login, Login::Password { user, password } if user == "ledger" && password == "p@ss")
        );
    }

    #[test]
    fn a_bad_url_is_refused_without_repeating_its_password() {
        for url in
            ["tcp://u:hunter2@db:9000", "http://u:hunter2@db/a`b", "http://u:hunter2@db?secure=1", "db"]
        {
            let message = Endpoint::from_url(url).err().unwrap().to_string();
            assert!(message.contains("Write it as") && !message.contains("hunter2"), "{message}");
        }
    }
}
