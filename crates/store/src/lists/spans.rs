//! What a list shows of a span.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{BlockKind, Call, Span, SpanId, TextRef, Timestamp, TraceId};

use super::summaries::PREVIEW_CHARACTERS;
use super::{List, ListPage, PageRequest};
use crate::codec::blob;
use crate::spans::{span_id_of, span_number};
use crate::sql::Sql;
use crate::{Lists, Prompts, Result, Selection};

#[derive(Clone, Debug)]
pub struct ListedSpan {
    /// Without its prompt and attributes.
    pub span: Span,
    /// The call whose first span it is.
    pub call: Option<Call>,
    /// The beginnings of what went in and what came out.
    pub input: Option<Arc<str>>,
    pub output: Option<Arc<str>>,
}

#[derive(clickhouse::Row, Deserialize)]
struct ThinSpanRow {
    trace_id: [u8; 16],
    span_id: u64,
    start: i64,
    end: i64,
    #[serde(with = "serde_bytes")]
    detail: Vec<u8>,
}

fn key_of(id: &str) -> Option<(TraceId, SpanId)> {
    let (trace_id, span_id) = id.split_at_checked(32)?;
    trace_id.parse().ok().zip(span_id.parse().ok())
}

fn output_of(span: &Span) -> Option<TextRef> {
    let words = span.reply.iter().find(|block| block.kind == BlockKind::Text);
    words.or(span.reply.last()).map(|block| block.text).or(span.output)
}

impl Lists {
    pub async fn spans(&self, selection: &Selection, request: &PageRequest) -> Result<ListPage<ListedSpan>> {
        let ListPage { rows, next } = self.ranked_page(List::Spans, selection, request).await?;
        if rows.is_empty() {
            return Ok(ListPage { rows: Vec::new(), next });
        }
        let project = &selection.project;
        let keys: Vec<(TraceId, SpanId)> = rows.iter().filter_map(|row| key_of(&row.id)).collect();
        let at_keys = |span_id: &str| {
            Sql::new(format!("project = ? AND start IN ? AND {span_id} IN ? AND"))
                .bind(project)
                .bind_all(rows.iter().map(|row| row.began))
                .bind_all(keys.iter().map(|(_, span_id)| span_number(*span_id)))
                .append(Sql::trace_in(keys.iter().map(|(trace_id, _)| trace_id)))
        };
        let (mut spans, calls) = tokio::try_join!(
            self.spans_at(at_keys("span_id")),
            self.ledgers.read_calls(project, at_keys("row_id"), "", Prompts::Skip)
        )?;
        let mut calls: HashMap<_, Call> =
            calls.into_iter().map(|call| ((call.trace_id, call.id), call)).collect();
        let hashes: Vec<_> = spans
            .values()
            .flat_map(|span| span.input.into_iter().chain(output_of(span)))
            .map(|text| text.hash)
            .collect();
        let texts = self.contents.text_beginnings(project, hashes, Some(PREVIEW_CHARACTERS)).await?;
        let beginning = |text: Option<TextRef>| texts.get(&text?.hash).cloned();
        let listed = keys.iter().filter_map(|key| {
            let span = spans.remove(key)?;
            let (input, output) = (beginning(span.input), beginning(output_of(&span)));
            Some(ListedSpan { span, call: calls.remove(key), input, output })
        });
        Ok(ListPage { rows: listed.collect(), next })
    }

    /// Of two copies, the one that ends later.
    async fn spans_at(&self, keys: Sql) -> Result<HashMap<(TraceId, SpanId), Span>> {
        let sql = Sql::new("SELECT trace_id, span_id, start, end, detail FROM spans PREWHERE").append(keys);
        let read = |row: ThinSpanRow| {
            let (trace_id, span_id) = (TraceId(row.trace_id), span_id_of(row.span_id));
            let (start, end) = (Timestamp(row.start), Timestamp(row.end));
            Ok(((trace_id, span_id), Span { trace_id, span_id, start, end, ..blob::unpack(&row.detail)? }))
        };
        self.database.fetch_all(sql.then("ORDER BY end")).await?.into_iter().map(read).collect()
    }
}
