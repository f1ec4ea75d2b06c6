//! Inputs that trace stores get wrong, through the server and its API.

use serde_json::{Value, json};

use crate::support::{Client, Server, SpanBuilder, chat, project, span, trace_id};

const PRICES: &str = r#"
[[prices.models]]
name = "test-model"
input = 2
cache_read = 0.2
cache_write = 2.5
cache_write_1h = 4
output = 10
tiers = [{ above = 200000, input = 4, cache_read = 0.4, cache_write = 5, cache_write_1h = 8, output = 15 }]
"#;
const READ: &str = "gen_ai.usage.cache_read.input_tokens";
const WRITE: &str = "gen_ai.usage.cache_write.input_tokens";
const REASONING: &str = "gen_ai.usage.reasoning.output_tokens";
const TOTAL: &str = "gen_ai.usage.total_tokens";

fn call(trace: u128, input: u64, output: u64) -> SpanBuilder {
    chat(trace, 1, "test-model", input, output)
}

fn bare(trace: u128, id: u64) -> SpanBuilder {
    span(trace, id).with("gen_ai.operation.name", "chat").with("gen_ai.request.model", "test-model")
}

fn agent(trace: u128, input: u64) -> SpanBuilder {
    span(trace, 1).with("gen_ai.operation.name", "invoke_agent").with("gen_ai.usage.input_tokens", input)
}

/// The number of calls and their input.
fn bill(answer: &Value) -> (u64, u64) {
    let totals = &answer["totals"];
    (totals["model_calls"].as_u64().unwrap(), totals["usage"]["input_tokens"].as_u64().unwrap_or(0))
}

async fn send_in_turn(client: &Client, spans: impl IntoIterator<Item = SpanBuilder>) {
    for span in spans {
        client.send(&[span]).await;
        client.settled().await;
    }
}

#[tokio::test]
async fn cache_and_reasoning_are_priced_once() {
    let server = Server::with_config(PRICES);
    let client = server.client("prices");
    let openinference = [
        ("prompt", 10),
        ("completion", 200),
        ("total", 6610),
        ("prompt_details.cache_read", 6000),
        ("prompt_details.cache_write", 400),
    ];
    let image = json!([{"role": "user", "parts": [{"type": "blob", "mime_type": "image/png", "content": "QUJD".repeat(50_000)}]}]);
    let cases = [
        (call(1, 10_000, 100).with(READ, 8000).with(WRITE, 1000), 10_000, 100, 0.0071),
        (call(2, 50, 100).with(READ, 8000), 8050, 100, 0.0027),
        (call(3, 4000, 100).with(READ, 2000).with(TOTAL, 6100), 6000, 100, 0.0094),
        (
            openinference
                .iter()
                .fold(bare(4, 1), |span, (key, count)| span.with(&format!("llm.token_count.{key}"), *count)),
            6410,
            200,
            0.00422,
        ),
        (
            call(5, 10_000, 0)
                .with(WRITE, 10_000)
                .with("gen_ai.usage.raw", json!({"cache_creation": {"ephemeral_1h_input_tokens": 10_000}})),
            10_000,
            0,
            0.04,
        ),
        (call(6, 250_000, 1000).with(WRITE, 240_000), 250_000, 1000, 1.255),
        (call(7, 100, 50).with(REASONING, 400).with(TOTAL, 550), 100, 450, 0.0047),
        (call(8, 100, 450).with(REASONING, 400).with("gen_ai.provider.name", "gcp.gemini"), 100, 450, 0.0047),
        (call(9, 120, 0).with("gen_ai.input.messages", image), 120, 0, 0.00024),
    ];
    client.send(&cases.clone().map(|(span, ..)| span)).await;
    for (trace, (_, input, output, cost)) in (1..).zip(cases) {
        let totals = &client.trace(trace).await["totals"];
        let found =
            [&totals["usage"]["input_tokens"], &totals["usage"]["output_tokens"], &totals["cost_usd"]];
        assert_eq!(found, [&json!(input), &json!(output), &json!(cost)], "trace {trace}");
    }
}

#[tokio::test]
async fn models_resolve_as_clouds_write_them_and_the_unknown_is_not_free() {
    let client = project();
    let models = [
        "global.anthropic.claude-haiku-4-5-20251001-v1:0",
        "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
        "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/abc",
    ];
    let mut spans: Vec<SpanBuilder> =
        (1..).zip(models).map(|(id, model)| chat(1, id, model, 1000, 0)).collect();
    spans.push(chat(1, 4, "prod-chat", 1000, 0).with("gen_ai.response.model", "gpt-4o-2024-08-06"));
    client.send(&spans).await;
    let trace = client.trace(1).await;
    let costs: Vec<_> =
        trace["calls"].as_array().unwrap().iter().map(|call| call["cost_usd"].as_f64()).collect();
    assert_eq!(
        (costs, &trace["totals"]["unpriced_calls"]),
        (vec![Some(0.001), Some(0.0011), None, Some(0.0025)], &json!(1))
    );
}

