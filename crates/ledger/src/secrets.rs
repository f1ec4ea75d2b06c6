//! Well-known formats of keys and tokens. Each has a fixed prefix, so that ordinary ids and hashes never match.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// The kind and pattern of each secret. Where two match at one place, the first wins.
const FORMATS: &[(&str, &str)] = &[
    (
        "private_key",
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|[A-Za-z-]+: [A-Za-z0-9,. -]+)*[A-Za-z0-9+/]{16}(?:[A-Za-z0-9+/=\r\n]|\\[rn/]|[ \t]+[A-Za-z0-9+/=]{16})*(?:\s*-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)?",
    ),
    ("aws_access_key", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (
        "aws_secret_key",
        r#"(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY|SecretAccessKey)[\\"' ]*[=:][\\"' ]*[A-Za-z0-9/+]{40}"#,
    ),
    ("anthropic_key", r"sk-ant-[A-Za-z0-9_-]{20,}"),
    ("openrouter_key", r"sk-or-v1-[a-f0-9]{32,}"),
    ("openai_key", r"sk-(?:(?:proj|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})"),
    ("github_token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,}"),
    ("gitlab_token", r"glpat-[A-Za-z0-9_-]{20,}"),
    ("slack_token", r"xox[abeprs]-[0-9][A-Za-z0-9-]{16,}"),
    ("slack_webhook", r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/[A-Za-z0-9]{20,}"),
    ("stripe_key", r"[sr]k_(?:live|test)_[A-Za-z0-9]{20,}"),
    ("google_api_key", r"AIza[A-Za-z0-9_-]{35}"),
    ("hugging_face_token", r"hf_[A-Za-z0-9]{34,}"),
    ("groq_key", r"gsk_[A-Za-z0-9]{48,}"),
    ("npm_token", r"npm_[A-Za-z0-9]{36,}"),
    ("sendgrid_key", r"SG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}"),
    ("jwt", r"eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{16,}"),
];

/// An AWS access key.
const MIN_SECRET_BYTES: usize = 20;

struct Patterns {
    any: Regex,
    each: Vec<Regex>,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern: &str| {
        RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are constants")
    };
    let alternatives: Vec<&str> = FORMATS.iter().map(|(_, pattern)| *pattern).collect();
    Patterns {
        any: compile(&alternatives.join("|")),
        each: alternatives.iter().map(|pattern| compile(&format!("^(?:{pattern})"))).collect(),
    }
});

thread_local! {
    /// Threads that share a pattern take a lock for each search, which costs more than searching a short text.
    static ANY: Regex = PATTERNS.any.clone();
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// A snake-case name such as `aws_access_key`.
    pub kind: &'static str,
    /// Where it stands, in bytes, on character boundaries.
    pub range: Range<usize>,
}

/// The secrets in a text, in order and without overlap, in linear time.
pub fn find_secrets(text: &str) -> Vec<Secret> {
    let bytes = text.as_bytes();
    if bytes.len() < MIN_SECRET_BYTES || !ANY.with(|any| any.is_match(bytes)) {
        return Vec::new();
    }
    let standalone = PATTERNS.any.find_iter(bytes).filter(|found| starts_a_word(&bytes[..found.start()]));
    standalone
        .filter_map(|found| {
            let format = PATTERNS.each.iter().position(|pattern| pattern.is_match(found.as_bytes()))?;
            Some(Secret { kind: FORMATS[format].0, range: found.range() })
        })
        .collect()
}

/// Keeps out `task-…` and chance matches inside base64, but not a key after an escaped line break.
fn starts_a_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric() && *last != b'+',
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_secret_whole() {
        let body = "a1B2c3D4e5".repeat(4);
        let fence = |edge: &str| format!("-----{edge} RSA PRIVATE KEY-----");
        for (kind, secret) in [
            ("aws_access_key", format!("AKIA{}", "Q7".repeat(8))),
            ("anthropic_key", format!("sk-ant-api03-{body}")),
            ("openai_key", format!("sk-proj-{body}")),
            ("github_token", format!("ghp_{body}")),
            ("jwt", format!("eyJ{body}.eyJ{body}.{body}")),
            ("private_key", format!("{}\n{body}\n{body}==\n{}", fence("BEGIN"), fence("END"))),
            ("private_key", format!("{}\\n{body}\\n{}", fence("BEGIN"), fence("END"))),
        ] {
            for before in ["", "密钥", "KEY=", "line\\n"] {
                let range = before.len()..before.len() + secret.len();
                assert_eq!(find_secrets(&format!("{before}{secret}, then")), [Secret { kind, range }]);
            }
        }
    }

    #[test]
    fn ordinary_text_has_none() {
        for text in [
            "task-0123456789abcdef0123456789abcdef",
            "pip install sk-learn and set OPENAI_API_KEY=sk-...",
            "A key file starts with -----BEGIN PRIVATE KEY----- and ends alike.",
            "commit 4e9728b0c1d2e3f4a5b6c7d8e9f00112233445566",
        ] {
            assert_eq!(find_secrets(text), [], "{text}");
        }
    }
}
