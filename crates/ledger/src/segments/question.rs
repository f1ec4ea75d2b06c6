//! The user's question: the latest user message without what the app retrieved or injected around it.

use std::ops::Range;

use foldhash::HashMap;
use spanledger_model::{BlockKind, Call, ContentHash, SegmentKind, SegmentPart, TextRef, TextSource};

use super::layout::{BlockPiece, latest_user_message};
use super::sections::elements;

/// The last word of a tag that holds what the user asked.
const QUESTION_TAGS: [&str; 5] = ["question", "query", "user_message", "user_input", "user_request"];
/// The last word of a tag that holds what an app adds.
const INJECTED_TAGS: [&str; 18] = [
    "context",
    "contexts",
    "documents",
    "docs",
    "passages",
    "sources",
    "results",
    "knowledge",
    "reminder",
    "instructions",
    "memory",
    "memories",
    "history",
    "details",
    "info",
    "caveat",
    "budget",
    "references",
];
const QUESTION_LABELS: [&str; 5] = ["question:", "query:", "user question:", "user query:", "user:"];
/// A template ends with one of these, to lead into the answer.
const ANSWER_LABELS: [&str; 4] = ["answer:", "helpful answer:", "response:", "assistant:"];

/// What a text's own tags say.
#[derive(Clone, Default)]
struct Tagged {
    question: Option<Range<usize>>,
    injected: Vec<Range<usize>>,
}

pub(super) struct QuestionFinder<'a> {
    texts: &'a dyn TextSource,
    tagged: HashMap<ContentHash, Tagged>,
}

impl<'a> QuestionFinder<'a> {
    pub(super) fn new(texts: &'a dyn TextSource) -> Self {
        Self { texts, tagged: HashMap::default() }
    }

    /// Sets the call's question. `asked` are the inputs of the trace's root and retrievals.
    pub(super) fn find(&mut self, call: &mut Call, pieces: &[BlockPiece], asked: &[ContentHash]) {
        let is_text =
            |index: &usize| call.prompt[*index].kind == BlockKind::Text && call.prompt[*index].text.bytes > 0;
        let blocks: Vec<usize> =
            latest_user_message(&call.prompt).filter(is_text).filter(|_| !call.is_embedding).collect();
        (call.question_part, call.injected_blocks) = (None, Vec::new());
        let mut question = None;
        for index in blocks.iter().copied() {
            let (text, block) = (call.prompt[index].text, index as u32);
            let own_pieces = &pieces[pieces.partition_point(|piece| piece.block < index)..];
            let own_pieces = &own_pieces[..own_pieces.partition_point(|piece| piece.block == index)];
            match self.words_in(text, own_pieces, asked) {
                Some(found) => {
                    let bytes =
                        (found.len() < text.bytes as usize).then_some((found.start as u32, found.end as u32));
                    question = Some(SegmentPart { block, bytes });
                }
                None => call.injected_blocks.push(block),
            }
        }
        call.question_part =
            question.filter(|part| part.bytes.is_some() || blocks.last() != Some(&(part.block as usize)));
    }

    /// `None` where the app added all of the text.
    fn words_in(
        &mut self,
        reference: TextRef,
        pieces: &[BlockPiece],
        asked: &[ContentHash],
    ) -> Option<Range<usize>> {
        let whole = 0..reference.bytes as usize;
        let Some(text) = self.texts.text(reference.hash) else { return Some(whole) };
        let Tagged { question, mut injected } =
            self.tagged.entry(reference.hash).or_insert_with(|| read_tags(&text)).clone();
        for piece in pieces.iter().filter(|piece| piece.category.kind != SegmentKind::UserInput) {
            injected.push(piece.bytes.map_or(whole.clone(), |(start, end)| start as usize..end as usize));
        }
        if question.is_some() || injected.is_empty() {
            return question.or(Some(whole));
        }
        let rest = outside(&text, injected);
        self.asked_in(&text, &rest, asked).or_else(|| by_position(&text, &rest))
    }

