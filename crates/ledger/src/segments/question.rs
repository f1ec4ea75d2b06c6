//! The user's question: the latest user message without what the app retrieved or injected around it.

use std::ops::Range;

use foldhash::HashMap;
use spanledger_model::{BlockKind, Call, ContentHash, SegmentKind, SegmentPart, TextRef, TextSource};

use super::layout::{BlockPiece, latest_user_message};
use super::sections::elements;

/// The last word of a tag that holds what the user asked.
const QUESTION_TAGS: [&str; 5] = ["question", "query", "user_message", "user_input", "user_request"];
/// The last word of a tag that holds what an app adds.
const INJECTED_TAGS: [&str; 21] = [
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
    "opened_file",
    "ide_selection",
    "diagnostics",
];
/// A template leads into what was retrieved with one of these.
const CONTEXT_LABELS: [&str; 5] = ["context:", "retrieved context:", "documents:", "passages:", "sources:"];
/// The default templates of LlamaIndex and Spring AI do it with this sentence.
const CONTEXT_SENTENCE: &str = "context information is below";
/// A shorter text after a label may be a person's own remark.
const MIN_CONTEXT_BYTES: usize = 300;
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

/// The user's own words in a message of an earlier turn, given what is known to have been added to it. `None` where
/// the app added all of it.
pub fn user_words(text: &str, mut added: Vec<Range<usize>>) -> Option<&str> {
    let Tagged { question, injected } = read_tags(text);
    added.extend(injected);
    if question.is_none() && added.is_empty() {
        return Some(text);
    }
    text.get(question.or_else(|| by_position(text, &outside(text, added)))?)
}

fn read_tags(text: &str) -> Tagged {
    let mut tagged = Tagged::default();
    let mut elements = elements(text);
    // Markup in the middle of a sentence is what the user asks about, unless the text is a template.
    if elements.iter().all(|element| is_within_sentence(text, &element.bytes)) {
        elements.clear();
    }
    for element in elements {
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
    tagged.injected.extend(labelled_context(text));
    tagged
}

fn is_within_sentence(text: &str, element: &Range<usize>) -> bool {
    let before = text[..element.start].trim_end_matches(' ').chars().next_back();
    let after = text[element.end..].trim_start_matches(' ').chars().next();
    before.is_some_and(char::is_alphanumeric)
        && after.is_some_and(|next| !"\r\n<".contains(next))
        && !text[element.clone()].contains('\n')
}

fn starts_with_label(line: &str, label: &str) -> bool {
    line.get(..label.len()).is_some_and(|start| start.eq_ignore_ascii_case(label))
}

/// In a template without tags, the context runs from its label to the question's label, or else to the end.
fn labelled_context(text: &str) -> Option<Range<usize>> {
    let (mut position, mut context) = (0, None::<Range<usize>>);
    let (mut has_sentence, mut has_question, mut ends_with_answer) = (false, false, false);
    for line in text.split_inclusive('\n') {
        let has = |label: &&str| starts_with_label(line, label);
        has_sentence |= has(&CONTEXT_SENTENCE);
        if has(&CONTEXT_SENTENCE) || CONTEXT_LABELS.iter().any(has) {
            context.get_or_insert(position..text.len());
        } else if QUESTION_LABELS.iter().any(has) {
            // Where the question came first, a later label is part of the context.
            match &mut context {
                Some(context) if !has_question => context.end = position,
                _ => has_question = true,
            }
        }
        if !line.trim().is_empty() {
            ends_with_answer = ANSWER_LABELS.iter().any(|label| line.trim().eq_ignore_ascii_case(label));
        }
        position += line.len();
    }
    context.filter(|context| {
        let has_question = has_question || context.end < text.len();
        has_sentence || (has_question && (ends_with_answer || context.len() >= MIN_CONTEXT_BYTES))
    })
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
            let has = |label: &&str| starts_with_label(line, label);
            if let Some(label) = QUESTION_LABELS.into_iter().find(has) {
                found = Some(position + label.len()..stretch.end);
            } else if let Some(found) = found.as_mut().filter(|_| ANSWER_LABELS.iter().any(has)) {
                found.end = found.end.min(position);
            }
            position += line.len();
        }
        let found = found.map(|found| without_heading(text, trimmed(text, found)));
        if let Some(found) = found.filter(|found| !found.is_empty()) {
            return Some(found);
        }
    }
    let stretches: Vec<Range<usize>> =
        stretches.iter().map(|stretch| without_heading(text, stretch.clone())).collect();
    let mut candidates = stretches.iter().filter(|stretch| !stretch.is_empty());
    let asking = candidates.clone().rfind(|stretch| text[(*stretch).clone()].contains(['?', '?']));
    asking.or(candidates.next_back()).cloned()
}

/// A last line such as `Context:`, or a paragraph of one line that ends in a colon, leads into what was injected.
fn without_heading(text: &str, stretch: Range<usize>) -> Range<usize> {
    let (before, last_line) = text[stretch.clone()].rsplit_once('\n').unwrap_or(("", &text[stretch.clone()]));
    let is_heading =
        last_line.ends_with(':') && (last_line.split_whitespace().count() <= 3 || before.ends_with('\n'));
    if is_heading { trimmed(text, stretch.start..stretch.end - last_line.len()) } else { stretch }
}

fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_start().len();
    start..start + text[range].trim().len()
}
