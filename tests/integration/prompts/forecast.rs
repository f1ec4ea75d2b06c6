use serde_json::{Value, json};
use spanledger_ledger::count_tokens;

use super::{REGISTRY, add};
use crate::support::{Client, SpanBuilder, chat, project};

const CALLS: u64 = 10;

fn template(system: &str) -> Value {
    json!([{"role": "system", "content": system}, {"role": "user", "content": "{{question}}"}])
}

async fn forecast(client: &Client, version: u32) -> Value {
    client.get(&format!("{REGISTRY}/answer/forecast?version={version}")).await
}

#[tokio::test]
async fn a_variable_ahead_of_stable_text_is_warned_of_and_priced() {
    let (client, rules) = (project(), "Be kind to each customer. ".repeat(400));
    add(&client, "answer", template(&rules), &["production"]).await;
    add(&client, "answer", template(&format!("{{{{question}}}}\n{rules}")), &[]).await;
    assert_eq!(forecast(&client, 2).await["forecast_usd"], Value::Null);

    let (now, stable) = (jiff::Timestamp::now().as_millisecond() as u64, u64::from(count_tokens(&rules)));
    let call = |number: u64| {
        let text = |role: &str, content: &str| json!({"role": role, "parts": [{"type": "text", "content": content}]});
        chat(number.into(), 1, "claude-sonnet-4-5", stable + 6, 0)
            .at_unix_ms(now - (CALLS + 1 - number) * 60_000, 500)
            .with("gen_ai.usage.cache_read.input_tokens", if number > 1 { stable } else { 0 })
            .with("gen_ai.usage.cache_creation.input_tokens", if number > 1 { 0 } else { stable })
            .with(
                "gen_ai.input.messages",
                json!([text("system", &rules), text("user", &format!("{number}: where is it?"))]),
            )
            .with("langfuse.observation.prompt.name", "answer")
            .with("langfuse.observation.prompt.version", 1)
    };
    client.send(&Vec::from_iter((1..=CALLS).map(call))).await;

    let same = forecast(&client, 1).await;
    assert_eq!((&same["replayed_calls"], &same["warnings"]), (&json!(CALLS), &json!([])));
    assert_eq!(same["forecast_usd"], same["actual_usd"]);
    let broken = forecast(&client, 2).await;
    assert_eq!(broken["warnings"][0]["variable"], "question");
    // Each call now writes the whole system prompt, at $3.75 for a million tokens.
    let expected = (CALLS * stable) as f64 * 3.75e-6;
    assert!((broken["forecast_usd"].as_f64().unwrap() / expected - 1.0).abs() < 0.01, "{broken}");
}

/// A recent call of gpt-4o with version 1 of `name`.
fn call_with(trace: u128, name: &str, input_tokens: u64, text: Option<&str>) -> SpanBuilder {
    let call = chat(trace, 1, "gpt-4o", input_tokens, 0)
        .at_unix_ms(jiff::Timestamp::now().as_millisecond() as u64 - 60_000, 500)
        .with("gen_ai.prompt.name", name)
        .with("gen_ai.prompt.version", "1");
    let messages = text.map(|text| json!([{"role": "user", "parts": [{"type": "text", "content": text}]}]));
    messages.into_iter().fold(call, |call, messages| call.with("gen_ai.input.messages", messages))
}

#[tokio::test]
async fn added_text_costs_the_same_in_large_calls_that_could_not_be_rebuilt() {
    let client = project();
    add(&client, "answer", "Say {{x}}", &[]).await;
    add(&client, "answer", format!("Say{} {{{{x}}}}", " word".repeat(100)), &[]).await;
    let mut calls =
        vec![call_with(1, "answer", 9, Some("Say hi")), call_with(2, "Answer", 9, Some("Say hi"))];
    calls.extend((3..7).map(|trace| call_with(trace, "answer", 50_000, None)));
    client.send(&calls).await;
    let longer = forecast(&client, 2).await;
    assert_eq!((&longer["calls"], &longer["unmatched_calls"]), (&json!(5), &json!(4)));
    let added = longer["forecast_usd"].as_f64().unwrap() - longer["actual_usd"].as_f64().unwrap();
    assert!((added - 5.0 * 100.0 * 2.5e-6).abs() < 1e-8, "{longer}");
}

#[tokio::test]
async fn variables_that_cannot_be_told_apart_give_a_range() {
    let (client, paragraph) = (project(), "word ".repeat(200));
    add(&client, "answer", "Answer.\n\n{{context}}\n\n{{question}}", &[]).await;
    add(&client, "answer", "Answer.\n\n{{question}}", &[]).await;
    add(&client, "answer", "Answer well.\n\n{{context}}\n\n{{question}}", &[]).await;
    let text = format!("Answer.\n\n{}Why?", format!("{paragraph}\n\n").repeat(4));
    client.send(&[call_with(1, "answer", count_tokens(&text).into(), Some(&text))]).await;
    let shorter = forecast(&client, 2).await;
    let tokens = |end: usize| shorter["range_usd"][end].as_f64().unwrap() / 2.5e-6;
    assert!(shorter["forecast_usd"].is_null() && tokens(0) < 10.0 && tokens(1) > 590.0, "{shorter}");
    assert!(forecast(&client, 3).await["forecast_usd"].is_number());
}
