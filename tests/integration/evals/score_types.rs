use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::remote::{Remote, fault};
use super::{QUICK, answer, call, items, scores};
use crate::support::{Client, Server, project, trace_id};

async fn bulk(client: &Client, scores: impl IntoIterator<Item = Value>) -> Value {
    call(client, Method::POST, "/scores/bulk", json!({"items": Value::from_iter(scores)})).await
}

#[tokio::test]
async fn scales_and_labels_have_their_own_summaries_filters_and_calibration() {
    let client = project();
    client.send(&Vec::from_iter((1..=4).map(|trace| answer(trace, "Q", "A")))).await;
    client.settled().await;
    let mut given = Vec::new();
    for (trace, (stars, tones)) in (1..).zip([
        ([1, 2], ["rude", "rude"]),
        ([3, 3], ["calm", "calm"]),
        ([5, 4], ["calm", "curt"]),
        ([5, 5], ["calm", "calm"]),
    ]) {
        for (side, source) in ["judge", "human"].into_iter().enumerate() {
            given.push(json!({"name": "stars", "trace_id": trace_id(trace), "source": source, "value": stars[side], "scale": [1, 5]}));
            given.push(
                json!({"name": "tone", "trace_id": trace_id(trace), "source": source, "label": tones[side]}),
            );
        }
        given.push(json!({"name": "solved", "trace_id": trace_id(trace), "value": trace > 1}));
    }
    given.insert(1, json!({"name": "stars", "trace_id": trace_id(1), "value": 9, "scale": [1, 5]}));
    given.insert(2, json!({"name": "stars", "trace_id": "nonsense", "value": 1}));
    given.push(json!({"name": "tone", "trace_id": trace_id(99), "source": "judge", "label": "calm"}));
    let outcome = bulk(&client, given).await;
    assert_eq!(
        (&outcome["stored"], &outcome["refused"][0]["index"], &outcome["refused"][1]["index"]),
        (&json!(21), &json!(1), &json!(2))
    );

    let from_python =
        format!(r#"{{"items": [{{"name": "stars", "trace_id": "{}", "value": NaN}}]}}"#, trace_id(1));
    let answer = client.request(Method::POST, "/api/v1/scores/bulk").body(from_python).send().await.unwrap();
    assert_eq!(answer.json::<Value>().await.unwrap()["refused"][0]["index"], 0);

    for (filter, count) in [
        ("score.solved:fail", 1),
        ("score.solved:pass", 3),
        ("score.stars:pass", 0),
        ("score.stars<3", 1),
        ("score.tone:curt", 1),
    ] {
        assert_eq!(items(&client, &format!("/traces?q={filter}")).await.len(), count, "{filter}");
    }
    let [stars, tone] = &items(&client, "/scores/summary?source=judge").await[..] else { panic!() };
    assert_eq!(
        (&stars["type"], &stars["scale"], &stars["estimate"]["mean"]),
        (&json!("scale"), &json!([1.0, 5.0]), &json!(3.5))
    );
    let counts = Value::from_iter(
        tone["labels"].as_array().unwrap().iter().map(|label| json!([label["label"], label["count"]])),
    );
    assert_eq!((&tone["type"], counts), (&json!("label"), json!([["calm", 4], ["rude", 1]])));

    // The squared distances are 1, 0, 1 and 0, against 4 by chance.
    assert_eq!(client.get("/api/v1/evals/calibration/stars").await["weighted_kappa"], 0.875);
    let tones = client.get("/api/v1/evals/calibration/tone").await;
    assert_eq!(
        (&tones["type"], &tones["table"][1]),
        (&json!("label"), &json!({"grader": "calm", "human": "curt", "count": 1}))
    );
    // The only score that no person has answered is of a trace that hasn't come.
    assert_eq!(client.get("/api/v1/evals/review/tone").await, json!({"waiting": 0, "next": null}));
}

#[tokio::test(flavor = "multi_thread")]
async fn judges_and_http_graders_give_all_three_types_and_alerts_watch_them() {
    let remote = Remote::start(|request, _| {
        let is_rude = request.body.to_string().contains("Go away");
        let judged = |verdict: Value| {
            Json(json!({"choices": [{"message": {"content": verdict.to_string()}}]})).into_response()
        };
        let asked = &request.body["response_format"]["json_schema"]["schema"]["required"][1];
        let response = match (asked.as_str(), request.body["output"].as_str()) {
            (Some("score"), _) => judged(json!({"reason": "So.", "score": if is_rude { 1 } else { 4 }})),
            (Some(_), _) => {
                judged(json!({"reason": "So.", "label": if is_rude { "rude" } else { "polite" }}))
            }
            (None, Some("Crash")) => fault(500, "0"),
            (None, _) => Json(json!({"value": !is_rude})).into_response(),
        };
        (Duration::ZERO, response)
    })
    .await;
    let url = &remote.url;
    let server = Server::with_config(&format!(
        "{QUICK}[evals.endpoints.judge]\nurl = '{url}'\nmodel = 'm'\n[evals.graders.own]\nurl = '{url}/grade'\nmax_attempts = 1"
    ));
    let client = server.client("shop");
    let graders = json!([
        {"type": "judge", "name": "stars", "rubric": "correctness", "scale": [1, 5], "pass_min": 3},
        {"type": "judge", "name": "tone", "instructions": "The tone?", "labels": ["polite", "rude"]},
        {"type": "http", "endpoint": "own"},
    ]);
    call(&client, Method::PUT, "/evals/rules/all", json!({"sample_rate": 1, "graders": graders})).await;
    let now = spanledger_model::Timestamp::now().0 as u64 / 1_000_000;
    let answers = (1..).zip(["Go away", "Gladly", "Crash"]);
    client
        .send(&Vec::from_iter(
            answers.map(|(trace, text)| answer(trace, "Q", text).at_unix_ms(now - 1000 * trace as u64, 10)),
        ))
        .await;
    let results = async |name: &str| {
        let found = scores(&client, &format!("name={name}"), 3).await;
        Value::from_iter(found.iter().map(|score| {
            json!([score["value"], score["label"], score["passed"], score["error"].is_string()])
        }))
    };
    assert_eq!(
        results("stars").await,
        json!([[1.0, null, false, false], [4.0, null, true, false], [4.0, null, true, false]])
    );
    assert_eq!(
        results("tone").await,
        json!([[null, "rude", null, false], [null, "polite", null, false], [null, "polite", null, false]])
    );
    assert_eq!(
        results("own").await,
        json!([[0.0, null, false, false], [1.0, null, true, false], [null, null, null, true]])
    );
    assert_eq!(items(&client, "/traces?q=score.stars:fail").await[0]["trace_id"], trace_id(1));
    let sent = remote.received().into_iter().find(|request| request.path == "/grade").unwrap().body;
    assert_eq!((&sent["input"], &sent["transcript"]["activity"]["model_calls"]), (&json!("Q"), &json!(1)));

    let review =
        json!({"name": "stars", "trace_id": trace_id(1), "source": "human", "value": 5, "scale": [1, 5]});
    bulk(
        &client,
        [review, json!({"name": "down", "trace_id": trace_id(1), "source": "code", "error": "No answer"})],
    )
    .await;
    for (alert, field, words) in [
        (json!({"score": "down", "below": 0.5}), "reading", "all 1 scores of the last 15 min are errors"),
        (json!({"score": "own", "below": 90}), "warning", "is from 0 to 1, so 90 is no limit"),
        (
            json!({"score": "stars", "below": 3.5}),
            "reading",
            "The mean of stars is 3.00 over the last 15 min (n = 3), below 3.50.",
        ),
        (
            json!({"score": "tone", "label": "rude", "above": 0.2}),
            "reading",
            "The share of rude in tone is 33.3%",
        ),
        (
            json!({"score": "stars", "label": "fail", "above": 0.2}),
            "reading",
            "The share of fail in stars is 33.3%",
        ),
        (json!({"score": "stras", "below": 3}), "warning", "No score is named `stras`"),
        (json!({"score": "tone", "below": 0.5}), "warning", "has labels and no mean"),
        (
            json!({"score": "tone", "label": "rued", "above": 0.2}),
            "warning",
            "Its labels are: `polite`, `rude`",
        ),
    ] {
        let mut alert = alert;
        alert["metric"] = "score".into();
        let status = call(&client, Method::PUT, "/alerts/watch", alert).await;
        assert!(
            status[field].as_str().unwrap().contains(words)
                && status["warning"].is_null() == (field == "reading"),
            "{status}"
        );
    }
}
