//! The model and tier that a scenario sends a call to, and the price there.

use std::rc::Rc;

use spanledger_model::{Call, ModelFacts, Money, Usage};

use super::recorded::Recorded;
use super::{CacheLifetime, Caveat, LeftOut, Outcome, Scenario};
use crate::models::Family;
use crate::prices::{Model, Pricer};

pub(super) struct Target<'l> {
    /// It has only what a price depends on.
    call: Call,
    pub model: Rc<Model<'l>>,
    pub is_other_model: bool,
    pub long_share: f64,
    pub caveats: Vec<Caveat>,
}

impl<'l> Target<'l> {
    pub fn new(
        scenario: &Scenario,
        recorded: &Recorded<'_, 'l>,
        pricer: &mut Pricer<'l>,
    ) -> Result<Self, LeftOut> {
        let Call { start, model, facts, is_embedding, .. } = recorded.call;
        let facts = ModelFacts {
            provider: facts.provider.clone(),
            endpoint: facts.endpoint.clone(),
            request_model: facts.request_model.clone(),
            billing: facts.billing.clone(),
            ..ModelFacts::default()
        };
        let call = Call { start: *start, model: model.clone(), facts, ..Call::default() };
        let mut target = Self {
            call,
            model: Rc::clone(&recorded.model),
            is_other_model: false,
            long_share: recorded.long_share,
            caveats: Vec::new(),
        };
        if let Some(name) = scenario.model.as_ref().filter(|_| !is_embedding) {
            target.move_to(name, &recorded.model, pricer);
        }
        if let Some(lifetime) = scenario.cache_lifetime.filter(|_| !is_embedding) {
            match target.model.family {
                Family::Claude(..) => {
                    target.long_share = f64::from(u8::from(lifetime == CacheLifetime::OneHour))
                }
                _ => target.caveats.push(Caveat::LifetimeIsFixed),
            }
        }
        if let Some(tier) = &scenario.service_tier {
            if tier == "flex" && (*is_embedding || matches!(target.model.family, Family::Claude(..))) {
                return Err(LeftOut::NoSuchTier);
            }
            target.call.facts.billing.service_tier = Some(tier.clone());
        }
        Ok(target)
    }

    /// A model of the same maker stays on the same host.
    fn move_to(&mut self, name: &str, old: &Model, pricer: &mut Pricer<'l>) {
        let mut moved = self.call.clone();
        (moved.model, moved.facts.request_model) = (Some(name.to_owned()), None);
        let mut model = pricer.model(&moved);
        if model.identity == old.identity {
            return;
        }
        if std::mem::discriminant(&model.family) != std::mem::discriminant(&old.family) || !model.is_priced()
        {
            (moved.facts.provider, moved.facts.endpoint, moved.facts.billing.speed) = (None, None, None);
            (model, self.long_share) = (pricer.model(&moved), 0.0);
        }
        if model.family.tokenizer() != old.family.tokenizer() {
            self.caveats.push(Caveat::OtherTokenizer);
        }
        (self.call, self.model, self.is_other_model) = (moved, model, true);
    }

    /// The provider's other passes within the call stay as they were.
    pub fn outcome(
        mut self,
        recorded: &Recorded,
        answer: Usage,
        pricer: &mut Pricer<'l>,
    ) -> Result<Outcome, LeftOut> {
        let more = |own: Option<u64>, part: Option<u64>| Some(own.unwrap_or(0) + part.unwrap_or(0));
        self.call.usage = self.call.facts.billing.side_passes().fold(answer, |usage, pass| Usage {
            input_tokens: more(usage.input_tokens, pass.input_tokens),
            cache_read_tokens: more(usage.cache_read_tokens, pass.cache_read_tokens),
            cache_write_tokens: more(usage.cache_write_tokens, pass.cache_write_tokens),
            output_tokens: more(usage.output_tokens, pass.output_tokens),
            reasoning_tokens: more(usage.reasoning_tokens, pass.reasoning_tokens),
        });
        let (cost, is_tier_assumed) = self.price(&self.call, recorded, pricer)?;
        if is_tier_assumed && self.call.facts.billing.service_tier != recorded.call.facts.billing.service_tier
        {
            self.caveats.push(Caveat::TierPriceAssumed);
        }
        Ok(Outcome { cost, usage: self.call.usage, caveats: self.caveats, ..Outcome::default() })
    }

    /// With none of the call's fees and media.
    pub fn price_side_request(
        &self,
        recorded: &Recorded,
        usage: Usage,
        pricer: &mut Pricer<'l>,
    ) -> Result<Money, LeftOut> {
        let mut request = Call { usage, ..self.call.clone() };
        request.facts.billing = spanledger_model::Billing {
            service_tier: request.facts.billing.service_tier,
            inference_geo: request.facts.billing.inference_geo,
            ..Default::default()
        };
        Ok(self.price(&request, recorded, pricer)?.0)
    }

    /// Also returns whether the list lacks the tier's price.
    fn price(
        &self,
        call: &Call,
        recorded: &Recorded,
        pricer: &mut Pricer<'l>,
    ) -> Result<(Money, bool), LeftOut> {
        let long_writes =
            (call.usage.cache_write_tokens.unwrap_or(0) as f64 * self.long_share).round() as u64;
        let charge = pricer.charge_by_rates(call, long_writes).ok_or(LeftOut::NoPrice)?;
        let markup = if self.is_other_model { 1.0 } else { recorded.markup };
        Ok((Money((charge.total.0 as f64 * markup).round() as i64), charge.is_tier_assumed()))
    }

    pub fn check_window(&self, input_tokens: f64) -> Result<(), LeftOut> {
        match self.model.context_window {
            Some(window) if self.is_other_model && input_tokens > window as f64 => {
                Err(LeftOut::ExceedsWindow)
            }
            _ => Ok(()),
        }
    }
}
