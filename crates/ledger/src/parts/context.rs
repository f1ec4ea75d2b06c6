//! Which spans outside a part decide what its own spans mean. Each rule here mirrors one in `calls`.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{SpanId, SpanOutline, Traits};

/// The spans on each side, of any kind.
const MARGIN: usize = 16;
/// The requests, tool calls and retrievals on each side, among which a retry or a passage is found.
const NEAREST: usize = 8;
const NEAREST_KINDS: [Traits; 3] = [Traits::REQUEST, Traits::TOOL, Traits::RETRIEVAL];
const MAX_ANCESTORS: usize = 256;
/// A span of one of these kinds may only repeat what lies beneath it. A few descendants of each kind show whether.
const WITNESS_KINDS: [Traits; 5] =
    [Traits::MODEL, Traits::USAGE, Traits::TOOL, Traits::FAILED, Traits::GUARDRAIL_HIT];
const WITNESSES: u8 = 8;
/// On each side, among the spans that may describe the same request.
const MAX_DUPLICATES: usize = 256;
const DUPLICATE_SLACK: Duration = Duration::from_secs(1);

/// Spans are known by their index in `outlines`.
pub(super) struct Relations {
    outlines: Vec<SpanOutline>,
    parents: Vec<Option<usize>>,
    /// The spans that name the trace, its session and its user.
    identity: Vec<usize>,
    by_kind: Vec<(Traits, Vec<usize>)>,
    witnesses: HashMap<usize, Vec<usize>>,
    /// Runs of spans that overlap in time, and share a response id or their usage.
    duplicates: Vec<Vec<usize>>,
    runs_of: HashMap<usize, Vec<usize>>,
}

/// A set of spans that is emptied without touching them.
pub(super) struct Marks {
    round: u32,
    marked_in: Vec<u32>,
    members: Vec<usize>,
}

impl Marks {
    /// Whether it is new.
    fn add(&mut self, index: usize) -> bool {
        let is_new = self.marked_in[index] != self.round;
        if is_new {
            self.marked_in[index] = self.round;
            self.members.push(index);
        }
        is_new
    }

    fn extend(&mut self, indexes: impl IntoIterator<Item = usize>) {
        for index in indexes {
            self.add(index);
        }
    }
}

impl Relations {
    pub fn new(outlines: Vec<SpanOutline>) -> Self {
        let parents = parents(&outlines);
        let of_kind = |kind: Traits| {
            (0..outlines.len()).filter(|index| outlines[*index].traits.has_any(kind)).collect()
        };
        let mut duplicates = overlapping_runs(&outlines, |outline| outline.response_key);
        let mut sources = outlines.iter().map(|outline| outline.source_key).filter(|source| *source != 0);
        // Within one library, equal usage never makes a duplicate.
        if sources.next().is_some_and(|first| sources.any(|other| other != first)) {
            duplicates.extend(overlapping_runs(&outlines, |outline| outline.usage_key));
        }
        let mut runs_of: HashMap<usize, Vec<usize>> = HashMap::default();
        for (number, run) in duplicates.iter().enumerate() {
            for index in run {
                runs_of.entry(*index).or_default().push(number);
            }
        }
        Self {
            identity: identity(&outlines, &parents),
            by_kind: NEAREST_KINDS.map(|kind| (kind, of_kind(kind))).into(),
            witnesses: witnesses(&outlines, &parents),
            outlines,
            parents,
            duplicates,
            runs_of,
        }
    }

    pub fn outlines(&self) -> &[SpanOutline] {
        &self.outlines
    }

    pub fn marks(&self) -> Marks {
        Marks { round: 0, marked_in: vec![0; self.outlines.len()], members: Vec::new() }
    }

    fn of_kind(&self, kind: Traits) -> &[usize] {
        self.by_kind.iter().find(|(known, _)| *known == kind).map_or(&[], |(_, spans)| spans)
    }

    /// The last `count` spans of one of [`NEAREST_KINDS`] before `index`.
    pub fn before(&self, kind: Traits, index: usize, count: usize) -> &[usize] {
        let spans = self.of_kind(kind);
        let end = spans.partition_point(|other| *other < index);
        &spans[end.saturating_sub(count)..end]
    }

    fn from(&self, kind: Traits, index: usize, count: usize) -> &[usize] {
        let spans = self.of_kind(kind);
        let start = spans.partition_point(|other| *other < index);
        &spans[start..spans.len().min(start + count)]
    }

    /// With its own, in no order.
    pub fn needed_by(&self, own: Range<usize>, marks: &mut Marks) -> Vec<usize> {
        marks.round += 1;
        marks.extend(own.start.saturating_sub(MARGIN)..self.outlines.len().min(own.end + MARGIN));
        marks.extend(self.identity.iter().copied());
        for kind in NEAREST_KINDS {
            marks.extend(self.before(kind, own.start, NEAREST).iter().copied());
            marks.extend(self.from(kind, own.end, NEAREST).iter().copied());
        }
        self.add_duplicates(own, marks);
        self.add_ancestors(0, marks);
        let without_witnesses = marks.members.len();
        for member in 0..without_witnesses {
            if let Some(witnesses) = self.witnesses.get(&marks.members[member]) {
                marks.extend(witnesses.iter().copied());
            }
        }
        self.add_ancestors(without_witnesses, marks);
        std::mem::take(&mut marks.members)
    }

