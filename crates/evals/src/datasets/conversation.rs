//! The input of a case from traffic: what the user and the app had said, without what the app retrieved or injected.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spanledger_model::{Block, BlockKind, Call, Excerpt, Role, SegmentKind, Template, Trace};
use spanledger_store::Texts;

/// A shorter answer, such as "Yes", may stand in a later prompt by chance.
const MIN_QUOTED_ANSWER_BYTES: usize = 12;

/// One message of a multi-turn case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: String,
    pub content: String,
}

impl Message {
    pub(crate) fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role: role.to_string(), content: content.into() }
    }

    /// As a part of a request.
    pub fn into_part(self) -> (Block, String) {
        (Block { role: Template::role_named(&self.role), ..Block::default() }, self.content)
    }

    /// `None` unless the input is a list of messages with text.
    pub fn list(input: &Value) -> Option<Vec<Self>> {
        Vec::deserialize(input).ok().filter(|messages| !messages.is_empty())
    }
}

/// Text for a first turn, and otherwise messages. `earlier` are the session's traces before this one.
pub(super) fn input_of(question: &str, call: Option<&Call>, earlier: &[Trace], texts: &Texts) -> Value {
    let mut messages = call.map(|call| history(call, earlier, texts)).unwrap_or_default();
    if messages.is_empty() && call.is_some_and(|call| carries_history_elsewhere(call, earlier, texts)) {
        messages = earlier.iter().flat_map(|trace| exchange(trace, texts)).flatten().collect();
    }
    if messages.is_empty() {
        return question.into();
    }
    messages.push(Message::new(Role::User, question));
    json!(messages)
}

/// Of the calls that were asked the trace's question, the first with the most history. A router may see none of it.
pub(super) fn answering_call<'a>(calls: &'a [Call], question: &str, texts: &Texts) -> Option<&'a Call> {
    let was_asked =
        |call: &&Call| call.question_text().and_then(|asked| text_of(asked, texts)) == Some(question);
    let chats = || calls.iter().filter(|call| !call.is_embedding);
    let with_history = |call: &&Call| history(call, &[], texts).len();
    chats().filter(was_asked).rev().max_by_key(with_history).or_else(|| chats().next())
}

pub(super) fn text_of(excerpt: Excerpt, texts: &Texts) -> Option<&str> {
    texts.get(&excerpt.text.hash).map(|text| excerpt.within(text))
}

fn history(call: &Call, earlier: &[Trace], texts: &Texts) -> Vec<Message> {
    let Some(question) = call.question() else { return Vec::new() };
    let before = &call.prompt[..=question.block as usize];
    let end = before.iter().rposition(|block| !block.continues_message).unwrap_or(0);
    // An earlier turn knows which part of its own message was the question.
    let questions: HashMap<_, _> =
        earlier.iter().filter_map(Trace::question).map(|asked| (asked.text.hash, asked)).collect();
    let mut messages: Vec<Message> = Vec::new();
    for (index, block) in before[..end].iter().enumerate() {
        let is_said = block.kind == BlockKind::Text && matches!(block.role, Role::User | Role::Assistant);
        let Some(text) = texts.get(&block.text.hash).filter(|_| is_said && block.segment.is_none()) else {
            continue;
        };
        let words = match questions.get(&block.text.hash) {
            Some(asked) if asked.bytes.is_some() => asked.within(text).to_owned(),
            // An answer that quotes a document is still what was said.
            _ => without_additions(call, index, text, block.role == Role::User),
        };
        match messages.last_mut().filter(|last| last.role == block.role.to_string()) {
            _ if words.trim().is_empty() => {}
            Some(last) => last.content = format!("{}\n\n{words}", last.content),
            None => messages.push(Message::new(block.role, words)),
        }
    }
    // With no reply among them, they are the app's preamble to a first question.
    if messages.iter().all(|message| message.role == Role::User.to_string()) { Vec::new() } else { messages }
}

fn without_additions(call: &Call, block: usize, text: &str, may_hold_documents: bool) -> String {
    let is_added = |kind| match kind {
        SegmentKind::Examples | SegmentKind::Skills => true,
        SegmentKind::Retrieved | SegmentKind::Memory | SegmentKind::System => may_hold_documents,
        _ => false,
    };
    let parts =
        call.segments.iter().filter(|segment| is_added(segment.kind)).flat_map(|segment| &segment.parts);
    let mut cuts: Vec<(u32, u32)> = parts
        .filter(|part| part.block as usize == block)
        .map(|part| part.bytes.unwrap_or((0, u32::MAX)))
        .collect();
    if cuts.is_empty() {
        return text.to_owned();
    }
    cuts.sort_unstable();
    let (mut kept, mut from) = (String::new(), 0);
    for (start, end) in cuts {
        kept.push_str(&text[from..text.floor_char_boundary(start as usize).max(from)]);
        from = from.max(text.floor_char_boundary(end as usize));
    }
    kept.push_str(&text[from..]);
    kept.trim().to_owned()
}

/// The provider keeps the conversation, or the app pastes it into one message.
fn carries_history_elsewhere(call: &Call, earlier: &[Trace], texts: &Texts) -> bool {
    let last_answer = earlier.iter().rev().find_map(|trace| texts.get(&trace.answer?.hash));
    let mut prompt = call.prompt.iter().filter_map(|block| texts.get(&block.text.hash));
    call.facts.context_edit.as_ref().is_some_and(|edit| edit.previous_response_id.is_some())
        || last_answer
            .filter(|answer| answer.len() >= MIN_QUOTED_ANSWER_BYTES)
            .is_some_and(|answer| prompt.any(|text| text.contains(&**answer)))
}

fn exchange(trace: &Trace, texts: &Texts) -> Option<[Message; 2]> {
    let (question, answer) = (text_of(trace.question()?, texts)?, texts.get(&trace.answer?.hash)?);
    Some([Message::new(Role::User, question), Message::new(Role::Assistant, &**answer)])
}
