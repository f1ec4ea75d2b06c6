//! Works out what is being typed, in a filter that need not be valid yet.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    FieldName,
    /// What follows `attr.` or `score.`, which is named here.
    Key(String),
    /// A value of the field with this name.
    Value(String),
}

/// A suggestion replaces the characters from `start` up to the caret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WordAtCaret {
    pub wanted: Wanted,
    pub start: usize,
    /// Without its opening quote.
    pub typed: String,
}

/// `before` is the text up to the caret. `None` within a phrase to search for.
pub fn word_at_caret(before: &str) -> Option<WordAtCaret> {
    let (mut word_start, mut quoted, mut escaped) = (0, false, false);
    for (position, letter) in before.char_indices() {
        let separates = letter.is_whitespace() || letter == '(' || (letter == '-' && position == word_start);
        if !quoted && separates {
            word_start = position + letter.len_utf8();
        }
        quoted ^= letter == '"' && !escaped;
        escaped = quoted && letter == '\\' && !escaped;
    }
    let word = &before[word_start..];
    if word.starts_with('"') {
        return None;
    }
    let (wanted, typed) = match (word.split_once([':', '=']), word.split_once('.')) {
        (Some((name, value)), _) => (Wanted::Value(name.trim_end_matches('!').to_owned()), value),
        (None, Some((name @ ("attr" | "score"), key))) => (Wanted::Key(name.to_owned()), key),
        _ => (Wanted::FieldName, word),
    };
    let start = before.chars().count() - typed.chars().count();
    Some(WordAtCaret { wanted, start, typed: typed.trim_start_matches('"').to_owned() })
}
