//! Feeds the selected calls to the simulator, a stretch at a time, so that memory stays bounded.

use futures_util::{StreamExt, TryStreamExt, stream};
use spanledger_cpu::compute;
use spanledger_ledger::{Scenario, Simulation};
use spanledger_store::{CallCount, SampledCall, Selection};

use super::report::WhatIf;
use super::tally::Tally;
use crate::{Reader, Result};

const CALLS_PER_STRETCH: usize = 4_000;
/// Sizes are about the number of blocks in the prompts. Long prompts make a stretch shorter, and a sample smaller.
const SIZE_PER_STRETCH: u64 = 200_000;
const SIZE_PER_CALL_ALLOWED: u64 = 60;
/// With fewer, an interval would mean little.
const MIN_SAMPLED_SESSIONS: f64 = 40.0;

pub(super) struct Walk {
    pub scenarios: Vec<Scenario>,
    pub max_calls: u64,
    /// Lists each call both ways.
    pub keeps_calls: bool,
}

/// One answer for each scenario.
pub(super) async fn walk(reader: &Reader, selection: &Selection, plan: Walk) -> Result<Vec<WhatIf>> {
    let (ledgers, ledger) = (&reader.store.ledgers, reader.ledger());
    let count = ledgers.count_calls(selection).await?;
    let share = sampled_share(count, plan.max_calls);
    let sample = ledgers.sample_calls(selection, share).await?;
    let reads: Vec<_> = stretches(&sample)
        .into_iter()
        .map(|calls| ledgers.sampled_calls(&selection.project, calls))
        .collect();
    let mut reads = stream::iter(reads).buffered(2);

    let tallies: Vec<Tally> = plan.scenarios.iter().map(|_| Tally::new(plan.keeps_calls)).collect();
    let mut state = (Simulation::new(&plan.scenarios), tallies);
    let mut next = reads.try_next().await?;
    while let Some(calls) = next {
        let ledger = ledger.clone();
        let step = compute(move || {
            let (simulation, tallies) = &mut state;
            for (call, simulated) in calls.iter().zip(simulation.advance(&ledger, &calls)) {
                for (tally, changed) in tallies.iter_mut().zip(&simulated.changed) {
                    tally.add(call, &simulated.replayed, changed);
                }
            }
            state
        });
        let (stepped, read) = tokio::join!(step, reads.try_next());
        (state, next) = (stepped?, read?);
    }
    let (simulation, tallies) = state;
    let whole = (share < 1.0).then_some(count);
    let finish = |(index, tally): (usize, Tally)| tally.finish(whole, simulation.unknown_tools(index));
    Ok(tallies.into_iter().enumerate().map(finish).collect())
}

fn sampled_share(count: CallCount, max_calls: u64) -> f64 {
    let by_calls = max_calls as f64 / count.calls.max(1) as f64;
    let by_size = (max_calls * SIZE_PER_CALL_ALLOWED) as f64 / count.size.max(1) as f64;
    by_calls.min(by_size).max(MIN_SAMPLED_SESSIONS / count.sessions.max(1) as f64).min(1.0)
}

fn stretches(sample: &[SampledCall]) -> Vec<&[SampledCall]> {
    let (mut stretches, mut first, mut size) = (Vec::new(), 0, 0);
    for (index, call) in sample.iter().enumerate() {
        size += call.size;
        if size >= SIZE_PER_STRETCH || index + 1 - first == CALLS_PER_STRETCH || index + 1 == sample.len() {
            stretches.push(&sample[first..=index]);
            (first, size) = (index + 1, 0);
        }
    }
    stretches
}
