//! The segments of a call whose texts have expired. Their sizes stay, and only their costs follow the prices.

use spanledger_model::{Call, Money, Notice};

use super::is_side_pass;
use crate::notices::set_notice;
use crate::prices::{Charge, InputBuckets, answer_usage, input_buckets};

/// Gives the call all that splitting its prompt gave its stored form.
pub(crate) fn keep_segments(call: &mut Call, stored: &Call, charge: Option<Charge>) {
    call.segments.clone_from(&stored.segments);
    call.question_part = stored.question_part;
    call.injected_blocks.clone_from(&stored.injected_blocks);
    call.family_keys.clone_from(&stored.family_keys);
    call.masked_blocks.clone_from(&stored.masked_blocks);
    call.context.prompt_name.clone_from(&stored.context.prompt_name);
    call.context.prompt_version.clone_from(&stored.context.prompt_version);
    set_notice(
        call,
        Notice::ContextChangedByProvider,
        stored.notices.contains(&Notice::ContextChangedByProvider),
    );
    call.output_cost = stored.output_cost;
    if call.cost == stored.cost {
        return;
    }
    let InputBuckets { read, write, .. } = input_buckets(answer_usage(call));
    let (mut next_read, mut next_write, mut next_fresh) = (0, read, read + write);
    for segment in &mut call.segments {
        let Some(charge) = &charge else {
            segment.cost = None;
            continue;
        };
        if is_side_pass(segment) {
            segment.cost = Some(charge.side_input);
            continue;
        }
        // Laid end to end within each kind of input, the costs add up exactly.
        let fresh = segment.tokens.saturating_sub(segment.cache_read_tokens + segment.cache_write_tokens);
        let shares = [
            (&mut next_read, segment.cache_read_tokens),
            (&mut next_write, segment.cache_write_tokens),
            (&mut next_fresh, fresh),
        ];
        let mut cost = Money::ZERO;
        for (next, tokens) in shares {
            cost += charge.bill.cost_of(*next..*next + tokens);
            *next += tokens;
        }
        segment.cost = Some(cost);
    }
    let input_cost: Money = call.segments.iter().filter_map(|segment| segment.cost).sum();
    call.output_cost = charge.map(|charge| charge.total - input_cost);
}