    fn asked_in(
        &self,
        text: &str,
        stretches: &[Range<usize>],
        asked: &[ContentHash],
    ) -> Option<Range<usize>> {
        let asked =
            asked.iter().filter_map(|hash| self.texts.text(*hash)).filter(|asked| !asked.trim().is_empty());
        for words in asked {
            for stretch in stretches {
                // A search query may be a few words out of the question, so it must end as a line does.
                let Some(at) = text[stretch.clone()].rfind(words.trim()) else { continue };
                let found = stretch.start + at..stretch.start + at + words.trim().len();
                let ends_line =
                    text[found.end..].trim_start_matches(' ').chars().next().is_none_or(|next| next == '\n');
                let line = text[stretch.start..found.start].rsplit('\n').next().unwrap_or_default().trim();
                if ends_line && (line.is_empty() || line.ends_with(':')) {
                    return Some(found);
                }
            }
        }
        None
    }
}

fn read_tags(text: &str) -> Tagged {
    let mut tagged = Tagged::default();
    for element in elements(text) {
        let name = element.label.to_lowercase().replace('-', "_");
        let is = |words: &[&str]| {
            words.iter().any(|word| {
                name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
            })
        };
        let is_within_injected = tagged.injected.last().is_some_and(|outer| element.bytes.start < outer.end);
        if is(&QUESTION_TAGS) && !is_within_injected {
            let whole = &text[element.bytes.clone()];
            let inside =
                whole.find('>').map(|end| end + 1).zip(whole.rfind("</")).filter(|(start, end)| start < end);
            let inside = inside
                .map(|(start, end)| trimmed(text, element.bytes.start + start..element.bytes.start + end));
            tagged.question = inside.filter(|inside| !inside.is_empty()).or(tagged.question);
        } else if is(&INJECTED_TAGS) && !is_within_injected {
            tagged.injected.push(element.bytes);
        }
    }
    tagged
}

/// The stretches with words in them that lie between the injected ones.
fn outside(text: &str, mut injected: Vec<Range<usize>>) -> Vec<Range<usize>> {
    injected.sort_by_key(|range| range.start);
    let (mut stretches, mut position) = (Vec::new(), 0);
    for range in injected.into_iter().chain(std::iter::once(text.len()..text.len())) {
        if text.get(position..range.start).is_some_and(|between| between.contains(char::is_alphanumeric)) {
            stretches.push(trimmed(text, position..range.start));
        }
        position = position.max(range.end);
    }
    stretches
}

/// What follows a label such as `Question:`. Else the last stretch that asks something, else the last.
fn by_position(text: &str, stretches: &[Range<usize>]) -> Option<Range<usize>> {
    for stretch in stretches.iter().rev() {
        let (mut position, mut found) = (stretch.start, None::<Range<usize>>);
        for line in text[stretch.clone()].split_inclusive('\n') {
            let has =
                |label: &&str| line.get(..label.len()).is_some_and(|start| start.eq_ignore_ascii_case(label));
            if let Some(label) = QUESTION_LABELS.into_iter().find(has) {
                found = Some(position + label.len()..stretch.end);
            } else if let Some(found) = found.as_mut().filter(|_| ANSWER_LABELS.iter().any(has)) {
                found.end = found.end.min(position);
            }
            position += line.len();
        }
        if let Some(found) = found.map(|found| trimmed(text, found)).filter(|found| !found.is_empty()) {
            return Some(found);
        }
    }
    let stretches: Vec<Range<usize>> =
        stretches.iter().map(|stretch| without_heading(text, stretch.clone())).collect();
    let mut candidates = stretches.iter().filter(|stretch| !stretch.is_empty());
    let asking = candidates.clone().rfind(|stretch| text[(*stretch).clone()].contains(['?', '?']));
    asking.or(candidates.next_back()).cloned()
}

/// A short last line such as `Context:` is the heading of what was injected after it.
fn without_heading(text: &str, stretch: Range<usize>) -> Range<usize> {
    let last_line = text[stretch.clone()].rsplit('\n').next().unwrap_or_default();
    let is_heading = last_line.ends_with(':') && last_line.split_whitespace().count() <= 3;
    if is_heading { trimmed(text, stretch.start..stretch.end - last_line.len()) } else { stretch }
}

fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_start().len();
    start..start + text[range].trim().len()
}
