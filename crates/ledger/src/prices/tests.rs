use serde_json::{Value, json};
use spanledger_model::{Call, CostSource, Money, Notice};

use crate::scenario::{SpanExt, chat, ledger, settle_with};
use crate::{Ledger, LedgerConfig};

fn invented_prices() -> Value {
    json!({"prices": {
        "aliases": {"arn:aws:bedrock:eu-west-1:0:application-inference-profile/abc": "eu.anthropic.claude-haiku-4-5-20251001-v1:0"},
        "models": [
            {"name": "test-model", "input": 2, "cache_read": 0.2, "cache_write": 2.5, "cache_write_1h": 4, "output": 10,
             "tiers": [{"above": 200_000, "input": 4, "output": 15}]},
            {"name": "test-model", "since": "2026-06-01", "input": 1},
            {"name": "gpt-4.1", "provider": "azure.ai.openai", "input": 7},
        ],
    }})
}

/// `facts` are laid over those of a call with 1,000 input tokens and no output.
fn priced(ledger: &Ledger, model: &str, at: &str, facts: &Value) -> Call {
    let mut all = json!({"request_model": model, "usage": {"input_tokens": 1000}});
    all.as_object_mut().unwrap().extend(facts.as_object().unwrap().clone());
    let span = chat(1, 0, model, &[]).facts(|facts| *facts = serde_json::from_value(all).unwrap());
    let span = span.with(|span| (span.start, span.end) = (at.parse().unwrap(), at.parse().unwrap()));
    settle_with(ledger, &[span], true).calls.remove(0)
}

fn check(cases: &[(&str, &str, Value, Option<f64>)]) {
    let ledger = ledger(invented_prices());
    for (model, at, facts, usd) in cases {
        let call = priced(&ledger, model, at, facts);
        assert_eq!(call.cost, usd.map(Money::from_usd), "{model} at {at} with {facts}");
        assert_eq!(call.notices.contains(&Notice::Unpriced), usd.is_none(), "{model}");
    }
}

const MARCH: &str = "2026-03-02T12:00:00Z";
const DECEMBER: &str = "2026-12-07T12:00:00Z";

fn usage(input: u64, read: u64, write: u64, output: u64) -> Value {
    json!({"input_tokens": input, "cache_read_tokens": read, "cache_write_tokens": write, "output_tokens": output})
}

#[test]
fn each_kind_of_token_has_its_rate() {
    let long_writes =
        json!({"usage": usage(10_000, 0, 10_000, 0), "billing": {"long_cache_write_tokens": 10_000}});
    let reasoning = json!({"usage": {"input_tokens": 100, "output_tokens": 450, "reasoning_tokens": 400}});
    check(&[
        ("test-model", MARCH, json!({"usage": usage(10_000, 8000, 1000, 100)}), Some(0.0071)),
        ("test-model", MARCH, long_writes.clone(), Some(0.04)),
        ("test-model", MARCH, json!({"usage": usage(250_000, 0, 240_000, 1000)}), Some(1.255)),
        ("test-model", MARCH, json!({"usage": usage(200_000, 0, 0, 0)}), Some(0.4)),
        ("test-model", MARCH, reasoning, Some(0.0047)),
        ("test-model", DECEMBER, json!({"usage": usage(1000, 500, 0, 1000)}), Some(0.002)),
        ("claude-sonnet-4-5-20250929", MARCH, json!({"usage": usage(3260, 1686, 1560, 51)}), Some(0.0071628)),
        ("claude-sonnet-4-5", MARCH, json!({"usage": usage(250_000, 0, 240_000, 1000)}), Some(1.8825)),
        ("claude-sonnet-4-5", MARCH, long_writes.clone(), Some(0.06)),
        ("gpt-6.2-sol", DECEMBER, long_writes, Some(0.05)),
        ("claude-sonnet-4-5", MARCH, json!({"billing": {"web_searches": 3}}), Some(0.033)),
    ]);
}

