use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::{QUICK, answer, call, items, refusal, scores};
use crate::support::{Client, Server, eventually, project, span, trace_id};

fn polite(target: &str, sample_rate: f64) -> Value {
    let graders = json!([{"name": "polite", "type": "contains", "expected": "please"}]);
    json!({"target": target, "sample_rate": sample_rate, "graders": graders})
}

async fn backfill(client: &Client, rule: &str) {
    call(client, Method::POST, &format!("/evals/rules/{rule}/backfill"), Value::Null).await;
    let status = async || client.get(&format!("/api/v1/evals/rules/{rule}")).await;
    eventually("the backfill to end", async || status().await["backfill"].is_null().then_some(())).await;
}

#[tokio::test]
async fn rules_grade_calls_traces_and_sessions_once_they_are_complete() {
    let rule = "[[evals.rules]]\nproject = 'shop'\nname = 'tools'\nsample_rate = 1\nfilter = 'user:ann'\n\
                graders = [{ type = 'tools', expected = [{ name = 'find', arguments = { id = 7 } }] }]";
    let server = Server::with_config(&format!("{QUICK}{rule}"));
    let client = server.client("shop");
    for target in ["call", "trace", "session"] {
        call(&client, Method::PUT, &format!("/evals/rules/{target}"), polite(target, 1.0)).await;
    }
    let tool =
        span(1, 2).under(1).with("gen_ai.operation.name", "execute_tool").with("gen_ai.tool.name", "find");
    client
        .send(&[
            answer(1, "Hi", "No.").with("session.id", "s1").with("user.id", "ann"),
            tool.with("gen_ai.tool.call.arguments", json!({"id": 7})),
            answer(2, "And?", "Wait, please.").with("session.id", "s1").at(9000, 500),
            // Its root never comes, so it is still running.
            answer(3, "Hi", "please").under(99).with("session.id", "s2"),
        ])
        .await;

    for target in ["call", "trace"] {
        let found = scores(&client, &format!("rule={target}"), 2).await;
        assert_eq!(
            [&found[0]["label"], &found[1]["label"], &found[1]["target"]["kind"]],
            ["pass", "fail", target]
        );
        assert_eq!((&found[1]["source"], &found[1]["author"]), (&json!("code"), &Value::Null));
    }
    let session = scores(&client, "rule=session", 1).await.remove(0);
    assert_eq!((&session["target"]["session_id"], &session["value"]), (&json!("s1"), &json!(1.0)));
    assert_eq!(scores(&client, "rule=tools", 1).await[0]["label"], "pass");
    assert_eq!(items(&client, "/traces?q=score.polite:fail").await[0]["trace_id"], trace_id(1));
    assert!(
        refusal(&client, Method::PUT, "/evals/rules/tools", polite("trace", 1.0))
            .await
            .contains("configuration file")
    );
}

#[tokio::test]
async fn a_sample_is_repeatable_and_past_traffic_needs_a_backfill() {
    let client = project();
    client.send(&(1..=300).map(|trace| answer(trace, "Hi", "please")).collect::<Vec<_>>()).await;
    let mut rule = polite("trace", 0.1);
    rule["name"] = "tried".into();
    let preview = eventually("the traces to be complete", async || {
        Some(call(&client, Method::POST, "/evals/preview?limit=3", rule.clone()).await)
            .filter(|preview| preview["matching"] == 300)
    })
    .await;
    let sampled = preview["sampled"].as_u64().unwrap() as usize;
    assert!((15..=45).contains(&sampled) && preview["scores"].as_array().unwrap().len() == 3, "{preview}");

    for (name, rate) in [("first", 0.1), ("second", 0.1), ("idle", 1.0)] {
        call(&client, Method::PUT, &format!("/evals/rules/{name}"), polite("trace", rate)).await;
    }
    let traces_of = async |rule: &str| {
        backfill(&client, rule).await;
        let found = scores(&client, &format!("rule={rule}"), sampled).await;
        found.iter().map(|score| score["target"]["trace_id"].to_string()).collect::<BTreeSet<_>>()
    };
    let (first, second) = tokio::join!(traces_of("first"), traces_of("second"));
    assert_eq!(first, second);
    scores(&client, "rule=idle", 0).await;

    let before = scores(&client, "rule=first", sampled).await;
    backfill(&client, "first").await;
    assert_eq!(scores(&client, "rule=first", sampled).await, before);
    assert!(
        refusal(&client, Method::PUT, "/evals/rules/percent", polite("trace", 5.0))
            .await
            .contains("Write 5% as 0.05")
    );
}
