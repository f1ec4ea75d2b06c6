//! Reads stored spans again from their raw form, so that a better dialect repairs history.

use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;
use spanledger_model::{Batch, ContentHash, Project, Record, Span, TextRef, TextSet};

use super::normalise;
use crate::dialects::prompt_base;
use crate::{DIALECTS_REVISION, TokenCache};

/// The records that read differently now. Each keeps its ids and its times, so it takes the place of the stored one.
pub fn reread(project: Project, stored: Vec<Record>, tokens: &TokenCache) -> Batch {
    let mut changed =
        Batch { records: Vec::new(), texts: TextSet::new(project.clone()), revision: DIALECTS_REVISION };
    for Record { span: old, raw } in stored {
        // One at a time, so that a span on which a dialect fails stays as it is, and costs no other.
        let read = catch_unwind(AssertUnwindSafe(|| normalise(project.clone(), vec![raw], tokens)));
        let Ok(Batch { mut records, texts, .. }) = read else { continue };
        let Some(Record { span: new, raw }) = records.pop() else { continue };
        let mut span = in_place_of(&old, new);
        // Its raw form holds only the end of its prompt.
        if prompt_base(&raw).is_some() {
            span.prompt.clone_from(&old.prompt);
        }
        // A span that was stored without content has less in its raw form than it had when it came.
        let knows_usage = |span: &Span| span.model.as_ref().is_some_and(|facts| facts.usage.is_known());
        let has_lost_usage =
            knows_usage(&old) && !knows_usage(&span) && span.kind == spanledger_model::SpanKind::Model;
        if span != old && !has_lost_usage {
            changed.texts.extend(texts);
            changed.records.push(Record { span, raw });
        }
    }
    changed
}

fn in_place_of(old: &Span, new: Span) -> Span {
    let Span { trace_id, span_id, start, end, received_at, message_order, .. } = *old;
    let mut span = Span { trace_id, span_id, start, end, received_at, message_order, ..new };
    // A redacted text was counted as the model saw it, which its raw form no longer shows.
    let counts: HashMap<ContentHash, u32> =
        old.clone().texts_mut().map(|text| (text.hash, text.tokens)).collect();
    for TextRef { hash, tokens, .. } in span.texts_mut() {
        *tokens = counts.get(hash).copied().unwrap_or(*tokens);
    }
    span
}
