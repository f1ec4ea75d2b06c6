//! A request as the journal stores it: its length, a hash of the rest, and its rows as versioned MessagePack.

use std::borrow::Cow;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use spanledger_model::{ContentHash, Project, Timestamp, TraceId};

use crate::codec::blob;
use crate::contents::Content;
use crate::ingest::prepare::{Link, Prepared};
use crate::{LoadedSpans, Result, StoreError, TimeRange};

pub(in crate::ingest) struct Record(Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredRequest<'a> {
    project: Project,
    received_at: i64,
    /// An Arrow stream, whose columns are named as in `spans`.
    spans: ByteBuf,
    texts: Vec<(ContentHash, Cow<'a, str>)>,
    pages: Vec<(ContentHash, Cow<'a, serde_bytes::Bytes>)>,
    /// Each with its hash's prefix, its day, and whether it is to a page of a prompt.
    links: Vec<(TraceId, u64, u16, bool)>,
    trace_ids: Vec<TraceId>,
    starts: (i64, i64),
    weight: u64,
}

fn checksum(payload: &[u8]) -> [u8; 16] {
    ContentHash::of(&Project::default(), payload).0
}

fn arrow_failure(error: arrow_schema::ArrowError) -> StoreError {
    StoreError::Corrupt(format!("the spans of a request in the journal: {error}"))
}

impl Record {
    pub fn of(prepared: &Prepared) -> Result<Self> {
        let stream = Vec::with_capacity(prepared.spans.get_array_memory_size() + 8192);
        let mut spans = StreamWriter::try_new(stream, prepared.spans.schema_ref()).map_err(arrow_failure)?;
        spans.write(&prepared.spans).map_err(arrow_failure)?;
        let (mut texts, mut pages) = (Vec::new(), Vec::new());
        for (hash, content) in &prepared.contents {
            match content {
                Content::Text(text) => texts.push((*hash, Cow::Borrowed(&**text))),
                Content::Page(page) => pages.push((*hash, Cow::Borrowed(serde_bytes::Bytes::new(page)))),
            }
        }
        let link = |link: &Link| (link.trace_id, link.hash_prefix, link.day, link.is_prompt_page);
        let payload = blob::pack(&StoredRequest {
            project: prepared.project.clone(),
            received_at: prepared.received_at.0,
            spans: ByteBuf::from(spans.into_inner().map_err(arrow_failure)?),
            texts,
            pages,
            links: prepared.links.iter().map(link).collect(),
            trace_ids: prepared.trace_ids.iter().copied().collect(),
            starts: (prepared.starts.first.0, prepared.starts.last.0),
            weight: prepared.weight,
        })?;
        Ok(Self([&(payload.len() as u32).to_le_bytes()[..], &checksum(&payload), &payload].concat()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The requests up to the first record that is not whole, and how many bytes follow them.
    pub fn read_all(mut bytes: &[u8]) -> Result<(Vec<Prepared>, usize)> {
        let mut requests = Vec::new();
        while let Some((payload, rest)) = whole_payload(bytes) {
            requests.push(read_request(blob::unpack(payload)?)?);
            bytes = rest;
        }
        Ok((requests, bytes.len()))
    }
}

fn whole_payload(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (expected, rest) = rest.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        .filter(|(payload, _)| checksum(payload) == *expected)
}

fn read_request(stored: StoredRequest) -> Result<Prepared> {
    let spans = StreamReader::try_new(&stored.spans[..], None).map_err(arrow_failure)?.next();
    let spans = spans.ok_or_else(|| StoreError::Corrupt("a request in the journal has no spans".into()))?;
    let texts = stored.texts.into_iter().map(|(hash, text)| (hash, Content::Text(text.into())));
    let pages = stored.pages.into_iter().map(|(hash, page)| (hash, Content::Page(page[..].into())));
    let link =
        |(trace_id, hash_prefix, day, is_prompt_page)| Link { hash_prefix, day, trace_id, is_prompt_page };
    Ok(Prepared {
        project: stored.project,
        received_at: Timestamp(stored.received_at),
        spans: spans.map_err(arrow_failure)?,
        contents: texts.chain(pages).collect(),
        links: stored.links.into_iter().map(link).collect(),
        trace_ids: stored.trace_ids.into_iter().collect(),
        starts: TimeRange { first: Timestamp(stored.starts.0), last: Timestamp(stored.starts.1) },
        weight: stored.weight,
        // They only say how a request is grouped with others.
        days: Default::default(),
        loaded: LoadedSpans::default(),
    })
}

#[cfg(test)]
mod tests {
    use spanledger_model::{Batch, Span, TextSet};

    use super::*;
    use crate::ingest::prepare::prepare;

    fn request(words: &str) -> Prepared {
        let mut texts = TextSet::new("shop".parse().unwrap());
        let span =
            Span { trace_id: TraceId([7; 16]), input: Some(texts.add(words, |_, _| 1)), ..Span::default() };
        let records = vec![spanledger_model::Record { span, raw: Default::default() }];
        prepare(Batch { records, texts, revision: 1 }).unwrap()
    }

    #[test]
    fn a_file_that_is_cut_or_damaged_gives_the_whole_requests_before_that_place() {
        let requests = [request("first"), request("second")];
        let [first, second] = requests.each_ref().map(|request| Record::of(request).unwrap().0);
        let file = [&first[..], &second].concat();
        let (read, unread) = Record::read_all(&file).unwrap();
        assert_eq!((read.len(), unread), (2, 0));
        for (read, sent) in read.iter().zip(&requests) {
            assert!(read.spans == sent.spans && read.links == sent.links && read.trace_ids == sent.trace_ids);
            assert_eq!((&read.project, read.starts, read.weight), (&sent.project, sent.starts, sent.weight));
            assert_eq!(read.contents[0].1.text(), sent.contents[0].1.text());
        }
        for place in (first.len()..file.len()).step_by(97) {
            let mut damaged = file.clone();
            damaged[place] ^= 1;
            for bytes in [&file[..place], &damaged] {
                let (read, unread) = Record::read_all(bytes).unwrap();
                assert_eq!((read.len(), unread), (1, bytes.len() - first.len()));
            }
        }
    }
}