#[test]
fn tiers_and_surcharges_apply_on_any_date() {
    let billing = |key: &str, value: &str| json!({"billing": {key: value}});
    check(&[
        ("claude-sonnet-4-5", MARCH, billing("service_tier", "batch"), Some(0.0015)),
        ("claude-sonnet-4-5", DECEMBER, billing("service_tier", "batch"), Some(0.0015)),
        ("claude-sonnet-4-5", MARCH, billing("service_tier", "standard"), Some(0.003)),
        ("gpt-4o", MARCH, billing("service_tier", "priority"), Some(0.00425)),
        ("o3", MARCH, billing("service_tier", "flex"), Some(0.001)),
        ("gemini-2.5-flash", MARCH, billing("service_tier", "ON_DEMAND_PRIORITY"), Some(0.00054)),
        ("test-model", MARCH, billing("service_tier", "batch"), Some(0.001)),
        ("claude-opus-5", DECEMBER, billing("speed", "fast"), Some(0.01)),
        ("claude-opus-5", DECEMBER, billing("inference_geo", "us"), Some(0.0055)),
        ("claude-opus-5", DECEMBER, billing("inference_geo", "global"), Some(0.005)),
    ]);
}

#[test]
fn an_own_price_keeps_the_lists_discounts_in_proportion() {
    let ledger = ledger(json!({"prices": {"models": [{"name": "gpt-4o", "input": 1, "output": 4}]}}));
    let call = priced(&ledger, "gpt-4o", MARCH, &json!({"usage": usage(2000, 1000, 0, 0)}));
    assert_eq!((call.cost, call.cost_source), (Some(Money::from_usd(0.0015)), Some(CostSource::Configured)));
}

#[test]
fn the_newest_models_have_prices() {
    for model in ["claude-sonnet-5-6", "claude-opus-5-6"] {
        assert!(priced(&ledger(json!({})), model, DECEMBER, &json!({})).cost > Some(Money::ZERO), "{model}");
    }
}

#[test]
fn the_rate_is_that_of_the_calls_date_and_hour() {
    check(&[
        ("o3", "2025-05-01T00:00:00Z", json!({}), Some(0.01)),
        ("o3", MARCH, json!({}), Some(0.002)),
        ("deepseek-flash", DECEMBER, json!({}), Some(0.00015)),
        ("deepseek-flash", "2026-12-07T02:00:00Z", json!({}), Some(0.0003)),
        ("deepseek-flash", "2026-12-06T02:00:00Z", json!({}), Some(0.00015)),
    ]);
}

#[test]
fn a_compaction_pass_is_billed_and_judged_for_the_long_context_tier_alone() {
    let facts =
        json!({"usage": usage(210_000, 0, 0, 4000), "billing": {"compaction": usage(180_000, 0, 0, 3000)}});
    check(&[("test-model", MARCH, facts, Some(0.46))]);
}

#[test]
fn names_resolve_as_clouds_and_gateways_write_them() {
    let ledger = ledger(invented_prices());
    let haiku = "claude-haiku-4-5-20251001";
    for (provider, request, response, expected_provider, usd_per_million) in [
        (None, format!("eu.anthropic.{haiku}-v1:0").as_str(), None, "aws", Some(1.1)),
        (Some("aws.bedrock"), &format!("global.anthropic.{haiku}-v1:0"), Some(haiku), "aws", Some(1.0)),
        (Some("litellm"), &format!("bedrock/converse/us.anthropic.{haiku}-v1:0"), None, "aws", Some(1.1)),
        (None, "arn:aws:bedrock:eu-west-1:0:application-inference-profile/abc", None, "aws", Some(1.1)),
        (None, "arn:aws:bedrock:eu-west-1:0:application-inference-profile/xyz", None, "aws", None),
        (Some("vertex_ai"), "claude-haiku-4-5@20251001", None, "google", Some(1.0)),
        (Some("anthropic.messages"), "Claude-Haiku-4-5", None, "anthropic", Some(1.0)),
        (Some("openai"), "anthropic/claude-haiku-4.5", None, "anthropic", Some(1.0)),
        (None, "openrouter/anthropic/claude-haiku-4.5", None, "openrouter", Some(1.0)),
        (Some("gcp.gen_ai"), "models/gemini-2.5-flash", None, "google", Some(0.3)),
        (Some("langchain"), "openai:gpt-4o", None, "openai", Some(2.5)),
        (Some("azure.ai.openai"), "prod-chat", Some("gpt-4o-2024-08-06"), "azure", Some(2.5)),
        (Some("az.ai.openai"), "gpt-4.1-2025-04-14", None, "azure", Some(7.0)),
        (Some("openai.chat"), "gpt-4.1", None, "openai", Some(2.0)),
        (None, "text-embedding-3-small", None, "openai", Some(0.02)),
        (Some("ollama"), "gpt-oss-20b", None, "ollama", None),
        (Some("openai"), "my-own-model", None, "openai", None),
    ] {
        let call =
            priced(&ledger, request, MARCH, &json!({"provider": provider, "response_model": response}));
        let cost = usd_per_million.map(|rate: f64| Money::from_usd(rate / 1000.0));
        assert_eq!((call.provider.as_deref(), call.cost), (Some(expected_provider), cost), "{request}");
    }
}

