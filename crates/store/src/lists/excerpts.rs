//! Shows why a search found a trace.

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use spanledger_model::filter::Pattern;
use spanledger_model::{Phrase, TraceId};

use super::summaries::PREVIEW_CHARACTERS;
use crate::contents::AS_STORED;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Lists, Result, Selection, TimeRange};

const CHARACTERS_BEFORE: usize = 32;
/// How many of a trace's matching texts are considered.
const TEXTS_PER_TRACE: usize = 8;

#[derive(clickhouse::Row, Deserialize)]
struct LinkRow {
    trace_id: [u8; 16],
    prefix: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct ExcerptRow {
    prefix: u64,
    is_cut: u8,
    excerpt: String,
}

/// One link for each row: to the text that the fewest others share, so seldom to a system prompt.
fn most_telling(mut links: Vec<LinkRow>, rows_of_traces: &HashMap<TraceId, usize>) -> Vec<LinkRow> {
    let mut uses: HashMap<u64, usize> = HashMap::default();
    links.iter().for_each(|link| *uses.entry(link.prefix).or_default() += 1);
    let row_of = |link: &LinkRow| rows_of_traces.get(&TraceId(link.trace_id)).copied();
    links.sort_by_key(|link| (row_of(link), uses[&link.prefix], link.prefix));
    links.dedup_by_key(|link| row_of(link));
    links
}

/// As a range, which the key of `contents` can find.
fn hash_begins_with(prefix: u64) -> Sql {
    let prefix = const_hex::encode(prefix.to_le_bytes());
    Sql::new("hash BETWEEN toFixedString(unhex(?), 16) AND toFixedString(unhex(?), 16)")
        .bind(format!("{prefix:0<32}"))
        .bind(format!("{prefix:f<32}"))
}

impl Lists {
    /// For one trace of each row that has one, a stretch of a text that holds the pattern.
    pub(super) async fn excerpts(
        &self,
        selection: &Selection,
        starts: TimeRange,
        rows_of_traces: &HashMap<TraceId, usize>,
        pattern: &Pattern,
    ) -> Result<HashMap<TraceId, String>> {
        let links = Sql::new("SELECT trace_id, hash_prefix AS prefix")
            .append(selection.scope(Table::Traces, starts).links_to(pattern))
            .then("AND")
            .append(Sql::trace_in(rows_of_traces.keys()))
            .then(format!("LIMIT {TEXTS_PER_TRACE} BY trace_id"));
        let links = most_telling(self.database.fetch_all(links).await?, rows_of_traces);
        if links.is_empty() {
            return Ok(HashMap::default());
        }
        let sought = pattern.pieces().iter().find(|piece| !piece.is_empty()).map_or("", String::as_str);
        let texts = Sql::new(format!(
            "WITH greatest(1, positionUTF8(text, extract(text, ?)) - {CHARACTERS_BEFORE}) AS first
            SELECT reinterpretAsUInt64(hash) AS prefix, first > 1 AS is_cut,
                toValidUTF8(substringUTF8(text, first, {PREVIEW_CHARACTERS})) AS excerpt
            FROM contents WHERE project = ? AND ("
        ));
        let prefixes: HashSet<u64> = links.iter().map(|link| link.prefix).collect();
        let wanted = Sql::join(prefixes.into_iter().map(hash_begins_with), "OR");
        let texts = texts
            .bind(Phrase::expression(&[sought]))
            .bind(&selection.project)
            .append(wanted)
            .then(")")
            .then(AS_STORED);
        let rows: Vec<ExcerptRow> = self.database.fetch_all(texts).await?;
        let shown = |row: ExcerptRow| {
            (row.prefix, if row.is_cut == 1 { format!("…{}", row.excerpt) } else { row.excerpt })
        };
        let excerpts: HashMap<u64, String> = rows.into_iter().map(shown).collect();
        Ok(links
            .iter()
            .filter_map(|link| Some((TraceId(link.trace_id), excerpts.get(&link.prefix)?.clone())))
            .collect())
    }
}
