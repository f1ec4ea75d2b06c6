//! A loose comparison of model names, since one library records the name asked for and another the name that answered.

const VENDOR_PREFIXES: [&str; 8] =
    ["anthropic.", "amazon.", "meta.", "mistral.", "cohere.", "openai.", "deepseek.", "google."];

/// An unknown name agrees with any other.
pub(super) fn may_be_same_model(first: Option<&str>, second: Option<&str>) -> bool {
    match (first, second) {
        (Some(first), Some(second)) => first == second || family(first) == family(second),
        _ => true,
    }
}

/// The name without its gateway, region, vendor, date and revision.
fn family(name: &str) -> String {
    let lower_case = name.to_lowercase();
    let mut name = lower_case.rsplit('/').next().unwrap_or_default();
    if let Some((_, rest)) = VENDOR_PREFIXES.iter().find_map(|prefix| name.split_once(prefix)) {
        name = rest
            .rsplit_once("-v")
            .filter(|(_, revision)| is_revision(revision))
            .map_or(rest, |(name, _)| name);
    } else if let Some((provider, rest)) = name.split_once(':')
        && ["openai", "anthropic", "azure", "google-gla", "google-vertex", "bedrock"].contains(&provider)
    {
        name = rest;
    }
    let mut words: Vec<&str> = name.split(['-', '.', '_', '@']).collect();
    if let [_, .., year, month, day] = words[..]
        && [(year, 4), (month, 2), (day, 2)]
            .iter()
            .all(|(word, digits)| word.len() == *digits && is_number(word))
    {
        words.truncate(words.len() - 3);
    }
    // `claude-sonnet-4-0` is an alias of `claude-sonnet-4-20250514`.
    while let [_, .., last] = words[..]
        && (last == "latest" || last == "0" || (last.len() >= 3 && is_number(last)))
    {
        words.pop();
    }
    words.join("-")
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_revision(word: &str) -> bool {
    word.split(':').all(is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_prefixes_do_not_tell_models_apart() {
        for (first, second) in [
            ("gpt-4.1-mini", "gpt-4.1-mini-2025-04-14"),
            ("openai/GPT-4o", "openai:gpt-4o-2024-08-06"),
            ("claude-haiku-4-5", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
            ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5@20250929"),
            ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
            ("models/gemini-2.0-flash-001", "gemini-2.0-flash"),
        ] {
            assert!(may_be_same_model(Some(first), Some(second)), "{first} and {second}");
        }
        for (first, second) in
            [("gpt-4o", "gpt-4o-mini"), ("claude-opus-4", "claude-opus-4-1"), ("deepseek-v2", "deepseek-v3")]
        {
            assert!(!may_be_same_model(Some(first), Some(second)), "{first} and {second}");
        }
    }
}