#[test]
fn the_emitters_cost_counts_only_without_a_price() {
    let reported = |usd: f64| json!({"usage": usage(1000, 300, 0, 70), "billing": {"reported_cost": usd}});
    check(&[
        ("my-own-model", MARCH, reported(0.123), Some(0.123)),
        ("my-own-model", MARCH, reported(0.0), None),
        ("test-model", MARCH, reported(0.123), Some(0.00216)),
    ]);
}

#[test]
fn an_assumed_cache_lifetime_is_said_and_missing_usage_is_not_free() {
    let ledger = ledger(json!({}));
    let call = priced(&ledger, "claude-sonnet-4-5", MARCH, &json!({"usage": usage(2000, 0, 2000, 0)}));
    assert!(call.notices.contains(&Notice::CacheLifetimeAssumed));
    assert_eq!(priced(&ledger, "claude-sonnet-4-5", MARCH, &json!({"usage": {}})).cost, None);
}

#[test]
fn a_list_from_a_file_replaces_the_built_in_one_and_changes_the_fingerprint() {
    let list = json!([{"id": "acme", "name": "Acme", "api_pattern": "acme", "model_match": {"contains": "acme"},
        "models": [{"id": "acme-1", "match": {"equals": "acme-1"}, "context_window": 9000, "prices": {"input_mtok": 3}}]}]);
    let loaded = Ledger::new(LedgerConfig::default(), Some(&format!("\u{feff}{list}\r\n"))).unwrap();
    let call = priced(&loaded, "acme-1", MARCH, &json!({}));
    assert_eq!((call.cost, call.cost_source), (Some(Money::from_usd(0.003)), Some(CostSource::PriceList)));
    assert_eq!(loaded.context_window(None, "acme-1"), Some(9000));
    assert_eq!(ledger(json!({})).fingerprint(), ledger(json!({})).fingerprint());
    assert_ne!(ledger(json!({})).fingerprint(), loaded.fingerprint());
    assert_ne!(ledger(json!({})).fingerprint(), ledger(invented_prices()).fingerprint());
}

#[test]
fn a_bad_configuration_names_its_fault() {
    let twice = json!({"name": "a", "input": 1});
    for (config, list, expected) in [
        (
            json!({"prices": {"models": [{"name": "a", "input": -1}]}}),
            None,
            "`a` in `prices.models` is out of range",
        ),
        (json!({"prices": {"models": [twice, twice]}}), None, "has `a` twice"),
        (json!({"prices": {"aliases": {"a": "nothing"}}}), None, "points at `nothing`"),
        (json!({"findings": {"context_near_limit_percent": 0}}), None, "from 1 to 100"),
        (json!({}), Some("{}"), "not a genai-prices v2 list"),
    ] {
        let error = Ledger::new(serde_json::from_value(config).unwrap(), list).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
