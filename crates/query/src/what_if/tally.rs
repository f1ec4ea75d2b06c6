//! Adds up one scenario's calls, and scales a sample up to the whole.

use std::collections::BTreeMap;

use foldhash::HashMap;
use spanledger_ledger::{Caveat, LeftOut, Outcome};
use spanledger_model::{Call, Money, Usage};
use spanledger_store::CallCount;

use super::report::{CallBothWays, Fit, Note, Sample, Side, WhatIf, caveat_in_words, reason_in_words};

/// Of a 95% interval, for 40 sessions or so.
const T_QUANTILE: f64 = 2.02;

#[derive(Default)]
pub(super) struct Tally {
    calls: u64,
    actual: Money,
    /// Of the calls that were simulated.
    replayed: Side,
    scenario: Side,
    left_out_cost: Money,
    left_out: BTreeMap<LeftOut, u64>,
    caveats: BTreeMap<Caveat, u64>,
    compactions: u64,
    fit: FitSums,
    /// The real cost and the saving of each session, by a hash of its id.
    sessions: HashMap<u64, (Money, Money)>,
    each_call: Option<Vec<CallBothWays>>,
}

#[derive(Default)]
struct FitSums {
    calls: u64,
    actual: Money,
    replayed: Money,
    read_tokens: u64,
    predicted_read_tokens: u64,
}

impl Side {
    fn new(cost_usd: Money, usage: Usage) -> Self {
        Self {
            cost_usd,
            input_tokens: usage.input_tokens.unwrap_or(0),
            cache_read_tokens: usage.cache_read_tokens.unwrap_or(0),
            cache_write_tokens: usage.cache_write_tokens.unwrap_or(0),
            output_tokens: usage.output_tokens.unwrap_or(0),
        }
    }

    fn add(&mut self, other: Self) {
        self.cost_usd += other.cost_usd;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
    }

    fn times(self, factor: f64) -> Self {
        let scale = |tokens: u64| (tokens as f64 * factor).round() as u64;
        Self {
            cost_usd: scaled(self.cost_usd, factor),
            input_tokens: scale(self.input_tokens),
            cache_read_tokens: scale(self.cache_read_tokens),
            cache_write_tokens: scale(self.cache_write_tokens),
            output_tokens: scale(self.output_tokens),
        }
    }
}

fn scaled(amount: Money, factor: f64) -> Money {
    if factor == 1.0 { amount } else { Money::from_usd(amount.usd() * factor) }
}

impl Tally {
    pub fn new(keeps_calls: bool) -> Self {
        Self { each_call: keeps_calls.then(Vec::new), ..Self::default() }
    }

    pub fn add(
        &mut self,
        call: &Call,
        replayed: &Result<Outcome, LeftOut>,
        changed: &Result<Outcome, LeftOut>,
    ) {
        let actual = Side::new(call.cost.unwrap_or_default(), call.usage);
        let before = replayed.as_ref().map_or(actual, |outcome| Side::new(outcome.cost, outcome.usage));
        let after = changed.as_ref().map(|outcome| Side::new(outcome.cost, outcome.usage));
        self.calls += 1;
        self.actual += actual.cost_usd;
        if let Ok(outcome) = replayed {
            self.fit.calls += 1;
            self.fit.actual += actual.cost_usd;
            self.fit.replayed += outcome.cost;
            self.fit.read_tokens += actual.cache_read_tokens;
            self.fit.predicted_read_tokens += outcome.predicted_read_tokens.min(actual.cache_read_tokens);
        }
        let session = self.sessions.entry(session_hash(call)).or_default();
        session.0 += actual.cost_usd;
        match after {
            Ok(after) => {
                session.1 += before.cost_usd - after.cost_usd;
                self.replayed.add(before);
                self.scenario.add(after);
            }
            Err(reason) => {
                self.left_out_cost += actual.cost_usd;
                *self.left_out.entry(*reason).or_default() += 1;
            }
        }
        for caveat in changed.iter().flat_map(|outcome| &outcome.caveats) {
            *self.caveats.entry(*caveat).or_default() += 1;
        }
        let is_compacted = changed.as_ref().is_ok_and(|outcome| outcome.compaction_cost.is_some());
        self.compactions += u64::from(is_compacted);
        if let Some(each_call) = &mut self.each_call {
            let (replayed, scenario) = (
                if after.is_ok() { before } else { actual },
                after.map_err(|reason| reason_in_words(*reason).1),
            );
            each_call.push(CallBothWays { call: call.reference(), replayed, scenario, is_compacted });
        }
    }

