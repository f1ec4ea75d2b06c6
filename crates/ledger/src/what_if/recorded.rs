//! A call as it was really sent and billed.

use std::rc::Rc;
use std::time::Duration;

use spanledger_model::{Call, Timestamp};

use super::LeftOut;
use super::habits::{Habit, Habits};
use super::prompt::Prompt;
use crate::prices::{InputBuckets, Model, Pricer, answer_usage, input_buckets};

pub(super) struct Recorded<'c, 'l> {
    pub call: &'c Call,
    pub model: Rc<Model<'l>>,
    pub prompt: Option<Prompt>,
    pub habit: Habit,
    pub buckets: InputBuckets,
    /// The share of its cache writes that have the long lifetime.
    pub long_share: f64,
    /// Its cost for each dollar at our rates. It is one, unless the biller reported the cost.
    pub markup: f64,
}

impl<'c, 'l> Recorded<'c, 'l> {
    pub fn new(
        call: &'c Call,
        mut prompt: Option<Prompt>,
        habits: &Habits,
        pricer: &mut Pricer<'l>,
    ) -> Result<Self, LeftOut> {
        if call.lacks_input_count() || call.facts.billing.counts_are_partial {
            return Err(LeftOut::NoUsage);
        }
        let charge = pricer.charge(call).filter(|charge| charge.has_rates).ok_or(LeftOut::NoPrice)?;
        let (model, habit, buckets) =
            (pricer.model(call), habits.of(call), input_buckets(answer_usage(call)));
        let long_writes =
            call.facts.billing.long_cache_write_tokens.or(charge.inferred_long_writes).unwrap_or(0);
        let long_share = match buckets.write {
            0 => f64::from(u8::from(habit.writes_for_long)),
            written => (long_writes as f64 / written as f64).min(1.0),
        };
        if let Some(prompt) = &mut prompt {
            let is_too_short = buckets.read + buckets.write == 0
                && buckets.fresh < model.family.cache_policy().minimum_tokens;
            habits.add_breakpoints(habit, prompt, is_too_short);
        }
        let markup = charge.computed.map_or(1.0, |computed| charge.total.usd() / computed.usd());
        Ok(Self { call, model, prompt, habit, buckets, long_share, markup })
    }

    /// A stream that broke off has no counts of the cache, and was priced without it.
    pub fn uses_cache(&self) -> bool {
        self.call.usage.reports_cache() || (self.habit.reports_cache && !self.call.failed)
    }

    pub fn answered_at(&self) -> Timestamp {
        let wait =
            self.call.facts.time_to_first_token_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        wait.map_or(self.call.end, |wait| self.call.start + wait.min(self.call.duration()))
    }
}
