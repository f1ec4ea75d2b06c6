//! Numbers and names as people read them. Unknown is never shown as zero.

use std::time::Duration;

use spanledger_model::{Call, Money, SegmentKind, Usage};

pub const UNKNOWN: &str = "unknown";

/// `12,345`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `950`, `12.3k`, `4.5M`
pub fn compact(number: u64) -> String {
    let (scaled, unit) = match number {
        0..1_000 => return number.to_string(),
        1_000..999_500 => (number as f64 / 1e3, "k"),
        999_500..999_500_000 => (number as f64 / 1e6, "M"),
        _ => (number as f64 / 1e9, "B"),
    };
    let digits = format!("{scaled:.*}", usize::from(scaled < 100.0));
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

/// `1 call`, `2 retries`
pub fn plural(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

pub fn tokens(tokens: Option<u64>) -> String {
    tokens.map_or_else(|| UNKNOWN.to_owned(), count)
}

/// Cents from a dollar up, and finer below: `$1,204.50`, `$0.840`, `$0.0071`, `$0.000042`.
pub fn money(amount: Money) -> String {
    let nanos = amount.0.unsigned_abs();
    let sign = if amount.0 < 0 { "−" } else { "" };
    let decimals = match nanos {
        0 | 999_500_000.. => 2,
        99_950_000.. => 3,
        995_000.. => 4,
        99_500.. => 5,
        995.. => 6,
        100.. => 8,
        _ => 9,
    };
    let (step, scale) = (10_u64.pow(9 - decimals), 10_u64.pow(decimals));
    let steps = (nanos + step / 2) / step;
    format!("{sign}${}.{:0width$}", count(steps / scale), steps % scale, width = decimals as usize)
}

/// A call's cost.
pub fn cost(cost: Option<Money>) -> String {
    cost.map_or_else(|| "unpriced".to_owned(), money)
}

/// Says so where the token counts are missing, and not the price.
pub fn cost_of_usage(amount: Option<Money>, usage: &Usage) -> String {
    if amount.is_none() && !usage.is_known() { "no usage".to_owned() } else { cost(amount) }
}

pub fn call_cost(call: &Call) -> String {
    match call.cost {
        Some(part) if call.is_priced_in_part() => format!("≥ {}", money(part)),
        whole => cost_of_usage(whole, &call.usage),
    }
}

pub fn unpriced_calls(calls: u64) -> String {
    format!("{} with no price or no usage", plural(calls, "call", "calls"))
}

/// A total that leaves out `unpriced_calls`: `≥ $0.840`.
pub fn total_cost(known: Money, unpriced_calls: u64) -> String {
    partial(money(known), known == Money::ZERO, unpriced_calls, "unpriced")
}

/// A total that leaves out `calls_without_usage`: `≥ 12,345`.
pub fn total_tokens(known: u64, calls_without_usage: u64) -> String {
    partial(count(known), known == 0, calls_without_usage, UNKNOWN)
}

fn partial(known: String, is_zero: bool, missing: u64, nothing_known: &str) -> String {
    match (missing, is_zero) {
        (0, _) => known,
        (_, true) => nothing_known.to_owned(),
        (_, false) => format!("≥ {known}"),
    }
}

/// A share of one: `61%`. Only none and all read as 0% and 100%.
pub fn percent(share: Option<f64>) -> String {
    match share.filter(|share| share.is_finite()) {
        None => UNKNOWN.to_owned(),
        Some(share) if share > 0.0 && share < 0.01 => "<1%".to_owned(),
        Some(share) if share > 0.99 && share < 1.0 => ">99%".to_owned(),
        // Rounded first, so that noise in the last digit doesn't decide a half.
        Some(share) => format!("{}%", ((share * 1e9).round() / 1e7).round()),
    }
}

/// `0.4 ms`, `840 ms`, `2.1 s`, `3m 05s`, `2h 10m`, `3d 4h`
pub fn milliseconds(milliseconds: f64) -> String {
    let seconds = (milliseconds / 1e3).round() as u64;
    match milliseconds {
        ..=0.0 => "0 ms".to_owned(),
        ..9.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..59_950.0 => format!("{:.1} s", milliseconds / 1e3),
        _ if seconds < 3_600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ if seconds < 86_400 => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

pub fn duration(duration: Duration) -> String {
    milliseconds(duration.as_secs_f64() * 1e3)
}

/// `812 B`, `5.2 MB`
pub fn bytes(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..999_950 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// A snake-case name as a label: `tool_results` is `Tool results`.
pub fn label(name: impl std::fmt::Display) -> String {
    let mut words = name.to_string().replace('_', " ");
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    words
}

/// The class that sets `--color` to a segment's colour.
pub fn segment_class(kind: SegmentKind) -> String {
    format!("segment-{kind}")
}

/// One line of at most `characters`, with an ellipsis where it was cut.
pub fn excerpt(text: &str, characters: usize) -> String {
    let mut spaced =
        text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = spaced.by_ref().take(characters).collect();
    if spaced.next().is_some() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_keeps_small_amounts_visible() {
        let cases = [
            (0.0, "$0.00"),
            (1204.499, "$1,204.50"),
            (0.9996, "$1.00"),
            (0.84, "$0.840"),
            (0.0071, "$0.0071"),
            (0.000_042, "$0.000042"),
            (0.000_000_18, "$0.00000018"),
            (-0.5, "−$0.500"),
        ];
        for (usd, expected) in cases {
            assert_eq!(money(Money::from_usd(usd)), expected);
        }
    }

    #[test]
    fn unknown_is_not_zero() {
        assert_eq!(total_cost(Money::ZERO, 2), "unpriced");
        assert_eq!(total_cost(Money::from_usd(2.0), 1), "≥ $2.00");
        assert_eq!(total_tokens(0, 1), "unknown");
        assert_eq!(
            [None, Some(0.001), Some(0.999), Some(1.0)].map(percent),
            ["unknown", "<1%", ">99%", "100%"]
        );
    }

    #[test]
    fn rounding_moves_to_the_next_unit() {
        assert_eq!([999, 1_000, 12_340, 99_990, 999_600].map(compact), ["999", "1k", "12.3k", "100k", "1M"]);
        assert_eq!([0.42, 999.6, 59_990.0, 7.8e6].map(milliseconds), ["0.4 ms", "1.0 s", "1m 00s", "2h 10m"]);
    }

    #[test]
    fn an_excerpt_is_one_line_and_shows_its_cut() {
        assert_eq!(excerpt(" 東京\n\n tower ", 8), "東京 tower");
        assert_eq!(excerpt("東京 tower", 2), "東京…");
    }
}
