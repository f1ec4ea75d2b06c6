//! Shows why a search found a trace.

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::TraceId;
use spanledger_model::filter::Pattern;

use super::summaries::PREVIEW_CHARACTERS;
use crate::filter::{Table, text_condition};
use crate::sql::Sql;
use crate::{Result, Selection, Store, TimeRange};

const CHARACTERS_BEFORE: usize = 40;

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

impl Store {
    /// For each of these traces that has one, a stretch of a text that holds the pattern.
    pub(super) async fn excerpts(
        &self,
        selection: &Selection,
        starts: TimeRange,
        trace_ids: &[TraceId],
        pattern: &Pattern,
    ) -> Result<HashMap<TraceId, String>> {
        let links = Sql::new("SELECT trace_id, min(hash_prefix) AS prefix")
            .append(selection.scope(Table::Traces, starts).links_to(pattern))
            .then("AND")
            .append(Sql::trace_in(trace_ids))
            .then("GROUP BY trace_id");
        let links: Vec<LinkRow> = self.database.fetch_all(links).await?;
        if links.is_empty() {
            return Ok(HashMap::default());
        }
        let sought = pattern.pieces().iter().find(|piece| !piece.is_empty()).map_or("", String::as_str);
        let texts = Sql::new(format!(
            "WITH greatest(1, positionCaseInsensitiveUTF8(text, ?) - {CHARACTERS_BEFORE}) AS first
            SELECT reinterpretAsUInt64(hash) AS prefix, first > 1 AS is_cut,
                toValidUTF8(substringUTF8(text, first, {PREVIEW_CHARACTERS})) AS excerpt
            FROM contents WHERE project = ? AND prefix IN ? AND"
        ))
        .bind(sought)
        .bind(&selection.project)
        .bind_all(links.iter().map(|link| link.prefix))
        .append(text_condition(pattern));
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
