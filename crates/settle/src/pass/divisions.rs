//! Remembers how the large traces that are in work divide, so that a new span needs only its own outline read.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use spanledger_cpu::compute;
use spanledger_ledger::Division;
use spanledger_model::{SpanId, SpanOutline, Traits};
use spanledger_store::{Change, Spans, TimeRange, TraceKey};

use crate::{Result, SettleError};

/// Its outlines then take about 100 MB.
const MAX_TRACE_SPANS: usize = 1_000_000;
const MAX_REMEMBERED_SPANS: usize = 300_000;

struct Remembered {
    division: Arc<Division>,
    /// Holds the starts of the spans that have come or gone since.
    outdated: Option<TimeRange>,
    used_at: Instant,
}

#[derive(Default)]
pub(crate) struct Divisions(HashMap<TraceKey, Remembered>);

impl Divisions {
    pub fn note(&mut self, changes: &[Change]) {
        if self.0.is_empty() {
            return;
        }
        for change in changes {
            for trace_id in &change.trace_ids {
                if let Some(known) = self.0.get_mut(&TraceKey::new(&change.project, *trace_id)) {
                    known.outdated =
                        Some(known.outdated.map_or(change.starts, |earlier| earlier.union(change.starts)));
                }
            }
        }
    }

    pub(super) fn used_at(&self, trace: &TraceKey) -> Option<Instant> {
        self.0.get(trace).map(|known| known.used_at)
    }

    pub(super) fn forget(&mut self, trace: &TraceKey) {
        self.0.remove(trace);
    }

    /// `starts` holds those of all its spans.
    pub(super) async fn of(
        &mut self,
        spans: &Spans,
        trace: &TraceKey,
        starts: TimeRange,
    ) -> Result<Arc<Division>> {
        let division = match self.0.remove(trace) {
            Some(Remembered { division, outdated: None, .. }) => division,
            Some(Remembered { division, outdated: Some(outdated), .. }) => {
                divide(spans, trace, outdated, Some(division)).await?
            }
            None => divide(spans, trace, starts, None).await?,
        };
        let size = |division: &Division| division.outlines().len();
        while self.0.values().map(|known| size(&known.division)).sum::<usize>() + size(&division)
            > MAX_REMEMBERED_SPANS
        {
            let Some(oldest) =
                self.0.iter().min_by_key(|(_, known)| known.used_at).map(|(key, _)| key.clone())
            else {
                break;
            };
            self.0.remove(&oldest);
        }
        self.0.insert(
            trace.clone(),
            Remembered { division: division.clone(), outdated: None, used_at: Instant::now() },
        );
        Ok(division)
    }
}

/// Reads the outlines within `starts`, and takes the others from `known`.
async fn divide(
    spans: &Spans,
    trace: &TraceKey,
    starts: TimeRange,
    known: Option<Arc<Division>>,
) -> Result<Arc<Division>> {
    let read = spans.outlines(trace, starts, MAX_TRACE_SPANS + 1).await?;
    let too_large = || SettleError::TooLarge(format!("it has over {MAX_TRACE_SPANS} spans"));
    if read.len() > MAX_TRACE_SPANS {
        return Err(too_large());
    }
    let division = compute(move || {
        let known = known.as_ref().map_or(&[][..], |known| known.outlines());
        let outside = known.iter().filter(|outline| !starts.overlaps(TimeRange::at(outline.position.start)));
        let mut outlines = distinct(outside, read);
        // Log records alone make no trace.
        if outlines.iter().all(|outline| outline.traits.has_any(Traits::LOG_DETAIL)) {
            outlines.clear();
        }
        (outlines.len() <= MAX_TRACE_SPANS).then(|| Arc::new(Division::new(outlines)))
    });
    division.await?.ok_or_else(too_large)
}

/// Of two copies, the one that the store would read stays.
fn distinct<'a>(known: impl Iterator<Item = &'a SpanOutline>, read: Vec<SpanOutline>) -> Vec<SpanOutline> {
    let rank = |outline: &SpanOutline| (outline.end, outline.received_at, outline.revision);
    let mut newest: HashMap<SpanId, SpanOutline> = HashMap::default();
    for outline in read {
        let kept = newest.entry(outline.position.span_id).or_insert(outline);
        *kept = std::cmp::max_by_key(*kept, outline, rank);
    }
    let mut outlines = Vec::with_capacity(known.size_hint().1.unwrap_or(0) + newest.len());
    for outline in known {
        match newest.get_mut(&outline.position.span_id) {
            Some(copy) => *copy = std::cmp::max_by_key(*copy, *outline, rank),
            None => outlines.push(*outline),
        }
    }
    outlines.extend(newest.into_values());
    // A stable sort makes use of the order that the known ones are in.
    outlines.sort_by_key(|outline| outline.position);
    outlines
}