    fn add_duplicates(&self, own: Range<usize>, marks: &mut Marks) {
        let mut runs: Vec<usize> =
            own.clone().filter_map(|index| self.runs_of.get(&index)).flatten().copied().collect();
        runs.sort_unstable();
        runs.dedup();
        for run in runs.into_iter().map(|number| &self.duplicates[number]) {
            let first = run.partition_point(|index| *index < own.start).saturating_sub(MAX_DUPLICATES);
            let end = run.partition_point(|index| *index < own.end) + MAX_DUPLICATES;
            marks.extend(run[first..end.min(run.len())].iter().copied());
        }
    }

    /// Of the members from this one on.
    fn add_ancestors(&self, first_member: usize, marks: &mut Marks) {
        for member in first_member..marks.members.len() {
            for ancestor in ancestors(&self.parents, marks.members[member]) {
                if !marks.add(ancestor) {
                    break;
                }
            }
        }
    }
}

fn parents(outlines: &[SpanOutline]) -> Vec<Option<usize>> {
    // Most spans are leaves, so only the parents are indexed.
    let mut by_id: HashMap<SpanId, Option<usize>> = HashMap::default();
    for parent in outlines.iter().filter_map(|outline| outline.parent_span_id) {
        by_id.insert(parent, None);
    }
    for (index, outline) in outlines.iter().enumerate() {
        if let Some(slot) = by_id.get_mut(&outline.position.span_id) {
            *slot = Some(index);
        }
    }
    outlines.iter().map(|outline| by_id[&outline.parent_span_id?]).collect()
}

/// The nearest first. The limit also ends a cycle.
fn ancestors(parents: &[Option<usize>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(parents[index], |parent| parents[*parent]).take(MAX_ANCESTORS)
}

/// Where spans disagree, the root wins, then the shallowest, then the earliest.
fn identity(outlines: &[SpanOutline], parents: &[Option<usize>]) -> Vec<usize> {
    let spans = || (0..outlines.len()).filter(|index| !outlines[*index].traits.has_any(Traits::LOG_DETAIL));
    let rank =
        |index: &usize| (outlines[*index].parent_span_id.is_some(), ancestors(parents, *index).count());
    let best_with = |wanted| spans().filter(|index| outlines[*index].traits.has_any(wanted)).min_by_key(rank);
    let top = spans().filter(|index| parents[*index].is_none()).min_by_key(rank).or(spans().next());
    [top, best_with(Traits::SESSION), best_with(Traits::USER)].into_iter().flatten().collect()
}

/// For each span that needs them, its earliest descendants of each kind, and the log records that add to it.
fn witnesses(outlines: &[SpanOutline], parents: &[Option<usize>]) -> HashMap<usize, Vec<usize>> {
    let mut witnesses: HashMap<usize, Vec<usize>> = HashMap::default();
    let needs_them = |index: usize| WITNESS_KINDS.iter().any(|kind| outlines[index].traits.has_any(*kind));
    for kind in WITNESS_KINDS {
        let mut counts = vec![0; outlines.len()];
        for index in (0..outlines.len()).filter(|index| outlines[*index].traits.has_any(kind)) {
            for ancestor in ancestors(parents, index) {
                // Those above it have at least as many.
                if counts[ancestor] == WITNESSES {
                    break;
                }
                counts[ancestor] += 1;
                if needs_them(ancestor) {
                    witnesses.entry(ancestor).or_default().push(index);
                }
            }
        }
    }
    for (index, outline) in outlines.iter().enumerate() {
        if let Some(parent) = parents[index]
            && outline.traits.has_any(Traits::LOG_DETAIL)
            && outlines[parent].traits.has_any(Traits::MODEL)
        {
            witnesses.entry(parent).or_default().push(index);
        }
    }
    witnesses
}

/// The runs of two or more spans that have one key and follow each other with no gap.
fn overlapping_runs(outlines: &[SpanOutline], key: impl Fn(&SpanOutline) -> u32) -> Vec<Vec<usize>> {
    let mut keyed: Vec<(u32, usize)> =
        outlines.iter().map(key).zip(0..).filter(|(key, _)| *key != 0).collect();
    keyed.sort_unstable();
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for alike in keyed.chunk_by(|left, right| left.0 == right.0).filter(|alike| alike.len() > 1) {
        let mut end = None;
        for (_, index) in alike {
            let outline = &outlines[*index];
            match runs.last_mut() {
                Some(run) if end.is_some_and(|end| outline.position.start <= end + DUPLICATE_SLACK) => {
                    run.push(*index)
                }
                _ => runs.push(vec![*index]),
            }
            end = end.max(Some(outline.end.max(outline.position.start)));
        }
    }
    runs.retain(|run| run.len() > 1);
    runs
}
