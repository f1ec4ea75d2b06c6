use reqwest::Method;
use serde_json::{Value, json};

use super::{event, ingest};
use crate::support::project;

#[tokio::test]
async fn a_run_says_what_it_left_out_and_a_score_may_pass_with_zero() {
    let client = project();
    client.post("/api/public/v2/datasets", &json!({"name": "d"})).await;
    let items = ["a", "b", "crashed"].map(|id| json!({"datasetName": "d", "id": id, "input": id}));
    client.post("/api/public/dataset-items", &json!(items)).await;
    let mut link = Value::Null;
    for id in ["a", "b"] {
        let toxic = json!({"id": id, "traceId": id, "name": "toxic", "value": 0, "metadata": {"lower_is_better": true}});
        ingest(&client, &[event("trace-create", 0, json!({"id": id})), event("score-create", 1, toxic)])
            .await;
        link = client
            .post(
                "/api/public/dataset-run-items",
                &json!({"runName": "r", "datasetItemId": id, "traceId": id}),
            )
            .await;
    }
    let report = client.get(&format!("/api/v1/evals/runs/{}", link["datasetRunId"].as_str().unwrap())).await;
    let (summary, toxic) = (&report["summary"], &report["summary"]["scores"][0]["estimate"]);
    assert_eq!(
        json!([report["cases_left_out"], summary["pass_rate"]["mean"], toxic["mean"]]),
        json!([1, 1.0, 0.0])
    );
    // Wilson's interval for none of two.
    assert!((toxic["high"].as_f64().unwrap() - 0.658).abs() < 0.001, "{toxic}");
}

#[tokio::test]
async fn an_item_must_match_the_schema_of_its_dataset() {
    let client = project();
    client.post("/api/public/v2/datasets", &json!({"name": "d", "inputSchema": {"type": "string"}})).await;
    client.post("/api/public/dataset-items", &json!({"datasetName": "d", "input": "A text"})).await;
    let number = json!({"datasetName": "d", "input": 7});
    let (status, refusal) = client.attempt(Method::POST, "/api/public/dataset-items", &number).await;
    assert!(status == 400 && refusal["message"].as_str().unwrap().contains("schema"), "{refusal}");
}
