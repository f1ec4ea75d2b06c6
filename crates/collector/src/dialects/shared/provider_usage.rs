//! A provider's own usage object, which says more than the attributes that a library made from it.

use spanledger_model::{Billing, Usage};

use super::{Counts, Inclusion, Json, label};

/// No provider makes nearly as many passes in one request. It keeps the sums small.
const MAX_ITERATIONS: usize = 1000;

pub(crate) struct ProviderUsage {
    counts: Counts,
    billing: Billing,
    /// The sum of Anthropic's passes, where the top-level counts leave a compaction out.
    all_passes: Option<Counts>,
}

impl ProviderUsage {
    pub fn read(object: Json) -> Self {
        let fields = object.object();
        let text = |keys: &[&str]| fields.string(keys).and_then(|text| label(&text));
        let passes = || fields.get("iterations").into_iter().flat_map(Json::items).take(MAX_ITERATIONS);
        let is_compaction = |pass: &Json| pass.get("type").is_some_and(|kind| kind.text() == "compaction");
        let compaction = add_up(passes().filter(is_compaction));
        let billing = Billing {
            service_tier: text(&["service_tier", "serviceTier"]),
            speed: text(&["speed"]),
            inference_geo: text(&["inference_geo", "inferenceGeo"]),
            compaction: compaction.map(|counts| counts.convert().0),
            ..Billing::default()
        };
        Self { counts: counts_of(object), billing, all_passes: compaction.and_then(|_| add_up(passes())) }
    }

    pub fn has_compaction(&self) -> bool {
        self.all_passes.is_some()
    }

    /// Fills the gaps in a library's counts, and settles whether its input and output hold their subsets.
    pub fn inform(&self, counts: &mut Counts, billing: &mut Billing) {
        let Billing { service_tier, speed, inference_geo, compaction, .. } = self.billing.clone();
        billing.service_tier = service_tier.or(billing.service_tier.take());
        billing.speed = speed.or(billing.speed.take());
        billing.inference_geo = inference_geo.or(billing.inference_geo.take());
        billing.compaction = billing.compaction.or(compaction);
        if let Some(all_passes) = self.all_passes {
            *counts = Counts { web_searches: self.counts.web_searches.or(counts.web_searches), ..all_passes };
            return;
        }
        let (Usage { input_tokens, output_tokens, .. }, _) = self.counts.convert();
        counts.fill_details(self.counts);
        let is_same = |own: Option<u64>, whole: Option<u64>, subset: u64| {
            whole.is_some() && (own.is_none() || own == whole || own.map(|own| own + subset) == whole)
        };
        if is_same(counts.input, input_tokens, self.counts.cached())
            || (input_tokens.is_some() && counts.input == self.counts.input)
        {
            (counts.input, counts.cache_is, counts.total) =
                (input_tokens, Inclusion::Inside, self.counts.total);
        }
        if is_same(counts.output, output_tokens, self.counts.reasoning.unwrap_or(0)) {
            (counts.output, counts.reasoning_is) = (output_tokens, Inclusion::Inside);
        }
    }
}

/// The keys tell the API, and so the rules.
fn counts_of(object: Json) -> Counts {
    let mut counts = Counts::of_object(object);
    let fields = object.object();
    let anthropic_or_bedrock = [
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "cacheReadInputTokens",
        "cacheWriteInputTokens",
        "cacheCreationInputTokens",
    ];
    if fields.any(&["prompt_tokens", "input_token_details"]).is_none()
        && fields.any(&anthropic_or_bedrock).is_some()
    {
        counts.cache_is = Inclusion::Outside;
    }
    if fields.any(&["promptTokenCount", "prompt_token_count"]).is_some() {
        counts.reasoning_is = Inclusion::Outside;
        counts.cache_read.get_or_insert(0);
    }
    for detail in fields.get("cacheDetails").into_iter().flat_map(Json::items) {
        if let Some(lifetime) = detail.get("ttl") {
            counts.note(&lifetime.text(), detail.get("inputTokens").and_then(Json::number));
        }
    }
    counts
}

fn add_up<'a>(passes: impl Iterator<Item = Json<'a>>) -> Option<Counts> {
    let add = |first: Option<u64>, second: Option<u64>| match (first, second) {
        (Some(first), Some(second)) => Some(first + second),
        _ => first.or(second),
    };
    let mut total: Option<Counts> = None;
    for pass in passes.map(counts_of) {
        let sum = total.unwrap_or_default();
        let (usage, _) = pass.convert();
        total = Some(Counts {
            input: add(sum.input, usage.input_tokens),
            cache_read: add(sum.cache_read, usage.cache_read_tokens),
            cache_write: add(sum.cache_write, usage.cache_write_tokens),
            long_write: add(sum.long_write, pass.long_writes()),
            output: add(sum.output, usage.output_tokens),
            reasoning: add(sum.reasoning, usage.reasoning_tokens),
            ..Counts::default()
        });
    }
    total.filter(|sum| sum.input.max(sum.output) <= Some(Usage::MAX_TOKENS))
}
