use reqwest::Method;
use serde_json::{Value, json};

use super::{answer, call, items, refusal, scores};
use crate::support::{SpanBuilder, eventually, project, span, trace_id};

fn with_event(mut span: SpanBuilder, attributes: &[(&str, Value)]) -> SpanBuilder {
    let carrier = attributes
        .iter()
        .fold(crate::support::span(1, 1), |span, (key, value)| span.with(key, value.clone()));
    span.json["events"] =
        json!([{"name": "gen_ai.evaluation.result", "attributes": carrier.json["attributes"]}]);
    span
}

#[tokio::test]
async fn scores_in_telemetry_find_their_call_and_count_once() {
    let client = project();
    let score = |name: &str| {
        vec![("gen_ai.evaluation.name", json!(name)), ("gen_ai.evaluation.score.value", json!(0.25))]
    };
    let judged = with_event(answer(1, "Hi", "Hello").with("gen_ai.response.id", "resp_1"), &score("own"));
    client.send(std::slice::from_ref(&judged)).await;
    client.settled().await;
    let later = with_event(
        span(1, 2).under(1).at(60_000, 0),
        &[score("later"), vec![("spanledger.score.source", json!("user"))]].concat(),
    );
    let elsewhere = with_event(
        span(2, 9),
        &[score("by_response"), vec![("gen_ai.response.id", json!("resp_1"))]].concat(),
    );
    client.send(&[judged, later, elsewhere]).await;

    for score in scores(&client, "", 3).await {
        let target = &score["target"];
        assert_eq!(
            (&target["kind"], &target["trace_id"], &target["model"]),
            (&json!("call"), &json!(trace_id(1)), &json!("gpt-4.1"))
        );
        assert_eq!(score["source"], if score["name"] == "later" { "user" } else { "app" });
    }
    assert_eq!(items(&client, "/traces?q=score.own<0.5").await.len(), 1);
    assert!(items(&client, "/traces?q=score.own>0.5").await.is_empty());

    let own = scores(&client, "name=own", 1).await.remove(0);
    call(&client, Method::DELETE, &format!("/scores/{}", own["id"].as_str().unwrap()), Value::Null).await;
    client.send(&[span(1, 3).under(1)]).await;
    scores(&client, "", 2).await;
}

#[tokio::test]
async fn a_score_may_come_before_its_trace_and_a_later_one_replaces_it() {
    let client = project();
    let score = |value: Value| json!({"name": "solved", "trace_id": trace_id(1), "value": value});
    assert_eq!(
        call(&client, Method::POST, "/scores", score(json!(false))).await["target"]["session_id"],
        Value::Null
    );
    client.send(&[answer(1, "Hi", "Hello").with("session.id", "s1")]).await;
    eventually("the score to find its session", async || items(&client, "/scores?session_id=s1").await.pop())
        .await;
    call(&client, Method::POST, "/scores", score(json!(true))).await;
    assert_eq!(scores(&client, "", 1).await[0]["value"], 1.0);
    assert!(items(&project(), "/scores").await.is_empty());

    assert!(
        refusal(&client, Method::POST, "/scores", json!({"name": "a", "value": 1}))
            .await
            .contains("`trace_id`")
    );
    assert!(refusal(&client, Method::POST, "/scores", score(Value::Null)).await.contains("needs a `value`"));
}

#[tokio::test]
async fn summaries_and_calibration_compare_a_judge_with_people() {
    let client = project();
    let verdicts = [(1, 1), (1, 1), (1, 0), (0, 0), (0, 0), (0, 0), (1, 1), (0, 1)];
    let spans: Vec<_> = (1..=9)
        .map(|trace| answer(trace, "Q", "A").with("gen_ai.prompt.version", format!("v{}", trace % 2)))
        .collect();
    client.send(&spans).await;
    client.settled().await;
    let add = async |trace: u128, source: &str, value: u8| {
        let score = json!({"name": "right", "trace_id": trace_id(trace), "source": source, "value": value});
        call(&client, Method::POST, "/scores", score).await
    };
    for (trace, (judge, human)) in (1..).zip(verdicts) {
        add(trace, "judge", judge).await;
        assert_eq!(add(trace, "human", human).await["author"], "local");
    }
    add(9, "judge", 1).await;

    let calibration = client.get("/api/v1/evals/calibration/right").await;
    assert_eq!((&calibration["agreement"]["mean"], &calibration["kappa"]), (&json!(0.75), &json!(0.5)));
    assert_eq!(calibration["disagreements"].as_array().unwrap().len(), 2);
    let queue = client.get("/api/v1/evals/review/right").await;
    assert_eq!((&queue["waiting"], &queue["next"]["trace_id"]), (&json!(1), &json!(trace_id(9))));

    let groups = items(&client, "/scores/summary?source=judge&group_by=prompt_version").await;
    let odd = &groups[1]["estimate"];
    assert_eq!((&groups[1]["key"], &odd["samples"], &odd["mean"]), (&json!("v1"), &json!(5), &json!(0.8)));
    assert!((odd["low"].as_f64().unwrap() - 0.3755).abs() < 1e-4);
    assert_eq!(
        items(&client, "/scores/summary?source=human&group_by=day").await[0]["key"],
        "2026-03-01T00:00:00Z"
    );
    scores(&client, "source=judge&outcome=fail", 4).await;

    let first = client.get("/api/v1/scores?limit=10").await;
    let rest = client
        .get(&format!("/api/v1/scores?limit=10&cursor={}", first["next_cursor"].as_str().unwrap()))
        .await;
    assert_eq!((rest["items"].as_array().unwrap().len(), &rest["next_cursor"]), (7, &Value::Null));
}
