use reqwest::Method;
use serde_json::{Value, json};

use super::{answer, attempt, call, items};
use crate::support::{Client, eventually, project, trace_id};

pub async fn import(client: &Client, path: &str, file: impl Into<reqwest::Body>) -> Value {
    client
        .request(Method::POST, &format!("/api/v1/datasets/{path}"))
        .body(file)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

#[tokio::test]
async fn each_change_is_a_version_and_old_versions_stay() {
    let client = project();
    let counts = |change: Value| {
        ["version", "cases", "added", "changed", "removed"].map(|key| change[key].as_u64().unwrap())
    };
    let file = "\u{feff}Id;Question;Answer;Topic\r\nz;\"Größe; 42?\";=6*7;shoes\r\na;Two;2;\r\n";
    assert_eq!(counts(import(&client, "faq/import", file).await), [1, 2, 2, 0, 0]);
    assert_eq!(counts(import(&client, "faq/import", file).await), [1, 2, 0, 0, 0]);
    let edits = json!({"cases": [{"id": "z", "input": "Size?"}, {"input": {"q": 1}}], "remove": ["a"]});
    assert_eq!(counts(call(&client, Method::POST, "/datasets/faq/cases", edits).await), [2, 2, 1, 1, 1]);

    let first = items(&client, "/datasets/faq/cases?version=1").await;
    assert_eq!(
        first[0],
        json!({"id": "z", "input": "Größe; 42?", "expected": "=6*7", "metadata": {"Topic": "shoes"}, "trace_id": null})
    );
    assert_eq!(items(&client, "/datasets/faq/cases").await[1]["input"], json!({"q": 1}));

    let export =
        client.request(Method::GET, "/api/v1/datasets/faq/export?version=1&format=csv").send().await.unwrap();
    let export = export.text().await.unwrap();
    assert!(export.contains("\"'=6*7\""), "{export}");
    assert_eq!(counts(import(&client, "faq/import?replace=true", export).await), [3, 2, 1, 1, 1]);
    assert_eq!(items(&client, "/datasets/faq/cases").await, first);

    let refused = import(&client, "faq/import", "input,expected\nfine,1\n,2").await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("Line 3"));
    assert_eq!(items(&client, "/datasets").await[0]["versions"].as_array().unwrap().len(), 3);

    call(&client, Method::DELETE, "/datasets/faq", Value::Null).await;
    assert_eq!(counts(import(&client, "faq/import", "input\nnew").await), [1, 1, 1, 0, 0]);
}

#[tokio::test]
async fn failures_in_traffic_become_cases() {
    let client = project();
    client.send(&[answer(1, "Where is it?", "No idea").failed("late"), answer(2, "Hi", "Hello")]).await;
    let add = async || {
        attempt(&client, Method::POST, "/datasets/failures/traces?q=status:error", Value::Null).await
    };
    eventually("the trace to be complete", async || add().await.0.is_success().then_some(())).await;
    let cases = items(&client, "/datasets/failures/cases").await;
    assert_eq!(
        (cases.len(), &cases[0]["input"], &cases[0]["trace_id"]),
        (1, &json!("Where is it?"), &json!(trace_id(1)))
    );
    assert_eq!(
        (&cases[0]["expected"], &cases[0]["metadata"]["recorded_output"]),
        (&Value::Null, &json!("No idea"))
    );
    assert_eq!(add().await.1["version"], 1);
}