#[tokio::test]
async fn a_parents_usage_and_session_count_once_in_any_order() {
    let client = project();
    let family = |trace, session_on_root: bool| {
        let (root, child) = (agent(trace, 100), chat(trace, 2, "test-model", 100, 0).under(1));
        let named = |span: SpanBuilder| span.with("session.id", format!("s{trace}"));
        if session_on_root { [named(root), child] } else { [root, named(child)] }
    };
    send_in_turn(&client, family(1, true).into_iter().chain(family(2, false))).await;
    send_in_turn(&client, family(3, true).into_iter().chain(family(4, false)).rev()).await;
    client
        .send(
            &[&family(5, true)[..], &[agent(6, 300), chat(7, 1, "test-model", 100, 0).under(0xaa)]].concat(),
        )
        .await;
    for trace in 1..=5 {
        assert_eq!(
            [bill(&client.trace(trace).await), bill(&client.session(&format!("s{trace}")).await)],
            [(1, 100); 2]
        );
    }
    assert_eq!([bill(&client.trace(6).await), bill(&client.trace(7).await)], [(1, 300), (1, 100)]);
}

#[tokio::test]
async fn odd_numbers_and_strings_cost_that_value_alone() {
    let client = project();
    let values = [
        (json!({"intValue": "42"}), json!(42)),
        (json!({"stringValue": "42"}), json!(42)),
        (json!({"doubleValue": null}), Value::Null),
        (json!({"doubleValue": "NaN"}), Value::Null),
    ];
    let spans = (1..).zip(&values).map(|(id, (value, _))| {
        let mut span = bare(1, id).with("gen_ai.usage.output_tokens", 5);
        span.json["attributes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"key": "gen_ai.usage.input_tokens", "value": value}));
        span.with("gen_ai.input.messages", r#"[{"role":"user","content":"cut \ud83d"}]"#)
    });
    client.send(&spans.collect::<Vec<_>>()).await;
    let trace = client.trace(1).await;
    let inputs = trace["calls"].as_array().unwrap().iter().map(|call| &call["usage"]["input_tokens"]);
    assert!(inputs.eq(values.iter().map(|(_, expected)| expected)), "{}", trace["calls"]);
    assert_eq!(trace["totals"]["usage"]["output_tokens"], 20);
}

#[tokio::test]
async fn huge_and_deep_traces_add_up() {
    // On the shared server, every test that waits for the ledger would wait for these traces too.
    let server = Server::start();
    let client = server.client("huge");
    let wide = (2..25_002).map(|id| chat(1, id, "test-model", 1, 0).under(1).at(id, 1));
    let deep = (2..=5000).map(|id| span(2, id).under(id - 1).at(id, 1));
    let ends = [span(1, 1), span(2, 1), chat(2, 5001, "test-model", 1, 0).under(5000)];
    for spans in wide.chain(deep).chain(ends).collect::<Vec<_>>().chunks(10_000) {
        client.send(spans).await;
    }
    assert_eq!([bill(&client.trace(1).await), bill(&client.trace(2).await)], [(25_000, 25_000), (1, 1)]);
}

#[tokio::test]
async fn an_attempt_in_a_trace_of_its_own_is_a_retry_whichever_comes_first() {
    let question = json!([{"role": "user", "content": "Hello"}]);
    let failed = bare(1, 1).with("gen_ai.input.messages", question.clone()).failed("429");
    let repeated = call(2, 100, 1).at(3000, 500).with("gen_ai.input.messages", question);
    let around = call(2, 100, 1).at(900, 3000).scope("framework");
    for next in [repeated, around] {
        for spans in [[failed.clone(), next.clone()], [next.clone(), failed.clone()]] {
            let client = project();
            send_in_turn(&client, spans).await;
            let attempt = client.trace(1).await;
            assert_eq!((bill(&attempt), &attempt["totals"]["retries"]), ((0, 0), &json!(1)));
        }
    }
}

#[tokio::test]
async fn a_coding_agents_log_and_span_are_one_call_whichever_comes_first() {
    let repeat = chat(1, 1, "gemini-2.5-pro", 5000, 300).scope("gemini-cli");
    let record = span(1, 1)
        .with("event.name", "gemini_cli.api_response")
        .with("session.id", "s1")
        .with("model", "gemini-2.5-pro")
        .with("input_token_count", 5000)
        .with("output_token_count", 300)
        .with("thoughts_token_count", 200);
    let record =
        json!({"timeUnixNano": repeat.json["endTimeUnixNano"], "attributes": record.json["attributes"]});
    let logs =
        json!({"resourceLogs": [{"scopeLogs": [{"scope": {"name": "gemini-cli"}, "logRecords": [record]}]}]});
    for span_first in [true, false] {
        let client = project();
        send_in_turn(&client, span_first.then(|| repeat.clone())).await;
        assert!(
            client
                .export("/v1/logs", "application/json", logs.to_string().into_bytes())
                .await
                .status()
                .is_success()
        );
        client.settled().await;
        send_in_turn(&client, (!span_first).then(|| repeat.clone())).await;
        let session = client.session("s1").await;
        assert_eq!((bill(&session), &session["totals"]["usage"]["output_tokens"]), ((1, 5000), &json!(500)));
        assert_eq!(session["calls"][0]["trace_id"], trace_id(1));
    }
}
