//! What each instrumentation library gave, counted in traces.

use serde::Deserialize;
use spanledger_model::{Notice, Signal, Timestamp, TraceId};
use strum::VariantArray;

use crate::filter::Table;
use crate::sql::Sql;
use crate::{Measures, Result, Selection};

const MAX_LIBRARIES: usize = 200;
const MAX_NAMES: usize = 20;

#[derive(Clone, Debug)]
pub struct LibraryCount {
    pub name: String,
    pub traces: u64,
    /// The traces in which it gave each signal.
    pub signals: Vec<(Signal, u64)>,
    /// Each list is in order, and has at most twenty.
    pub services: Vec<String>,
    pub unread_keys: Vec<String>,
    /// The latest trace in which it has a span that could not be read.
    pub unread_example: Option<TraceId>,
    pub last_seen: Timestamp,
}

#[derive(clickhouse::Row, Deserialize)]
struct LibraryRow {
    library_name: String,
    trace_count: u64,
    counts: Vec<u64>,
    services: Vec<String>,
    unread: Vec<String>,
    example: [u8; 16],
    last: i64,
}

impl Measures {
    /// The commonest first, and at most 200. With `only`, just the traces in which a library gave that signal count.
    pub async fn library_counts(
        &self,
        selection: &Selection,
        only: Option<Signal>,
    ) -> Result<Vec<LibraryCount>> {
        let gave = |signal: Signal| format!("bitAnd(given, {}) != 0", signal.bit());
        let counts: Vec<String> =
            Signal::VARIANTS.iter().map(|signal| format!("countIf({})", gave(*signal))).collect();
        let (counts, is_unread) = (counts.join(", "), gave(Signal::UnreadCall));
        let mut is_wanted = only.map_or("1".to_owned(), gave);
        if only == Some(Signal::UnreadCall) {
            // It says the same, and has an index.
            is_wanted += &format!(" AND has(notices, '{}')", Notice::UnreadModelCall);
        }
        let sql = Sql::new(format!(
            "SELECT CAST(library, 'String') AS library_name, count() AS trace_count, [{counts}] AS counts,
                arraySort(groupUniqArrayIf({MAX_NAMES})(CAST(service, 'String'), service != '')) AS services,
                arraySort(groupUniqArrayArrayIf({MAX_NAMES})(splitByChar('\\n', CAST(keys, 'String')), {is_unread})) AS unread,
                argMaxIf(trace_id, start, {is_unread}) AS example, max(start) AS last
            FROM traces FINAL ARRAY JOIN libraries AS library, library_signals AS given, library_unread_keys AS keys
            WHERE {is_wanted} AND"
        ))
        .append(selection.condition(Table::Traces))
        .then(format!("GROUP BY library_name ORDER BY trace_count DESC, library_name LIMIT {MAX_LIBRARIES}"));
        let read = |row: LibraryRow| LibraryCount {
            name: row.library_name,
            traces: row.trace_count,
            signals: Signal::VARIANTS.iter().copied().zip(row.counts).collect(),
            services: row.services,
            unread_example: (!row.unread.is_empty()).then_some(TraceId(row.example)),
            unread_keys: row.unread,
            last_seen: Timestamp(row.last),
        };
        Ok(self.database.fetch_all(sql).await?.into_iter().map(read).collect())
    }
}
