//! From what a library sends to the price, and to what the call says about that price.

use serde_json::{Value, json};
use spanledger_model::{Call, CostSource, Money, Notice};

use super::build::*;

/// 2026-12-07, a Monday, at noon.
const DECEMBER_MS: i64 = 6_644_800_000;

fn on(model: &str, (input, output): (u64, u64), fields: Value) -> Raw {
    let usage = json!({"g.request.model": model, "u.input_tokens": input, "u.output_tokens": output});
    chat(1, usage).with(fields).during(DECEMBER_MS, DECEMBER_MS + 500)
}

#[track_caller]
fn priced(raw: Raw, usd: Option<f64>) -> Call {
    let call = run([raw]).explained().only_call().clone();
    assert_eq!(call.cost, usd.map(Money::from_usd), "{:#?}", call.facts);
    assert_eq!(call.price_basis.is_some(), usd.is_some());
    assert_eq!(call.notices.contains(&Notice::Unpriced), usd.is_none());
    let parts = call.segments.iter().map(|segment| segment.cost).chain([call.output_cost]);
    assert_eq!(parts.sum::<Option<Money>>(), call.cost);
    call
}

fn is_uncertain(call: &Call) -> bool {
    call.notices.contains(&Notice::PriceUncertain) && !call.price_doubts.is_empty()
}

#[test]
fn audio_and_images_have_their_own_rates_under_any_name() {
    let realtime = json!({"input_tokens": 1100, "output_tokens": 2050,
        "input_token_details": {"audio_tokens": 1000, "text_tokens": 100}, "output_token_details": {"audio_tokens": 2000}});
    for fields in [
        json!({"u.input_audio_tokens": 1000, "u.output_audio_tokens": 2000}),
        json!({"u.audio.input_tokens": 1000, "u.audio.output_tokens": 2000}),
        json!({"u.raw": realtime.to_string()}),
    ] {
        assert!(!is_uncertain(&priced(on("gpt-realtime", (1100, 2050), fields), Some(0.1612))));
    }
    let cached = json!({"u.input_audio_tokens": 1000, "u.cache_read.input_tokens": 600, "u.audio.cache_read.input_tokens": 500});
    priced(on("gpt-realtime", (1100, 0), cached), Some(0.01624));
    let openinference = json!({"openinference.span.kind": "LLM", "llm.model_name": "gpt-audio-mini", "llm.token_count.prompt": 100,
        "llm.token_count.completion": 1100, "llm.token_count.completion_details.audio": 1000});
    priced(span(1, openinference), Some(0.0203));
    let gemini = json!({"promptTokenCount": 20, "candidatesTokenCount": 1290, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}]});
    priced(on("gemini-2.5-flash-image", (20, 1290), json!({"u.raw": gemini.to_string()})), Some(0.038706));
    assert!(is_uncertain(&priced(on("gpt-realtime", (1100, 2050), json!({})), Some(0.0372))));
}

