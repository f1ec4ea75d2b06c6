//! The ClickHouse engine, migrations, writes and queries.