    /// `whole` counts all the selected calls, where these are a sample. Money is scaled by the real cost, which is known.
    pub fn finish(self, whole: Option<CallCount>, unknown_tools: Vec<String>) -> WhatIf {
        let (calls, actual_usd) =
            whole.map_or((self.calls, self.actual), |whole| (whole.calls, Money(whole.nanodollars)));
        let by_calls = calls as f64 / self.calls.max(1) as f64;
        let by_cost = if self.actual > Money::ZERO { actual_usd.usd() / self.actual.usd() } else { 1.0 };
        let count = |calls: u64| (calls as f64 * by_calls).round() as u64;
        let note = |(kind, message), calls: &u64| Note { kind, message, calls: count(*calls) };
        let left_out: Vec<Note> =
            self.left_out.iter().map(|(reason, calls)| note(reason_in_words(*reason), calls)).collect();
        let replayed_usd = scaled(self.replayed.cost_usd + self.left_out_cost, by_cost);
        let scenario_usd = scaled(self.scenario.cost_usd + self.left_out_cost, by_cost);
        let saving_usd = replayed_usd - scenario_usd;
        let sample = whole.map(|_| {
            let margin = self.margin(1.0 / by_calls).map(|margin| scaled(margin, by_cost));
            Sample {
                sessions: self.sessions.len() as u64,
                calls: self.calls,
                saving_low_usd: margin.map(|margin| saving_usd - margin),
                saving_high_usd: margin.map(|margin| saving_usd + margin),
            }
        });
        let FitSums { actual, replayed, read_tokens, predicted_read_tokens, .. } = self.fit;
        WhatIf {
            actual_usd,
            replayed_usd,
            scenario_usd,
            saving_usd,
            calls,
            calls_left_out: left_out.iter().map(|note| note.calls).sum(),
            left_out,
            caveats: self
                .caveats
                .iter()
                .map(|(caveat, calls)| note(caveat_in_words(*caveat), calls))
                .collect(),
            unknown_tools,
            fit: Fit {
                calls: count(self.fit.calls),
                error: (actual > Money::ZERO).then(|| (replayed - actual).usd() / actual.usd()),
                predicted_read_share: (read_tokens > 0)
                    .then(|| predicted_read_tokens as f64 / read_tokens as f64),
            },
            replayed: self.replayed.times(by_cost),
            scenario: self.scenario.times(by_cost),
            compactions: count(self.compactions),
            sample,
            each_call: self.each_call.unwrap_or_default(),
        }
    }

    /// Of the sample's own saving, as a ratio to its cost, with sessions as the units that were drawn.
    fn margin(&self, sampled_share: f64) -> Option<Money> {
        let count = self.sessions.len() as f64;
        let ratio = (self.replayed.cost_usd - self.scenario.cost_usd).usd() / self.actual.usd();
        let squares: f64 =
            self.sessions.values().map(|(cost, saving)| (saving.usd() - ratio * cost.usd()).powi(2)).sum();
        let variance = squares * count / (count - 1.0) * (1.0 - sampled_share);
        variance.is_finite().then(|| Money::from_usd(T_QUANTILE * variance.sqrt()))
    }
}

fn session_hash(call: &Call) -> u64 {
    use std::hash::BuildHasher;

    let session = call.context.session_id.as_ref().map_or(&call.trace_id.0[..], |id| id.as_bytes());
    foldhash::quality::FixedState::default().hash_one(session)
}

#[cfg(test)]
mod tests {
    use spanledger_model::TraceId;

    use super::*;

    #[test]
    fn the_interval_of_a_sample_holds_the_true_saving_about_95_times_in_100() {
        let mut random = fastrand::Rng::with_seed(1);
        let sessions: Vec<(f64, f64)> = (0..4_000)
            .map(|_| 1.0 + 9.0 * random.f64().powi(2))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|cost| (cost, cost * 0.6 * random.f64()))
            .collect();
        let (cost, saving) =
            sessions.iter().fold((0.0, 0.0), |sum, session| (sum.0 + session.0, sum.1 + session.1));
        let whole =
            CallCount { calls: 4_000, sessions: 4_000, size: 0, nanodollars: Money::from_usd(cost).0 };
        let outcome = |usd| Ok(Outcome { cost: Money::from_usd(usd), ..Outcome::default() });
        let mut covered = 0;
        for _ in 0..200 {
            let mut tally = Tally::new(false);
            for (number, (cost, saving)) in (0_u128..).zip(&sessions).filter(|_| random.f64() < 0.05) {
                let call = Call {
                    trace_id: TraceId(number.to_be_bytes()),
                    cost: Some(Money::from_usd(*cost)),
                    ..Call::default()
                };
                tally.add(&call, &outcome(*cost), &outcome(cost - saving));
            }
            let sample = tally.finish(Some(whole), Vec::new()).sample.unwrap();
            covered += u32::from(
                (sample.saving_low_usd..=sample.saving_high_usd).contains(&Some(Money::from_usd(saving))),
            );
        }
        assert!((180..199).contains(&covered), "{covered} of 200");
    }
}
