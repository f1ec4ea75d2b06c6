//! Numbers and names as they appear in messages.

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
        safe.replace_range(secret.range, "[secret]");
    }
    safe
}
