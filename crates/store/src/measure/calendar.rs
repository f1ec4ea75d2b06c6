//! Hours, days, weeks and months in a time zone. The offsets come from our own rules, so the engine's never matter.

use jiff::tz::Offset;
use spanledger_model::{Timestamp, Zone};

use super::Bucket;
use crate::TimeRange;

pub(super) struct Calendar<'a> {
    zone: &'a Zone,
    offsets: Vec<(Timestamp, i32)>,
}

impl<'a> Calendar<'a> {
    pub fn new(zone: &'a Zone, starts: TimeRange) -> Self {
        Self { zone, offsets: zone.offsets(starts.first, starts.last) }
    }

    /// The longest bucket in UTC that no local midnight or hour cuts.
    pub fn finest_cut(&self) -> Bucket {
        if self.offsets.iter().all(|(_, seconds)| seconds % 3600 == 0) {
            Bucket::Hour
        } else {
            Bucket::Minute
        }
    }

    /// The key of the bucket that holds the column `start`. [`Self::start`] reads it.
    pub fn sql(&self, bucket: Bucket) -> String {
        let offset = match self.offsets[..] {
            [(_, 0)] => return bucket.sql(),
            [(_, seconds)] => format!("toInt64({seconds}) * 1000000000"),
            _ => {
                let (times, seconds): (Vec<i64>, Vec<i32>) =
                    self.offsets.iter().map(|(time, seconds)| (time.0, *seconds)).unzip();
                let times = format!("CAST({times:?}, 'Array(Int64)')");
                format!(
                    "transform(roundDown(start, {times}), {times}, CAST({seconds:?}, 'Array(Int64)'), toInt64(0)) * 1000000000"
                )
            }
        };
        let local = bucket.sql_of(&format!("greatest(start + {offset}, 0)"));
        // The hour that a change of the clocks repeats is two hours.
        if bucket < Bucket::Day { format!("{local} - {offset}") } else { local }
    }

    pub fn start(&self, bucket: Bucket, key: i64) -> Timestamp {
        if bucket < Bucket::Day {
            return Timestamp(key);
        }
        self.zone.instant(Offset::UTC.to_datetime(Timestamp(key).to_jiff()))
    }
}
