use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A UTC time, written as RFC 3339. It is held as nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const MIN: Self = Self(0);
    /// The year 2100. Later instants overflow ClickHouse's dates.
    pub const MAX: Self = Self(4_102_444_800_000_000_000);

    pub const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

    /// In UTC, counted from the epoch.
    pub fn day(self) -> u16 {
        (self.0 / Self::NANOSECONDS_PER_DAY) as u16
    }

    pub fn start_of_day(day: u16) -> Self {
        Self(i64::from(day) * Self::NANOSECONDS_PER_DAY)
    }

    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    /// Zero when `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }

    /// The nearest instant that can be stored.
    pub fn clamped(nanoseconds: i128) -> Self {
        Self(nanoseconds.clamp(Self::MIN.0.into(), Self::MAX.0.into()) as i64)
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(instant: jiff::Timestamp) -> Self {
        Self::clamped(instant.as_nanosecond())
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::clamped(i128::from(self.0) + duration.as_nanos() as i128)
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::clamped(i128::from(self.0) - duration.as_nanos() as i128)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_jiff().fmt(formatter)
    }
}

impl FromStr for Timestamp {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<jiff::Timestamp>().map(Self::from)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        serializer.serialize_i64(self.0)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom);
        }
        i64::deserialize(deserializer).map(Self)
    }
}
