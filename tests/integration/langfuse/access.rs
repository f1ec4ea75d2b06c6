use reqwest::Method;
use serde_json::{Value, json};

use super::media::{download, upload};
use super::{INGESTION, refused_requests};
use crate::support::{Client, Server};

#[tokio::test]
async fn a_key_does_what_its_scope_allows_in_its_own_project_alone() {
    const SECRET: &str = "zebrafinch";
    let server = Server::start();
    let owner = server.with_key("own", "write");
    let prompt = json!({"name": "p", "prompt": SECRET, "labels": ["production"], "tags": [SECRET]});
    owner.post("/api/public/v2/prompts", &prompt).await;
    owner.post("/api/public/v2/datasets", &json!({"name": "d", "description": SECRET})).await;
    owner.post("/api/public/dataset-items", &json!({"datasetName": "d", "id": "i", "input": SECRET})).await;
    let run_item = json!({"runName": SECRET, "datasetItemId": "i", "traceId": "t"});
    owner.post("/api/public/dataset-run-items", &run_item).await;
    let score = json!({"id": "s", "traceId": "t", "name": SECRET, "value": 1});
    owner.post("/api/public/scores", &score).await;
    let medium = upload(&owner, json!({"traceId": "t"}), SECRET.as_bytes()).await;

    let intruder = Client { project: "own".into(), ..server.with_key("other", "write") };
    let reads = [
        "v2/prompts",
        "v2/prompts/p",
        "v2/datasets",
        "v2/datasets/d",
        "dataset-items?datasetName=d",
        "dataset-items/i",
        "datasets/d/runs",
        "v2/scores",
        "v2/scores/s",
        "v3/scores",
    ];
    for path in ["v2/prompts/p", "dataset-items/i", "scores/s", &format!("datasets/d/runs/{SECRET}")] {
        assert_eq!(
            intruder.attempt(Method::DELETE, &format!("/api/public/{path}"), &Value::Null).await.0,
            404,
            "{path}"
        );
    }
    assert_eq!(intruder.attempt(Method::POST, "/api/public/dataset-run-items", &run_item).await.0, 404);
    for path in reads.map(|path| format!("/api/public/{path}")) {
        assert!(owner.get(&path).await.to_string().contains(SECRET), "{path}");
        let (_, shown) = intruder.attempt(Method::GET, &path, &Value::Null).await;
        assert!(!shown.to_string().contains(SECRET), "{path}: {shown}");
    }
    assert_eq!(
        intruder.attempt(Method::GET, &format!("/api/public/media/{medium}"), &Value::Null).await.0,
        404
    );
    assert!(download(&intruder, &medium).await.is_none() && download(&owner, &medium).await.is_some());

    let statuses = async |client: Client| {
        [
            client.attempt(Method::GET, "/api/public/projects", &Value::Null).await.0,
            client.attempt(Method::POST, INGESTION, &json!({"batch": []})).await.0,
            client.attempt(Method::POST, "/api/public/scores", &score).await.0,
            client.attempt(Method::GET, "/api/public/v2/prompts/p", &Value::Null).await.0,
            client.attempt(Method::GET, "/api/public/v2/datasets/d", &Value::Null).await.0,
            client.attempt(Method::POST, "/api/public/v2/prompts", &prompt).await.0,
        ]
    };
    assert_eq!(statuses(server.client("own")).await, [401; 6]);
    assert_eq!(statuses(server.with_key("own", "ingest")).await, [200, 207, 200, 403, 403, 403]);
    assert_eq!(statuses(server.with_key("own", "app")).await, [200, 207, 200, 200, 403, 403]);
    assert_eq!(statuses(server.with_key("own", "read")).await, [200, 403, 403, 200, 200, 403]);
    assert_eq!(statuses(owner.clone()).await, [200, 207, 200, 200, 200, 201]);
    assert!(refused_requests(&owner).await.contains("an `app`, `read` or `write` key"));
}
