//! Counts that include their subsets, counts that don't, and counts that are no numbers.

use serde_json::json;
use spanledger_model::{Notice, Value};

use super::build::{billed, chat, counts, run, span};

#[test]
fn every_cache_alias_is_a_part_of_the_input() {
    let reads = [
        "cache_read.input_tokens",
        "cache_read_input_tokens",
        "cache_read_tokens",
        "input_cached_tokens",
        "input_tokens.cached",
    ];
    let writes = [
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "cache_write_input_tokens",
        "cache_write_tokens",
        "input_tokens.cache_write",
    ];
    for (read, write) in reads.iter().flat_map(|read| writes.iter().map(move |write| (read, write))) {
        let aliases = json!({format!("u.{read}"): 8000, format!("u.{write}"): 1000});
        let one = billed(1, 10_000).with(aliases);
        assert_eq!(counts([one.clone()]), [10_000, 8000, 1000, 10, 0], "{read} and {write}");
        let two =
            one.with(json!({"u.details.cache_read_tokens": 8000, "u.text.cache_read.input_tokens": 7000}));
        assert_eq!(counts([two]), [10_000, 8000, 1000, 10, 0]);
    }
}

#[test]
fn the_cache_is_added_where_the_numbers_show_it_is_missing() {
    assert_eq!(counts([billed(1, 50).with(json!({"u.cache_read.input_tokens": 8000}))])[0], 8050);
    assert_eq!(
        counts([billed(1, 4000).with(json!({"u.cache_read.input_tokens": 2000, "u.total_tokens": 6010}))])[0],
        6000
    );
    assert_eq!(
        counts([billed(1, 4000).with(json!({"u.cache_read.input_tokens": 2000, "u.total_tokens": 4010}))])[0],
        4000
    );
}

#[test]
fn a_gap_in_the_total_is_never_output() {
    let bare = json!({"openinference.span.kind": "LLM", "llm.token_count.prompt": 10, "llm.token_count.completion": 200, "llm.token_count.total": 6610});
    let details = json!({"llm.token_count.prompt_details.cache_read": 6000, "llm.token_count.prompt_details.cache_write": 400});
    assert_eq!(counts([span(1, bare.clone()).with(details)]), [6410, 6000, 400, 200, 0]);
    let outcome = run([span(1, bare)]);
    let call = outcome.only_call();
    assert_eq!((call.usage.output_tokens, call.facts.billing.unexplained_tokens), (Some(200), Some(6400)));
    assert!(call.notices.contains(&Notice::UnexplainedTokens));
}

#[test]
fn reasoning_is_counted_once_whichever_way_it_comes() {
    for (fields, output) in [
        (json!({"u.output_tokens": 50, "u.reasoning.output_tokens": 400, "u.total_tokens": 550}), 450),
        (json!({"u.output_tokens": 500, "u.thoughts_tokens": 400, "u.total_tokens": 1000}), 900),
        (json!({"u.output_tokens": 50, "u.reasoning_tokens": 400}), 450),
        (
            json!({"u.output_tokens": 450, "u.reasoning.output_tokens": 400, "g.provider.name": "gcp.gemini"}),
            450,
        ),
    ] {
        assert_eq!(counts([billed(1, 100).with(fields)]), [100, 0, 0, output, 400]);
    }
}

#[test]
fn each_providers_usage_object_follows_its_own_rules() {
    for (raw, expected) in [
        (
            json!({"input_tokens": 900, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 5}),
            [1020, 100, 20, 5, 0],
        ),
        (
            json!({"inputTokens": 900, "cacheReadInputTokens": 100, "outputTokens": 5, "totalTokens": 1005}),
            [1000, 100, 0, 5, 0],
        ),
        (
            json!({"prompt_tokens": 900, "prompt_cache_hit_tokens": 100, "prompt_cache_miss_tokens": 800, "completion_tokens": 5}),
            [900, 100, 0, 5, 0],
        ),
        (
            json!({"input_tokens": 900, "input_tokens_details": {"cached_tokens": 100}, "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 40}}),
            [900, 100, 0, 50, 40],
        ),
        (
            json!({"promptTokenCount": 900, "candidatesTokenCount": 50, "thoughtsTokenCount": 40, "toolUsePromptTokenCount": 7, "totalTokenCount": 997}),
            [907, 0, 0, 90, 40],
        ),
    ] {
        assert_eq!(counts([chat(1, json!({"spanledger.usage.raw": raw.to_string()}))]), expected, "{raw}");
    }
}

#[test]
fn the_usage_object_gives_lifetimes_fees_and_tiers() {
    let raw = json!({
        "input_tokens": 0, "cache_creation_input_tokens": 10_000, "output_tokens": 10, "service_tier": "batch",
        "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 6000},
        "server_tool_use": {"web_search_requests": 2}
    });
    for key in ["spanledger.usage.raw", "u.raw"] {
        let outcome =
            run(
                [billed(1, 10_000).with(json!({"u.cache_write.input_tokens": 10_000, key: raw.to_string()}))],
            );
        let (usage, billing) = (outcome.only_call().usage, &outcome.only_call().facts.billing);
        assert_eq!((usage.input_tokens, billing.long_cache_write_tokens), (Some(10_000), Some(6000)));
        assert_eq!((billing.web_searches, billing.service_tier.as_deref()), (Some(2), Some("batch")));
    }
}

#[test]
fn a_compaction_pass_is_billed_once() {
    let raw = json!({"input_tokens": 2000, "output_tokens": 10, "iterations": [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 3000},
        {"type": "message", "input_tokens": 2000, "output_tokens": 10}
    ]});
    let with_object = billed(1, 2000).with(json!({"u.raw": raw.to_string()}));
    let passes = json!({"anthropic.usage.compaction.input_tokens": 150_000, "anthropic.usage.compaction.output_tokens": 3000});
    let plain_sdk = billed(2, 2000).by("com.anthropic.sdk.python").under(1);
    let sdk = plain_sdk.clone().with(passes);
    for spans in [
        vec![with_object.clone()],
        vec![sdk.clone()],
        vec![with_object.clone(), sdk],
        vec![with_object, plain_sdk],
    ] {
        assert_eq!(counts(spans), [152_000, 0, 0, 3010, 0]);
    }
}

#[test]
fn a_count_is_read_from_any_number_and_from_nothing_else() {
    let with_input = |input: Value| {
        let mut raw = chat(1, json!({"u.output_tokens": 7}));
        raw.0.attributes.push(("gen_ai.usage.input_tokens".into(), input));
        let usage = run([raw]).only_call().usage;
        assert_eq!(usage.output_tokens, Some(7));
        usage.input_tokens
    };
    for good in
        [Value::Int(42), Value::Double(42.0), Value::String("42".into()), Value::String(" 42.0".into())]
    {
        assert_eq!(with_input(good), Some(42));
    }
    let doubles = [f64::NAN, f64::INFINITY, 0.5].map(Value::Double);
    for bad in
        [Value::Empty, Value::Int(-1), Value::Int(i64::MAX), Value::String("NaN".into()), Value::Bool(true)]
            .into_iter()
            .chain(doubles)
    {
        assert_eq!(with_input(bad), None);
    }
}
