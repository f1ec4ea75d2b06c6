//! The two axes. `assets/charts.js` rewrites times of day in the viewer's zone; days stay UTC days.

use leptos::prelude::*;
use spanledger_model::Timestamp;
use spanledger_query::{Bucket, Unit};

use super::{Timeline, percent, values};

const MAX_STEPS: f64 = 4.0;
const MAX_TIME_LABELS: usize = 7;
/// Numbers of buckets that make round times with any of the bucket lengths.
const LABEL_SPACINGS: [usize; 9] = [1, 2, 4, 8, 12, 16, 24, 60, 240];

/// From zero to a round number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scale {
    step: f64,
    steps: u32,
}

impl Scale {
    pub fn new(highest: f64, unit: Unit) -> Self {
        let highest = if highest > 0.0 { highest } else { 1.0 };
        let magnitude = 10_f64.powf((highest / MAX_STEPS).log10().floor());
        let is_whole = matches!(unit, Unit::Count | Unit::Tokens);
        let fits = |step: &f64| step * MAX_STEPS >= highest && (!is_whole || step.fract() == 0.0);
        let step =
            [1.0, 2.0, 2.5, 5.0, 10.0].map(|factor| factor * magnitude).into_iter().find(fits).unwrap_or(1.0);
        Self { step, steps: (highest / step - 1e-9).ceil().max(1.0) as u32 }
    }

    pub fn up_to(top: f64) -> Self {
        Self { step: top, steps: 1 }
    }

    /// In percent, from the top.
    pub fn place(self, value: f64) -> f64 {
        100.0 - (value / (self.step * f64::from(self.steps)) * 100.0).clamp(0.0, 100.0)
    }
}

pub(super) fn values(scale: Scale, unit: Unit) -> AnyView {
    let tick = |step: u32| {
        let number = (scale.step * f64::from(step) * 1e9).round() / 1e9;
        let place = percent(scale.place(number));
        view! {
            <line class=if step == 0 { "baseline" } else { "grid" } x2="100%" y1=place.clone() y2=place.clone()/>
            <text class="value-label" x="-8" y=place>{values::tick(unit, number)}</text>
        }
        .into_any()
    };
    (0..=scale.steps).map(tick).collect::<Vec<_>>().into_any()
}

pub(super) fn times(bucket: Bucket, starts: &[Timestamp]) -> AnyView {
    let needed = starts.len().div_ceil(MAX_TIME_LABELS).max(1);
    let is_daily = bucket >= Bucket::Day;
    let spacing = match bucket {
        _ if is_daily => needed,
        Bucket::Minute => needed.next_multiple_of(5),
        _ => LABEL_SPACINGS.into_iter().find(|spacing| *spacing >= needed).unwrap_or(needed),
    };
    let apart = bucket.length() * spacing as u32;
    let is_labelled = |(position, start): &(usize, &Timestamp)| match is_daily {
        true => position.is_multiple_of(spacing),
        false => start.0 % apart.as_nanos() as i64 == 0,
    };
    let label = |(position, start): (usize, &Timestamp)| {
        let is_midnight = Bucket::Day.start_of(*start) == *start;
        let pattern = match bucket {
            Bucket::Month => "%b %Y",
            _ if is_midnight => "%b %-d",
            _ => "%H:%M",
        };
        // A day's name stands under its bar, and a time of day where its bucket begins.
        let place = (position as f64 + if is_daily { 0.5 } else { 0.0 }) / starts.len() as f64 * 100.0;
        let local = (!is_daily).then(|| start.to_string());
        view! {
            <text class="time-label" x=percent(place) y="100%" dy="16" data-instant=local>
                {start.to_jiff().strftime(pattern).to_string()}
            </text>
        }
        .into_any()
    };
    starts.iter().enumerate().filter(is_labelled).map(label).collect::<Vec<_>>().into_any()
}

/// The first line of a tooltip.
pub(super) fn name_of(part: Timeline) -> String {
    let text = |time: Timestamp, pattern: &str| time.to_jiff().strftime(pattern).to_string();
    match part.bucket {
        Bucket::Month => text(part.from, "%B %Y (UTC)"),
        Bucket::Week => text(part.from, "Week of %b %-d, %Y (UTC)"),
        Bucket::Day => text(part.from, "%a, %b %-d (UTC)"),
        _ => format!("{} – {}", text(part.from, "%b %-d, %H:%M"), text(part.to, "%H:%M UTC")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_holds_the_highest_value_in_round_steps() {
        let scale = |highest, unit| Scale::new(highest, unit);
        assert_eq!(scale(1.0, Unit::Ratio), Scale { step: 0.25, steps: 4 });
        assert_eq!(scale(1.0, Unit::Count), Scale { step: 1.0, steps: 1 });
        assert_eq!(scale(9.0, Unit::Count), Scale { step: 5.0, steps: 2 });
        assert_eq!(scale(730.0, Unit::Usd), Scale { step: 200.0, steps: 4 });
        assert_eq!(scale(0.0, Unit::Usd).place(0.0), 100.0);
    }
}
