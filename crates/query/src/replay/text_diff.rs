//! The difference between two texts, word by word.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffOp, DiffTag};
use utoipa::ToSchema;

/// After this, a diff is still right but coarser.
const DIFF_TIME: Duration = Duration::from_millis(150);
const CONTEXT_BYTES: usize = 120;
const MAX_EDIT_BYTES: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Same,
    Added,
    Removed,
}

/// `text`, followed by `skipped_characters` more of the same edit that are left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct DiffPiece {
    pub edit: Edit,
    pub text: String,
    pub skipped_characters: usize,
}

pub(super) fn diff_items<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME))
}

pub fn diff_texts(old: &str, new: &str) -> Vec<DiffPiece> {
    let (old_words, new_words) = (words(old), words(new));
    let operations = diff_items(&old_words, &new_words);
    let mut pieces = Vec::new();
    for (position, operation) in operations.iter().enumerate() {
        let (tag, old_range, new_range) = operation.as_tag_tuple();
        let (before, after) = (old_words[old_range].concat(), new_words[new_range].concat());
        if tag == DiffTag::Equal {
            let head = if position == 0 { 0 } else { CONTEXT_BYTES };
            let tail = if position + 1 == operations.len() { 0 } else { CONTEXT_BYTES };
            pieces.extend(shortened(Edit::Same, &before, head, tail));
        } else {
            pieces.extend(shortened(Edit::Removed, &before, MAX_EDIT_BYTES, 0));
            pieces.extend(shortened(Edit::Added, &after, MAX_EDIT_BYTES, 0));
        }
    }
    pieces
}

/// Runs of ASCII letters and digits, with the marks that join a time or an id, and every other character alone.
fn words(text: &str) -> Vec<&str> {
    let is_joined =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, ':' | '-' | '_');
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let run = rest.find(|character| !is_joined(character)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(run.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

fn shortened(edit: Edit, text: &str, head: usize, tail: usize) -> Vec<DiffPiece> {
    let piece =
        |text: &str, skipped_characters| DiffPiece { edit, text: text.to_owned(), skipped_characters };
    if text.len() <= head + tail + CONTEXT_BYTES {
        return Vec::from_iter((!text.is_empty()).then(|| piece(text, 0)));
    }
    let (from, to) = (text.floor_char_boundary(head), text.ceil_char_boundary(text.len() - tail));
    let mut pieces = vec![piece(&text[..from], text[from..to].chars().count())];
    pieces.extend((to < text.len()).then(|| piece(&text[to..], 0)));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_clock_is_one_edit_and_what_is_left_out_is_counted() {
        let filler = "東京 ".repeat(500);
        let pieces = diff_texts(&format!("{filler}Time 10:02:11 now"), &format!("{filler}Time 10:02:46 now"));
        let edits: Vec<_> =
            pieces.iter().filter(|piece| piece.edit != Edit::Same).map(|piece| piece.text.as_str()).collect();
        assert_eq!(edits, ["10:02:11", "10:02:46"]);
        let new_pieces = pieces.iter().filter(|piece| piece.edit != Edit::Removed);
        let characters: usize =
            new_pieces.map(|piece| piece.text.chars().count() + piece.skipped_characters).sum();
        assert_eq!(characters, 1_517);
        assert!(pieces[0].skipped_characters > 1_000);
    }
}
