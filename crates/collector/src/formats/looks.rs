//! What a file that can't be read looks like, and what to do about it.

use crate::dialects::Json;

const FORMATS: &str = "Spanledger reads OTLP, coding agents' transcripts, and JSON from Langfuse, Jaeger, Tempo and \
                       OpenTelemetry's Python SDK";
const MAX_KEYS_NAMED: usize = 5;

/// `head` is the beginning of the file, or its first JSON object. The result follows the words "it looks like".
pub fn looks_like(head: &[u8]) -> String {
    let archive = "Unpack it, and import the files or their folder";
    let as_json = "Export the traces as JSON or JSON Lines instead";
    let text = String::from_utf8_lossy(head);
    let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let first_line = text.lines().next().unwrap_or_default();
    let is_binary = head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace() && *byte != 0x1b);
    let (kind, advice) = match head {
        [b'P', b'K', 3, 4, ..] => ("a zip archive", archive),
        [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [b'7', b'z', 0xbc, ..] => {
            ("an xz, bzip2 or 7z file", archive)
        }
        _ if head.get(257..262) == Some(b"ustar") => ("a tar archive", archive),
        [b'P', b'A', b'R', b'1', ..] => ("a Parquet file", as_json),
        _ if text.starts_with("SQLite format") => ("an SQLite database", as_json),
        _ if text.starts_with("%PDF") => ("a PDF document", FORMATS),
        _ if text.starts_with("version https://git-lfs") => {
            ("a Git LFS pointer", "Run `git lfs pull` to get the file itself")
        }
        _ if is_binary => ("binary data other than OTLP protobuf", FORMATS),
        _ if text.starts_with('<') => {
            ("HTML or XML", "If you saved a page, use its button to download JSON instead")
        }
        _ if text.starts_with('{') => return of_json(text),
        _ if Json::container(text).is_some() => ("JSON with no spans in it", FORMATS),
        _ if first_line.split([',', ';', '\t']).count() > 2 && !first_line.contains(", ") => {
            ("a CSV table", as_json)
        }
        _ => ("plain text", FORMATS),
    };
    format!("{kind}. {advice}")
}

fn of_json(text: &str) -> String {
    let object = Json::container(text).map(Json::object).unwrap_or_default();
    let has = |keys: &[&str]| keys.iter().all(|key| object.get(key).is_some());
    let known = [
        (
            has(&["traceId", "id", "timestamp", "duration"]),
            "Zipkin's JSON. Convert it to OTLP with the OpenTelemetry Collector",
        ),
        (
            has(&["run_type"]),
            "LangSmith runs. Set LANGSMITH_OTEL_ENABLED=true in the app, and send its spans here",
        ),
        (has(&["log.entries"]), "a HAR file from a browser, which has no spans. Export the trace itself"),
        (
            has(&["display", "project"]),
            "Claude Code's history of prompts. Import the folder ~/.claude/projects instead",
        ),
        (
            has(&["session_id", "ts", "text"]),
            "Codex's history of prompts. Import the folder ~/.codex/sessions instead",
        ),
        (
            has(&["sessionId", "messageId", "message"]),
            "Gemini CLI's log of prompts. Import the folder `chats` beside it instead",
        ),
        (
            has(&["type", "session_id"]),
            "Claude Code's printed output, which has no times. Import its transcript from ~/.claude/projects",
        ),
        (
            has(&["messages"]) || has(&["role", "content"]),
            "chat messages, which have no times or usage. To use them as test cases, add them to a dataset",
        ),
    ];
    if let Some((_, description)) = known.into_iter().find(|(matches, _)| *matches) {
        return description.to_owned();
    }
    let keys: Vec<String> =
        object.members().iter().take(MAX_KEYS_NAMED).map(|(key, _)| format!("{:.40?}", key)).collect();
    if keys.is_empty() {
        format!("JSON with no spans in it. {FORMATS}")
    } else {
        format!("JSON with the keys {}. {FORMATS}", keys.join(", "))
    }
}
