//! One scenario's walk over the calls: change the prompt, ask the cache, price the request.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use spanledger_model::{BlockKind, Call, Timestamp, Usage};

use super::cache::{Cache, CacheTerms, CacheUse};
use super::compaction::Compactor;
use super::habits::{agent_key, session_hash};
use super::prompt::{Piece, Prompt, total_tokens};
use super::recorded::Recorded;
use super::target::Target;
use super::{Caveat, LeftOut, Outcome, Scenario, changes};
use crate::models::Family;
use crate::prices::{InputBuckets, Pricer, answer_usage};
use crate::stable_hash::StableHash;

/// For a model whose cache we know nothing of.
const ASSUMED_LIFETIME: Duration = Duration::from_mins(5);
/// OpenAI's automatic cache grows by so many tokens at a time.
const OPENAI_STEP_TOKENS: u64 = 128;

pub(super) struct Run {
    scenario: Scenario,
    cache: Cache,
    compactor: Compactor,
    /// Of each agent's last prompt.
    last_keys: HashMap<u64, Vec<u64>>,
    /// The positions in `without_tools` of the names that some prompt held.
    found_tools: BTreeSet<usize>,
}

impl Run {
    pub fn new(scenario: Scenario) -> Self {
        let (cache, compactor) = (Cache::default(), Compactor::default());
        Self { scenario, cache, compactor, last_keys: HashMap::default(), found_tools: BTreeSet::new() }
    }

    pub fn simulate<'l>(
        &mut self,
        recorded: &Recorded<'_, 'l>,
        pricer: &mut Pricer<'l>,
    ) -> Result<Outcome, LeftOut> {
        let Scenario { fix_cache_misses, cache_lifetime, .. } = self.scenario;
        let mut target = Target::new(&self.scenario, recorded, pricer)?;
        let (old, new) = (recorded.model.family, target.model.family);
        let Some(prompt) = &recorded.prompt else { return self.without_prompt(recorded, target, pricer) };
        if !recorded.uses_cache() && (fix_cache_misses || cache_lifetime.is_some()) {
            return Err(LeftOut::NoCacheCounts);
        }
        let ratio = changes::token_ratio(recorded.call, &prompt.pieces, old, new);
        let mut pieces = prompt.pieces.clone();
        if target.is_other_model {
            changes::change_model(&mut pieces, ratio, old, new);
        }
        self.shorten(&mut pieces, recorded.call, &mut target.caveats);
        if fix_cache_misses {
            changes::steady_instructions(&mut pieces, recorded.call);
        }
        let terms = cache_terms(recorded, prompt, &target);
        let is_new_to_breakpoints =
            terms.needs_breakpoints && !prompt.needs_breakpoints && recorded.uses_cache();
        if is_new_to_breakpoints || (terms.needs_breakpoints && fix_cache_misses) {
            let last_keys = self.last_keys.entry(agent_key(recorded.call)).or_default();
            changes::place_breakpoints(&mut pieces, recorded.habit.converses, last_keys);
            target.caveats.extend(is_new_to_breakpoints.then_some(Caveat::BreakpointsAdded));
        }
        let summary_request = self.scenario.compaction.and_then(|compaction| {
            let request =
                self.compactor.compact(&mut pieces, compaction, session_hash(recorded.call), terms.start)?;
            Some((request, compaction.summary_tokens))
        });
        target.check_window(total_tokens(&pieces))?;

        if fix_cache_misses && lifetimes(new, target.long_share).1 > terms.lifetime {
            target.caveats.push(Caveat::LifetimeIsUncertain);
        }
        let was_cached = recorded.buckets.read + recorded.buckets.write > 0;
        if was_cached && total_tokens(&pieces) < terms.minimum_tokens as f64 {
            target.caveats.push(Caveat::BelowCacheMinimum);
        }

        let mut send = |pieces: &[Piece]| match recorded.uses_cache() {
            true => self.cache.request(pieces, &terms),
            false => CacheUse::default(),
        };
        let mut compaction_cost = None;
        if let Some((request, summary_tokens)) = summary_request {
            let output = Usage { output_tokens: Some(summary_tokens), ..Usage::default() };
            let usage = with_input(output, total_tokens(&request), send(&request));
            compaction_cost = Some(target.price_side_request(recorded, usage, pricer)?);
        }
        let cache_use = send(&pieces);
        let usage = with_input(scaled_output(recorded.call, ratio), total_tokens(&pieces), cache_use);
        let outcome = target.outcome(recorded, usage, pricer)?;
        Ok(Outcome {
            cost: outcome.cost + compaction_cost.unwrap_or_default(),
            compaction_cost,
            predicted_read_tokens: cache_use.predicted_read,
            ..outcome
        })
    }

    fn shorten(&mut self, pieces: &mut Vec<Piece>, call: &Call, caveats: &mut Vec<Caveat>) {
        if let Some(max_tokens) = self.scenario.max_tool_result_tokens {
            changes::cap_tool_results(pieces, max_tokens);
        }
        let patterns = &self.scenario.without_tools;
        if patterns.is_empty() {
            return;
        }
        let pattern_of = |tool: Option<&str>| {
            patterns.iter().position(|pattern| tool.is_some_and(|tool| changes::names_tool(pattern, tool)))
        };
        changes::remove_tools(pieces, |block| {
            let pattern = pattern_of(call.prompt[block].name.as_deref());
            self.found_tools.extend(pattern);
            pattern.is_some()
        });
        let mut requested = call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall);
        if requested.any(|block| pattern_of(block.name.as_deref()).is_some()) {
            caveats.push(Caveat::RemovedToolWasCalled);
        }
    }

    /// The counts alone are enough for a tier, and for a model whose cache would have done the same.
    fn without_prompt<'l>(
        &self,
        recorded: &Recorded<'_, 'l>,
        target: Target<'l>,
        pricer: &mut Pricer<'l>,
    ) -> Result<Outcome, LeftOut> {
        let Scenario { model, service_tier, .. } = self.scenario.clone();
        let of_prices_alone = Scenario { model, service_tier, ..Scenario::default() };
        let changes_only_prices = self.scenario == of_prices_alone && self.scenario != Scenario::default();
        if !recorded.call.is_embedding && !changes_only_prices {
            return Err(LeftOut::NoPrompt);
        }
        let (old, new) = (recorded.model.family, target.model.family);
        let ratio = changes::token_ratio(recorded.call, &[], old, new);
        let InputBuckets { read, write, fresh } = recorded.buckets;
        let input = (read + write + fresh) as f64 * ratio;
        let (before, after) = (old.cache_policy(), new.cache_policy());
        let scaled = |tokens: u64| (tokens as f64 * ratio).round() as u64;
        let mut cache_use = CacheUse { read: scaled(read), written: scaled(write), predicted_read: 0 };
        if target.is_other_model && input < after.minimum_tokens as f64 {
            cache_use = CacheUse::default();
        } else if target.is_other_model && recorded.uses_cache() {
            let least_cached = [read, write].into_iter().find(|tokens| *tokens > 0);
            let passes_minimum = match least_cached {
                Some(tokens) => scaled(tokens) >= after.minimum_tokens,
                None => after.minimum_tokens >= before.minimum_tokens,
            };
            if before.matches_at_breakpoints != after.matches_at_breakpoints || !passes_minimum {
                return Err(LeftOut::NoPrompt);
            }
        }
        target.check_window(input)?;
        target.outcome(recorded, with_input(scaled_output(recorded.call, ratio), input, cache_use), pricer)
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.cache.forget_expired(now);
        self.compactor.forget_expired(now);
    }

    pub fn unknown_tools(&self) -> Vec<String> {
        let names = self.scenario.without_tools.iter().enumerate();
        names
            .filter(|(position, _)| !self.found_tools.contains(position))
            .map(|(_, name)| name.clone())
            .collect()
    }
}

