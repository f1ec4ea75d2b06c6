//! Bare words and phrases. The word index finds the texts that may hold one, and `content_links` their traces.

use std::time::Duration;

use spanledger_model::filter::{Field, Pattern, Term};
use spanledger_model::{Phrase, Timestamp};

use super::patterns::{all, any, contains};
use super::{FilterScope, Table};
use crate::contents::AS_STORED;
use crate::ingest::TRUST_IN_STORED;
use crate::sql::Sql;

/// Up to this width, it pays to look up when the spans of a window were received.
const NARROW_WINDOW: Duration = Duration::from_secs(2 * 86_400);
/// With more words than this, reading the texts is about as fast as looking each word up.
const MAX_WORDS_WITH_FRAGMENT: usize = 10_000;

/// The index makes a word of each such character. See the preprocessor of `contents.words`.
fn stands_alone(letter: char) -> bool {
    matches!(letter, '\u{a0}'..='\u{bf}' | '\u{e00}'..='\u{eff}' | '\u{2000}'..)
}

fn is_part_of_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || !(letter.is_ascii() || stands_alone(letter))
}

/// The pattern without the words that a wildcard leaves open.
fn whole_words(pattern: &Pattern) -> String {
    let last = pattern.pieces().len() - 1;
    let trimmed = pattern.pieces().iter().enumerate().map(|(position, piece)| {
        let piece = if position > 0 { piece.trim_start_matches(is_part_of_word) } else { piece };
        if position < last { piece.trim_end_matches(is_part_of_word) } else { piece }
    });
    trimmed.map(without_escapes).collect::<Vec<_>>().join(" ")
}

/// The index holds JSON decoded, so a word that may be part of an escape may not be in it.
fn without_escapes(piece: &str) -> String {
    let mut stretches = piece.split('\\');
    let mut kept = stretches.next().unwrap_or_default().to_owned();
    for stretch in stretches {
        if stretch.is_empty() || stretch.starts_with('u') {
            kept.truncate(kept.trim_end_matches(is_part_of_word).len());
        }
        let may_be_escape = stretch.starts_with(['u', 'n', 't', 'r', 'b', 'f']);
        kept.push(' ');
        kept.push_str(if may_be_escape { stretch.trim_start_matches(is_part_of_word) } else { stretch });
    }
    kept
}

/// `exact` is the text with its escapes, where `text` has them decoded.
fn holds_phrase(pattern: &Pattern) -> Sql {
    let pieces = pattern.pieces();
    if pieces.iter().all(|piece| piece.chars().all(|letter| letter.is_ascii_alphanumeric())) {
        return contains("text", pattern);
    }
    // `materialize` keeps the engine from looking in the index for words of the expression.
    let matches =
        |column| Sql::new(format!("match(materialize({column}), ?)")).bind(Phrase::expression(pieces));
    let as_sent =
        pieces.iter().any(|piece| piece.contains('\\')).then(|| matches("if(empty(text), '', exact)"));
    any([matches("text")].into_iter().chain(as_sent))
}

/// The `refund` of `refund*` or `*refund*`.
fn fragment_of_word(pattern: &Pattern) -> Option<&str> {
    let pieces: Vec<&String> = pattern.pieces().iter().filter(|piece| !piece.is_empty()).collect();
    match pieces[..] {
        [only] if pattern.literal().is_none() && only.chars().all(is_part_of_word) => Some(only),
        _ => None,
    }
}

/// Looks through the index's dictionary, which is far smaller than the texts, and then looks up the words it found.
fn has_word_with(fragment: &str, pattern: &Pattern) -> Sql {
    // The dictionary is in lower case, where `Σ` has two forms and `İ` is two characters.
    let in_other_case =
        (!fragment.is_ascii()).then(|| Sql::new("OR match(token, ?)").bind(Phrase::expression(&[fragment])));
    Sql::new(
        "if(length((SELECT groupArray(token) FROM (
            SELECT DISTINCT token FROM mergeTreeTextIndex(currentDatabase(), contents, words)
            WHERE position(token, lowerUTF8(?)) > 0",
    )
    .bind(fragment)
    .append(in_other_case.unwrap_or_default())
    .then(format!(
        "LIMIT {MAX_WORDS_WITH_FRAGMENT})) AS found_words) < {MAX_WORDS_WITH_FRAGMENT},
        hasAnyTokens(text, found_words),"
    ))
    .append(holds_phrase(pattern))
    .then(")")
}

