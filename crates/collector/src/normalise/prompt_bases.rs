//! Completes the prompts that were sent as what they add to an earlier one.
//!
//! A session's prompts grow with the square of its length, so a transcript could not be sent any other way.

use foldhash::HashMap;
use spanledger_model::Record;

use crate::dialects::prompt_base;

/// For one request. A few bytes can stand for a whole prompt, so the cap on a request's size does not bound this.
pub(crate) const MAX_COPIED_BLOCKS: usize = 500_000;

/// A prompt whose base is not in the request, or that is over the limit, is marked as cut.
pub(super) fn complete_prompts(records: &mut [Record]) {
    if records.iter().all(|record| prompt_base(&record.raw).is_none()) {
        return;
    }
    let (mut positions, mut copied) = (HashMap::<_, usize>::default(), 0);
    for position in 0..records.len() {
        if let Some(link) = prompt_base(&records[position].raw) {
            let base = positions.get(&(link.trace_id, link.span_id)).map(|base| &records[*base].span.prompt);
            copied += base.map_or(0, Vec::len);
            let base = base.filter(|_| copied <= MAX_COPIED_BLOCKS).cloned();
            let prompt = &mut records[position].span.prompt;
            match (base, prompt.first_mut()) {
                (Some(base), _) => drop(prompt.splice(..0, base)),
                (None, Some(first)) => first.cut = true,
                (None, None) => {}
            }
        }
        positions.insert((records[position].raw.trace_id, records[position].raw.span_id), position);
    }
}
