//! What recorded calls would have cost after a change.
//!
//! One simulator walks the calls in order of time with a model of the provider's cache: once as they were, and once for
//! each scenario. A saving is the difference between two runs, so changes that overlap are never counted twice. The model
//! is taken to answer as it did.

mod cache;
mod changes;
mod compaction;
mod habits;
mod prompt;
mod recorded;
mod run;
mod sizes;
mod suggestions;
mod target;
#[cfg(test)]
mod tests;

use spanledger_model::{Call, Money, Usage};

use self::habits::Habits;
use self::prompt::Prompt;
use self::recorded::Recorded;
use self::run::Run;
use self::sizes::Sizes;
use crate::Ledger;
use crate::prices::Pricer;

/// The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    pub model: Option<String>,
    pub cache_lifetime: Option<CacheLifetime>,
    pub fix_cache_misses: bool,
    pub max_tool_result_tokens: Option<u64>,
    /// Names of tools. One that ends in `*` stands for all that begin with the rest.
    pub without_tools: Vec<String>,
    pub compaction: Option<Compaction>,
    pub service_tier: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheLifetime {
    FiveMinutes,
    OneHour,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compaction {
    pub at_tokens: u64,
    pub summary_tokens: u64,
}

/// Why a call stays at its real cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    NoUsage,
    NoPrice,
    NoPrompt,
    NoCacheCounts,
    ExceedsWindow,
    NoSuchTier,
}

/// What limits the trust in a call's simulated cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    OtherTokenizer,
    BreakpointsAdded,
    LifetimeIsFixed,
    LifetimeIsUncertain,
    BelowCacheMinimum,
    TierPriceAssumed,
    RemovedToolWasCalled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// With `compaction_cost`.
    pub cost: Money,
    pub usage: Usage,
    /// The cache reads that the model of the cache predicts by itself.
    pub predicted_read_tokens: u64,
    /// Of the request for a summary that comes before this call.
    pub compaction_cost: Option<Money>,
    pub caveats: Vec<Caveat>,
}

#[derive(Clone, Debug)]
pub struct SimulatedCall {
    /// With nothing changed.
    pub replayed: Result<Outcome, LeftOut>,
    /// One for each scenario. Some need no prompt, and so may succeed where the replay did not.
    pub changed: Vec<Result<Outcome, LeftOut>>,
}

/// It holds the caches' entries, and no call.
pub struct Simulation {
    habits: Habits,
    sizes: Sizes,
    replay: Run,
    runs: Vec<Run>,
}

impl Simulation {
    pub fn new(scenarios: &[Scenario]) -> Self {
        let runs = scenarios.iter().cloned().map(Run::new).collect();
        Self {
            habits: Habits::default(),
            sizes: Sizes::default(),
            replay: Run::new(Scenario::default()),
            runs,
        }
    }

    /// `calls` are in order of start, with their prompts, and follow those of the last time.
    pub fn advance(&mut self, ledger: &Ledger, calls: &[Call]) -> Vec<SimulatedCall> {
        let mut pricer = Pricer::new(&ledger.catalog);
        let prompts: Vec<Option<Prompt>> = calls
            .iter()
            .map(|call| Prompt::of(call, pricer.model(call).family.cache_policy(), &mut self.sizes))
            .collect();
        self.habits.learn(calls, &prompts);
        let mut simulated = Vec::with_capacity(calls.len());
        for (call, prompt) in calls.iter().zip(prompts) {
            simulated.push(match Recorded::new(call, prompt, &self.habits, &mut pricer) {
                Ok(recorded) => SimulatedCall {
                    replayed: self.replay.simulate(&recorded, &mut pricer),
                    changed: self.runs.iter_mut().map(|run| run.simulate(&recorded, &mut pricer)).collect(),
                },
                Err(reason) => {
                    SimulatedCall { replayed: Err(reason), changed: vec![Err(reason); self.runs.len()] }
                }
            });
        }
        if let Some(last) = calls.last() {
            self.sizes.forget_expired(last.start);
            self.runs.iter_mut().chain([&mut self.replay]).for_each(|run| run.forget_expired(last.start));
        }
        simulated
    }

    /// The names in a scenario's `without_tools` that no prompt has held.
    pub fn unknown_tools(&self, scenario: usize) -> Vec<String> {
        self.runs[scenario].unknown_tools()
    }
}
