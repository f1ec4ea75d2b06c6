use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::{QUICK, answer, backfill, call, items, refusal, scores};
use crate::support::{Server, eventually, project, span, trace_id};

fn polite(target: &str, sample_rate: f64) -> Value {
    let graders = json!([{"name": "polite", "type": "contains", "expected": "please"}]);
    json!({"target": target, "sample_rate": sample_rate, "graders": graders})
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

#[tokio::test]
async fn a_score_belongs_to_its_rule_and_an_edited_grader_grades_again() {
    let server = Server::with_config(QUICK);
    let client = server.client("shop");
    let put = async |rule: &str, expected: &str| {
        let body = json!({"sample_rate": 1, "graders": [{"type": "contains", "expected": expected}]});
        call(&client, Method::PUT, &format!("/evals/rules/{rule}"), body).await["grader_versions"]["contains"]
            .clone()
    };
    let first = put("polite", "please").await;
    put("sorry", "sorry").await;
    let versioned = |(trace, text)| answer(trace, "Q", text).with("gen_ai.prompt.version", "v1");
    client.send(&[(1, "please"), (2, "sorry"), (3, "please, thanks")].map(versioned)).await;
    scores(&client, "", 6).await;
    let means = async || -> Value {
        let rows = items(&client, "/scores/summary?source=code").await;
        rows.iter()
            .map(|row| json!([row["rule"], (row["estimate"]["mean"].as_f64().unwrap() * 3.0).round()]))
            .collect()
    };
    assert_eq!(means().await, json!([["polite", 2.0], ["sorry", 1.0]]));
    let of_prompt = items(&client, "/prompts").await[0]["scores"].clone();
    assert_eq!(
        (&of_prompt[0]["name"], &of_prompt[1]["name"]),
        (&json!("polite/contains"), &json!("sorry/contains"))
    );
    assert_eq!(items(&client, "/traces?q=score.sorry/contains:fail").await.len(), 2);

    for (trace, value) in [(1, false), (2, true), (3, false)] {
        let score = json!({"name": "contains", "trace_id": trace_id(trace), "source": "human", "rule": "sorry", "value": value});
        call(&client, Method::POST, "/scores", score).await;
    }
    let calibration =
        async |rule: &str| client.get(&format!("/api/v1/evals/calibration/contains?rule={rule}")).await;
    assert_eq!(
        (&calibration("sorry").await["kappa"], &calibration("polite").await["agreement"]["samples"]),
        (&json!(1.0), &json!(0))
    );
    assert_eq!(client.get("/api/v1/evals/review/contains?rule=polite").await["waiting"], 3);

    assert_eq!(backfill(&client, "polite").await, 0);
    let second = put("polite", "thanks").await;
    assert_ne!(first, second);
    assert_eq!(backfill(&client, "polite").await, 3);
    assert!(scores(&client, "rule=polite", 3).await.iter().all(|score| score["grader_version"] == second));
    assert_eq!(means().await, json!([["polite", 1.0], ["sorry", 1.0]]));

    put("sorry", "regret").await;
    let outdated = calibration("sorry").await;
    assert_eq!((&outdated["agreement"]["samples"], &outdated["left_out"]), (&json!(0), &json!(3)));
}
