//! The embedded engine's users. It cannot make any in SQL.

use sha2::{Digest, Sha256};

use crate::console::views_database;
use crate::endpoint::DEFAULT_DATABASE;

pub(crate) const CONSOLE_USER: &str = "console";

/// ClickHouse lets any user read these, whatever the grants. A row policy closes them.
const OPEN_SYSTEM_TABLES: &str = "aggregate_function_combinators collations columns completions contributors \
    current_roles data_type_families database_engines databases dictionary_layouts disk_types enabled_roles formats \
    functions licenses privileges quota_usage settings table_engines table_functions tables time_zones";

/// They only save time or memory, and an older ClickHouse server lacks some.
const SETTINGS: [(&str, &str); 7] = [
    // The default hands each read to a pool of threads.
    ("local_filesystem_read_method", "pread"),
    ("max_read_buffer_size_local_fs", "65536"),
    // Most queries take a few milliseconds, and keeping these takes a tenth of that.
    ("use_statistics", "0"),
    ("use_statistics_for_part_pruning", "0"),
    ("allow_statistics_optimize", "0"),
    ("collect_hash_table_stats_during_aggregation", "0"),
    ("use_query_condition_cache", "0"),
];

/// It tells nothing of the engine's key.
pub(crate) fn console_password(engine_key: &str) -> String {
    const_hex::encode(Sha256::digest(engine_key))
}

pub(super) fn users_config(engine_key: &str) -> String {
    let refusal =
        "<filter>throwIf(1, 'System tables are closed. DESCRIBE shows the columns of a view')</filter>";
    let closed: String =
        OPEN_SYSTEM_TABLES.split_whitespace().map(|table| format!("<{table}>{refusal}</{table}>")).collect();
    let settings = SETTINGS.map(|(name, value)| format!("<{name}>{value}</{name}>")).concat();
    format!(
        "<clickhouse>
  <profiles><default>{settings}</default></profiles>
  <quotas><default/></quotas>
  <users>
    <default><password/><networks><ip>127.0.0.1</ip></networks></default>
    <{CONSOLE_USER}>
      <password>{}</password>
      <networks><ip>127.0.0.1</ip></networks>
      <grants><query>GRANT SELECT ON {}.*</query></grants>
      <databases><system>{closed}</system></databases>
    </{CONSOLE_USER}>
  </users>
</clickhouse>
",
        console_password(engine_key),
        views_database(DEFAULT_DATABASE)
    )
}
