//! What each block of a prompt cost. A segment joins all the results of one tool, and this tells them apart again.

use spanledger_model::{Call, Money, Segment};

use crate::Ledger;
use crate::prices::{Bill, InputBuckets, Pricer, answer_usage, input_buckets};

/// A block's part of one segment.
#[derive(Clone, Copy, Debug)]
pub struct BlockCost<'a> {
    pub segment: &'a Segment,
    /// An index into the prompt. `None` is input that the prompt doesn't show.
    pub block: Option<usize>,
    pub tokens: u64,
    pub cost: Option<Money>,
}

impl Ledger {
    /// The parts of each segment add up to it exactly. The calls need their prompts.
    pub fn block_costs<'a>(&self, calls: impl IntoIterator<Item = &'a Call>) -> Vec<Vec<BlockCost<'a>>> {
        let mut pricer = Pricer::new(&self.catalog);
        let of_call = |call: &'a Call| {
            let rates = pricer.charge(call).map_or([1.0; 3], |charge| rates_paid(call, &charge.bill));
            call.segments.iter().flat_map(|segment| divide(call, segment, rates)).collect()
        };
        calls.into_iter().map(of_call).collect()
    }
}

/// For one token that was read from the cache, written to it, or neither.
fn rates_paid(call: &Call, bill: &Bill) -> [f64; 3] {
    let InputBuckets { read, write, fresh } = input_buckets(answer_usage(call));
    [0..read, read..read + write, read + write..read + write + fresh]
        .map(|tokens| bill.cost_of(tokens.clone()).0 as f64 / (tokens.end - tokens.start).max(1) as f64)
}

/// Within a segment too, the cached tokens come first, so the newest result pays for its own write.
fn divide<'a>(
    call: &Call,
    segment: &'a Segment,
    [read_rate, write_rate, fresh_rate]: [f64; 3],
) -> Vec<BlockCost<'a>> {
    let mut sizes = Vec::with_capacity(segment.parts.len());
    for part in &segment.parts {
        let Some(text) = call.prompt.get(part.block as usize).map(|block| block.text) else { continue };
        let share =
            part.bytes.map_or(1.0, |(start, end)| f64::from(end - start) / f64::from(text.bytes.max(1)));
        sizes.push((Some(part.block as usize), (f64::from(text.tokens) * share).max(1.0)));
    }
    if sizes.is_empty() {
        sizes.push((None, 1.0));
    }
    let price_of_first = |tokens: u64| {
        let read = tokens.min(segment.cache_read_tokens);
        let written = (tokens - read).min(segment.cache_write_tokens);
        read as f64 * read_rate + written as f64 * write_rate + (tokens - read - written) as f64 * fresh_rate
    };
    let cost_of_first = |tokens: u64, whole: Money| match tokens {
        _ if tokens == segment.tokens => whole,
        _ => Money((whole.0 as f64 * price_of_first(tokens) / price_of_first(segment.tokens)) as i64),
    };
    let total_size: f64 = sizes.iter().map(|(_, size)| size).sum();
    let (mut size_so_far, mut start, mut paid) = (0.0, 0, Money::ZERO);
    let mut costs = Vec::with_capacity(sizes.len());
    for (block, size) in sizes {
        size_so_far += size;
        let end = (size_so_far / total_size * segment.tokens as f64).round() as u64;
        let paid_by_end = segment.cost.map(|whole| cost_of_first(end, whole));
        costs.push(BlockCost {
            segment,
            block,
            tokens: end - start,
            cost: paid_by_end.map(|all| all - paid),
        });
        (start, paid) = (end, paid_by_end.unwrap_or_default());
    }
    costs
}
