//! How much of the large traces one pass takes. What a span costs depends on its texts and on the machine, so this
//! follows how long the passes have taken.

use std::time::Duration;

/// Another trace waits for the rest of one pass, and then for its own.
const TARGET: Duration = Duration::from_millis(550);
const MIN_WEIGHT: u64 = 300;
const MAX_WEIGHT: u64 = 6000;
/// After so many passes with large traces alone, nobody is likely to be waiting.
const QUIET_PASSES: u32 = 4;

pub(crate) struct Pace {
    /// For the parts of all large traces together.
    pub(super) weight: u64,
    /// What a pass takes however little it does: the shortest since the last one at the minimum weight.
    overhead: Duration,
    passes_alone: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { weight: MIN_WEIGHT, overhead: Duration::ZERO, passes_alone: 0 }
    }
}

impl Pace {
    /// After a pass that took all it could.
    pub(super) fn adjust(&mut self, took: Duration, had_other_traces: bool) {
        self.passes_alone = if had_other_traces { 0 } else { self.passes_alone.saturating_add(1) };
        self.overhead = if self.weight == MIN_WEIGHT { took } else { self.overhead.min(took) };
        // On a slow machine or with a distant database no pass meets the target, and small ones would be all overhead.
        let target = if self.passes_alone < QUIET_PASSES { TARGET } else { TARGET.max(2 * self.overhead) };
        let factor = target.div_duration_f64(took).min(1.5);
        self.weight = ((self.weight as f64 * factor) as u64).clamp(MIN_WEIGHT, MAX_WEIGHT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_come_to_take_about_the_target() {
        let mut pace = Pace::default();
        for microseconds_per_span in [100, 1000, 200] {
            let took = |pace: &Pace| Duration::from_micros(150_000 + pace.weight * microseconds_per_span);
            for _ in 0..12 {
                pace.adjust(took(&pace), false);
            }
            assert!(took(&pace).abs_diff(TARGET) < TARGET / 10, "{:?}", took(&pace));
        }
    }

    #[test]
    fn where_an_empty_pass_misses_the_target_half_of_the_time_still_goes_to_spans() {
        let mut pace = Pace::default();
        for _ in 0..20 {
            pace.adjust(Duration::from_micros(700_000 + pace.weight * 300), false);
        }
        assert!((2300..3100).contains(&pace.weight), "{}", pace.weight);

        for pass in 0..6 {
            pace.adjust(Duration::from_micros(700_000 + pace.weight * 300), pass % 2 == 0);
        }
        assert_eq!(pace.weight, MIN_WEIGHT, "others are waiting");
    }
}
