//! `/api/v1/usage`: every grouping adds up to the totals of the traces.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Client, Server, SpanBuilder, chat, project, span};

pub const GROUPINGS: [&str; 20] = [
    "hour",
    "day",
    "week",
    "month",
    "model",
    "provider",
    "service",
    "release",
    "environment",
    "user",
    "session",
    "agent",
    "tool",
    "mcp_server",
    "segment",
    "prompt_version",
    "prompt_name",
    "cache_outcome",
    "attr.tenant",
    "attr.absent",
];
const SUMS: [&str; 15] = [
    "/spans",
    "/model_calls",
    "/tool_calls",
    "/retries",
    "/guardrail_hits",
    "/errors",
    "/usage/input_tokens",
    "/usage/cache_read_tokens",
    "/usage/cache_write_tokens",
    "/usage/output_tokens",
    "/usage/reasoning_tokens",
    "/cost_usd",
    "/avoidable_usd",
    "/unpriced_calls",
    "/calls_without_usage",
];
pub const HOUR_MS: u64 = 3_600_000;

/// In billionths, so that dollars are whole numbers too.
fn sums<'a>(totals: impl IntoIterator<Item = &'a Value> + Clone) -> [i64; 15] {
    let billionths =
        |totals: &Value, path| (totals.pointer(path).unwrap().as_f64().unwrap() * 1e9).round() as i64;
    SUMS.map(|path| totals.clone().into_iter().map(|totals| billionths(totals, path)).sum())
}

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

fn column(report: &Value, path: &str) -> Value {
    rows(report).iter().map(|row| json!([row["key"], row["totals"].pointer(path)])).collect()
}

pub fn tool_call(trace: u128, id: u64, name: &str) -> SpanBuilder {
    span(trace, id).with("gen_ai.operation.name", "execute_tool").with("gen_ai.tool.name", name)
}

pub fn with_prompt(
    call: SpanBuilder,
    system: &str,
    tools: &[&str],
    mut later_messages: Vec<Value>,
) -> SpanBuilder {
    let text =
        |role: &str, content: &str| json!({"role": role, "parts": [{"type": "text", "content": content}]});
    let mut messages = vec![text("system", system), text("user", "Where is my parcel?")];
    messages.append(&mut later_messages);
    let define = |name: &&str| json!({"type": "function", "name": name, "description": format!("Runs {name}."), "parameters": {"type": "object"}});
    call.with("gen_ai.input.messages", messages)
        .with("gen_ai.tool.definitions", tools.iter().map(define).collect::<Value>())
}

/// An agent's run: a call, a tool that may fail, and a call that carries the tool's result.
pub fn run(trace: u128, random: &mut fastrand::Rng) -> Vec<SpanBuilder> {
    let start = random.u64(..40 * 24 * HOUR_MS);
    let (model, tool) = (
        random.choice(["gpt-4o", "claude-sonnet-4-5", "home-made"]).unwrap(),
        random.choice(["search", "read"]).unwrap(),
    );
    let result = vec![
        json!({"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": tool, "arguments": {}}]}),
        json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "In Leeds since Monday."}]}),
    ];
    let mut root =
        span(trace, 1).with("gen_ai.operation.name", "invoke_agent").with("gen_ai.agent.name", "helper");
    for (key, count) in [("session.id", 5), ("user.id", 3), ("tenant", 2)] {
        if random.bool() {
            root = root.with(key, format!("{key}-{}", random.u8(..count)));
        }
    }
    let mut call = |id, later| {
        let call = chat(trace, id, model, random.u64(60..120), random.u64(1..50));
        with_prompt(
            call.with("gen_ai.usage.cache_read.input_tokens", random.u64(..50)),
            "Be brief.",
            &["search", "read"],
            later,
        )
    };
    let (first, second) = (call(2, Vec::new()), call(4, result));
    let mut tool = tool_call(trace, 3, tool);
    if random.bool() {
        tool = tool.with("mcp.server.name", "files").failed("no such file");
    }
    let children = [first, tool, second]
        .into_iter()
        .zip(0..)
        .map(|(child, step)| child.under(1).at(start + step * 1000, 500));
    // Some runs have no call at all.
    let kept = children
        .enumerate()
        .filter(|(step, _)| !trace.is_multiple_of(7) || *step == 1)
        .map(|(_, child)| child);
    kept.chain([root.at(start, 3000)]).collect()
}

