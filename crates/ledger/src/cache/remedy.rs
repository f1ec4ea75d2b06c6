//! What fixing a miss would save.

use spanledger_model::{CacheDiagnosis, CacheOutcome, Culprit, Money};

use super::{CacheVerdict, Diagnoser, words};
use crate::prices::cost_of_tokens;
use crate::timeline::TimelineEntry;

impl<'a> Diagnoser<'_, 'a> {
    /// A stored diagnosis at today's prices. `is_reported` says whether it was a finding.
    pub(crate) fn reprice(
        &self,
        entry: &TimelineEntry<'a>,
        stored: &CacheDiagnosis,
        is_reported: bool,
    ) -> CacheVerdict {
        let read = entry.buckets().read;
        let lost = match stored.lost_tokens {
            None => None,
            Some(0) => entry.call.cost.map(|_| Money::ZERO),
            Some(tokens) => entry.bill().map(|bill| bill.premium_of(read..read + tokens)),
        };
        let is_reported =
            is_reported && stored.lost_tokens > Some(0) && stored.outcome != CacheOutcome::Unknown;
        self.verdict(entry, CacheDiagnosis { lost, ..stored.clone() }, is_reported)
    }

    pub(super) fn verdict(
        &self,
        entry: &TimelineEntry<'a>,
        diagnosis: CacheDiagnosis,
        is_reported: bool,
    ) -> CacheVerdict {
        if !is_reported {
            return CacheVerdict { diagnosis, ..CacheVerdict::default() };
        }
        let policy = entry.model.family.cache_policy();
        let read = entry.buckets().read;
        let mut lost =
            read + diagnosis.unexplained_tokens.unwrap_or(0)..read + diagnosis.lost_tokens.unwrap_or(0);
        let pause =
            diagnosis.compared_with.map(|earlier| entry.call.start.since(earlier.start)).unwrap_or_default();
        let outlived_default = policy.lifetime.is_some_and(|(surely, _)| pause > surely);
        let longer_would_do = policy.long_lifetime.is_some_and(|long| pause <= long);
        let needs_long_lifetime = longer_would_do
            && (diagnosis.outcome == CacheOutcome::Expired
                || (diagnosis.outcome == CacheOutcome::NotRequested
                    && outlived_default
                    && !entry.has_long_writes()));
        let needs_writes = diagnosis.outcome == CacheOutcome::NotRequested && entry.buckets().write == 0;

        let mut finding = words::finding(entry.call, entry.model.family, &diagnosis, needs_long_lifetime);
        finding.wasted = entry.bill().map(|bill| bill.premium_of(lost.clone()));
        if let Some(premium) = finding.wasted.filter(|_| needs_long_lifetime || needs_writes) {
            let saving = premium - self.write_surcharge(entry, lost.end - lost.start, needs_long_lifetime);
            if saving <= Money::ZERO {
                return CacheVerdict { diagnosis, ..CacheVerdict::default() };
            }
            let share = saving.0 as f64 / premium.0 as f64;
            lost.end = lost.start + ((lost.end - lost.start) as f64 * share) as u64;
            finding.wasted = Some(saving);
        }
        let is_avoidable = match &diagnosis.change {
            Some(change) => !is_trade(change.culprit),
            None => diagnosis.outcome != CacheOutcome::Expired || longer_would_do,
        };
        CacheVerdict { diagnosis, finding: Some(finding), avoidable: if is_avoidable { lost } else { 0..0 } }
    }

    /// What it would have cost more to write the lost tokens to the cache. Those that an earlier miss lost too were
    /// charged there.
    fn write_surcharge(&self, entry: &TimelineEntry<'a>, lost_tokens: u64, is_long: bool) -> Money {
        let policy = entry.model.family.cache_policy();
        let lifetime = if is_long { policy.long_lifetime } else { policy.lifetime.map(|(surely, _)| surely) };
        let (Some(bill), Some(lifetime)) = (entry.bill(), lifetime) else { return Money::ZERO };
        let mut earlier: Vec<&TimelineEntry> = self.timeline.before_in_other_sessions(entry);
        earlier.extend(self.timeline.before_in_session(entry));
        earlier.retain(|other| {
            other.model.identity == entry.model.identity && !entry.is_by_other_agent_than(other)
        });
        earlier.sort_by_key(|other| std::cmp::Reverse(other.call.reference()));
        let mut charged = 0;
        for pair in earlier.windows(2) {
            let (later, before) = (pair[0], pair[1]);
            if later.call.start.since(before.call.start) > lifetime {
                break;
            }
            if later.buckets().read * 2 < later.input() {
                charged = before.input().min(later.input()) - later.buckets().read.min(before.input());
                break;
            }
        }
        let paid = if entry.buckets().write > 0 { bill.rates.cache_write } else { bill.rates.input };
        let rate = if is_long { bill.rates.long_cache_write } else { bill.rates.cache_write };
        cost_of_tokens(lost_tokens.saturating_sub(charged), (rate - paid).max(0.0))
    }
}

/// These trade a miss for a shorter prompt, which may well pay.
fn is_trade(culprit: Culprit) -> bool {
    matches!(culprit, Culprit::Compaction | Culprit::ToolResultsCleared | Culprit::HistoryDropped)
}
