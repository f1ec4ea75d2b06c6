//! Divides a large trace into parts that can be settled one at a time.
//!
//! The division depends on the set of spans alone, and a new span moves only the cuts beside it. So settling one more
//! span costs a part or two, however long the trace is.

mod context;
mod crop;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use crop::take_part;
use spanledger_model::{Position, SpanOutline, TracePart, Traits};

use self::context::Relations;
use crate::SESSION_LOOKBACK;

/// A trace within both limits is settled whole.
pub const MAX_WHOLE_SPANS: u64 = 1000;
pub const MAX_WHOLE_WEIGHT: u64 = 8000;

const MIN_PART_SPANS: usize = 32;
const MAX_PART_SPANS: usize = 384;
const MAX_PART_WEIGHT: u64 = 2000;
/// One span in so many begins a part.
const CUT_RARITY: u64 = 32;

pub struct Division {
    relations: Relations,
    parts: Vec<TracePart>,
    /// For each part, its own spans.
    spans: Vec<Range<usize>>,
}

impl Division {
    /// `outlines` are those of distinct spans, in order of position.
    pub fn new(outlines: Vec<SpanOutline>) -> Self {
        let spans = cut(&outlines);
        let versions: Vec<u64> = outlines.iter().map(version_of).collect();
        let relations = Relations::new(outlines);
        let outlines = relations.outlines();
        let mut marks = relations.marks();
        let mut parts = Vec::with_capacity(spans.len());
        for own in &spans {
            let needed = relations.needed_by(own.clone(), &mut marks);
            // A call's cache diagnosis also depends on the calls before it.
            let compared = relations.before(Traits::REQUEST, own.start, SESSION_LOOKBACK);
            let sum =
                needed.iter().chain(compared).fold(0, |sum: u64, index| sum.wrapping_add(versions[*index]));
            let from = if own.start == 0 { Position::MIN } else { outlines[own.start].position };
            let until = outlines.get(own.end).map_or(Position::MAX, |next| next.position);
            let digest = mix(sum ^ mix(own.len() as u64));
            parts.push(TracePart { first: outlines[own.start].position, positions: from..until, digest });
        }
        Self { relations, parts, spans }
    }

    pub fn outlines(&self) -> &[SpanOutline] {
        self.relations.outlines()
    }

    /// In order of position.
    pub fn parts(&self) -> &[TracePart] {
        &self.parts
    }

    pub fn own_spans(&self, part: usize) -> &[SpanOutline] {
        &self.outlines()[self.spans[part].clone()]
    }

    /// The spans of these parts and the others that bear on them, each once.
    pub fn needed_spans(&self, parts: impl IntoIterator<Item = usize>) -> Vec<SpanOutline> {
        let mut marks = self.relations.marks();
        let mut needed = Vec::new();
        for part in parts {
            needed.extend(self.relations.needed_by(self.spans[part].clone(), &mut marks));
        }
        needed.sort_unstable();
        needed.dedup();
        needed.into_iter().map(|index| self.outlines()[index]).collect()
    }

    /// The calls that this part is compared with begin no earlier. `None` where there are none.
    pub fn start_of_earlier_calls(&self, part: usize) -> Option<Position> {
        // Up to four spans may describe one call.
        let earlier = self.relations.before(Traits::REQUEST, self.spans[part].start, 4 * SESSION_LOOKBACK);
        earlier.first().map(|index| self.outlines()[*index].position)
    }
}

/// Other spans are counted with the call before them, so a cut that is due waits for the next request.
fn cut(outlines: &[SpanOutline]) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let (mut first, mut weight, mut has_request, mut is_due) = (0, 0, false, false);
    for (index, outline) in outlines.iter().enumerate() {
        let (length, is_request) = (index - first, outline.traits.has_any(Traits::REQUEST));
        let is_chosen = mix(u64::from_be_bytes(outline.position.span_id.0)).is_multiple_of(CUT_RARITY);
        is_due |= (is_chosen && length >= MIN_PART_SPANS)
            || length >= MAX_PART_SPANS / 2
            || weight >= MAX_PART_WEIGHT / 2;
        if (is_due && (is_request || !has_request)) || length >= MAX_PART_SPANS || weight >= MAX_PART_WEIGHT {
            parts.push(first..index);
            (first, weight, has_request, is_due) = (index, 0, false, false);
        }
        weight += u64::from(outline.weight);
        has_request |= is_request;
    }
    if first < outlines.len() {
        parts.push(first..outlines.len());
    }
    parts
}

/// Differs between two spans, two copies of a span, and two readings of a copy.
fn version_of(outline: &SpanOutline) -> u64 {
    let id = mix(u64::from_be_bytes(outline.position.span_id.0));
    mix(mix(id ^ outline.received_at.0 as u64) ^ outline.end.0 as u64 ^ u64::from(outline.revision) << 48)
}

/// SplitMix64's finaliser. Digests are stored, so it must be the same everywhere.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
