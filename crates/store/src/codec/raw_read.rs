//! Unpacks what `raw_write` packed, in the same order.

use std::sync::Arc;

use spanledger_model::{
    Attributes, ContentHash, RawEvent, RawLink, RawSource, RawSpan, SpanId, TextSource, Timestamp, TraceId,
    Value,
};

use super::{Reader, corrupt, json_text, tag};
use crate::Result;

/// Stands in for a text that retention has removed.
const GONE: &str = "[content no longer stored]";

/// `packed` has its pages joined.
pub(crate) fn read_raw(packed: &[u8], texts: &dyn TextSource) -> Result<RawSpan> {
    RawReader { input: Reader(packed), texts }.span()
}

struct RawReader<'a> {
    input: Reader<'a>,
    texts: &'a dyn TextSource,
}

impl RawReader<'_> {
    fn span(&mut self) -> Result<RawSpan> {
        let source = Arc::new(self.source()?);
        let (trace_id, span_id) = (TraceId(self.input.array()?), SpanId(self.input.array()?));
        let parent_span_id = self.input.bytes()?.try_into().ok().map(SpanId);
        let start = Timestamp(self.input.number()? as i64);
        Ok(RawSpan {
            source,
            trace_id,
            span_id,
            parent_span_id,
            start,
            end: self.time_after(start)?,
            flags: self.input.number()? as u32,
            kind: self.input.number()? as i32,
            status_code: self.input.number()? as i32,
            dropped_attributes: self.input.number()? as u32,
            dropped_events: self.input.number()? as u32,
            dropped_links: self.input.number()? as u32,
            name: self.string()?,
            trace_state: self.string()?,
            status_message: self.string()?,
            attributes: self.attributes()?,
            events: self.entries(|reader| {
                let time = reader.time_after(start)?;
                Ok(RawEvent { time, name: reader.string()?, attributes: reader.attributes()? })
            })?,
            links: self.entries(Self::link)?,
            log_body: self.value_or_end()?,
        })
    }

    fn source(&mut self) -> Result<RawSource> {
        Ok(RawSource {
            resource: self.attributes()?,
            scope_attributes: self.attributes()?,
            resource_schema_url: self.string()?,
            scope_name: self.string()?,
            scope_version: self.string()?,
            scope_schema_url: self.string()?,
        })
    }

    fn link(&mut self) -> Result<RawLink> {
        Ok(RawLink {
            trace_id: TraceId(self.input.array()?),
            span_id: SpanId(self.input.array()?),
            trace_state: self.string()?,
            attributes: self.attributes()?,
        })
    }

    fn entries<T>(&mut self, mut entry: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        while self.input.byte()? == tag::ENTRY {
            entries.push(entry(self)?);
        }
        Ok(entries)
    }

    fn attributes(&mut self) -> Result<Attributes> {
        self.entries(|reader| Ok((reader.string()?, reader.value_or_end()?.unwrap_or_default())))
    }

    fn value_or_end(&mut self) -> Result<Option<Value>> {
        Ok(Some(match self.input.byte()? {
            tag::END => return Ok(None),
            tag::EMPTY => Value::Empty,
            tag::STRING => Value::String(self.string()?),
            tag::STORED_STRING => Value::String(self.stored_text()?.to_string()),
            tag::QUOTED => Value::String(json_text::quote(&self.stored_text()?)),
            tag::QUOTED_ASCII => Value::String(json_text::quote_as_ascii(&self.stored_text()?)),
            tag::FALSE => Value::Bool(false),
            tag::TRUE => Value::Bool(true),
            tag::INT => Value::Int(self.input.number()? as i64),
            tag::DOUBLE => Value::Double(f64::from_le_bytes(self.input.array()?)),
            tag::BYTES => Value::Bytes(self.input.bytes()?.to_vec()),
            tag::ARRAY => Value::Array(self.values()?),
            tag::MAP => Value::Map(self.attributes()?),
            tag::PIECES => Value::String(self.values()?.iter().filter_map(Value::as_str).collect()),
            _ => return Err(corrupt("unknown kind of value")),
        }))
    }

    fn values(&mut self) -> Result<Vec<Value>> {
        std::iter::from_fn(|| self.value_or_end().transpose()).collect()
    }

    fn stored_text(&mut self) -> Result<Arc<str>> {
        let hash = ContentHash(self.input.array()?);
        Ok(self.texts.text(hash).unwrap_or_else(|| GONE.into()))
    }

    fn string(&mut self) -> Result<String> {
        self.input.string().map(str::to_owned)
    }

    fn time_after(&mut self, start: Timestamp) -> Result<Timestamp> {
        Ok(Timestamp(start.0.wrapping_add(self.input.number()? as i64)))
    }
}
