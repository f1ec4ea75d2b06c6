//! Token counts of texts. Base64 is never counted, and the time is linear in the length of the text.

mod base64_runs;
mod pieces;
mod vocabulary;

use base64_runs::base64_runs;
use vocabulary::{CL100K, O200K};

/// The length of a text in `o200k_base` tokens, leaving out base64.
pub fn count_tokens(text: &str) -> u32 {
    let vocabulary = &*O200K;
    sum_outside_base64(text, |plain| pieces::for_o200k(plain).map(|piece| vocabulary.count(piece)).sum())
}

/// The same by `cl100k_base`.
pub(crate) fn count_cl100k_tokens(text: &str) -> u32 {
    sum_outside_base64(text, |plain| pieces::for_cl100k(plain).map(|piece| CL100K.count(piece)).sum())
}

/// What a text holds of the things on which tokenizers differ most.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Makeup {
    /// The share of its tokens that is in scripts other than Latin.
    pub(crate) wide: f64,
    /// The tokens that it would gain, for each byte, if every digit were one.
    pub(crate) split_digits: f64,
}

impl Makeup {
    pub(crate) fn of(text: &str) -> Self {
        // In `o200k_base` a token holds about four bytes in any script, and up to three digits.
        let is_wide = |letter: &char| *letter >= '\u{370}';
        let wide: usize =
            if text.is_ascii() { 0 } else { text.chars().filter(is_wide).map(char::len_utf8).sum() };
        let numbers = text.as_bytes().split(|byte| !byte.is_ascii_digit());
        let gained: usize = numbers.map(|digits| digits.len() - digits.len().div_ceil(3)).sum();
        let bytes = text.len().max(1) as f64;
        Self { wide: wide as f64 / bytes, split_digits: gained as f64 / bytes }
    }
}

fn sum_outside_base64(text: &str, mut count: impl FnMut(&str) -> usize) -> u32 {
    let mut total = 0;
    let mut position = 0;
    for run in base64_runs(text) {
        total += count(&text[position..run.start]);
        position = run.end;
    }
    u32::try_from(total + count(&text[position..])).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;

    #[test]
    fn counts_equal_the_reference_tokenizer() {
        let alphabet = [
            "a", "e", "t", "s", "re", "ll", "ve", "D", "M", "Q", "'", " ", " ", "  ", "\n", "\r", "\t",
            "\x0b", "/", "1", "23", ".", "{\"", "_", "\0", "é", "東京", "\u{301}", "\u{a0}", "٣", "ſ", "🙂",
            "the", "HTTP",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..14)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            check_counts(&text);
        }
        check_counts(include_str!("vocabulary.rs"));
        for unit in ["a", "ab", " ", "=-", "東京都の", "ประเทศ"] {
            for times in 1..150 {
                check_counts(&unit.repeat(times));
            }
        }
    }

    #[track_caller]
    fn check_counts(text: &str) {
        let reference = [bpe_openai::o200k_base(), bpe_openai::cl100k_base()]
            .map(|tokenizer| tokenizer.count(text) as u32);
        assert_eq!([count_tokens(text), count_cl100k_tokens(text)], reference, "{text:?}");
    }

    #[test]
    fn base64_is_left_out() {
        let mut random = fastrand::Rng::with_seed(2);
        let bytes: Vec<u8> = (0..30_000).map(|_| random.u8(..)).collect();
        let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
        let wrapped: Vec<&str> =
            encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
        for blob in [
            encoded.clone(),
            wrapped.join("\r\n"),
            wrapped.join("\\n"),
            format!("data:image/png;base64,{}", "x".repeat(9000)),
        ] {
            assert!((4..16).contains(&count_tokens(&format!("Here it is: \"{blob}\""))));
        }
    }

    #[test]
    fn a_long_run_of_one_character_is_text() {
        for character in ["x", " ", "7", "=", "東"] {
            assert!(count_tokens(&character.repeat(100_000)) > 500, "{character:?}");
        }
    }
}
