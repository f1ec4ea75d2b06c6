//! Which stretches of a selection are read from the roll-ups, and which from the ledger.

use spanledger_model::Timestamp;

use super::periods::{Period, Width};
use crate::{Measures, Result, Selection, TimeRange};

#[derive(Clone, Debug)]
pub(super) struct Coverage {
    pub rolled: Vec<Period>,
    pub unrolled: Vec<TimeRange>,
}

impl Coverage {
    /// `periods` are in order of start. `None` where most is not rolled up: reading those stretches one by one gains nothing.
    fn of(periods: &[Period], asked: TimeRange, widest: Width) -> Option<Self> {
        let holds = |period: &Period| {
            period.is_rolled && period.width <= widest && asked.union(period.starts()) == asked
        };
        let within = |width: Width, starts: TimeRange| {
            let first = periods.partition_point(|period| period.start < starts.first.0);
            let inside = periods[first..].iter().take_while(move |period| period.start <= starts.last.0);
            inside.filter(move |period| period.width == width && period.starts().overlaps(asked)).copied()
        };
        let (mut rolled, mut unrolled) = (Vec::new(), Vec::new());
        for day in within(Width::Day, TimeRange::ALL) {
            if holds(&day) {
                rolled.push(day);
                continue;
            }
            for hour in within(Width::Hour, day.starts()) {
                if holds(&hour) {
                    rolled.push(hour);
                    continue;
                }
                // A minute with no count may have rows all the same.
                let mut rest = hour.starts();
                for minute in within(Width::Minute, hour.starts()).filter(holds) {
                    rolled.push(minute);
                    unrolled.push(TimeRange { last: Timestamp(minute.start - 1), ..rest });
                    rest.first = Timestamp(minute.starts().last.0 + 1);
                }
                unrolled.push(rest);
            }
        }
        let all_writes: u64 = within(Width::Hour, TimeRange::ALL).map(|hour| hour.all_writes).sum();
        let rolled_writes: u64 = rolled.iter().map(|period| period.all_writes).sum();
        let unrolled = joined(unrolled.into_iter().filter(|range| range.first <= range.last));
        (rolled_writes > all_writes / 2).then_some(Self { rolled, unrolled })
    }
}

impl Measures {
    pub(super) async fn coverage(&self, selection: &Selection, widest: Width) -> Result<Option<Coverage>> {
        let (project, asked) = (&selection.project, selection.starts());
        let Some(kept) = &self.kept else {
            return Ok(Coverage::of(&self.periods(project, asked).await?, asked, widest));
        };
        let all = async { Ok(self.periods(project, TimeRange::ALL).await?.into()) };
        let periods = kept.periods.get_or_read(project, all).await?;
        Ok(Coverage::of(&periods, asked, widest))
    }
}

/// Makes one range of those that follow each other. They come in order.
pub(super) fn joined(ranges: impl Iterator<Item = TimeRange>) -> Vec<TimeRange> {
    let mut joined: Vec<TimeRange> = Vec::new();
    for range in ranges {
        match joined.last_mut().filter(|earlier| earlier.last.0 + 1 == range.first.0) {
            Some(earlier) => earlier.last = range.last,
            None => joined.push(range),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000_000_000;
    const MINUTES: i64 = 3 * 1440;

    #[test]
    fn each_instant_with_writes_is_read_exactly_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut covered = 0;
        for _ in 0..100 {
            let mut periods = Vec::new();
            for minute in 0..MINUTES {
                for width in Width::ALL.into_iter().filter(|width| minute % *width as i64 == 0) {
                    let is_rolled = if width == Width::Minute { random.u8(..20) > 0 } else { random.bool() };
                    periods.push(Period {
                        width,
                        start: minute * MINUTE,
                        all_writes: width as u64,
                        is_rolled,
                    });
                }
            }
            let (first, last) = (random.i64(0..5 * MINUTE), MINUTES * MINUTE - random.i64(1..5 * MINUTE));
            let asked = TimeRange { first: Timestamp(first), last: Timestamp(last) };
            let widest = Width::ALL[random.usize(..3)];
            let Some(Coverage { rolled, mut unrolled }) = Coverage::of(&periods, asked, widest) else {
                continue;
            };
            covered += 1;
            for period in rolled {
                assert!(period.is_rolled && asked.union(period.starts()) == asked);
                assert!(period.width <= widest);
                unrolled.push(period.starts());
            }
            unrolled.sort_by_key(|range| range.first);
            let whole = TimeRange { first: Timestamp(0), last: Timestamp(MINUTES * MINUTE - 1) };
            assert_eq!(joined(unrolled.into_iter()), [whole]);
        }
        assert!(covered > 60, "{covered}");
    }
}
