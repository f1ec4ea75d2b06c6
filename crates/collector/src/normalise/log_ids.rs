//! Ids for log records, which have none of their own. They follow from the record, so a resend gets the same.

use foldhash::HashMap;
use spanledger_model::{ContentHash, Project, RawSpan, Span, SpanId, SpanKind, Timestamp, TraceId, Value};

use crate::dialects::LogPlacement;

/// Remembers what is needed of the earlier records of one request.
pub(super) struct LogIds {
    project: Project,
    /// A prompt may hold one message twice, and a coarse clock gives both records one time.
    repeats: HashMap<ContentHash, u32>,
    messages: HashMap<(TraceId, SpanId, Timestamp), u32>,
}

impl LogIds {
    pub fn new(project: Project) -> Self {
        Self { project, repeats: HashMap::default(), messages: HashMap::default() }
    }

    pub fn assign(&mut self, span: &mut Span, raw: &RawSpan, place: LogPlacement) {
        let mut hash = self.hash_of(raw, span.end);
        match place {
            LogPlacement::Pointed => {}
            LogPlacement::Alone => span.trace_id = TraceId(hash.0),
            LogPlacement::Message => {
                span.message_order =
                    Some(next(self.messages.entry((raw.trace_id, raw.span_id, span.end)).or_default()));
                let repeat = next(self.repeats.entry(hash).or_default());
                hash = ContentHash::of(&self.project, &[&hash.0[..], &repeat.to_le_bytes()].concat());
            }
            LogPlacement::Conversation { key, has_root } => {
                let conversation = ContentHash::of(&self.project, key.as_bytes());
                span.trace_id = TraceId(conversation.0);
                match span.kind {
                    _ if !has_root => {}
                    SpanKind::Agent => hash = conversation,
                    _ => span.parent_span_id = Some(span_id(conversation)),
                }
            }
        }
        span.span_id = span_id(hash);
    }

    /// Leaves out the time of observation, which a relay may set anew.
    fn hash_of(&self, raw: &RawSpan, time: Timestamp) -> ContentHash {
        let mut bytes =
            [&raw.trace_id.0[..], &raw.span_id.0, &time.0.to_le_bytes(), raw.name.as_bytes()].concat();
        let attributes =
            raw.attributes.iter().chain(&raw.source.resource).map(|(key, value)| (key.as_str(), value));
        for (key, value) in attributes.chain(raw.log_body.iter().map(|body| ("", body))) {
            bytes.extend([b"\0", key.as_bytes(), b"\0"].into_iter().flatten());
            match value {
                Value::String(text) => bytes.extend(text.as_bytes()),
                other => bytes.extend(other.to_json().to_string().as_bytes()),
            }
        }
        ContentHash::of(&self.project, &bytes)
    }
}

fn next(counter: &mut u32) -> u32 {
    let current = *counter;
    *counter = current.saturating_add(1);
    current
}

fn span_id(hash: ContentHash) -> SpanId {
    SpanId(std::array::from_fn(|index| hash.0[8 + index]))
}
