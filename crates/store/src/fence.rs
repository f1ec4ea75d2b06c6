//! Inserts that the database refuses once the writer's lease has ended.
//!
//! A server that was frozen cannot know that it is late. So the database compares the lease with its own clock, as the
//! rows arrive.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field};
use spanledger_model::Timestamp;

/// `lease_ends` is by the database's clock.
pub(crate) fn fenced_insert(table: &str, batch: &RecordBatch, lease_ends: Timestamp) -> String {
    let fields = batch.schema_ref().fields();
    let names: Vec<String> = fields.iter().map(|field| format!("`{}`", field.name())).collect();
    let columns: Vec<String> =
        fields.iter().zip(&names).map(|(field, name)| format!("{name} {}", column_type(field))).collect();
    format!(
        "INSERT INTO {table} ({}) SELECT * FROM input('{}') \
         WHERE throwIf(toUnixTimestamp(nowInBlock()) >= {}, 'the lease has ended') = 0 FORMAT ArrowStream",
        names.join(", "),
        columns.join(", "),
        lease_ends.0 / 1_000_000_000
    )
}

fn column_type(field: &Field) -> String {
    match field.data_type() {
        DataType::List(item) => format!("Array({})", value_type(item.data_type())),
        other if field.is_nullable() => format!("Nullable({})", value_type(other)),
        other => value_type(other),
    }
}

fn value_type(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::Binary => "String".to_owned(),
        DataType::FixedSizeBinary(length) => format!("FixedString({length})"),
        // Arrow and ClickHouse have the same names for numbers.
        number => number.to_string(),
    }
}
