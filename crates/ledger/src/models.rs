//! What a model's name tells about its tokenizer and its prompt cache.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// A major and a minor number.
type ModelVersion = (u32, u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Family {
    Claude(ClaudeLine, ModelVersion),
    /// GPT-4o and the o-series count as 4.1.
    Gpt(ModelVersion),
    Gemini(ModelVersion),
    DeepSeek,
    Nova,
    /// Gemma, Qwen and Mistral.
    OpenWeights,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaudeLine {
    Haiku,
    Sonnet,
    Opus,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tokenizer {
    O200k,
    Cl100k,
    Claude,
    /// From Claude 4.7 on, the same text makes about 30% more tokens.
    FinerClaude,
    /// Gemini, Gemma, Qwen and Mistral give each digit a token.
    DigitByDigit,
    Unpublished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CachePolicy {
    /// Zero where the provider states none.
    pub(crate) minimum_tokens: u64,
    /// Only what a request marks is cached, and an entry's life counts from the start of the request.
    pub(crate) is_explicit: bool,
    /// A prompt matches an earlier one only up to a breakpoint of that one, and not up to any shared token.
    pub(crate) matches_at_breakpoints: bool,
    /// How long an idle entry surely lives, and how long it may.
    pub(crate) lifetime: Option<(Duration, Duration)>,
    /// The lifetime that a more expensive write buys.
    pub(crate) long_lifetime: Option<Duration>,
}

static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[a-z._-]*?([0-9]{1,2})(?:[.-]([0-9]))?(?:[^0-9]|$)").expect("the pattern is a constant")
});

impl Family {
    /// `name` is in lower case.
    pub(crate) fn of(name: &str) -> Self {
        let version_after = |word: &str| {
            let captures = VERSION.captures(name.split_once(word)?.1);
            let number = |group| captures.as_ref()?.get(group)?.as_str().parse().ok();
            Some((number(1).unwrap_or(0), number(2).unwrap_or(0)))
        };
        if let Some(version) = version_after("claude") {
            let lines =
                [("haiku", ClaudeLine::Haiku), ("sonnet", ClaudeLine::Sonnet), ("opus", ClaudeLine::Opus)];
            let line = lines.into_iter().find(|(word, _)| name.contains(word));
            return Self::Claude(line.map_or(ClaudeLine::Other, |(_, line)| line), version);
        }
        let last_part = name.rsplit('/').next().unwrap_or(name);
        let later_names = ["gpt-4o", "gpt-oss", "codex-mini"];
        if later_names.iter().any(|word| name.contains(word))
            || matches!(last_part.as_bytes(), [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..])
        {
            return Self::Gpt((4, 1));
        }
        if name.contains("gpt-35") || name.contains("text-embedding-3") || name.contains("embedding-ada") {
            return Self::Gpt((3, 5));
        }
        let others = [
            ("deepseek", Self::DeepSeek),
            ("amazon.nova", Self::Nova),
            ("gemma", Self::OpenWeights),
            ("qwen", Self::OpenWeights),
            ("stral", Self::OpenWeights),
        ];
        let other = others
            .into_iter()
            .find(|(word, _)| name.contains(word))
            .map_or(Self::Other, |(_, family)| family);
        let gpt = version_after("gpt-").filter(|version| version.0 > 0).map(Self::Gpt);
        gpt.or_else(|| version_after("gemini").map(Self::Gemini)).unwrap_or(other)
    }

    pub(crate) fn tokenizer(self) -> Tokenizer {
        match self {
            Self::Claude(_, version) if version >= (4, 7) => Tokenizer::FinerClaude,
            Self::Claude(..) => Tokenizer::Claude,
            Self::Gpt(version) if version < (4, 1) => Tokenizer::Cl100k,
            Self::Gpt(version) if version < (6, 0) => Tokenizer::O200k,
            Self::Gemini(_) | Self::OpenWeights => Tokenizer::DigitByDigit,
            _ => Tokenizer::Unpublished,
        }
    }

    pub(crate) fn cache_policy(self) -> CachePolicy {
        let automatic = |minimum_tokens, surely, at_most| CachePolicy {
            minimum_tokens,
            lifetime: Some((surely, at_most)),
            ..CachePolicy::default()
        };
        match self {
            Self::Claude(line, version) => CachePolicy {
                is_explicit: true,
                matches_at_breakpoints: true,
                long_lifetime: Some(HOUR),
                ..automatic(claude_cache_minimum(line, version), 5 * MINUTE, 5 * MINUTE)
            },
            Self::Gpt(version) if version >= (5, 6) => CachePolicy {
                matches_at_breakpoints: true,
                long_lifetime: Some(12 * HOUR),
                ..automatic(1024, 30 * MINUTE, HOUR)
            },
            Self::Gpt(version) if version >= (5, 0) => automatic(1024, 10 * MINUTE, 24 * HOUR),
            Self::Gpt(_) => automatic(1024, 10 * MINUTE, HOUR),
            Self::Gemini(version) => automatic(if version < (3, 0) { 2048 } else { 4096 }, HOUR, 24 * HOUR),
            Self::Nova => CachePolicy {
                is_explicit: true,
                matches_at_breakpoints: true,
                ..automatic(1000, 5 * MINUTE, 5 * MINUTE)
            },
            Self::DeepSeek => automatic(0, 24 * HOUR, 7 * 24 * HOUR),
            Self::OpenWeights | Self::Other => CachePolicy::default(),
        }
    }
}

fn claude_cache_minimum(line: ClaudeLine, version: ModelVersion) -> u64 {
    match (line, version) {
        (_, version) if version >= (5, 5) => 512,
        (ClaudeLine::Opus | ClaudeLine::Other, (5, _)) => 512,
        (ClaudeLine::Opus, (4, 5 | 6)) | (ClaudeLine::Haiku, (4, _)) => 4096,
        (ClaudeLine::Opus, (4, 7)) | (ClaudeLine::Haiku, _) => 2048,
        _ => 1024,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_the_tokenizer_and_the_cache_minimum() {
        for (name, tokenizer, minimum) in [
            ("claude-sonnet-4-20250514", Tokenizer::Claude, 1024),
            ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", Tokenizer::Claude, 4096),
            ("claude-3-5-haiku-latest", Tokenizer::Claude, 2048),
            ("anthropic/claude-opus-4.7", Tokenizer::FinerClaude, 2048),
            ("claude-opus-4-8", Tokenizer::FinerClaude, 1024),
            ("claude-fable-5", Tokenizer::FinerClaude, 512),
            ("claude-sonnet-5", Tokenizer::FinerClaude, 1024),
            ("gpt-4-0613", Tokenizer::Cl100k, 1024),
            ("gpt-4o-2024-08-06", Tokenizer::O200k, 1024),
            ("gpt-5-2025-08-07", Tokenizer::O200k, 1024),
            ("openai/o4-mini", Tokenizer::O200k, 1024),
            ("gpt-6.1-sol", Tokenizer::Unpublished, 1024),
            ("gemini-2.5-flash", Tokenizer::DigitByDigit, 2048),
            ("gemini-3.5-flash", Tokenizer::DigitByDigit, 4096),
            ("test-model", Tokenizer::Unpublished, 0),
        ] {
            let family = Family::of(name);
            assert_eq!(
                (family.tokenizer(), family.cache_policy().minimum_tokens),
                (tokenizer, minimum),
                "{name}"
            );
        }
    }
}