/// How long an idle entry surely lives, and how long it may.
fn lifetimes(family: Family, long_share: f64) -> (Duration, Duration) {
    let policy = family.cache_policy();
    let long = policy.long_lifetime.filter(|_| long_share > 0.0).map(|long| (long, long));
    long.or(policy.lifetime).unwrap_or((ASSUMED_LIFETIME, ASSUMED_LIFETIME))
}

fn cache_terms(recorded: &Recorded, prompt: &Prompt, target: &Target) -> CacheTerms {
    let (call, family) = (recorded.call, target.model.family);
    let policy = family.cache_policy();
    let (lifetime, longest) = lifetimes(family, target.long_share);
    let needs_breakpoints =
        if target.is_other_model { policy.matches_at_breakpoints } else { prompt.needs_breakpoints };
    // What was really cached was long enough.
    let InputBuckets { read, write, .. } = recorded.buckets;
    let least_cached = [read, write].into_iter().find(|tokens| *tokens > 0 && !target.is_other_model);
    let mut scope =
        StableHash::of(&target.model.identity).and(target.model.provider.as_deref().unwrap_or_default());
    if call.facts.from_coding_agent {
        // Each session has its own folder, date and settings, which a transcript may not show.
        scope = scope.and_number(session_hash(call).finish());
    }
    CacheTerms {
        scope,
        needs_breakpoints,
        minimum_tokens: least_cached
            .map_or(policy.minimum_tokens, |tokens| tokens.min(policy.minimum_tokens)),
        step_tokens: if matches!(family, Family::Gpt(_)) && !needs_breakpoints {
            OPENAI_STEP_TOKENS
        } else {
            1
        },
        lifetime,
        start: call.start,
        answered_at: recorded.answered_at(),
        keeps_recorded_reads: longest >= lifetimes(recorded.model.family, recorded.long_share).1,
    }
}

fn scaled_output(call: &Call, ratio: f64) -> Usage {
    let scale = |tokens: Option<u64>| tokens.map(|tokens| (tokens as f64 * ratio).round() as u64);
    let Usage { output_tokens, reasoning_tokens, .. } = answer_usage(call);
    Usage {
        output_tokens: scale(output_tokens),
        reasoning_tokens: scale(reasoning_tokens),
        ..Usage::default()
    }
}

fn with_input(output: Usage, input_tokens: f64, cache_use: CacheUse) -> Usage {
    Usage {
        input_tokens: Some(input_tokens.round() as u64),
        cache_read_tokens: Some(cache_use.read),
        cache_write_tokens: Some(cache_use.written),
        ..output
    }
}
