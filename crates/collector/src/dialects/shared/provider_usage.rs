//! A provider's own usage object, which says more than the attributes that a library made from it.

use spanledger_model::{BilledPass, Billing, Usage};

use super::json::Object;
use super::{Counts, Inclusion, Json, label};

/// No provider makes nearly as many passes in one request. It keeps the sums small.
const MAX_ITERATIONS: usize = 1000;

pub(crate) struct ProviderUsage {
    counts: Counts,
    billing: Billing,
    /// The sum of Anthropic's passes, where the top-level counts leave some out.
    all_passes: Option<Counts>,
    /// In dollars, where the provider states what it billed.
    pub billed_cost: Option<f64>,
    /// A cost that may be the provider's or a library's estimate.
    pub stated_cost: Option<f64>,
}

impl ProviderUsage {
    pub fn read(object: Json) -> Self {
        let fields = object.object();
        let text = |keys: &[&str]| fields.string(keys).and_then(|text| label(&text));
        let passes = Passes::of(fields.get("iterations"));
        let has_side_passes = !passes.compactions.is_empty() || !passes.others.is_empty();
        let billing = Billing {
            service_tier: text(&["service_tier", "serviceTier", "trafficType", "traffic_type"]),
            speed: text(&["speed"]),
            inference_geo: text(&["inference_geo", "inferenceGeo"]),
            compaction: add_up(passes.compactions.iter().copied()).map(|counts| counts.convert().0),
            other_passes: passes.others.iter().map(|pass| billed_pass(*pass)).collect(),
            ..Billing::default()
        };
        // Where the list leaves the answer out, the top-level counts are the answer's.
        let answers = if passes.answers.is_empty() { &[object][..] } else { &passes.answers };
        let all = answers.iter().chain(&passes.compactions).chain(&passes.others).copied();
        let mut all_passes = has_side_passes.then(|| add_up(all)).flatten();
        if let Some(all) = &mut all_passes {
            all.long_write =
                add_up(answers.iter().chain(&passes.compactions).copied()).and_then(|own| own.long_write);
        }
        let stated_cost =
            fields.get("cost").and_then(Json::number).filter(|_| fields.get("is_byok").is_none());
        Self {
            counts: counts_of(object),
            billing,
            all_passes,
            billed_cost: billed_cost(&fields),
            stated_cost,
        }
    }

    pub fn has_side_passes(&self) -> bool {
        self.all_passes.is_some()
    }

    /// Fills the gaps in a library's counts, and settles whether its input and output hold their subsets.
    pub fn inform(&self, counts: &mut Counts, billing: &mut Billing) {
        let Billing { service_tier, speed, inference_geo, compaction, other_passes, .. } =
            self.billing.clone();
        billing.service_tier = service_tier.or(billing.service_tier.take());
        billing.speed = speed.or(billing.speed.take());
        billing.inference_geo = inference_geo.or(billing.inference_geo.take());
        if let Some(all_passes) = self.all_passes {
            (billing.compaction, billing.other_passes) = (compaction, other_passes);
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

/// Anthropic's `iterations`, by what each pass was for.
#[derive(Default)]
struct Passes<'a> {
    answers: Vec<Json<'a>>,
    compactions: Vec<Json<'a>>,
    others: Vec<Json<'a>>,
}

impl<'a> Passes<'a> {
    fn of(iterations: Option<Json<'a>>) -> Self {
        let all: Vec<Json> = iterations.into_iter().flat_map(Json::items).take(MAX_ITERATIONS).collect();
        let kind = |pass: &Json<'a>| pass.get("type").map_or("message".into(), Json::text);
        let fell_back = all.iter().any(|pass| kind(pass) == "fallback_message");
        let mut passes = Self::default();
        for pass in all {
            match &*kind(&pass) {
                "compaction" => passes.compactions.push(pass),
                // A model that declined before it wrote anything is not billed.
                "message" if fell_back && counts_of(pass).output <= Some(0) => {}
                "message" if fell_back => passes.others.push(pass),
                "message" | "fallback_message" => passes.answers.push(pass),
                _ => passes.others.push(pass),
            }
        }
        passes
    }
}

fn billed_pass(pass: Json) -> BilledPass {
    let counts = counts_of(pass);
    BilledPass {
        model: pass.get("model").and_then(|model| label(&model.string()?)),
        usage: counts.convert().0,
        long_cache_write_tokens: counts.long_writes().unwrap_or(0),
    }
}

/// LiteLLM writes its own estimate as `cost` too, so OpenRouter's is known by the keys beside it.
fn billed_cost(usage: &Object) -> Option<f64> {
    let number = |key| usage.get(key).and_then(Json::number);
    // With the user's own key, OpenRouter bills only its fee, and the provider bills the rest.
    let has_own_key = usage.get("is_byok").and_then(Json::flag) == Some(true);
    let upstream = if has_own_key { number("cost_details.upstream_inference_cost") } else { Some(0.0) };
    let of_openrouter = || Some(usage.any(&["is_byok", "cost_details"]).and(number("cost"))? + upstream?);
    let of_xai = || Some(number("cost_in_usd_ticks")? / 1e10);
    of_openrouter().or_else(of_xai).or_else(|| number("cost.total_cost"))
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
    if fields
        .any(&["promptTokenCount", "prompt_token_count", "thoughtsTokens", "cachedContentTokens"])
        .is_some()
    {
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
