//! Langfuse's own server cannot run in these tests, so the source is a second Spanledger.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::media::{download, upload};
use crate::support::{Client, Server, output, project, refusal};

/// More than a page holds.
const MANY: usize = 105;

/// Each row's `fields`, in order.
async fn listed(client: &Client, path: &str, fields: &[&str]) -> Vec<String> {
    let page = client.get(&format!("/api/public/{path}limit=1000")).await;
    let pick = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone())).to_string();
    let mut rows: Vec<String> = page["data"].as_array().unwrap().iter().map(pick).collect();
    rows.sort();
    rows
}

async fn everything(client: &Client) -> [Vec<String>; 5] {
    let score = [
        "id",
        "name",
        "value",
        "stringValue",
        "dataType",
        "traceId",
        "observationId",
        "sessionId",
        "comment",
        "timestamp",
    ];
    let version = client.get("/api/public/v2/prompts/a%2Fb").await;
    [
        listed(client, "v2/prompts?", &["name", "versions", "labels", "tags"]).await,
        listed(client, "v2/datasets?", &["name", "description", "metadata"]).await,
        listed(client, "dataset-items?datasetName=quiz/one&", &["id", "input", "expectedOutput", "metadata"])
            .await,
        listed(client, "v2/scores?", &score).await,
        ["version", "prompt", "config", "commitMessage"].map(|field| version[field].to_string()).into(),
    ]
}

#[tokio::test]
async fn a_project_is_copied_page_by_page_and_a_second_run_adds_only_what_is_new() {
    let server = Server::start();
    let (source, target) = (server.with_key("theirs", "write"), project());
    let add_prompt = async |number| {
        source.post("/api/public/v2/prompts", &json!({"name": format!("p{number}"), "prompt": "Text"})).await;
    };
    stream::iter(0..MANY).for_each_concurrent(8, add_prompt).await;
    for labels in [vec![], vec!["production"], vec!["staging"]] {
        let prompt = json!([{"role": "system", "content": format!("{labels:?}")}, {"type": "placeholder", "name": "h"}]);
        let body = json!({"name": "a/b", "prompt": prompt, "labels": labels, "tags": ["t"], "config": {"top_p": 0.5}, "commitMessage": "Why"});
        source.post("/api/public/v2/prompts", &body).await;
    }
    let dataset = json!({"name": "quiz/one", "description": "A quiz", "metadata": {"owner": "geo"}});
    let dataset = source.post("/api/public/v2/datasets", &dataset).await;
    let medium = upload(&source, json!({"datasetId": dataset["id"]}), b"a picture").await;
    let item = |number: usize| {
        let picture =
            (number == 0).then(|| format!("@@@langfuseMedia:type=image/png|id={medium}|source=bytes@@@"));
        let input = json!({"n": number, "picture": picture});
        json!({"datasetName": "quiz/one", "id": format!("i{number}"), "input": input, "expectedOutput": "x", "metadata": {"k": 1}})
    };
    source.post("/api/public/dataset-items", &(0..MANY).map(item).collect()).await;
    let score = |number: usize| match number % 4 {
        0 => json!({"name": "n", "traceId": "t", "value": 0.5, "comment": "Fair."}),
        1 => json!({"name": "b", "traceId": "t", "observationId": "o", "value": 1, "dataType": "BOOLEAN"}),
        2 => json!({"name": "c", "sessionId": "s", "value": "warm"}),
        _ => json!({"name": "t", "traceId": "u", "value": "Some text.", "dataType": "TEXT"}),
    };
    source.post("/api/public/scores", &(0..2 * MANY).map(score).collect()).await;

    let import = |key: &str| {
        let mut command = target.command(&["import", "--from-langfuse", &source.url]);
        command.env("LANGFUSE_PUBLIC_KEY", "any").env("LANGFUSE_SECRET_KEY", key);
        command
    };
    assert!(refusal(&mut import("wrong")).contains("LANGFUSE_SECRET_KEY"));
    let key = server.with_key("theirs", "read").key.unwrap();
    let printed = output(&mut import(&key));
    assert!(printed.contains("106 prompts with 108 versions") && printed.contains("210 scores"), "{printed}");
    assert_eq!(everything(&target).await, everything(&source).await);
    assert_eq!(download(&target, &medium).await.unwrap(), b"a picture");

    let datasets = target.get("/api/v1/datasets").await;
    add_prompt(0).await;
    assert!(output(&mut import(&key)).contains("109 versions, 1 of them new"));
    assert_eq!(everything(&target).await, everything(&source).await);
    assert_eq!(target.get("/api/v1/datasets").await, datasets);

    add_prompt(1).await;
    target.post("/api/public/v2/prompts", &json!({"name": "p1", "prompt": "Ours"})).await;
    assert!(
        refusal(&mut import(&key))
            .contains("Version 2 of the prompt `p1` was not copied: Spanledger has another text")
    );
}
