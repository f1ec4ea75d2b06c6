use reqwest::Method;
use serde_json::{Value, json};

use super::scripted::{Agent, GPT, GPT_MINI, HAIKU, SONNET, UNUSED_TOOLS};
use super::{assert_usd, refused, usd};
use crate::support::{Client, chat, project};

const WHAT_IF: &str = "/api/v1/what-if";

async fn traffic_of(agent: Agent) -> Client {
    let (client, (bill, spans)) = (project(), agent.run());
    for batch in spans.chunks(16) {
        client.send(batch).await;
    }
    client.settled().await;
    let replay = client.post(WHAT_IF, &json!({})).await;
    assert_usd(&replay["actual_usd"], bill);
    assert!((usd(&replay["replayed_usd"]) / bill - 1.0).abs() < 0.02, "{replay}");
    assert_eq!((&replay["calls"], &replay["calls_left_out"]), (&json!(spans.len()), &json!(0)));
    client
}

/// Each forecast from `first`'s spans must be within 5% of the bill of the agent that really made the change.
async fn prove(first: Agent, changes: &[(Value, Agent)]) {
    let client = traffic_of(first).await;
    let mut misses = Vec::new();
    for (body, second) in changes {
        let (answer, (bill, _)) = (client.post(WHAT_IF, body).await, second.run());
        let (before, forecast) = (usd(&answer["actual_usd"]), usd(&answer["scenario_usd"]));
        let error = (forecast / bill - 1.0) * 100.0;
        println!("{} {body}: ${before:.4} to ${bill:.4}, forecast {error:+.2}%", first.model.name);
        assert!((before / bill - 1.0).abs() > 0.05, "{body} changes too little to prove anything");
        misses.extend((error.abs() > 5.0).then_some(body));
    }
    assert!(misses.is_empty(), "{misses:?}");
}

#[tokio::test]
async fn each_forecast_for_claude_meets_the_bill_of_a_second_run() {
    let first = Agent::tidy(SONNET);
    let capped = Agent { max_tool_result_tokens: Some(400), ..first };
    let all = json!({"model": HAIKU.name, "cache_lifetime": "1h", "max_tool_result_tokens": 400, "without_tools": ["crm_*"]});
    let changes = [
        (json!({"model": HAIKU.name}), Agent { model: HAIKU, ..first }),
        (json!({"model": GPT.name}), Agent { model: GPT, ..first }),
        (json!({"cache_lifetime": "1h"}), Agent { caches_for_an_hour: true, ..first }),
        (json!({"max_tool_result_tokens": 400}), capped),
        (json!({"without_tools": UNUSED_TOOLS}), Agent { has_unused_tools: false, ..first }),
        (json!({"compact_at_tokens": 7000}), Agent { compacts_at_tokens: Some(7000), ..first }),
        (json!({"service_tier": "batch"}), Agent { is_half_price: true, ..first }),
        (all, Agent { model: HAIKU, caches_for_an_hour: true, has_unused_tools: false, ..capped }),
    ];
    prove(first, &changes).await;
}

#[tokio::test]
async fn each_forecast_for_gpt_meets_the_bill_of_a_second_run() {
    let first = Agent::tidy(GPT);
    let changes = [
        (json!({"model": GPT_MINI.name}), Agent { model: GPT_MINI, ..first }),
        (json!({"max_tool_result_tokens": 400}), Agent { max_tool_result_tokens: Some(400), ..first }),
        (json!({"without_tools": UNUSED_TOOLS}), Agent { has_unused_tools: false, ..first }),
        (json!({"compact_at_tokens": 7000}), Agent { compacts_at_tokens: Some(7000), ..first }),
        (json!({"service_tier": "flex"}), Agent { is_half_price: true, ..first }),
    ];
    prove(first, &changes).await;
}

#[tokio::test]
async fn a_forecast_of_fixed_cache_misses_meets_the_bill_of_a_tidy_agent() {
    let (fix, tidy) = (json!({"fix_cache_misses": true}), Agent::tidy(SONNET));
    let for_long = Agent { caches_for_an_hour: true, ..tidy };
    let both = json!({"fix_cache_misses": true, "cache_lifetime": "1h"});
    prove(Agent { has_clock: true, ..tidy }, &[(fix.clone(), tidy), (both.clone(), for_long)]).await;
    prove(Agent { shuffles_tools: true, ..tidy }, &[(fix.clone(), tidy)]).await;
    prove(Agent { sets_breakpoints: false, ..tidy }, &[(fix.clone(), tidy), (both, for_long)]).await;
    prove(for_long, &[(json!({"cache_lifetime": "5m"}), tidy)]).await;
    let tidy = Agent::tidy(GPT);
    prove(Agent { has_clock: true, shuffles_tools: true, ..tidy }, &[(fix, tidy)]).await;
}

#[tokio::test]
async fn the_ranking_needs_no_input_and_each_saving_is_that_of_its_what_if() {
    let client = traffic_of(Agent { has_clock: true, ..Agent::tidy(SONNET) }).await;
    let agent = &client.get("/api/v1/what-if/ranking").await["agents"][0];
    let savings = agent["savings"].as_array().unwrap();
    assert_eq!(agent["agent"], "clerk");
    assert!(savings.is_sorted_by(|left, right| usd(&left["saving_usd"]) >= usd(&right["saving_usd"])));
    assert!(savings.iter().any(|saving| saving["changes"]["fix_cache_misses"] == true));
    assert!(savings.iter().any(|saving| saving["changes"]["without_tools"][2].is_string()));
    for saving in savings.iter().chain([&agent["together"]]) {
        assert_eq!(client.post(WHAT_IF, &saving["changes"]).await["saving_usd"], saving["saving_usd"]);
    }
}

#[tokio::test]
async fn calls_that_cannot_be_simulated_are_counted_and_keep_their_cost() {
    let client = project();
    client.send(&[chat(1, 1, "gpt-4o", 1_000_000, 0), chat(2, 1, "home-made", 100, 10)]).await;
    client.settled().await;
    let answer =
        client.post(WHAT_IF, &json!({"max_tool_result_tokens": 10, "without_tools": ["nope"]})).await;
    let reasons: Value =
        answer["left_out"].as_array().unwrap().iter().map(|note| note["kind"].clone()).collect();
    assert_eq!((reasons, &answer["calls_left_out"]), (json!(["no_price", "no_prompt"]), &json!(2)));
    assert_eq!((&answer["unknown_tools"], &answer["fit"]["error"]), (&json!(["nope"]), &Value::Null));
    assert_usd(&answer["scenario_usd"], 2.5);
    assert_usd(&client.post(WHAT_IF, &json!({"service_tier": "batch"})).await["scenario_usd"], 1.25);
    assert_eq!(client.post(&format!("{WHAT_IF}?q=model:home-made"), &json!({})).await["calls"], 1);

    for (body, words) in [
        (json!({"model": "gpt-nonesuch"}), "has no price"),
        (json!({"cache_lifetime": "2h"}), "`5m` or `1h`"),
        (json!({"compact_at_tokens": 0}), "from 1"),
        (json!({"max_tool_tokens": 5}), "max_tool_result_tokens"),
    ] {
        let message = refused(&client, Method::POST, WHAT_IF, &body).await;
        assert!(message.contains(words), "{message}");
    }
}
