//! The HTTP client for ClickHouse, and the settings that every statement relies on.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use bytes::Bytes;
use clickhouse::query::Query;
use clickhouse::{Client, Compression, RowOwned, RowRead};
use clickhouse_ext_arrow::ArrowClientExt;
use futures_util::future::BoxFuture;
use futures_util::{Stream, stream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use spanledger_model::Timestamp;

use crate::endpoint::{Endpoint, Login};
use crate::fence::fenced_insert;
use crate::metrics;
use crate::read_queue::{Need, ReadQueue};
use crate::sql::Sql;
use crate::{Result, StoreError};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const MUTATION_POLL: Duration = Duration::from_millis(100);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

const SETTINGS: [(&str, &str); 20] = [
    // An acknowledgement means stored.
    ("async_insert", "0"),
    ("distributed_foreground_insert", "1"),
    // A resent batch is stored again, which is harmless; skipped, it could lose content that was erased meanwhile.
    ("insert_deduplicate", "0"),
    // Reads drop copies anyway, so an insert need not.
    ("optimize_on_insert", "0"),
    ("max_partitions_per_insert_block", "0"),
    ("max_query_size", "67108864"),
    // The start time is in every key, so a row's versions share a partition.
    ("do_not_merge_across_partitions_select_final", "1"),
    ("optimize_move_to_prewhere_if_final", "1"),
    ("prefer_global_in_and_join", "1"),
    // A larger set, such as the texts with a common word, skips nothing and takes gigabytes to match against a key.
    ("use_index_for_in_with_subqueries_max_values", "100000"),
    // Reads and writes go to the same replica while it is up, so that settling sees what ingest wrote.
    ("load_balancing", "in_order"),
    ("prefer_localhost_replica", "0"),
    // Behind a load balancer, as on ClickHouse Cloud, a replica first catches up. A plain MergeTree ignores it.
    ("select_sequential_consistency", "1"),
    ("mutations_sync", "2"),
    // Rows that are being deleted are gone for every read, before their files are rewritten.
    ("apply_mutations_on_fly", "1"),
    ("allow_nondeterministic_mutations", "1"),
    ("cancel_http_readonly_queries_on_client_close", "1"),
    // Results are small, and starting the threads takes longer than formatting them.
    ("output_format_parallel_formatting", "0"),
    ("log_queries", "0"),
    ("compile_expressions", "0"),
];

#[derive(Clone)]
pub(crate) struct Database {
    client: Arc<Client>,
    pub endpoint: Arc<Endpoint>,
    /// Where reads wait for their turn.
    read_queue: Option<ReadQueue>,
    /// When the database begins to refuse inserts.
    lease_ends: Option<Timestamp>,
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
        Ok(Self { client: client.into(), endpoint: endpoint.into(), read_queue: None, lease_ends: None })
    }

    pub fn queued_in(&self, queue: ReadQueue) -> Self {
        Self { read_queue: Some(queue), ..self.clone() }
    }

    /// Its reads wait in the same queue.
    pub fn as_other_user(&self, endpoint: Endpoint) -> Result<Self> {
        Ok(Self { read_queue: self.read_queue.clone(), ..Self::connect(endpoint)? })
    }

    pub fn fenced(&self, lease_ends: Timestamp) -> Self {
        Self { lease_ends: Some(lease_ends), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.endpoint.database
    }

    /// Every server that holds tables: the nodes of a cluster, or just this one.
    pub fn nodes(&self) -> Vec<Self> {
        let Some(cluster) = &self.endpoint.cluster else { return vec![self.clone()] };
        let node = |url| Self { client: Client::clone(&self.client).with_url(url).into(), ..self.clone() };
        cluster.node_urls.iter().map(node).collect()
    }

    /// The name under which each node holds its own rows of a table.
    pub fn local(&self, table: &str) -> String {
        let suffix = if self.endpoint.cluster.is_some() { crate::cluster::LOCAL_SUFFIX } else { "" };
        format!("{table}{suffix}")
    }

    pub async fn execute_on_each_node(&self, sql: Sql) -> Result<()> {
        for node in self.nodes() {
            node.execute_without_timeout(sql.clone()).await?;
        }
        Ok(())
    }

    /// Runs `ALTER TABLE … command` wherever the table's rows are, and returns once their files are rewritten.
    pub async fn mutate(&self, table: &str, command: Sql) -> Result<()> {
        debug_assert!(!command.has_subquery(), "every read of the table would fail until it has run");
        self.execute_on_each_node(Sql::new(format!("ALTER TABLE {}", self.local(table))).append(command))
            .await
    }

    /// Returns once no read sees the rows. Until their files are rewritten, each read of the table tests the condition.
    pub async fn delete_in_background(&self, table: &str, condition: Sql) -> Result<()> {
        self.mutate(table, Sql::new("DELETE WHERE").append(condition).then("SETTINGS mutations_sync = 0"))
            .await
    }

    /// Returns once the mutations that have begun by now have rewritten their files.
    pub async fn finish_mutations(&self) -> Result<()> {
        const UNFINISHED: &str = "SELECT concat(table, ' ', mutation_id) AS id FROM system.mutations
            WHERE database = currentDatabase() AND NOT is_done
            AND NOT throwIf(NOT is_done AND latest_fail_reason != '' AND create_time < now() - 600, 'a mutation keeps failing')";
        for node in self.nodes() {
            let mut waiting: Vec<String> = node.fetch_all(Sql::new(UNFINISHED)).await?;
            while !waiting.is_empty() {
                tokio::time::sleep(MUTATION_POLL).await;
                waiting = node.fetch_all(Sql::new(UNFINISHED).then("AND id IN ?").bind_all(waiting)).await?;
            }
        }
        Ok(())
    }

    /// Touches no file unless a row matches.
    pub async fn delete_where(&self, table: &str, condition: Sql) -> Result<()> {
        let any = Sql::new(format!("SELECT 1 FROM {table} WHERE")).append(condition.clone()).then("LIMIT 1");
        if observed("maintenance", self.query(any).fetch_all::<u8>()).await?.is_empty() {
            return Ok(());
        }
        self.mutate(table, Sql::new("DELETE WHERE").append(condition)).await
    }

    /// The same server, for statements that must work before our database exists.
    pub fn outside(&self) -> Self {
        Self { client: Client::clone(&self.client).with_database("system").into(), ..self.clone() }
    }

    fn query(&self, sql: Sql) -> Query {
        let sql = if self.endpoint.is_embedded() { sql.for_embedded() } else { sql };
        sql.into_query(&self.client)
    }

    pub async fn ping(&self) -> Result<()> {
        within("ping", PING_TIMEOUT, self.client.query("SELECT 1").fetch_all::<u8>()).await.map(drop)
    }

    pub async fn execute(&self, sql: Sql) -> Result<()> {
        within("execute", STATEMENT_TIMEOUT, self.query(sql).execute()).await
    }

    /// For deletions and the like, whose time grows with the store.
    pub async fn execute_without_timeout(&self, sql: Sql) -> Result<()> {
        observed("maintenance", self.query(sql).execute()).await
    }

    pub async fn fetch_all<Row: RowOwned + RowRead + Send>(&self, sql: Sql) -> Result<Vec<Row>> {
        let (mut query, mut need) = (self.query(sql), Need::Usual);
        loop {
            let mut admission = None;
            if let Some(queue) = &self.read_queue {
                query = within_memory(query, admission.insert(queue.admit(need).await).bytes);
            }
            let (attempt, mut rows) = (query.clone(), Vec::new());
            let fetch = Box::pin(async {
                rows = attempt.fetch_all().await?;
                Ok(())
            });
            match select(fetch).await {
                Err(StoreError::OutOfMemory(_)) if admission.is_some() && need == Need::Usual => {
                    need = Need::AllShares
                }
                outcome => return outcome.map(|()| rows),
            }
        }
    }

    pub async fn fetch_one<Row: RowOwned + RowRead + Send>(&self, sql: Sql) -> Result<Row> {
        // Reading to the end lets the connection be used again.
        self.fetch_all(sql).await?.pop().ok_or_else(|| StoreError::Internal("a query gave no row".into()))
    }

    /// The result in one of ClickHouse's formats, with no limit in time or size.
    pub fn stream(&self, sql: Sql, format: &str) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let mut query = self.query(sql);
        // It takes no place in the queue, where a slow download would hold up every page.
        if let Some(queue) = &self.read_queue {
            query = within_memory(query, queue.all_bytes());
        }
        let cursor = query.fetch_bytes(format)?;
        Ok(stream::try_unfold(cursor, async |mut cursor| {
            Ok(cursor.next().await?.map(|chunk| (chunk, cursor)))
        }))
    }

    /// Runs a user's text as it is. The inner error is ClickHouse's refusal of it, and `None` an answer that is too long.
    pub async fn fetch_as_typed(
        &self,
        text: &str,
        format: &str,
        settings: &[(&str, String)],
        max_bytes: u64,
    ) -> Result<Result<Option<Vec<u8>>, String>> {
        let mut query = self.client.query_raw(text);
        let mut admission = None;
        if let Some(queue) = &self.read_queue {
            query = within_memory(query, admission.insert(queue.admit(Need::Usual).await).bytes);
        }
        let query = settings.iter().fold(query, |query, (name, value)| query.with_setting(*name, value));
        let fetch = async {
            let (mut cursor, mut body) = (query.fetch_bytes(format)?, Vec::new());
            loop {
                match cursor.next().await {
                    Ok(Some(chunk)) if (body.len() + chunk.len()) as u64 > max_bytes => return Ok(Ok(None)),
                    Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                    Ok(None) => return Ok(Ok(Some(body))),
                    Err(clickhouse::error::Error::BadResponse(exception)) => return Ok(Err(exception)),
                    Err(error) => return Err(error),
                }
            }
        };
        within("console", STATEMENT_TIMEOUT, fetch).await
    }

    pub async fn insert_native(
        &self,
        table: &str,
        chunks: impl Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<()> {
        let sql =
            format!("INSERT INTO {table} SETTINGS min_insert_block_size_bytes = 33554432 FORMAT Native");
        let mut insert = self.client.insert_formatted_with(sql).buffered();
        for chunk in chunks {
            insert.write_buffered(&chunk?);
            insert.flush().await?;
        }
        Ok(insert.end().await?)
    }

    /// Returns once the rows are on disk.
    pub async fn insert(&self, table: &str, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut insert = match self.lease_ends {
            Some(lease_ends) => self.client.insert_arrow_with(&fenced_insert(table, batch, lease_ends)),
            None => self.client.insert_arrow(table)?,
        };
        within("insert", STATEMENT_TIMEOUT, async move {
            insert.write(batch).await?;
            insert.end().await
        })
        .await
    }
}

/// Large groupings and sorts go to disk before they reach the limit.
fn within_memory(query: Query, bytes: u64) -> Query {
    query
        .with_setting("max_memory_usage", bytes.to_string())
        .with_setting("max_bytes_before_external_group_by", (bytes / 2).to_string())
        .with_setting("max_bytes_before_external_sort", (bytes / 2).to_string())
}

/// Not generic, so that it is not compiled again for each type of row.
async fn select(fetch: BoxFuture<'_, clickhouse::error::Result<()>>) -> Result<()> {
    within("select", STATEMENT_TIMEOUT, fetch).await
}

async fn within<T>(
    operation: &str,
    limit: Duration,
    statement: impl Future<Output = clickhouse::error::Result<T>>,
) -> Result<T> {
    let late = |_| StoreError::Unavailable(format!("no answer in {} s", limit.as_secs()));
    observed(operation, async {
        Ok::<_, StoreError>(tokio::time::timeout(limit, statement).await.map_err(late)??)
    })
    .await
}

async fn observed<T, E: Into<StoreError>>(
    operation: &str,
    statement: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let _timer = metrics::STATEMENT_SECONDS.with_label_values(&[operation]).start_timer();
    let outcome = statement.await.map_err(Into::into);
    if let Err(error) = &outcome {
        metrics::ERRORS.with_label_values(&[operation, error.into()]).inc();
    }
    outcome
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