async fn refusal(client: &Client, path: &str) -> String {
    let response = client.request(Method::GET, path).send().await.unwrap();
    assert_eq!(response.status(), 400);
    response.json::<Value>().await.unwrap()["error"]["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn every_grouping_adds_up_to_the_totals_of_the_traces() {
    let (client, mut random) = (project(), fastrand::Rng::with_seed(7));
    let spans: Vec<SpanBuilder> = (1..=21).flat_map(|trace| run(trace, &mut random)).collect();
    client.send(&spans).await;
    client.send(&spans[..30]).await;
    let mut of_traces = Vec::new();
    for trace in 1..=21 {
        of_traces.push(client.trace(trace).await["totals"].take());
    }
    let whole = client.get("/api/v1/usage").await;
    assert_eq!(sums([&whole["totals"]]), sums(&of_traces));
    assert_eq!((&whole["totals"]["model_calls"], &whole["totals"]["tool_calls"]), (&json!(36), &json!(21)));

    for selection in ["", "&q=model:gpt*&from=2026-03-10T12:00:00Z", "&q=tool:search&limit=1"] {
        let expected = sums([&client.get(&format!("/api/v1/usage?{selection}")).await["totals"]]);
        assert!(expected[1] > 0, "{selection}");
        for grouping in GROUPINGS {
            let report = client.get(&format!("/api/v1/usage?group_by={grouping}{selection}")).await;
            assert_eq!(sums([&report["totals"]]), expected, "{grouping}{selection}");
            assert_eq!(
                sums(rows(&report).iter().map(|row| &row["totals"])),
                expected,
                "{grouping}{selection}"
            );
        }
    }
}

#[tokio::test]
async fn segments_and_tools_take_their_own_share_of_a_call() {
    let client = project();
    let call = with_prompt(chat(1, 1, "gpt-4o", 90, 10), "Be brief.", &["search", "read"], Vec::new());
    client.send(&[call, tool_call(1, 2, "search").under(1)]).await;
    let call = &client.trace(1).await["calls"][0];
    let totals_of = |report: &Value, key: Value| {
        rows(report).iter().find(|row| row["key"] == key).unwrap()["totals"].clone()
    };

    let output = totals_of(&client.get("/api/v1/usage?group_by=segment").await, json!("output"));
    assert_eq!(
        (&output["cost_usd"], &output["usage"]["input_tokens"]),
        (&call["output_cost_usd"], &json!(0))
    );

    let by_tool = client.get("/api/v1/usage?group_by=tool").await;
    for (tool, tool_calls) in [("search", 1), ("read", 0)] {
        let segment =
            call["segments"].as_array().unwrap().iter().find(|segment| segment["label"] == tool).unwrap();
        let totals = totals_of(&by_tool, json!(tool));
        assert_eq!((&totals["cost_usd"], &totals["tool_calls"]), (&segment["cost_usd"], &json!(tool_calls)));
    }
    assert_eq!(totals_of(&by_tool, Value::Null)["model_calls"], 1);
}

#[tokio::test]
async fn absent_values_are_null_and_the_tail_is_one_stated_row() {
    let client = project();
    let call =
        |trace: u128, user: &str| chat(trace, 1, "gpt-4o", trace as u64 * 100, 0).with("user.id", user);
    client.send(&[call(1, "a"), call(2, "b"), call(3, "o'brien?"), chat(4, 1, "gpt-4o", 400, 0)]).await;
    let report = client.get("/api/v1/usage?group_by=user_id&limit=2").await;
    assert_eq!(
        column(&report, "/usage/input_tokens"),
        json!([[null, 400], ["o'brien?", 300], ["(other)", 300]])
    );
    assert_eq!(report["rows"][2]["is_remainder"], true);
    assert_eq!(project().get("/api/v1/usage?group_by=model").await["rows"], json!([]));

    assert!(refusal(&client, "/api/v1/usage?group_by=colour").await.contains("month, model, provider"));
    assert!(refusal(&client, "/api/v1/usage?group_by=day&limit=0").await.contains("from 1 to 100000"));
}

#[tokio::test]
async fn days_are_utc_whatever_the_zone_of_the_engine() {
    let server = Server::with("", &[], &[("TZ", "Asia/Tokyo")]);
    let client = server.client("zones");
    // 23:30 on Sunday 1 March, an hour later, and 23:30 on 31 March.
    let call = |trace, hours: u64| chat(trace, 1, "gpt-4o", 1, 1).at(hours * HOUR_MS, 500);
    client.send(&[call(1, 0), call(2, 1), call(3, 30 * 24)]).await;
    let calls_by = async |query: &str| {
        column(&client.get(&format!("/api/v1/usage?group_by={query}")).await, "/model_calls")
    };
    assert_eq!(
        calls_by("day").await,
        json!([["2026-03-01T00:00:00Z", 1], ["2026-03-02T00:00:00Z", 1], ["2026-03-31T00:00:00Z", 1]])
    );
    assert_eq!(
        calls_by("week&to=2026-03-03T00:00:00Z").await,
        json!([["2026-02-23T00:00:00Z", 1], ["2026-03-02T00:00:00Z", 1]])
    );
    assert_eq!(calls_by("month").await, json!([["2026-03-01T00:00:00Z", 3]]));
    assert_eq!(
        calls_by("hour&from=2026-03-02T08:30:00%2B09:00&to=2026-03-02T00:30:00Z").await,
        json!([["2026-03-01T23:00:00Z", 1]])
    );
}
