//! The CPU work of a write, done for each request by itself.

use arrow_array::RecordBatch;
use foldhash::HashSet;
use spanledger_model::{Batch, ContentHash, Project, Span, SpanOutline, Timestamp, TraceId};

use super::hash_prefix;
use crate::bounds::TimeRange;
use crate::codec::{RawWriter, blob, prompt};
use crate::columns::Columns;
use crate::contents::Content;
use crate::{LoadedSpans, Result, StoreError, spans};

pub(super) struct Prepared {
    pub project: Project,
    pub received_at: Timestamp,
    pub spans: RecordBatch,
    pub contents: Vec<(ContentHash, Content)>,
    pub links: HashSet<Link>,
    pub trace_ids: HashSet<TraceId>,
    pub starts: TimeRange,
    pub weight: u64,
    /// Each day of its spans becomes a part in a partition of its own.
    pub days: HashSet<u16>,
    /// As they would be read back.
    pub loaded: LoadedSpans,
}

impl Prepared {
    pub fn bytes(&self) -> usize {
        let contents: usize = self.contents.iter().map(|(_, content)| content.bytes().len()).sum();
        self.spans.get_array_memory_size() + contents
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Link {
    pub hash_prefix: u64,
    pub day: u16,
    pub trace_id: TraceId,
    pub is_prompt_page: bool,
}

struct SpanRow<'a> {
    span: &'a Span,
    outline: SpanOutline,
    has_paged_prompt: bool,
    detail: Vec<u8>,
    prompt: Vec<u8>,
    raw: Vec<u8>,
}

pub(super) fn prepare(mut batch: Batch) -> Result<Prepared> {
    let (project, now) = (batch.texts.project(), Timestamp::now());
    // A span that is read again keeps its time.
    for record in batch.records.iter_mut().filter(|record| record.span.received_at == Timestamp::default()) {
        record.span.received_at = now;
    }
    let mut writer = RawWriter::new(&batch.texts);
    let (mut links, mut pages) = (HashSet::default(), HashSet::default());
    let mut rows = Vec::with_capacity(batch.records.len());
    for record in &batch.records {
        let span = &record.span;
        let day = span.start.day();
        let link = |is_prompt_page| {
            move |hash| Link { hash_prefix: hash_prefix(hash), day, trace_id: span.trace_id, is_prompt_page }
        };
        let prompt = prompt::write(&span.prompt, writer.contents())?;
        let has_paged_prompt = !writer.contents().named.is_empty();
        pages.extend(&writer.contents().named);
        links.extend(writer.contents().named.drain(..).map(link(true)));
        let raw = writer.write(&record.raw);
        links.extend(writer.contents().named.drain(..).chain(span.text_hashes()).map(link(false)));
        let outline = SpanOutline::of(project, span, batch.revision);
        rows.push(SpanRow { span, outline, has_paged_prompt, detail: blob::pack(span)?, prompt, raw });
    }
    // A dialect may have read a text and then dropped it. Nothing would ever name or remove it.
    let named: HashSet<u64> = links.iter().map(|link| link.hash_prefix).collect();
    let mut contents = writer.into_contents();
    contents.retain(|(hash, _)| named.contains(&hash_prefix(*hash)));

    let columns = span_columns(project, &rows)?;
    let spans: Vec<Span> = batch.records.into_iter().map(|record| record.span).collect();
    let starts = TimeRange::around(spans.iter().map(|span| span.start));
    Ok(Prepared {
        project: project.clone(),
        received_at: now,
        spans: columns,
        contents,
        links,
        trace_ids: spans.iter().map(|span| span.trace_id).collect(),
        starts: starts.ok_or_else(|| StoreError::Internal("a batch is empty".into()))?,
        weight: spans.iter().map(|span| u64::from(span.weight())).sum(),
        days: spans.iter().map(|span| span.start.day()).collect(),
        loaded: LoadedSpans { spans, pages },
    })
}

fn span_columns<'a>(project: &'a Project, rows: &'a [SpanRow<'a>]) -> Result<RecordBatch> {
    Columns::new(rows)
        .text("project", |_| project.as_str())
        .id("trace_id", |row| row.span.trace_id.0)
        .number("span_id", |row| spans::span_number(row.span.span_id))
        .number("parent_span_id", |row| row.span.parent_span_id.map_or(0, spans::span_number))
        .number("start", |row| row.span.start.0)
        .number("end", |row| row.span.end.0)
        .number("received_at", |row| row.span.received_at.0)
        .text("origin", |row| row.span.origin.into())
        .text("kind", |row| row.span.kind.into())
        .text("name", |row| &row.span.name)
        .flag("failed", |row| row.span.failure.is_some())
        .text("model", |row| {
            let facts = row.span.model.as_deref();
            facts
                .and_then(|facts| facts.response_model.as_deref().or(facts.request_model.as_deref()))
                .unwrap_or("")
        })
        .text("tool", |row| row.span.tool.as_ref().map_or("", |tool| &tool.name))
        .number("revision", |row| row.outline.revision)
        .number("weight", |row| row.outline.weight)
        .number("response_key", |row| row.outline.response_key)
        .number("usage_key", |row| row.outline.usage_key)
        .number("source_key", |row| row.outline.source_key)
        .number("traits", |row| row.outline.traits.0)
        .flag("has_paged_prompt", |row| row.has_paged_prompt)
        .numbers("text_keys", |row| {
            // The prompt's texts come first.
            let in_pages = if row.has_paged_prompt { row.span.prompt.len() } else { 0 };
            row.span.text_hashes().skip(in_pages).map(hash_prefix)
        })
        .attributes(|row| &row.span.attributes)
        .bytes("detail", |row| &row.detail)
        .bytes("prompt", |row| &row.prompt)
        .bytes("raw", |row| &row.raw)
        .finish()
}
