//! The input of a case from traffic: what the user and the app had said, without what the app retrieved or injected.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spanledger_model::{
    Block, BlockKind, Call, ContentHash, Excerpt, Role, SegmentKind, SegmentPart, Template, Trace,
};
use spanledger_query::user_words;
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

/// What is known of the turns before a case's own.
pub(super) struct Conversation<'a> {
    /// The session's earlier traces, in order.
    earlier: &'a [Trace],
    texts: &'a Texts,
    /// By a text's hash, as are the next. A later call takes all of an earlier message for history.
    questions: HashMap<ContentHash, Excerpt>,
    additions: HashMap<ContentHash, Vec<Range<usize>>>,
}

impl<'a> Conversation<'a> {
    /// `calls` are those of this turn and of earlier ones, with their prompts.
    pub fn new(earlier: &'a [Trace], calls: impl IntoIterator<Item = &'a Call>, texts: &'a Texts) -> Self {
        use SegmentKind::{Examples, Memory, Retrieved, Skills};
        let mut questions = Vec::from_iter(earlier.iter().filter_map(Trace::question));
        let mut additions: HashMap<_, Vec<_>> = HashMap::new();
        for call in calls {
            questions.extend(call.question_text());
            let added = call
                .segments
                .iter()
                .filter(|segment| matches!(segment.kind, Retrieved | Memory | Examples | Skills));
            let injected =
                call.injected_blocks.iter().map(|block| SegmentPart { block: *block, bytes: None });
            for part in added.flat_map(|segment| segment.parts.iter().copied()).chain(injected) {
                let Some(block) = call.prompt.get(part.block as usize) else { continue };
                additions
                    .entry(block.text.hash)
                    .or_default()
                    .push(Excerpt { text: block.text, bytes: part.bytes }.range());
            }
        }
        let questions =
            questions.into_iter().filter(|asked| asked.bytes.is_some()).map(|asked| (asked.text.hash, asked));
        Self { earlier, texts, questions: questions.collect(), additions }
    }

    /// Text for a first turn, and otherwise messages.
    pub fn input(&self, question: &str, call: Option<&Call>) -> Value {
        let mut messages = call.map(|call| self.history(call)).unwrap_or_default();
        if messages.is_empty()
            && call.is_some_and(|call| carries_history_elsewhere(call, self.earlier, self.texts))
        {
            messages =
                self.earlier.iter().filter_map(|trace| exchange(trace, self.texts)).flatten().collect();
        }
        if messages.is_empty() {
            return question.into();
        }
        messages.push(Message::new(Role::User, question));
        json!(messages)
    }

    /// That of the first call, unless that call only wraps it, as one that rewrites it for a search does. `root_input`
    /// is what the trace as a whole was given.
    pub fn question_of(&self, calls: &[Call], root_input: Option<&'a str>) -> Option<&'a str> {
        let mut asked =
            calls.iter().filter(|call| !call.is_embedding).filter_map(|call| Some(self.asked(call)?.1));
        let first = asked.next()?;
        let is_wrapped = |inner: &&str| {
            first.rsplit_once(inner.trim()).is_some_and(|(before, after)| {
                let (before, after) =
                    (before.trim_end_matches([' ', '"']), after.trim_start_matches([' ', '"']));
                !inner.trim().is_empty()
                    && before.ends_with([':', '\n'])
                    && (after.is_empty() || after.starts_with('\n'))
            })
        };
        if root_input.is_some_and(|input| input.trim() == first.trim()) {
            return Some(first);
        }
        root_input.into_iter().chain(asked.next_back()).find(is_wrapped).or(Some(first))
    }

    /// Of the calls that were asked the question, the first with the most history. A router may see none of it.
    pub fn answering_call<'c>(&self, calls: &'c [Call], question: &str) -> Option<&'c Call> {
        let was_asked =
            |call: &&Call| self.asked(call).is_some_and(|(_, words)| words.contains(question.trim()));
        let chats = || calls.iter().filter(|call| !call.is_embedding);
        chats().filter(was_asked).rev().max_by_key(|call| self.history(call).len()).or_else(|| chats().next())
    }

    /// The user's last words, and their block. An app may put what it retrieved into a message after them.
    pub fn asked(&self, call: &Call) -> Option<(usize, &'a str)> {
        let blocks = call.prompt[..=call.question()?.block as usize].iter().enumerate().rev();
        let mut of_turn =
            blocks.take_while(|(_, block)| block.role != Role::Assistant || block.kind != BlockKind::Text);
        of_turn.find_map(|(index, block)| {
            Some((index, self.words_of(block).filter(|_| block.role == Role::User)?))
        })
    }

    fn history(&self, call: &Call) -> Vec<Message> {
        let Some((question, _)) = self.asked(call) else { return Vec::new() };
        let before = &call.prompt[..=question];
        let end = before.iter().rposition(|block| !block.continues_message).unwrap_or(0);
        let examples = call.segments.iter().filter(|segment| segment.kind == SegmentKind::Examples);
        let examples =
            Vec::from_iter(examples.flat_map(|segment| &segment.parts).filter(|part| part.bytes.is_none()));
        let mut messages: Vec<Message> = Vec::new();
        for (index, block) in (0..).zip(&before[..end]) {
            let Some(words) =
                self.words_of(block).filter(|_| examples.iter().all(|part| part.block != index))
            else {
                continue;
            };
            match messages.last_mut().filter(|last| last.role == block.role.to_string()) {
                Some(last) => last.content = format!("{}\n\n{words}", last.content),
                None => messages.push(Message::new(block.role, words)),
            }
        }
        // With no reply among them, they are the app's preamble to a first question.
        if messages.iter().all(|message| message.role == Role::User.to_string()) {
            Vec::new()
        } else {
            messages
        }
    }

    /// An answer that quotes a document is still what was said.
    fn words_of(&self, block: &Block) -> Option<&'a str> {
        let hash = block.text.hash;
        let text =
            self.texts.get(&hash).filter(|_| block.kind == BlockKind::Text && block.segment.is_none())?;
        let words = match (block.role, self.questions.get(&hash)) {
            (Role::Assistant, _) => text,
            (Role::User, Some(asked)) => asked.within(text),
            (Role::User, None) => user_words(text, self.additions.get(&hash).cloned().unwrap_or_default())?,
            _ => return None,
        };
        let words = if words.len() < text.len() { without_loose_tags(words) } else { words };
        Some(words).filter(|words| !words.trim().is_empty())
    }
}

/// The tags around a passage are left over when only the passage itself is known.
fn without_loose_tags(words: &str) -> &str {
    static WITHIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^(?:\s*</[\w:-]+>)*\s*(.*?)\s*(?:<\w[^<>\n]*>\s*)*$").expect("the pattern is valid")
    });
    WITHIN.captures(words).and_then(|found| found.get(1)).map_or(words, |inner| inner.as_str())
}

pub(super) fn text_of(excerpt: Excerpt, texts: &Texts) -> Option<&str> {
    texts.get(&excerpt.text.hash).map(|text| excerpt.within(text))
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
