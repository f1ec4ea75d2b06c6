//! When sessions begin.

use std::time::Duration;

use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use spanledger_model::Timestamp;

pub const DAY: Duration = Duration::from_hours(24);
pub const WEEK: Duration = Duration::from_hours(7 * 24);
/// No session lasts this long, so none ends in the future.
const MAX_SESSION_DURATION: Duration = Duration::from_mins(40);
/// Traffic in each hour of the day, in UTC, as a percentage of the peak.
const RHYTHM: [u32; 24] =
    [22, 14, 9, 7, 7, 10, 18, 34, 55, 74, 86, 88, 78, 88, 100, 98, 90, 76, 62, 56, 52, 46, 38, 30];

pub fn session_start(week_end: Timestamp, keeps_office_hours: bool, random: &mut Rng) -> Timestamp {
    loop {
        let start = week_end - Duration::from_millis(random.u64(millis(MAX_SESSION_DURATION)..millis(WEEK)));
        let civil = TimeZone::UTC.to_datetime(start.to_jiff());
        let is_office_hour = (7..19).contains(&civil.hour())
            && !matches!(civil.weekday(), Weekday::Saturday | Weekday::Sunday);
        let damping = if keeps_office_hours && !is_office_hour { 5 } else { 1 };
        if random.u32(..100 * damping) < RHYTHM[civil.hour() as usize] {
            return start;
        }
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}
