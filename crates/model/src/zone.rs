//! The time zone in which days and months begin.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// By its IANA name, such as `Europe/Berlin`. The default is UTC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Zone(TimeZone);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a time zone. Give its IANA name, such as `Europe/Berlin` or `UTC`")]
pub struct UnknownZone(String);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl Zone {
    pub fn names() -> Vec<String> {
        let mut names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        names.retain(|name| name == "UTC" || (name.contains('/') && !name.starts_with("Etc/")));
        names.sort();
        names
    }

    pub fn local(&self, instant: Timestamp) -> DateTime {
        self.0.to_datetime(instant.to_jiff())
    }

    /// A local time that a change of the clocks skips counts as the next one.
    pub fn instant(&self, local: DateTime) -> Timestamp {
        self.0.to_timestamp(local).map_or(Timestamp::MAX, Timestamp::from)
    }

    /// The start and the end of a day's month.
    pub fn month_of(&self, day: Date) -> (Timestamp, Timestamp) {
        let next = day.last_of_month().tomorrow().unwrap_or(Date::MAX);
        (self.instant(day.first_of_month().into()), self.instant(next.into()))
    }

    /// RFC 3339, with the zone's offset.
    pub fn write(&self, instant: Timestamp) -> String {
        if *self == Self::default() {
            return instant.to_string();
        }
        instant.to_jiff().display_with_offset(self.0.to_offset(instant.to_jiff())).to_string()
    }

    /// The offset in seconds at `from`, and each later one up to `to`, with the instant at which it begins.
    pub fn offsets(&self, from: Timestamp, to: Timestamp) -> Vec<(Timestamp, i32)> {
        let changes =
            self.0.following(from.to_jiff()).take_while(|change| change.timestamp() <= to.to_jiff());
        let changes = changes.map(|change| (change.timestamp().into(), change.offset().seconds()));
        [(from, self.0.to_offset(from.to_jiff()).seconds())].into_iter().chain(changes).collect()
    }
}

impl FromStr for Zone {
    type Err = UnknownZone;

    fn from_str(name: &str) -> Result<Self, UnknownZone> {
        match name.trim() {
            "" => Ok(Self::default()),
            name if name.eq_ignore_ascii_case("UTC") => Ok(Self::default()),
            name => {
                let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
                zone.map(Self).ok_or_else(|| UnknownZone(name.to_owned()))
            }
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = UnknownZone;

    fn try_from(name: String) -> Result<Self, UnknownZone> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}