/// Holds for every text with the pattern, and the index answers it. `None` when the pattern has no whole word.
fn has_whole_words(pattern: &Pattern) -> Option<Sql> {
    let words = whole_words(pattern);
    let has_words = words.contains(|letter: char| letter.is_ascii_alphanumeric() || !letter.is_ascii());
    has_words.then(|| Sql::new("hasAllTokens(text, ?)").bind(words))
}

impl FilterScope<'_> {
    pub(super) fn trace_holds(self, pattern: &Pattern) -> Sql {
        let named = self.rows_of_traces(Table::Spans, contains("name", pattern));
        let in_name = Sql::new("trace_id IN (SELECT trace_id").append(named).then(")");
        let in_error = Sql::new("trace_id IN (SELECT trace_id").append(self.errors_with(pattern)).then(")");
        any([self.trace_names_text(pattern), in_name, in_error])
    }

    /// A long prompt is stored in pages, so its span counts as holding whatever its trace does.
    pub(super) fn span_holds(self, pattern: &Pattern) -> Sql {
        let in_own_text = Sql::new("(has_paged_prompt OR arrayExists(key -> key IN")
            .append(self.texts_with(pattern))
            .then(", text_keys))");
        let in_error = Sql::new("(trace_id, span_id) IN (SELECT trace_id, span_id")
            .append(self.errors_with(pattern))
            .then(")");
        any([all([self.trace_names_text(pattern), in_own_text]), contains("name", pattern), in_error])
    }

    fn errors_with(self, pattern: &Pattern) -> Sql {
        let condition = self.matching_rows(Table::Events, &Term::Match(Field::Error, pattern.clone()));
        self.rows_of_traces(Table::Events, condition.unwrap_or_else(|| Sql::new("0")))
    }

    fn trace_names_text(self, pattern: &Pattern) -> Sql {
        Sql::new("trace_id IN (SELECT trace_id").append(self.links_to(pattern)).then(")")
    }

    /// `FROM content_links WHERE …`: the links to texts that hold the pattern.
    pub(crate) fn links_to(self, pattern: &Pattern) -> Sql {
        self.links_among(self.texts_with(pattern))
    }

    fn links_among(self, texts: Sql) -> Sql {
        let day_of = |time: Sql| {
            Sql::new("intDiv(").append(time).then(format!(", {})", Timestamp::NANOSECONDS_PER_DAY))
        };
        Sql::new("FROM content_links WHERE project = ? AND day BETWEEN")
            .bind(self.project)
            .append(day_of(self.first_of_traces()))
            .then("AND")
            .append(day_of(self.last_of_traces()))
            .then("AND hash_prefix IN")
            .append(texts)
    }

    fn texts_with(self, pattern: &Pattern) -> Sql {
        if let Some(fragment) = fragment_of_word(pattern) {
            // A cluster has no one dictionary, and some versions look up at most 64 words.
            return self
                .texts_where(holds_phrase(pattern).or_when_embedded(has_word_with(fragment, pattern)));
        }
        let Some(has_words) = has_whole_words(pattern) else {
            return self.texts_where(holds_phrase(pattern));
        };
        // The index alone answers for one word, and no text is read.
        if pattern.literal().is_some_and(|text| text.chars().all(is_part_of_word)) {
            return self.texts_where(has_words);
        }
        // Reading a text costs far more than finding out that no trace of these days has it.
        let is_in_window = self.is_narrow().then(|| {
            Sql::new("reinterpretAsUInt64(hash) IN (SELECT hash_prefix")
                .append(self.links_among(self.texts_where(has_words.clone())))
                .then(")")
        });
        self.texts_where(all([Some(has_words), is_in_window, Some(holds_phrase(pattern))]
            .into_iter()
            .flatten()))
    }

    fn is_narrow(self) -> bool {
        self.starts.last.min(self.newest).since(self.starts.first) <= NARROW_WINDOW
    }

    /// A text is written again whenever a span names it after a while. So a narrow window needs no text that was last
    /// written long before its spans came, and a common word costs about as much as a rare one.
    fn texts_where(self, condition: Sql) -> Sql {
        let recent = self.is_narrow().then(|| {
            Sql::new("AND stored_at >= ifNull((SELECT min(received_at)")
                .append(self.rows_of_traces(Table::Spans, Sql::new("1")))
                .append(Sql::new("), 0) - ?").bind(2 * TRUST_IN_STORED.as_nanos() as u64))
        });
        Sql::new("(SELECT reinterpretAsUInt64(hash) FROM contents WHERE project = ?")
            .bind(self.project)
            .append(recent.unwrap_or_default())
            .then("AND")
            .append(condition)
            .then(AS_STORED)
            .then(")")
    }
}