#[test]
fn a_model_that_is_priced_by_the_hour_is_never_free() {
    priced(on("gpt-transcribe", (1000, 100), json!({})), None);
    priced(on("gpt-transcribe", (1000, 100), json!({"u.cost": 0.01})), Some(0.01));
    let by_length =
        json!({"g.request.model": "gpt-transcribe", "u.raw": r#"{"type":"duration","seconds":120}"#});
    let call = priced(chat(1, by_length).during(DECEMBER_MS, DECEMBER_MS), Some(0.009));
    assert!(!call.notices.contains(&Notice::UsageMissing));
}

#[test]
fn the_address_names_the_host() {
    let at = |model: &str, fields: Value| {
        on(model, (100_000, 100_000), json!({"g.provider.name": "openai"})).with(fields)
    };
    for fields in [
        json!({"server.address": "api.groq.com", "server.port": 443}),
        json!({"gen_ai.openai.api_base": "https://key@api.groq.com/openai/v1/?secret=1"}),
    ] {
        let call = priced(at("openai/gpt-oss-120b", fields), Some(0.104));
        assert_eq!(
            (call.provider.as_deref(), call.facts.endpoint.as_deref()),
            (Some("groq"), Some("api.groq.com"))
        );
        assert!(call.price_basis.unwrap().ends_with("at groq") && call.price_doubts.is_empty());
    }
    for fields in [
        json!({"server.address": "localhost", "server.port": 11434}),
        json!({"server.address": "localhost:1234"}),
        json!({"url.full": "http://vllm.internal:8000/v1/chat/completions"}),
    ] {
        priced(at("deepseek-r1", fields), None);
    }
    let gateway = json!({"server.address": "localhost", "server.port": 4000});
    assert!(!is_uncertain(&priced(at("gpt-4o", gateway.clone()), Some(1.25))));
    assert!(is_uncertain(run([at("deepseek-chat", gateway)]).only_call()));
    assert!(is_uncertain(run([at("openai/gpt-oss-120b", json!({}))]).only_call()));
}

#[test]
fn every_tier_has_its_rate_or_a_notice() {
    let in_tier =
        |tier: &str| on("gpt-6.2-sol", (100_000, 10_000), json!({"openai.response.service_tier": tier}));
    assert!(!is_uncertain(&priced(in_tier("ultrafast"), Some(0.9))));
    assert!(!is_uncertain(&priced(in_tier("fast"), Some(0.6))));
    assert!(!is_uncertain(&priced(in_tier("default"), Some(0.3))));
    assert!(is_uncertain(&priced(in_tier("warp"), Some(0.3))));
    for (tier, usd) in [("flex", 0.01125), ("priority", 0.045)] {
        let details = json!({"input": 0, "output": 0, "total": 11_000, format!("input_{tier}"): 10_000, format!("output_{tier}"): 1000});
        let fields = json!({"langfuse.observation.type": "generation", "langfuse.observation.model.name": "gpt-5",
            "langfuse.observation.usage_details": details.to_string()});
        priced(span(1, fields), Some(usd));
    }
}

#[test]
fn each_pass_is_billed_on_its_own_model() {
    let pass = |kind: &str, model: &str, input: u64, output: u64| json!({"type": kind, "model": model, "input_tokens": input, "output_tokens": output});
    let with = |passes: Value| {
        let raw = json!({"input_tokens": 41_000, "output_tokens": 500, "iterations": passes});
        on("claude-haiku-4-5", (41_000, 500), json!({"u.raw": raw.to_string()}))
    };
    let (haiku, opus) = ("claude-haiku-4-5", "claude-opus-5");
    let advice = pass("advisor_message", opus, 20_500, 1600);
    let call = priced(
        with(json!([pass("message", haiku, 20_000, 100), advice, pass("message", haiku, 21_000, 400)])),
        Some(0.186),
    );
    assert_eq!((call.usage.input_tokens, call.usage.output_tokens), (Some(61_500), Some(2100)));
    priced(with(json!([advice])), Some(0.186));
    let answer = pass("fallback_message", haiku, 41_000, 500);
    priced(with(json!([pass("message", opus, 20_500, 1600), answer])), Some(0.186));
    priced(with(json!([pass("message", opus, 20_500, 0), answer])), Some(0.0435));
    assert!(is_uncertain(run([with(json!([pass("advisor_message", "unheard-of", 10, 10)]))]).only_call()));
}

#[test]
fn the_billers_cost_wins_and_the_call_shows_ours_too() {
    let usage = (10_000, 1000);
    let broadcast =
        on("deepseek/deepseek-v4-flash", usage, json!({"u.total_cost": 0.00168})).by("openrouter");
    let call = priced(broadcast, Some(0.00168));
    assert!(call.cost_source == Some(CostSource::Reported) && call.computed_cost.is_some());
    let raw = |more: &str| json!({"u.raw": format!(r#"{{"prompt_tokens":10000,"completion_tokens":1000,"cost":0.5{more}}}"#)});
    priced(on("gpt-4o", usage, raw(r#","is_byok":false"#)), Some(0.5));
    priced(
        on("gpt-4o", usage, raw(r#","is_byok":true,"cost_details":{"upstream_inference_cost":2}"#)),
        Some(2.5),
    );
    priced(on("gpt-4o", usage, raw("")), Some(0.035));
    let at_openrouter =
        |fields| on("openai/gpt-4o", usage, fields).with(json!({"server.address": "openrouter.ai"}));
    priced(at_openrouter(raw("")), Some(0.5));
    priced(at_openrouter(json!({"u.cost": 0.5})), Some(0.5));
    priced(at_openrouter(json!({"u.cost": 0.5})).by("openlit.instrumentation.openai"), Some(0.035));
}

#[test]
fn the_emitters_cost_wins_where_its_counts_are_partial() {
    let agent = json!({"openinference.span.kind": "AGENT", "llm.model_name": "claude-sonnet-4-6", "llm.token_count.prompt": 40,
        "llm.token_count.completion": 2000, "llm.cost.total": 0.25});
    assert_eq!(priced(span(1, agent), Some(0.25)).computed_cost, Some(Money::from_usd(0.03012)));
}

#[test]
fn another_cost_is_a_notice_beyond_five_percent() {
    for (usd, differs) in [(0.0036, false), (0.0037, true), (0.001, true)] {
        let call = priced(on("gpt-4o", (1000, 100), json!({"u.cost": usd})), Some(0.0035));
        assert_eq!(call.notices.contains(&Notice::CostDiffers), differs);
    }
}

#[test]
fn a_reported_cost_shows_the_lifetime_of_cache_writes() {
    for (reported, usd, is_assumed) in [
        (0.40255, 0.40255, false),
        (0.25255, 0.25255, false),
        (0.29005, 0.29005, false),
        (0.9, 0.25255, true),
    ] {
        let fields = json!({"event.name": "claude_code.api_request", "model": "claude-opus-5", "input_tokens": 10, "output_tokens": 100,
            "cache_creation_tokens": 40_000, "cost_usd": reported});
        let call = priced(log(DECEMBER_MS, "", fields), Some(usd));
        assert_eq!(call.notices.contains(&Notice::CacheLifetimeAssumed), is_assumed);
    }
}
