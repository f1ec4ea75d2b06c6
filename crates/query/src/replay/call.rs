//! One call with its prompt and reply.

use serde::Serialize;
use spanledger_ledger::describe_notice_from;
use spanledger_model::{Call, CallRef, Notice, Project, SpanId, TraceId};
use utoipa::ToSchema;

use super::{Passage, PromptPart, Session, fill_passages};
use crate::{QueryError, Reader, Result, wire};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NoticeDetail {
    pub notice: Notice,
    pub title: &'static str,
    pub explanation: &'static str,
    pub fix: Option<&'static str>,
    /// The setting that `fix` speaks of.
    pub setting: Option<&'static str>,
}

impl NoticeDetail {
    /// `scopes` are those of the libraries that wrote the spans.
    pub fn new(notice: Notice, scopes: &[String]) -> Self {
        let text = describe_notice_from(notice, scopes);
        Self {
            notice,
            title: text.title,
            explanation: text.explanation,
            fix: text.fix,
            setting: text.setting,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct CallContent {
    call: wire::Call,
    /// In the order sent, cut where the segment changes.
    prompt: Vec<PromptPart>,
    reply: Vec<PromptPart>,
    /// The request's other settings, such as temperature.
    settings: Option<serde_json::Value>,
    notices: Vec<NoticeDetail>,
}

/// The call with its prompt.
pub async fn load_call(reader: &Reader, project: &Project, reference: CallRef) -> Result<Call> {
    let call = reader.store.ledgers.calls(project, &[reference]).await?.pop();
    call.ok_or_else(|| {
        QueryError::not_found("The call has just changed, or is no longer kept. Load it again.")
    })
}

/// The trace that holds a call, and the call's index in it. Any of the call's spans names it.
pub(super) async fn locate_call(
    reader: &Reader,
    project: &Project,
    (trace_id, span_id): (TraceId, SpanId),
) -> Result<(Session, CallRef)> {
    let trace = Session::of_trace(reader, project, trace_id).await?;
    let found = trace.calls.iter().find(|call| call.span_ids.contains(&span_id)).map(Call::reference);
    let missing = || {
        QueryError::not_found(format!(
            "Trace `{trace_id}` has no call `{span_id}`. Its `calls` list their ids."
        ))
    };
    Ok((trace, found.ok_or_else(missing)?))
}

/// Every byte of the prompt once, in order, without its text yet.
pub fn prompt_parts(call: &Call) -> Vec<PromptPart> {
    let mut pieces = vec![Vec::new(); call.prompt.len()];
    for segment in &call.segments {
        for part in &segment.parts {
            if let Some(of_block) = pieces.get_mut(part.block as usize) {
                of_block.push((part.bytes, segment));
            }
        }
    }
    let mut parts = Vec::new();
    for (index, (block, mut pieces)) in call.prompt.iter().zip(pieces).enumerate() {
        pieces.sort_by_key(|(bytes, _)| *bytes);
        let part = |start: u32, end: u32| {
            let mut part = PromptPart::new(index, block);
            if (start, end) != (0, block.text.bytes) {
                part.content = Passage::new(block.text.hash, start as usize, end as usize);
                part.is_cache_breakpoint &= end == block.text.bytes;
            }
            part
        };
        let mut covered = 0;
        for (bytes, segment) in &pieces {
            let (start, end) = bytes.unwrap_or((0, block.text.bytes));
            parts.extend((start > covered).then(|| part(covered, start)));
            parts.push(PromptPart {
                segment: Some(segment.kind),
                label: segment.label.clone(),
                ..part(start, end)
            });
            covered = end;
        }
        parts.extend(
            (pieces.is_empty() || covered < block.text.bytes).then(|| part(covered, block.text.bytes)),
        );
    }
    parts
}

pub fn reply_parts(call: &Call) -> Vec<PromptPart> {
    call.reply.iter().enumerate().map(|(index, block)| PromptPart::new(index, block)).collect()
}

/// A call with the whole text of its prompt and reply.
pub async fn call_content(reader: &Reader, project: &Project, ids: (TraceId, SpanId)) -> Result<CallContent> {
    let (_, reference) = locate_call(reader, project, ids).await?;
    let call = load_call(reader, project, reference).await?;
    let (mut prompt, mut reply) = (prompt_parts(&call), reply_parts(&call));
    let passages = prompt.iter_mut().chain(&mut reply).map(|part| &mut part.content).collect();
    fill_passages(reader, project, passages, usize::MAX).await?;
    Ok(CallContent {
        call: (&call).into(),
        prompt,
        reply,
        settings: call.facts.settings.as_deref().and_then(|settings| serde_json::from_str(settings).ok()),
        notices: call.notices.iter().map(|notice| NoticeDetail::new(*notice, &call.scopes)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use spanledger_model::{Block, Segment, SegmentKind, SegmentPart, TextRef};

    use super::*;

    #[test]
    fn bytes_that_no_segment_claims_are_still_listed() {
        let block = Block { text: TextRef { bytes: 10, ..TextRef::default() }, ..Block::default() };
        let parts = vec![SegmentPart { block: 0, bytes: Some((2, 6)) }];
        let segments = vec![Segment { kind: SegmentKind::Retrieved, parts, ..Segment::default() }];
        let call = Call { prompt: vec![block.clone(), block], segments, ..Call::default() };
        let listed: Vec<_> = prompt_parts(&call)
            .iter()
            .map(|part| (part.block, part.content.start, part.content.end, part.segment))
            .collect();
        let retrieved = Some(SegmentKind::Retrieved);
        assert_eq!(listed, [(0, 0, 2, None), (0, 2, 6, retrieved), (0, 6, 10, None), (1, 0, 10, None)]);
    }
}
