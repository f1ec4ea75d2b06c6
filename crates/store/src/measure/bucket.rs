//! Stretches of time that figures are added up over.

use std::time::Duration;

use spanledger_model::Timestamp;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// In UTC. Weeks begin on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Bucket {
    Minute,
    FiveMinutes,
    FifteenMinutes,
    Hour,
    ThreeHours,
    SixHours,
    Day,
    Week,
    Month,
}

impl Bucket {
    /// The shortest bucket that cuts `period` into at most `count` parts.
    pub fn fitting(period: Duration, count: u32) -> Self {
        let fits = |bucket: &&Self| bucket.length() * count >= period;
        <Self as strum::VariantArray>::VARIANTS.iter().find(fits).copied().unwrap_or(Self::Month)
    }

    /// For a month, that of the longest.
    pub fn length(self) -> Duration {
        Duration::from_secs(match self {
            Self::Minute => MINUTE,
            Self::FiveMinutes => 5 * MINUTE,
            Self::FifteenMinutes => 15 * MINUTE,
            Self::Hour => HOUR,
            Self::ThreeHours => 3 * HOUR,
            Self::SixHours => 6 * HOUR,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 31 * DAY,
        })
    }

    /// The start of the bucket that holds `time`.
    pub fn start_of(self, time: Timestamp) -> Timestamp {
        if self == Self::Month {
            let day_of_month = jiff::tz::Offset::UTC.to_datetime(time.to_jiff()).day().unsigned_abs();
            return Self::Day.start_of(time) - Self::Day.length() * u32::from(day_of_month - 1);
        }
        Timestamp((time.0 - (time.0 + self.shift()) % self.nanoseconds()).max(0))
    }

    /// The start of the bucket after the one that holds `time`.
    pub fn end_of(self, time: Timestamp) -> Timestamp {
        let later = self.start_of(time) + self.length();
        if later == Timestamp::MAX { later } else { self.start_of(later) }
    }

    /// The starts of the buckets that cover the time from `from` until `to`.
    pub fn starts(self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(Some(self.start_of(from)), move |start| Some(self.end_of(*start)))
            .take_while(move |start| *start < to)
    }

    /// [`Self::start_of`] the column `start`.
    pub(super) fn sql(self) -> String {
        self.sql_of("start")
    }

    pub(super) fn sql_of(self, time: &str) -> String {
        if self == Self::Month {
            let day = Self::Day.nanoseconds();
            return format!(
                "toInt64(toUInt16(toStartOfMonth(toDate(toUInt16(intDiv({time}, {day})))))) * {day}"
            );
        }
        format!("greatest({time} - ({time} + {}) % toInt64({}), 0)", self.shift(), self.nanoseconds())
    }

    fn nanoseconds(self) -> i64 {
        self.length().as_nanos() as i64
    }

    /// The epoch was a Thursday.
    fn shift(self) -> i64 {
        if self == Self::Week { 3 * Self::Day.nanoseconds() } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(bucket: Bucket, from: &str, to: &str) -> Vec<String> {
        bucket.starts(from.parse().unwrap(), to.parse().unwrap()).map(|start| start.to_string()).collect()
    }

    #[test]
    fn weeks_begin_on_monday_and_months_have_their_own_lengths() {
        assert_eq!(
            starts(Bucket::Week, "2026-03-01T23:30:00Z", "2026-03-09T00:00:00Z"),
            ["2026-02-23T00:00:00Z", "2026-03-02T00:00:00Z"]
        );
        assert_eq!(
            starts(Bucket::Month, "2028-01-31T12:00:00Z", "2028-03-01T00:00:01Z"),
            ["2028-01-01T00:00:00Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"]
        );
    }

    #[test]
    fn the_whole_of_time_has_an_end() {
        assert_eq!(Bucket::Month.starts(Timestamp::MIN, Timestamp::MAX).count(), 130 * 12);
        assert_eq!(Bucket::Week.starts(Timestamp::MIN, Timestamp::MAX).count(), 6784);
    }
}
