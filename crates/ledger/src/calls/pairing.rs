//! Pairs descriptions of one thing that different libraries wrote at the same time.

use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{Coverage, Origin, Span, Timestamp};

/// How many of the latest open descriptions from one set of sources are weighed. It keeps the work linear.
const SEARCH_WIDTH: usize = 256;
const MAX_SOURCE_SETS: usize = 16;

/// An instrumentation scope, and whether it wrote a log record or a span.
pub(super) type Emitter<'a> = (&'a str, bool);

/// A coding agent's own record of a request or a tool call, which its spans and GenAI events only repeat.
pub(super) fn is_usage_log(span: &Span) -> bool {
    span.origin == Origin::LogEvent
        && span.model.as_ref().is_none_or(|facts| facts.coverage == Coverage::Whole)
}

/// When something happened, and who described it.
#[derive(Clone)]
pub(super) struct Extent<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    /// Sorted and distinct.
    pub sources: Vec<Emitter<'a>>,
    pub trace: usize,
}

impl<'a> Extent<'a> {
    pub fn of(span: &'a Span, trace: usize) -> Self {
        let sources = vec![(span.scope.as_str(), is_usage_log(span))];
        Self { start: span.start, end: span.end.max(span.start), sources, trace }
    }

    pub fn include(&mut self, other: &Self) {
        if other.start < self.start {
            (self.start, self.trace) = (other.start, other.trace);
        }
        self.end = self.end.max(other.end);
        for source in &other.sources {
            if let Err(place) = self.sources.binary_search(source)
                && self.sources.len() < MAX_SOURCE_SETS
            {
                self.sources.insert(place, *source);
            }
        }
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn has_log(&self) -> bool {
        self.sources.iter().any(|(_, is_log)| *is_log)
    }

    pub fn shares_source(&self, other: &Self) -> bool {
        self.sources.iter().any(|source| other.sources.contains(source))
    }

    /// One that begins just as the other ends does not overlap it, unless either is an instant.
    fn reaches(&self, later: &Self, slack: Duration) -> bool {
        let end = self.end + slack;
        later.start < end || (later.start == end && (later.start == later.end || self.start == self.end))
    }

    fn distance(&self, other: &Self) -> (bool, u64) {
        let time = self.start.0.abs_diff(other.start.0).saturating_add(self.end.0.abs_diff(other.end.0));
        (self.trace != other.trace, time)
    }
}

pub(super) struct Candidate<'a, K> {
    /// Only candidates with equal keys can pair.
    pub key: K,
    pub id: usize,
    pub extent: Extent<'a>,
}

/// Pairs candidates that overlap, share no source and `agree`, each with the closest in time. A pair may be joined by a
/// third from yet another source, but never by a second from the same one, so parallel requests stay apart.
pub(super) fn pair<K: Hash + Eq>(
    mut candidates: Vec<Candidate<'_, K>>,
    slack: Duration,
    agree: impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    if candidates.windows(2).all(|pair| pair[0].extent.sources == pair[1].extent.sources) {
        return Vec::new();
    }
    candidates.sort_by_key(|candidate| (candidate.extent.start, candidate.id));
    // Under each key, one list for each set of sources.
    let mut open: HashMap<K, Vec<Vec<(usize, Extent)>>> = HashMap::default();
    let mut pairs = Vec::new();
    for Candidate { key, mut id, mut extent } in candidates {
        let lists = open.entry(key).or_default();
        if let Some((list, place)) = closest(lists, &extent, slack, |other| agree(other, id)) {
            let (other, other_extent) = lists[list].remove(place);
            pairs.push((other, id));
            extent.include(&other_extent);
            id = other;
        }
        lists.retain(|list| !list.is_empty());
        match lists.iter_mut().find(|list| list[0].1.sources == extent.sources) {
            Some(list) => list.push((id, extent)),
            None => lists.push(vec![(id, extent)]),
        }
    }
    pairs
}

fn closest(
    lists: &[Vec<(usize, Extent)>],
    extent: &Extent,
    slack: Duration,
    agrees: impl Fn(usize) -> bool,
) -> Option<(usize, usize)> {
    let recent = lists.iter().enumerate().rev().take(MAX_SOURCE_SETS);
    let foreign =
        recent.filter(|(_, list)| list.first().is_some_and(|(_, other)| !other.shares_source(extent)));
    let entries = foreign.flat_map(|(list, entries)| {
        entries.iter().enumerate().rev().take(SEARCH_WIDTH).map(move |(place, entry)| (list, place, entry))
    });
    entries
        .filter(|(_, _, (id, other))| other.reaches(extent, slack) && agrees(*id))
        .min_by_key(|(_, _, (_, other))| other.distance(extent))
        .map(|(list, place, _)| (list, place))
}
