//! What recorded calls would have cost with another version of their prompt.
//!
//! Each call is rebuilt from the new template with the values that its variables had. One model of the provider's cache
//! then runs over the calls as they were and as they would be, and only the difference is added to the billed usage. So
//! an unchanged prompt costs exactly what was billed. The replies are taken to stay the same.

mod cache;
mod matching;
mod rebuild;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::BTreeSet;

use spanledger_model::{Call, Money, Template, TextSource, Usage};
pub use warnings::{CacheWarning, cache_warnings};

use self::cache::{CacheUse, Lifetime, PromptCache};
use self::matching::Split;
use self::rebuild::{Piece, Rebuilder};
use crate::Ledger;
use crate::prices::{Pricer, input_buckets};

/// In a shorter prompt, the tokens that frame each message hide how the provider counts text.
const MIN_TOKENS_FOR_SCALE: u64 = 200;

/// A recorded call, and how its prompt was made.
pub struct RecordedCall<'a> {
    pub call: &'a Call,
    /// The templates that it may have been made from, the likeliest first.
    pub templates: Vec<&'a Template>,
    /// If none of them fits, the new prompt takes the place of its system prompt.
    pub replaces_system_prompt: bool,
    /// Where the new version names another model.
    pub model: Option<&'a str>,
}

/// Of the calls that could be rebuilt and priced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromptChange {
    pub calls: u64,
    pub before: Spending,
    pub after: Spending,
    /// The cost after, if the texts are divided between their variables in the other way that fits.
    pub other_cost_after: Money,
    /// Their prompts were not recorded, or follow none of the templates.
    pub unmatched_calls: u64,
    /// They lack their usage or a price, as they were or as they would be.
    pub unpriced_calls: u64,
    /// They have no recorded value, so they count as empty, and as different in each call.
    pub unknown_variables: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    pub cost: Money,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
}

impl Spending {
    fn add(&mut self, cost: Money, usage: Usage) {
        self.cost += cost;
        self.input_tokens += usage.input_tokens.unwrap_or(0);
        self.cache_read_tokens += usage.cache_read_tokens.unwrap_or(0);
    }
}

impl Ledger {
    /// `calls` are consecutive, in order of start.
    pub fn change_prompt(
        &self,
        calls: &[RecordedCall],
        new: &Template,
        texts: &dyn TextSource,
    ) -> PromptChange {
        let mut rebuilder = Rebuilder::new(new, texts);
        let (short, short_error) = self.replay(calls, &mut rebuilder, Lifetime::Shortest);
        let (long, long_error) = self.replay(calls, &mut rebuilder, Lifetime::Longest);
        let (better, lifetime) =
            if long_error < short_error { (long, Lifetime::Longest) } else { (short, Lifetime::Shortest) };
        rebuilder.split = Split::Late;
        let other_cost_after = self.replay(calls, &mut rebuilder, lifetime).0.after.cost;
        PromptChange { other_cost_after, unknown_variables: rebuilder.unknown_variables, ..better }
    }

    /// Also returns by how many tokens the model of the cache misses the reads that were billed.
    fn replay(
        &self,
        calls: &[RecordedCall],
        rebuilder: &mut Rebuilder,
        lifetime: Lifetime,
    ) -> (PromptChange, u64) {
        let mut pricer = Pricer::new(&self.catalog);
        let (mut old_cache, mut new_cache) = (PromptCache::new(lifetime), PromptCache::new(lifetime));
        let (mut change, mut error) = (PromptChange::default(), 0);
        for recorded in calls {
            let call = recorded.call;
            let Some((cost, old_price)) =
                call.cost.zip(own_price(&mut pricer, call)).filter(|_| !call.lacks_input_count())
            else {
                change.unpriced_calls += 1;
                continue;
            };
            let Some((old_prompt, new_prompt)) = rebuilder.rebuild(recorded) else {
                change.unmatched_calls += 1;
                continue;
            };
            let mut changed = call.clone();
            if let Some(model) = recorded.model {
                (changed.model, changed.facts.request_model) = (Some(model.to_owned()), None);
                (changed.facts.provider, changed.facts.endpoint) = (None, None);
            }
            let scale = billed_per_counted_token(call, &old_prompt);
            let old_use =
                old_cache.request(call, pricer.model(call).family.cache_policy(), &old_prompt, scale);
            error += old_use.read.abs_diff(input_buckets(call.usage).read);
            let policy = pricer.model(&changed).family.cache_policy();
            let new_use = new_cache.request(&changed, policy, &new_prompt, scale);
            changed.usage = shifted(call.usage, old_use, new_use, policy.is_explicit);
            let long_writes = &mut changed.facts.billing.long_cache_write_tokens;
            *long_writes = long_writes
                .map(|long| if long > 0 { changed.usage.cache_write_tokens.unwrap_or(0) } else { 0 });
            let Some(new_price) = own_price(&mut pricer, &changed) else {
                change.unpriced_calls += 1;
                continue;
            };
            change.calls += 1;
            change.before.add(cost, call.usage);
            change.after.add((cost + new_price - old_price).max(Money::ZERO), changed.usage);
        }
        (change, error)
    }
}

/// By our rates, since a cost that the sender reported does not follow the usage.
fn own_price(pricer: &mut Pricer, call: &Call) -> Option<Money> {
    Some(pricer.charge_by_rates(call, call.facts.billing.long_cache_write_tokens.unwrap_or(0))?.total)
}

/// Providers count differently from us. A wider gap is content that we don't see, such as an image.
fn billed_per_counted_token(call: &Call, prompt: &[Piece]) -> f64 {
    let counted: u64 = prompt.iter().map(|piece| u64::from(piece.tokens)).sum();
    let ratio = call.usage.input_tokens.unwrap_or(0) as f64 / counted.max(1) as f64;
    if counted >= MIN_TOKENS_FOR_SCALE && (0.7..=1.6).contains(&ratio) { ratio } else { 1.0 }
}

fn shifted(billed: Usage, old: CacheUse, new: CacheUse, bills_writes: bool) -> Usage {
    let buckets = input_buckets(billed);
    let shift = |billed: u64, old: u64, new: u64| (billed + new).saturating_sub(old);
    let input = shift(billed.input_tokens.unwrap_or(0), old.input, new.input);
    // The provider may have read more or less than the model expects, such as from calls before the first.
    let in_proportion = |old: u64, new: u64| match old {
        _ if old == new => buckets.read,
        0 => new.max(buckets.read),
        _ => (buckets.read as f64 * new as f64 / old as f64) as u64,
    };
    let read = match old.read == 0 && buckets.read > 0 {
        true => in_proportion(old.stable, new.stable),
        false => in_proportion(old.read, new.read),
    };
    let read = read.min(input);
    let cached = shift(buckets.read + buckets.write, old.cacheable, new.cacheable).min(input);
    let written = if bills_writes || buckets.write > 0 { cached.saturating_sub(read) } else { 0 };
    // Some libraries leave out a count that is zero.
    let reports_cache = billed.cache_read_tokens.or(billed.cache_write_tokens).is_some();
    Usage {
        input_tokens: Some(input),
        cache_read_tokens: reports_cache.then_some(read),
        cache_write_tokens: reports_cache.then_some(written),
        ..billed
    }
}
