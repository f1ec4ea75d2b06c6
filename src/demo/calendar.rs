//! When sessions begin.

use std::time::Duration;

use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use spanledger_model::Timestamp;

pub const WEEKS: u32 = 2;
const DAY: Duration = Duration::from_hours(24);
const WEEK: Duration = Duration::from_hours(7 * 24);
/// No session lasts this long, so none ends in the future.
const MAX_SESSION_DURATION: Duration = Duration::from_mins(40);
/// Traffic in each hour of the day, in UTC, as a percentage of the peak.
const RHYTHM: [u32; 24] =
    [22, 14, 9, 7, 7, 10, 18, 34, 55, 74, 86, 88, 78, 88, 100, 98, 90, 76, 62, 56, 52, 46, 38, 30];

pub struct SessionStart {
    pub time: Timestamp,
    /// Counted from zero, over all weeks.
    pub day: u64,
}

/// `week` is counted from zero, and the last one ends at `end`.
pub fn session_start(end: Timestamp, week: u32, keeps_office_hours: bool, random: &mut Rng) -> SessionStart {
    let first_day = end - WEEK * WEEKS;
    let week_end = first_day + WEEK * (week + 1);
    loop {
        let start = week_end - Duration::from_millis(random.u64(millis(MAX_SESSION_DURATION)..millis(WEEK)));
        let civil = TimeZone::UTC.to_datetime(start.to_jiff());
        let is_office_hour = (7..19).contains(&civil.hour())
            && !matches!(civil.weekday(), Weekday::Saturday | Weekday::Sunday);
        let damping = if keeps_office_hours && !is_office_hour { 5 } else { 1 };
        if random.u32(..100 * damping) < RHYTHM[civil.hour() as usize] {
            return SessionStart { time: start, day: start.since(first_day).as_secs() / DAY.as_secs() };
        }
    }
}

/// As late as a session can begin, so that the last hour is never empty.
pub fn latest_start(end: Timestamp) -> SessionStart {
    SessionStart { time: end - MAX_SESSION_DURATION, day: u64::from(WEEKS) * 7 - 1 }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}
