//! A transcript's span, and its form in OTLP.

use std::sync::Arc;

use foldhash::HashMap;
use spanledger_model::{RawLink, RawSpan, SpanId, Value};

use super::messages::Message;
use crate::dialects::PROMPT_BASE_LINK;
use crate::formats::values::text;

/// All that a request was sent. The calls of one conversation share its parts.
#[derive(Clone, Default)]
pub(super) struct Prompt {
    /// JSON, or plain text.
    pub system: Option<Arc<str>>,
    pub tools: Option<Arc<str>>,
    pub messages: Vec<Message>,
}

impl Prompt {
    fn continues(&self, earlier: &Self) -> bool {
        (&self.system, &self.tools) == (&earlier.system, &earlier.tools)
            && self.messages.len() > earlier.messages.len()
            && self.messages.iter().zip(&earlier.messages).all(|(own, theirs)| Arc::ptr_eq(own, theirs))
    }
}

#[derive(Clone)]
pub struct TranscriptSpan {
    pub(super) raw: RawSpan,
    /// On a model call that was answered.
    pub(super) prompt: Option<Prompt>,
}

impl TranscriptSpan {
    /// The most that the spans of one request may weigh together. It leaves room for several blocks in each message.
    pub const MAX_WEIGHT_PER_REQUEST: usize = crate::normalise::MAX_COPIED_BLOCKS / 10;

    pub fn id(&self) -> SpanId {
        self.raw.span_id
    }

    pub fn is_call(&self) -> bool {
        self.prompt.is_some()
    }

    /// The messages of its prompt.
    pub fn weight(&self) -> usize {
        self.prompt.as_ref().map_or(0, |prompt| prompt.messages.len())
    }

    /// The spans of one request. A prompt that continues an earlier one among them is sent as what it adds.
    pub fn to_otlp(spans: &[Self]) -> Vec<RawSpan> {
        let mut latest: HashMap<*const u8, (&RawSpan, &Prompt)> = HashMap::default();
        let mut raws = Vec::with_capacity(spans.len());
        for span in spans {
            let mut raw = span.raw.clone();
            if let Some(prompt) = &span.prompt {
                let conversation = prompt.messages.first().map_or(std::ptr::null(), |first| first.as_ptr());
                let base = latest.insert(conversation, (&span.raw, prompt));
                write_prompt(&mut raw, prompt, base.filter(|(_, earlier)| prompt.continues(earlier)));
            }
            raws.push(raw);
        }
        raws
    }

    /// For a call whose prompt is too large to send.
    pub fn without_prompt(&self) -> RawSpan {
        self.raw.clone()
    }
}

fn write_prompt(raw: &mut RawSpan, prompt: &Prompt, base: Option<(&RawSpan, &Prompt)>) {
    let mut messages = &prompt.messages[..];
    if let Some((base, earlier)) = base {
        let attributes = vec![(PROMPT_BASE_LINK.to_owned(), Value::Bool(true))];
        raw.links.push(RawLink {
            trace_id: base.trace_id,
            span_id: base.span_id,
            attributes,
            ..RawLink::default()
        });
        messages = &messages[earlier.messages.len()..];
    } else {
        for (key, part) in
            [("gen_ai.system_instructions", &prompt.system), ("gen_ai.tool.definitions", &prompt.tools)]
        {
            raw.attributes.extend(part.as_deref().map(|part| (key.to_owned(), text(part))));
        }
    }
    raw.attributes.push(("gen_ai.input.messages".to_owned(), text(format!("[{}]", messages.join(",")))));
}
