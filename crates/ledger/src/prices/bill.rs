//! From rates and usage to money, in such a way that any division of the input adds up to the same total.

use std::ops::Range;

use spanledger_model::{Modality, ModalityUsage, Money, Usage};

/// US dollars per million tokens, and per hour, search or request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rates {
    pub(crate) input: f64,
    pub(crate) cache_read: f64,
    pub(crate) cache_write: f64,
    pub(crate) long_cache_write: f64,
    pub(crate) output: f64,
    pub(crate) reasoning: f64,
    pub(crate) audio: ModalityRates,
    pub(crate) image: ModalityRates,
    pub(crate) video: ModalityRates,
    pub(crate) audio_hour: f64,
    pub(crate) web_search: f64,
    pub(crate) request: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ModalityRates {
    pub(crate) input: f64,
    pub(crate) cache_read: f64,
    pub(crate) output: f64,
}

impl ModalityRates {
    const TYPICAL: Self = Self { input: 1.0, cache_read: 0.1, output: 4.0 };

    fn combine(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            input: join(self.input, other.input),
            cache_read: join(self.cache_read, other.cache_read),
            output: join(self.output, other.output),
        }
    }
}

impl Rates {
    /// The usual proportions, by which a cost that the emitter reported is divided.
    pub(super) const TYPICAL: Self = Self {
        input: 1.0,
        cache_read: 0.1,
        cache_write: 1.25,
        long_cache_write: 2.0,
        output: 4.0,
        reasoning: 4.0,
        audio: ModalityRates::TYPICAL,
        image: ModalityRates::TYPICAL,
        video: ModalityRates::TYPICAL,
        audio_hour: 0.0,
        web_search: 0.0,
        request: 0.0,
    };

    /// Fees are not discounted or surcharged.
    pub(super) fn times(self, factor: f64) -> Self {
        self.combine(self, |rate, _| rate * factor)
    }

    /// A negotiated discount covers the fees too.
    pub(super) fn discounted(self, percent: f64) -> Self {
        let factor = 1.0 - percent / 100.0;
        Self { web_search: self.web_search * factor, request: self.request * factor, ..self.times(factor) }
    }

    /// Joins each rate, apart from the fees, with its counterpart.
    pub(super) fn combine(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            input: join(self.input, other.input),
            cache_read: join(self.cache_read, other.cache_read),
            cache_write: join(self.cache_write, other.cache_write),
            long_cache_write: join(self.long_cache_write, other.long_cache_write),
            output: join(self.output, other.output),
            reasoning: join(self.reasoning, other.reasoning),
            audio: self.audio.combine(other.audio, &join),
            image: self.image.combine(other.image, &join),
            video: self.video.combine(other.video, &join),
            audio_hour: join(self.audio_hour, other.audio_hour),
            ..self
        }
    }

    pub(super) fn of(&self, modality: Modality) -> ModalityRates {
        match modality {
            Modality::Audio => self.audio,
            Modality::Image => self.image,
            Modality::Video => self.video,
        }
    }
}

pub(crate) fn cost_of_tokens(tokens: u64, rate: f64) -> Money {
    Money((tokens as f64 * rate * 1e3).round() as i64)
}

/// The cost of one pass over a prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bill {
    pub(crate) rates: Rates,
    /// Tokens and their cost, in the prompt's order: cache reads, long-lived writes, other writes, fresh input.
    input: [(u64, Money); 4],
    /// Output tokens and fees.
    pub(crate) output: Money,
}

impl Bill {
    pub(super) fn new(
        rates: Rates,
        usage: Usage,
        long_cache_write: u64,
        modalities: &[ModalityUsage],
    ) -> Self {
        let InputBuckets { read, write, fresh } = input_buckets(usage);
        let long_write = long_cache_write.min(write);
        let output = usage.output_tokens.unwrap_or(0);
        let reasoning = usage.reasoning_tokens.unwrap_or(0).min(output);
        let [mut reads, mut fresh_input, mut spoken] = [read, fresh, output - reasoning].map(Tally::of);
        for part in modalities {
            let own = rates.of(part.modality);
            let read = reads.charge(part.cache_read_tokens, own.cache_read);
            let unread = part.input_tokens.saturating_sub(read);
            // What the fresh input has no room for was read from the cache, though no count says so.
            let left = unread - fresh_input.charge(unread, own.input);
            reads.charge(left, own.cache_read);
            spoken.charge(part.output_tokens, own.output);
        }
        Self {
            rates,
            input: [
                (read, reads.finish(rates.cache_read)),
                (long_write, cost_of_tokens(long_write, rates.long_cache_write)),
                (write - long_write, cost_of_tokens(write - long_write, rates.cache_write)),
                (fresh, fresh_input.finish(rates.input)),
            ],
            output: spoken.finish(rates.output) + cost_of_tokens(reasoning, rates.reasoning),
        }
    }

    pub(crate) fn total(&self) -> Money {
        self.input_cost() + self.output
    }

    pub(crate) fn input_cost(&self) -> Money {
        self.input.iter().map(|(_, cost)| *cost).sum()
    }

    /// What was paid for the input tokens at these positions.
    pub(crate) fn cost_of(&self, tokens: Range<u64>) -> Money {
        self.cost_of_first(tokens.end) - self.cost_of_first(tokens.start)
    }

    /// What the tokens at these positions cost beyond reading them from the cache.
    pub(crate) fn premium_of(&self, tokens: Range<u64>) -> Money {
        let as_reads = cost_of_tokens(tokens.end.saturating_sub(tokens.start), self.rates.cache_read);
        (self.cost_of(tokens) - as_reads).max(Money::ZERO)
    }

    fn cost_of_first(&self, mut count: u64) -> Money {
        let mut cost = Money::ZERO;
        for (tokens, bucket_cost) in self.input {
            if count < tokens {
                return cost
                    + Money((i128::from(bucket_cost.0) * i128::from(count) / i128::from(tokens)) as i64);
            }
            cost += bucket_cost;
            count -= tokens;
        }
        cost
    }
}

/// Charges for a number of tokens, some of them at other rates than the rest.
struct Tally {
    left: u64,
    cost: Money,
}

impl Tally {
    fn of(tokens: u64) -> Self {
        Self { left: tokens, cost: Money::ZERO }
    }

    /// Returns how many of the tokens were left to charge for.
    fn charge(&mut self, tokens: u64, rate: f64) -> u64 {
        let charged = tokens.min(self.left);
        self.left -= charged;
        self.cost += cost_of_tokens(charged, rate);
        charged
    }

    fn finish(self, rate: f64) -> Money {
        self.cost + cost_of_tokens(self.left, rate)
    }
}

/// Cache reads, cache writes and fresh input, which add up to the input whatever was reported.
#[derive(Clone, Copy)]
pub(crate) struct InputBuckets {
    pub(crate) read: u64,
    pub(crate) write: u64,
    pub(crate) fresh: u64,
}

pub(crate) fn input_buckets(usage: Usage) -> InputBuckets {
    let input = usage.input_tokens.unwrap_or(0);
    let read = usage.cache_read_tokens.unwrap_or(0).min(input);
    let write = usage.cache_write_tokens.unwrap_or(0).min(input - read);
    InputBuckets { read, write, fresh: input - read - write }
}
