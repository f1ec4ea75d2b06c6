//! Numbers and names as they appear in messages.

use std::time::Duration;

pub(crate) const HIDDEN_SECRET: &str = "[secret]";
const MAX_QUOTED_BYTES: usize = 160;

/// `45 seconds`, `7 minutes`, `3 hours`
pub(crate) fn rough_duration(duration: Duration) -> String {
    let (count, unit) = match duration.as_secs_f64().round().max(1.0) as u64 {
        seconds @ 0..120 => (seconds, "second"),
        seconds @ 120..7200 => (seconds / 60, "minute"),
        seconds @ 7200..172_800 => (seconds / 3600, "hour"),
        seconds => (seconds / 86_400, "day"),
    };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// A text from the telemetry, fit to stand inside a sentence.
pub(crate) fn shortened(text: &str) -> String {
    let text = without_secrets(text.trim().trim_end_matches('.'));
    let end = text.floor_char_boundary(MAX_QUOTED_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// `13,900`
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(crate) fn without_secrets(text: &str) -> String {
    let mut safe = text.to_owned();
    for secret in crate::find_secrets(text).into_iter().rev() {
        safe.replace_range(secret.range, HIDDEN_SECRET);
    }
    safe
}
