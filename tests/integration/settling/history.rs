//! What a change of prices does to traces that were settled before.

use serde_json::{Value, json};

use crate::support::{Server, SpanBuilder, chat, eventually};

const DAY_MS: u64 = 86_400_000;

/// The clock in the system prompt breaks the cache.
fn turn(trace: u128, model: &str, start_ms: u64) -> SpanBuilder {
    let text =
        |role: &str, content: &str| json!({"role": role, "parts": [{"type": "text", "content": content}]});
    let system = format!(
        "Time: 10:02:{trace:02}\n{}",
        "Answer briefly, and cite the policy that applies. ".repeat(200)
    );
    let call = chat(trace, 1, model, 2100, 10)
        .at_unix_ms(start_ms + trace as u64 * 1000, 500)
        .with("session.id", model);
    call.with("gen_ai.usage.cache_read.input_tokens", 0)
        .with("gen_ai.input.messages", json!([text("system", &system), text("user", "Where is my quokka?")]))
}

fn price(input: u32) -> String {
    format!("[[prices.models]]\nname = \"gpt-4o\"\ninput = {input}\noutput = 0\ncache_read = 0\n")
}

fn without_money(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|name, _| !name.ends_with("_usd"));
            fields.values_mut().for_each(|field| *field = without_money(field.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_money(item.take())),
        _ => {}
    }
    value
}

#[tokio::test]
async fn a_new_price_changes_only_the_money_of_its_model_also_where_the_texts_have_expired() {
    let mut server = Server::with_config(&price(10));
    let start = jiff::Timestamp::now().as_millisecond() as u64 - 10 * DAY_MS;
    let others = (10..30)
        .map(|trace| chat(trace, 1, "gpt-4o-mini", 100 + trace as u64, 10).at_unix_ms(start - DAY_MS, 500));
    let spans: Vec<_> = (1..=3).map(|trace| turn(trace, "gpt-4o", start)).chain(others).collect();
    server.client("p").send(&spans).await;
    let before = server.client("p").session("gpt-4o").await;
    assert_eq!(before["calls"][1]["cache"]["outcome"], "prefix_changed");
    let prompts = server.client("p").get("/api/v1/prompts").await;

    let retention = "[retention]\ncontent_days = 7\n";
    server.restart_with(&format!("{retention}{}", price(10)));
    let client = server.client("p");
    eventually("the texts to expire", async || {
        (client.get("/api/v1/traces?q=quokka").await["items"] == json!([])).then_some(())
    })
    .await;

    server.restart_with(&format!("{retention}{}", price(20)));
    let client = server.client("p");
    client.history_updated().await;
    let after = client.session("gpt-4o").await;
    let money =
        |session: &Value| ["cost_usd", "avoidable_usd"].map(|name| session["totals"][name].as_f64().unwrap());
    assert!(money(&before)[1] > 0.0);
    assert_eq!(money(&after), money(&before).map(|usd| usd * 2.0));
    assert_eq!(without_money(after), without_money(before));
    assert_eq!(without_money(client.get("/api/v1/prompts").await), without_money(prompts));
    assert_eq!(client.metric("spanledger_settle_traces_total{queue=\"backlog\"}").await, 3.0);
}
