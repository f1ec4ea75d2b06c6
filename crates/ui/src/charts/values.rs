//! Figures and their changes, as people read them.

use leptos::prelude::*;
use spanledger_model::{Money, Timestamp};
use spanledger_query::Unit;

use crate::format;
use crate::widgets::{self, Tone};

/// Stands for a figure that is unknown.
const DASH: &str = "–";

pub fn value(unit: Unit, value: Option<f64>) -> String {
    let Some(value) = value else { return DASH.to_owned() };
    match unit {
        Unit::Usd => format::money(Money::from_usd(value)),
        Unit::Count if value.fract() != 0.0 => format!("{value:.2}"),
        Unit::Count => format::count(value as u64),
        Unit::Tokens if value < 100_000.0 => format::count(value.round() as u64),
        Unit::Tokens => format::compact(value as u64),
        // Rates of failure live below a tenth.
        Unit::Ratio if (0.0005..0.0995).contains(&value) => format!("{:.1}%", value * 100.0),
        Unit::Ratio => format::percent(Some(value)),
        Unit::Milliseconds => format::milliseconds(value),
        Unit::UnixSeconds => Timestamp((value * 1e9) as i64).to_string(),
    }
}

/// A round number on an axis, with no needless zeros.
pub(super) fn tick(unit: Unit, number: f64) -> String {
    let short = |number: f64| format!("{number:.9}").trim_end_matches('0').trim_end_matches('.').to_owned();
    match unit {
        Unit::Usd if number >= 1000.0 => format!("${}", format::compact(number as u64)),
        Unit::Usd if number.fract() != 0.0 && (number * 10.0).fract() == 0.0 => format!("${number:.2}"),
        Unit::Usd => format!("${}", short(number)),
        Unit::Ratio => format!("{}%", short(number * 100.0)),
        Unit::Milliseconds if number >= 1000.0 => format!("{} s", short(number / 1e3)),
        Unit::Milliseconds if number > 0.0 => format!("{} ms", short(number)),
        _ if number >= 1000.0 => format::compact(number as u64),
        _ => short(number),
    }
}

/// `▲ 12%`, or for a rate `▼ 3.1 pts`. `rise` is how a rise is to be judged; a fall is judged the other way.
pub fn change(unit: Unit, before: Option<f64>, now: Option<f64>, rise: Tone) -> Option<AnyView> {
    let (words, rises) = describe_change(unit, before?, now?);
    let tone = match (rises, rise) {
        (None, _) => Tone::Neutral,
        (Some(false), Tone::Good) => Tone::Bad,
        (Some(false), Tone::Bad) => Tone::Good,
        _ => rise,
    };
    Some(widgets::span(format!("toned nowrap {}", tone.class()), words))
}

/// With whether it rises. That is `None` where the change is too small to show.
fn describe_change(unit: Unit, before: f64, now: f64) -> (String, Option<bool>) {
    let size = match (unit, (now - before).abs()) {
        (Unit::Ratio, difference) => (difference >= 0.0005).then(|| format!("{:.1} pts", difference * 100.0)),
        (_, 0.0) => None,
        _ if before == 0.0 => Some("new".to_owned()),
        _ if now >= before * 10.0 => Some(format!("{}×", format::count((now / before).round() as u64))),
        (_, difference) => {
            (difference / before >= 0.005).then(|| format!("{:.0}%", difference / before * 100.0))
        }
    };
    let arrow = if now > before { '▲' } else { '▼' };
    size.map_or(("no change".to_owned(), None), |size| (format!("{arrow} {size}"), Some(now > before)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_never_divides_by_zero() {
        let words = |unit, before, now| describe_change(unit, before, now).0;
        assert_eq!(
            [(0.0, 0.0), (0.0, 3.0), (4.0, 3.0), (2.0, 50.0), (1000.0, 1001.0)].map(|(before, now)| words(
                Unit::Count,
                before,
                now
            )),
            ["no change", "▲ new", "▼ 25%", "▲ 25×", "no change"]
        );
        assert_eq!(words(Unit::Ratio, 0.5, 0.469), "▼ 3.1 pts");
    }

    #[test]
    fn ticks_are_short() {
        assert_eq!(
            [0.0, 0.0025, 0.5, 20.0, 2500.0].map(|usd| tick(Unit::Usd, usd)),
            ["$0", "$0.0025", "$0.50", "$20", "$2.5k"]
        );
    }
}
